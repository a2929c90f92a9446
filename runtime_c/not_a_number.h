#pragma once
#include "types.h"

/* Writes bits, because -ffast-math may assume that no float is ever NaN. */
static void not_a_number(real_t values[], size_t count)
{
    const bits_t bits = INFINITY_BITS | (INFINITY_BITS >> 1);
    for (size_t i = 0u; i < count; ++i) {
        (void)memcpy(&values[i], &bits, sizeof bits);
    }
}
