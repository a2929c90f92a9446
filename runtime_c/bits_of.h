#pragma once
#include "types.h"

/* Floats are inspected through their bits, which -ffast-math cannot reason away, and which need
 * no library call on a chip without a floating-point unit. */
static inline bits_t bits_of(real_t value)
{
    bits_t bits;
    (void)memcpy(&bits, &value, sizeof bits);
    return bits;
}
