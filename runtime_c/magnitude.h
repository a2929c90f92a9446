#pragma once
#include "bits_of.h"
#include "from_bits.h"

static inline real_t magnitude(real_t value)
{
    return from_bits(bits_of(value) & ~SIGN_BIT);
}
