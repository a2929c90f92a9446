#pragma once
#include "types.h"

/* a[0] b[0] + a[1] b[1]. No weight is -32768, so the two products fit 32 bits together. */
static inline int32_t pair_product(const int16_t a[], const int16_t b[])
{
    return ((int32_t)a[0] * b[0]) + ((int32_t)a[1] * b[1]);
}
