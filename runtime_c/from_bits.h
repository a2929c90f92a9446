#pragma once
#include "types.h"

static inline real_t from_bits(bits_t bits)
{
    real_t value;
    (void)memcpy(&value, &bits, sizeof value);
    return value;
}
