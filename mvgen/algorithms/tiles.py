"""A matrix product that Numba kernels can call on a block that is already in cache.

BLAS wants its operands centred in memory first, runs far below its peak on thin matrices, and has
threads of its own. With the product inside our kernels, a pass reads the data once.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from mvgen.algorithms.checks import Array


def _register_shape() -> tuple[int, int]:
    """Doubles in a vector register, and how many rows of two vectors fit in the registers."""
    features = binding.get_host_cpu_features()
    if features.get("avx512f"):
        return 8, 8
    return (4, 4) if features.get("avx") else (4, 2)


HEIGHT, _LANES = _register_shape()
_VECTORS = 2
WIDTH = 16  # a multiple of every tile's height and width, to which operands are padded
_TILE_WIDTH = _VECTORS * _LANES
DEPTH = 128  # this many rows of one strip of `b` stay in the first-level cache


@intrinsic
def _add_tile(_: Any, c: Any, a: Any, b: Any, row: Any, column: Any, start: Any, stop: Any) -> Any:
    """Add `a[row:, start:stop] @ b[start:stop, column:]` to one tile of `c`, held in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), _LANES)
        first_lane = ir.Constant(ir.VectorType(ir.IntType(32), _LANES), None)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f64"
        )
        row, column, start, stop = values[3:]
        rows = [builder.add(row, row.type(i)) for i in range(HEIGHT)]
        columns = [builder.add(column, column.type(j * _LANES)) for j in range(_VECTORS)]

        def cell(operand: int, *index: Any) -> Any:
            kind = signature.args[operand]
            array = context.make_array(kind)(context, builder, values[operand])
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def lanes(operand: int, *index: Any) -> Any:
            return builder.bitcast(cell(operand, *index), vector.as_pointer())

        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows]
        with cgutils.for_range(builder, stop, start=start) as loop:
            right = [builder.load(lanes(2, loop.index, j), align=8) for j in columns]
            for i, row_sums in zip(rows, sums, strict=True):
                scalar = builder.load(cell(1, i, loop.index))
                left = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
                left = builder.shuffle_vector(left, left, first_lane)
                for factor, total in zip(right, row_sums, strict=True):
                    builder.store(builder.call(fused, [left, factor, builder.load(total)]), total)
        for i, row_sums in zip(rows, sums, strict=True):
            for j, total in zip(columns, row_sums, strict=True):
                target = lanes(0, i, j)
                updated = builder.fadd(builder.load(target, align=8), builder.load(total))
                builder.store(updated, target, align=8)

    return types.void(c, a, b, *[types.intp] * 4), generate


@njit(nogil=True, cache=True)
def add_product(c: Array, a: Array, b: Array, shape: tuple[int, int, int], symmetric: bool) -> None:
    """With shape (m, k, n), `c[:m, :n] += a[:m, :k] @ b[:k, :n]`; if symmetric, the upper part.

    `b` and `c` are in C order. Whole tiles are touched, so m and n need room up to `WIDTH`.
    """
    m, k, n = shape
    for start in range(0, k, DEPTH):
        stop = min(k, start + DEPTH)
        for column in range(0, n, _TILE_WIDTH):
            for row in range(0, min(m, column + _TILE_WIDTH) if symmetric else m, HEIGHT):
                _add_tile(c, a, b, row, column, start, stop)  # type: ignore[call-arg]


def padded_zeros(rows: int, columns: int) -> Array:
    """Room for whole tiles. Rows start on a cache line, and an odd number of lines apart, so that
    a column spreads over every set of the cache."""
    rows, columns = -(-rows // WIDTH) * WIDTH, -(-columns // WIDTH) * WIDTH + 8
    memory = np.zeros(rows * columns + 8)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : skip + rows * columns].reshape(rows, columns)


def padded(matrix: Array) -> Array:
    result = padded_zeros(*matrix.shape)
    result[: matrix.shape[0], : matrix.shape[1]] = matrix
    return result
