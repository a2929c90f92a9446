#pragma once
#include "bits_of.h"
#include "from_bits.h"

/* 1 / sqrt(value), for a positive, normal value. Unlike sqrt, it needs no library and no errno. */
static real_t inverse_root(real_t value)
{
    /* Halving and negating the exponent is right to 9%; each Newton step doubles the digits. */
    real_t root = from_bits((ONE_BITS + (ONE_BITS >> 1)) - (bits_of(value) >> 1));
    for (size_t step = 0u; step < ((sizeof(real_t) > 4u) ? 5u : 4u); ++step) {
        root += root * ((real_t)0.5 * ((real_t)1.0 - ((value * root) * root)));
    }
    return root;
}
