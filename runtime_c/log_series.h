#pragma once
#include "types.h"

/* log10((1 + s) / (1 - s)) = 2 (s + s^3/3 + s^5/5 + ...) / ln 10, for s within 0.172 of zero. */
static inline real_t log_series(real_t s)
{
    const real_t t = s * s;
    real_t series = (real_t)(1.0 / 9.0);
    if (sizeof(real_t) > 4u) {
        real_t rest = (real_t)(1.0 / 17.0) + (t * (real_t)(1.0 / 19.0));
        rest = (real_t)(1.0 / 13.0) + (t * ((real_t)(1.0 / 15.0) + (t * rest)));
        series += t * ((real_t)(1.0 / 11.0) + (t * rest));
    }
    series = (real_t)(1.0 / 5.0) + (t * ((real_t)(1.0 / 7.0) + (t * series)));
    series = (real_t)1.0 + (t * ((real_t)(1.0 / 3.0) + (t * series)));
    return (s * series) * (real_t)0.86858896380650366;
}
