#pragma once
#include "types.h"

/* An exact sum of up to 65,535 terms in two 32-bit halves, with no carry between them: cheaper
 * than a 64-bit sum on a small chip. */
typedef struct {
    uint32_t wrapped; /* the sum, modulo 2^32 */
    int32_t coarse; /* the sum of the terms over 2^16, each rounded down */
} split_t;

static inline void split_add(split_t *sum, int32_t term)
{
    sum->wrapped += (uint32_t)term;
    sum->coarse += (term < 0) ? ~(~term >> 16) : (term >> 16);
}

static inline int64_t split_total(const split_t *sum)
{
    const uint32_t fine = sum->wrapped - ((uint32_t)sum->coarse << 16);
    return ((int64_t)sum->coarse * 65536) + (int64_t)fine;
}
