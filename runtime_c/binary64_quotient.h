#pragma once
#include "binary64_rounded.h"

/* a / n as IEEE 754 binary64 has it, on the bits of a positive, normal number: long division. */
static uint64_t binary64_quotient(uint64_t a, uint32_t n)
{
    uint64_t digits = (a << 11) | ((uint64_t)1u << 63);
    uint64_t exponent = (a >> 52) + 63u;
    uint64_t quotient = 0u;
    uint64_t rest = 0u;
    while ((quotient >> 62) == 0u) {
        rest = (rest << 1) | (digits >> 63);
        digits <<= 1;
        quotient <<= 1;
        if (rest >= n) {
            rest -= n;
            quotient |= 1u;
        }
        --exponent;
    }
    return binary64_rounded((rest == 0u) ? quotient : (quotient | 1u), exponent);
}
