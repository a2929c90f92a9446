#pragma once
#include "bits_of.h"
#include "from_bits.h"
#include "is_nan.h"
#include "log_series.h"

/* log10(value). NaN stays NaN; all else but a positive, normal number gives infinity. */
static inline real_t logarithm(real_t value)
{
    const bits_t lowest_normal = (bits_t)1u << FRACTION_WIDTH;
    const bits_t bits = bits_of(value);
    const bool is_usable = (bits - lowest_normal) < (INFINITY_BITS - lowest_normal);

    /* value = 2^n m with m near 1 */
    const bits_t exponent = (bits + (ONE_BITS - bits_of((real_t)0.70710678))) & INFINITY_BITS;
    const bits_t biased = exponent >> FRACTION_WIDTH;
    const bits_t bias = ONE_BITS >> FRACTION_WIDTH;
    const int32_t n = (int32_t)biased - (int32_t)bias;
    const real_t m = from_bits((bits - exponent) + ONE_BITS);
    const real_t s = (m - (real_t)1.0) / (m + (real_t)1.0);
    const real_t result = ((real_t)n * (real_t)0.30102999566398120) + log_series(s);
    return from_bits(is_usable ? bits_of(result) : (is_nan(value) ? bits : INFINITY_BITS));
}
