"""Products, decompositions and threads: Numba and BLAS on plain arrays."""
