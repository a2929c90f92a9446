/* For ziglang, which has no C library for bare chips. Its compiler runtime has these functions. */
#ifndef MVGEN_STRING_H
#define MVGEN_STRING_H

#include <stddef.h>

/* Freestanding code gets small copies inlined only through the built-in names. */
#define memcmp __builtin_memcmp
#define memcpy __builtin_memcpy
#define memmove __builtin_memmove
#define memset __builtin_memset

#endif
