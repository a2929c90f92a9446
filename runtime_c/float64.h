#pragma once
/* IEEE 754 binary64. The array's size is negative, and so an error, if double is anything else. */
typedef double real_t;
typedef uint64_t bits_t;
typedef char real_has_64_bits[(sizeof(real_t) == sizeof(bits_t)) ? 1 : -1];

typedef int64_t signed_bits_t;

#define FRACTION_WIDTH 52u

#define SIGN_BIT ((bits_t)0x8000000000000000u)

#define INFINITY_BITS ((bits_t)0x7FF0000000000000u)

#define ONE_BITS ((bits_t)0x3FF0000000000000u)
