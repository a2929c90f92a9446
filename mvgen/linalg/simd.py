"""Eight doubles as one value inside a Numba kernel, and a matrix tile that stays in registers.

LLVM vectorises only long loops, and never keeps a tile of sums in registers. These few operations
say it outright. They are portable: LLVM splits the eight lanes to suit the processor.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # kernels call one without its first parameter

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT, _LONG = ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _cell(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    view = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, view, index)


def _splat(builder: Any, scalar: Any) -> Any:
    empty = ir.VectorType(scalar.type, LANES)(None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, LANES)(None))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Up to eight cells of a row, in any layout; zeros after."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, row, column, count = values
        first = _cell(context, builder, matrix, array, row, column)
        vector = ir.VectorType(context.get_data_type(matrix.dtype), LANES)
        result = cgutils.alloca_once_value(builder, vector(None))

        def read(lane: int) -> None:
            place = builder.add(column, _LONG(lane))
            value = builder.load(_cell(context, builder, matrix, array, row, place))
            builder.store(builder.insert_element(builder.load(result), value, _INT(lane)), result)

        with builder.if_else(builder.icmp_signed(">=", count, _LONG(LANES))) as (whole, part):
            with whole:
                if matrix.layout == "C":
                    address = builder.bitcast(first, vector.as_pointer())
                    builder.store(builder.load(address, align=1), result)
                else:
                    for lane in range(LANES):
                        read(lane)
            with part:
                for lane in range(LANES - 1):
                    with builder.if_then(builder.icmp_signed(">", count, _LONG(lane))):
                        read(lane)
        loaded = builder.load(result)
        return loaded if vector == _VECTOR else builder.fpext(loaded, _VECTOR)

    return _lanes(matrix, types.intp, types.intp, types.intp), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        array, row, column, count, lanes = values
        vector = ir.VectorType(context.get_data_type(matrix.dtype), LANES)
        lanes = lanes if vector == _VECTOR else builder.fptrunc(lanes, vector)
        with builder.if_else(builder.icmp_signed(">=", count, _LONG(LANES))) as (whole, part):
            with whole:
                first = _cell(context, builder, matrix, array, row, column)
                builder.store(lanes, builder.bitcast(first, vector.as_pointer()), align=1)
            with part:
                for lane in range(LANES - 1):
                    with builder.if_then(builder.icmp_signed(">", count, _LONG(lane))):
                        place = builder.add(column, _LONG(lane))
                        cell = _cell(context, builder, matrix, array, row, place)
                        builder.store(builder.extract_element(lanes, _INT(lane)), cell)

    assert matrix.layout == "C", "only a matrix in C order can be stored to"
    return types.void(matrix, types.intp, types.intp, types.intp, _lanes), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        reading, second_level, data = _INT(0), _INT(2), _INT(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, reading, second_level, data)

    return types.void(types.intp), generate


@intrinsic
def repeat(_: Any, scalar: Any) -> Any:
    return _lanes(types.float64), lambda context, builder, kinds, values: _splat(builder, *values)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_element(values[0], _INT(lane)) for lane in range(LANES)]
        while half := len(parts) // 2:
            parts = list(map(builder.fadd, parts[:half], parts[half:]))
        return parts[0]

    return types.float64(_lanes), generate


def _lanewise(emit: Callable[[Any, Any, Any], Any], symbol: Any = None) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return _lanes(_lanes, _lanes), lambda context, builder, kinds, pair: emit(builder, *pair)

    apply = intrinsic(typed)
    if symbol is not None:
        overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)
    return apply


_lanewise(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]), operator.add)
_lanewise(lambda builder, a, b: builder.fsub(a, b), operator.sub)
_lanewise(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]), operator.mul)
least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greatest = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _tile(height: int, vectors: int) -> Any:
    """A function that adds `a[row:, start:stop] @ b[start:stop, column:]` to one tile of `c`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        row, column, start, stop = values[3:]
        rows = [builder.add(row, _LONG(i)) for i in range(height)]
        columns = [builder.add(column, _LONG(j * LANES)) for j in range(vectors)]

        def cell(operand: int, *index: Any) -> Any:
            return _cell(context, builder, signature.args[operand], values[operand], *index)

        def lanes(operand: int, *index: Any) -> Any:
            return builder.bitcast(cell(operand, *index), _VECTOR.as_pointer())

        sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in columns] for _ in rows]
        with cgutils.for_range(builder, stop, start=start) as loop:
            right = [builder.load(lanes(2, loop.index, j), align=8) for j in columns]
            for i, row_sums in zip(rows, sums, strict=True):
                left = _splat(builder, builder.load(cell(1, i, loop.index)))
                for factor, running in zip(right, row_sums, strict=True):
                    terms = left, factor, builder.load(running)
                    builder.store(_call(builder, "llvm.fmuladd.v8f64", _VECTOR, *terms), running)
        for i, row_sums in zip(rows, sums, strict=True):
            for j, running in zip(columns, row_sums, strict=True):
                before = builder.load(lanes(0, i, j), align=8)
                builder.store(builder.fadd(before, builder.load(running)), lanes(0, i, j), align=8)

    @intrinsic
    def add(_: Any, c: Any, a: Any, b: Any, row: Any, column: Any, start: Any, stop: Any) -> Any:
        return types.void(c, a, b, *[types.intp] * 4), generate

    return add


_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]  # of what Numba compiles for
# Only AVX-512 has registers for sixteen sums of eight lanes.
TILE_HEIGHT, TILE_VECTORS = (8, 2) if "+avx512f" in _FEATURES else (4, 1)
add_tile = _tile(TILE_HEIGHT, TILE_VECTORS)
add_narrow_tile = _tile(TILE_HEIGHT, 1)
