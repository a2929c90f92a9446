#pragma once
#include "log_series.h"
#include "logarithm.h"
#include "magnitude.h"

/* log10(a / b), given a - b. Where that is small, it has digits that the quotient would lose. */
static inline real_t log_ratio(real_t a, real_t b, real_t difference)
{
    const real_t sum = a + b;
    if (magnitude(difference) < ((real_t)0.17 * sum)) {
        return log_series(difference / sum);
    }
    return logarithm(a) - logarithm(b);
}
