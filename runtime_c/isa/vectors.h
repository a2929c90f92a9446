#pragma once
#include "types.h"

/* So that no vector of a table straddles two cache lines. */
#define ALIGNED __attribute__((aligned(64)))

/* 2 numbers, which may start at any element of an array. */
typedef real_t vector2
    __attribute__((vector_size(2 * sizeof(real_t)), aligned(sizeof(real_t)), may_alias));

#define VECTOR2(first) (*(const vector2 *)&(first))

#define TOTAL2(v) __extension__({ const vector2 all2 = (v); all2[0] + all2[1]; })

/* 4 numbers, which may start at any element of an array. */
typedef real_t vector4
    __attribute__((vector_size(4 * sizeof(real_t)), aligned(sizeof(real_t)), may_alias));

#define VECTOR4(first) (*(const vector4 *)&(first))

#define TOTAL4(v) __extension__({ const vector4 all4 = (v); \
    TOTAL2(((const vector2 *)&all4)[0] + ((const vector2 *)&all4)[1]); })

/* 8 numbers, which may start at any element of an array. */
typedef real_t vector8
    __attribute__((vector_size(8 * sizeof(real_t)), aligned(sizeof(real_t)), may_alias));

#define VECTOR8(first) (*(const vector8 *)&(first))

#define TOTAL8(v) __extension__({ const vector8 all8 = (v); \
    TOTAL4(((const vector4 *)&all8)[0] + ((const vector4 *)&all8)[1]); })

/* 16 numbers, which may start at any element of an array. */
typedef real_t vector16
    __attribute__((vector_size(16 * sizeof(real_t)), aligned(sizeof(real_t)), may_alias));

#define VECTOR16(first) (*(const vector16 *)&(first))

#define TOTAL16(v) __extension__({ const vector16 all16 = (v); \
    TOTAL8(((const vector8 *)&all16)[0] + ((const vector8 *)&all16)[1]); })
