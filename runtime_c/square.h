#pragma once
#include "types.h"

static inline real_t square(real_t value)
{
    return value * value;
}
