"""How the fitting kernels are compiled. Their sums may be reordered, but NaN is still NaN."""

from collections.abc import Callable
from typing import Any

import numba

_njit: Any = numba.njit  # its stubs lack the options for wrappers
_SHARED = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}


def cached(*signature: Any, compiler: Any = _njit, **options: Any) -> Callable[[Any], Any]:
    """Numba's decorator, with a cache on disk if there is anywhere to write one."""

    def decorate(function: Any) -> Any:
        try:
            return compiler(*signature, cache=True, **options)(function)
        except RuntimeError:
            return compiler(*signature, **options)(function)

    return decorate


kernel = cached(nogil=True, **_SHARED)
helper = _njit(no_cpython_wrapper=True, **_SHARED)
"""For a function that only kernels call: without a wrapper for Python it compiles sooner."""
strict_helper = _njit(no_cpython_wrapper=True, **_SHARED | {"fastmath": False})
"""For centring: the optimiser may not move this subtraction past a sum or a product."""
