#pragma once
#include "types.h"

#if defined(__ARM_FEATURE_SIMD32)
#include <arm_acle.h>
#endif

/* sum + a[0] b[0] + a[1] b[1], in one instruction where the chip has it. */
static inline int64_t add_pair(int64_t sum, const int16_t a[], const int16_t b[])
{
#if defined(__ARM_FEATURE_SIMD32)
    int32_t left;
    int32_t right;
    (void)memcpy(&left, a, sizeof left);
    (void)memcpy(&right, b, sizeof right);
    return __smlald(left, right, sum);
#else
    return sum + ((int64_t)a[0] * b[0]) + ((int64_t)a[1] * b[1]);
#endif
}
