#pragma once
#include "types.h"

/* An exact sum of 16-bit products. */
typedef int64_t sum_t;

#define SUM_ZERO 0

static inline void sum_add(sum_t *sum, int32_t term)
{
    *sum += term;
}

#if defined(__ARM_FEATURE_SIMD32)
#include <arm_acle.h>
#endif
/* Adds a[0] b[0] + a[1] b[1], in one instruction where the chip has it. */
static inline void sum_add_pair(sum_t *sum, const int16_t a[], const int16_t b[])
{
#if defined(__ARM_FEATURE_SIMD32)
    int32_t left;
    int32_t right;
    (void)memcpy(&left, a, sizeof left);
    (void)memcpy(&right, b, sizeof right);
    *sum = __smlald(left, right, *sum);
#else
    *sum += ((int64_t)a[0] * b[0]) + ((int64_t)a[1] * b[1]);
#endif
}

static inline int64_t sum_total(const sum_t *sum)
{
    return *sum;
}
