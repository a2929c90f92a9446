#pragma once
#include "types.h"

/* 2^exponent / sqrt(value), to about 29 bits. The result must lie between 1 and 2^30. */
static int32_t integer_inverse_root(uint64_t value, uint8_t exponent)
{
    /* value = m 4^(32 - doublings) / 2^32, with m in [2^30, 2^32) */
    uint64_t scaled = value;
    uint8_t doublings = 0u;
    for (uint8_t bits = 32u; bits > 1u; bits >>= 1) {
        const uint8_t rest = (uint8_t)(64u - bits);
        if ((scaled >> rest) == 0u) {
            scaled <<= bits;
            doublings += (uint8_t)(bits / 2u);
        }
    }
    const uint32_t m = (uint32_t)(scaled >> 32);

    /* With 30 fraction bits: a straight line is right to 13%, and Newton's steps do the rest. */
    uint32_t root = 0x88000000u - ((m >> 2) + (m >> 4));
    for (uint8_t step = 0u; step < 4u; ++step) {
        const uint32_t m_root = (uint32_t)(((uint64_t)m * root) >> 32);
        const uint32_t near_one = (uint32_t)(((uint64_t)m_root * root) >> 30);
        const uint32_t correction = 0xC0000000u - near_one;
        root = (uint32_t)(((uint64_t)root * correction) >> 31);
    }
    const uint8_t surplus = (uint8_t)(62u - doublings - exponent);
    const uint64_t result = (uint64_t)root >> surplus;
    return (int32_t)result;
}
