#pragma once
#include "types.h"

/* Of two statuses, the first refusal, or else the graver caveat. */
static inline int worse(int first, int second)
{
    return ((first < 0) || ((second >= 0) && (second <= first))) ? first : second;
}
