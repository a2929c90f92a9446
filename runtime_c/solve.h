#pragma once
#include "types.h"

/* Solves A u = b in place, by A = L D L'. A is positive definite, and given as its lower triangle,
 * row after row. */
static void solve(real_t a[], real_t b[], size_t n)
{
    size_t row = 0u; /* where row i starts */
    for (size_t i = 0u; i < n; ++i) {
        size_t above = 0u; /* where row j starts */
        for (size_t j = 0u; j < i; ++j) {
            for (size_t k = 0u; k < j; ++k) {
                a[row + j] -= a[row + k] * a[above + k];
            }
            above += j + 1u;
        }
        above = 0u;
        for (size_t j = 0u; j < i; ++j) {
            const real_t factor = a[row + j] / a[above + j];
            a[row + i] -= factor * a[row + j];
            a[row + j] = factor;
            b[i] -= factor * b[j];
            above += j + 1u;
        }
        row += i + 1u;
    }
    for (size_t i = 0u; i < n; ++i) {
        b[i] /= a[(i * (i + 3u)) / 2u];
    }
    for (size_t i = n - 1u; i > 0u; --i) {
        row -= i + 1u;
        for (size_t j = 0u; j < i; ++j) {
            b[j] -= a[row + j] * b[i];
        }
    }
}
