#pragma once
#include "types.h"

static inline bool is_at_rail(int16_t count)
{
    return (count == INT16_MIN) || (count == INT16_MAX);
}
