#pragma once
#include "types.h"

static inline int32_t clamped(int64_t value, int32_t limit)
{
    return (value > limit) ? limit : ((value < -limit) ? -limit : (int32_t)value);
}
