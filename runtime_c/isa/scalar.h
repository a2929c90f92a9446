#pragma once
#include "types.h"

/* An exact sum of up to 65,535 products in two 32-bit halves, with no carry between them: cheaper
 * than a 64-bit sum on a small chip. */
typedef struct {
    uint32_t wrapped; /* the sum of the terms, modulo 2^32 */
    int32_t coarse; /* the sum of the terms over 2^16, each rounded down */
} sum_t;

#define SUM_ZERO {0u, 0}

static inline void sum_add(sum_t *sum, int32_t term)
{
    sum->wrapped += (uint32_t)term;
    sum->coarse += (term < 0) ? ~(~term >> 16) : (term >> 16);
}

/* Adds a[0] b[0] + a[1] b[1]. No weight is -32768, so the two products fit 32 bits together. */
static inline void sum_add_pair(sum_t *sum, const int16_t a[], const int16_t b[])
{
    sum_add(sum, ((int32_t)a[0] * b[0]) + ((int32_t)a[1] * b[1]));
}

static inline int64_t sum_total(const sum_t *sum)
{
    const uint32_t fine = sum->wrapped - ((uint32_t)sum->coarse << 16);
    return ((int64_t)sum->coarse * 65536) + (int64_t)fine;
}
