#pragma once
#include "types.h"

/* Continues the CRC-32 of zlib and Ethernet, a bit at a time so that it needs no table. The bytes
 * are numbers of `width` bytes each, and are read lowest first whatever the chip's byte order. */
static uint32_t crc32(uint32_t so_far, const uint8_t bytes[], size_t count, size_t width)
{
    const uint16_t one = 1u;
    const size_t reversal = (*(const uint8_t *)&one == 1u) ? 0u : (width - 1u);
    uint32_t crc = ~so_far;
    for (size_t i = 0u; i < count; ++i) {
        crc ^= bytes[i ^ reversal];
        for (uint8_t bit = 0u; bit < 8u; ++bit) {
            crc = (crc >> 1) ^ (((crc & 1u) != 0u) ? 0xEDB88320u : 0u);
        }
    }
    return ~crc;
}
