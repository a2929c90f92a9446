#pragma once
#include "from_bits.h"
#include "is_nan.h"

/* The value, or for NaN, infinity. */
static inline real_t nan_highest(real_t value)
{
    return from_bits(is_nan(value) ? INFINITY_BITS : bits_of(value));
}
