#pragma once
#include "binary64_rounded.h"

/* a + b as IEEE 754 binary64 has it, on the bits of numbers that are 0, or positive and normal. */
static uint64_t binary64_sum(uint64_t a, uint64_t b)
{
    const uint64_t top = (uint64_t)1u << 63;
    const uint64_t high = (a > b) ? a : b;
    const uint64_t low = (a > b) ? b : a;
    const uint64_t gap = (high >> 52) - (low >> 52);
    if ((low == 0u) || (gap > 62u)) {
        return high;
    }
    const uint64_t addend = ((low << 11) | top) >> 1;
    uint64_t aligned = addend >> gap;
    if ((aligned << gap) != addend) {
        aligned |= 1u; /* digits were lost */
    }
    const uint64_t sum = (((high << 11) | top) >> 1) + aligned;
    const uint64_t carry = sum >> 63;
    return binary64_rounded((sum >> carry) | (sum & 1u), (high >> 52) + carry);
}
