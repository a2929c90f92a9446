#pragma once
#include "types.h"

/* Two neighbouring counts in one word. */
static inline uint32_t pair_bits(const int16_t counts[])
{
    uint32_t bits;
    (void)memcpy(&bits, counts, sizeof bits);
    return bits;
}
