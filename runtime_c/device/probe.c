/* Builds only where a cross-compiler has its C library. */
#include <math.h>
#include <stdint.h>
#include <string.h>

double probe(double x)
{
    return exp(x);
}
