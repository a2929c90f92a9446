#pragma once
#include "types.h"

/* sum + a[0] b[0] + a[1] b[1]. No weight is -32768, so the two products fit 32 bits together. */
static inline int64_t add_pair(int64_t sum, const int16_t a[], const int16_t b[])
{
    const int32_t pair = ((int32_t)a[0] * b[0]) + ((int32_t)a[1] * b[1]);
    return sum + pair;
}
