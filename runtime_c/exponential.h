#pragma once
#include "from_bits.h"

/* exp(value) for value <= 0, as 2^-n exp(rest). Below exp(-80) it gives 0. */
static real_t exponential(real_t value)
{
    real_t result = (real_t)0.0;
    if (value > (real_t)-80.0) {
        const real_t nearest = (real_t)0.5 - (value * (real_t)1.4426950408889634);
        const uint8_t n = (uint8_t)nearest;
        /* ln 2 comes in two parts, the first so short that its product with n is exact. */
        const real_t rest = (value + ((real_t)n * (real_t)0.693359375)) -
                            ((real_t)n * (real_t)2.1219444005469058e-4);
        real_t power = (real_t)1.0;
        real_t divisor = (real_t)1.0;
        /* Horner's rule on Taylor's series, over a common divisor. */
        for (uint8_t term = (sizeof(real_t) > 4u) ? 13u : 7u; term > 0u; --term) {
            divisor *= (real_t)term;
            power = divisor + (power * rest);
        }
        result = (power / divisor) * from_bits(ONE_BITS - ((bits_t)n << FRACTION_WIDTH));
    }
    return result;
}
