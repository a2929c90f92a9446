#pragma once
#include "bits_of.h"

/* value < cut, for numbers. Against a constant cut, this is one comparison of integers. */
static inline bool is_below(real_t value, real_t cut)
{
    signed_bits_t value_bits;
    signed_bits_t cut_bits;
    (void)memcpy(&value_bits, &value, sizeof value_bits);
    (void)memcpy(&cut_bits, &cut, sizeof cut_bits);
    if (cut_bits > 0) {
        return value_bits < cut_bits;
    }
    return bits_of(value) > (bits_of(cut) | SIGN_BIT);
}
