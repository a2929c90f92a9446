#pragma once
#include "types.h"

/* place - lead, held within 0 and last. */
static inline size_t held(size_t place, size_t lead, size_t last)
{
    const size_t ahead = (place > lead) ? (place - lead) : 0u;
    return (ahead < last) ? ahead : last;
}
