#pragma once
#include "types.h"

/* The CRC-32 of zlib and Ethernet, a bit at a time so that it needs no table. */
static uint32_t crc32(const uint8_t bytes[], size_t count)
{
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t i = 0u; i < count; ++i) {
        crc ^= bytes[i];
        for (uint8_t bit = 0u; bit < 8u; ++bit) {
            crc = (crc >> 1) ^ (((crc & 1u) != 0u) ? 0xEDB88320u : 0u);
        }
    }
    return ~crc;
}
