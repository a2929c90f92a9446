/* For ziglang, which has no C library for bare chips. Its compiler runtime has these functions. */
#ifndef MVGEN_MATH_H
#define MVGEN_MATH_H

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

#define exp(x) __builtin_exp(x)
#define expf(x) __builtin_expf(x)
#define fabs(x) __builtin_fabs(x)
#define fabsf(x) __builtin_fabsf(x)
#define log10(x) __builtin_log10(x)
#define log10f(x) __builtin_log10f(x)
#define sqrt(x) __builtin_sqrt(x)
#define sqrtf(x) __builtin_sqrtf(x)

#endif
