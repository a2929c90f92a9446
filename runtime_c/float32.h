#pragma once
/* IEEE 754 binary32. The array's size is negative, and so an error, if float is anything else. */
typedef float real_t;
typedef uint32_t bits_t;
typedef char real_has_32_bits[(sizeof(real_t) == sizeof(bits_t)) ? 1 : -1];

typedef int32_t signed_bits_t;

#define FRACTION_WIDTH 23u

#define SIGN_BIT ((bits_t)0x80000000u)

#define INFINITY_BITS ((bits_t)0x7F800000u)

#define ONE_BITS ((bits_t)0x3F800000u)
