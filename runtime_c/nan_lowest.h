#pragma once
#include "from_bits.h"
#include "is_nan.h"

/* The value, or for NaN, minus infinity. */
static inline real_t nan_lowest(real_t value)
{
    return from_bits(is_nan(value) ? (INFINITY_BITS | SIGN_BIT) : bits_of(value));
}
