#pragma once
#include "bits_of.h"

static inline bool is_nan(real_t value)
{
    return (bits_of(value) << 1) > (INFINITY_BITS << 1);
}
