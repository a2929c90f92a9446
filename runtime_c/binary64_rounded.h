#pragma once
#include "types.h"

/* The bits of the binary64 number nearest to significand 2^(exponent - 1023 - 62), ties to even.
 * Bit 62 is the significand's highest, and its lowest is set if any digit beyond it was. */
static uint64_t binary64_rounded(uint64_t significand, uint64_t exponent)
{
    const uint64_t kept = (significand + 0x1FFu + ((significand >> 10) & 1u)) >> 10;
    return ((exponent - 1u) << 52) + kept; /* the highest bit adds the 1 back */
}
