#pragma once
/* Lets each piece in this folder compile alone: define REAL_IS_DOUBLE for float64. Generated code
 * declares the same names itself. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(REAL_IS_DOUBLE)
#include "float64.h"
#else
#include "float32.h"
#endif
