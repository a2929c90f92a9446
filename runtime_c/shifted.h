#pragma once
#include "types.h"

/* value / 2^bits, rounded, for 1 to 62 bits. C leaves the shift of a negative number to the
 * compiler, so this shifts value + 2^63. */
static inline int64_t shifted(int64_t value, uint8_t bits)
{
    const uint64_t zero = (uint64_t)1u << 63;
    const uint64_t half = ((uint64_t)1u << bits) >> 1;
    const uint64_t raised = ((uint64_t)value + zero + half) >> bits;
    const uint64_t excess = zero >> bits;
    return (int64_t)raised - (int64_t)excess;
}
