#pragma once
#include "types.h"

static inline real_t larger(real_t a, real_t b)
{
    return (a > b) ? a : b;
}
