"""SIMD vectors for compiled loops: `Lanes` hold consecutive numbers of one row of a matrix.

Numba vectorises long, simple loops, but cannot keep a tile of a matrix product in registers. Lanes
add, subtract and multiply with each other and with plain numbers, which take the lanes' precision.
LLVM maps them onto the vector registers of any processor. No lane depends on another, so results
do not depend on how many there are.

As everywhere in compiled loops, no index is checked. Matrices from `padded` have room for whole
lanes in every row.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

from corrkernel._base.arrays import Floats
from corrkernel._base.parallel import compiled

# Numba keys its cache by these features, so machine code never meets another processor's width.
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
_BYTES = 2 * _REGISTER_BYTES

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    """The type, to Numba, of two registers full of numbers."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * _BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Lanes as they are, or a number in every lane."""
    if isinstance(kind, Lanes):
        return value
    empty, index = context.get_value_type(lanes)(ir.Undefined), ir.IntType(32)
    first = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), index(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(index, lanes.count)(None))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of the lanes at the first three arguments: a matrix, a row and a column."""
    kind = signature.args[0]
    assert kind.layout == "C", "lanes are consecutive in memory"
    matrix = context.make_array(kind)(context, builder, arguments[0])
    cell = [context.cast(builder, arguments[n], signature.args[n], types.intp) for n in (1, 2)]
    number = cgutils.get_item_pointer(context, builder, kind, matrix, cell)
    return builder.bitcast(number, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The lanes of a C-ordered matrix from one cell on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Lanes(matrix.dtype)(matrix, row, column), build


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Write lanes into a C-ordered matrix from one cell on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=1)

    return types.void(matrix, row, column, Lanes(matrix.dtype)), build


@intrinsic
def zero_lanes(_: Any, matrix: Any) -> Any:
    """Zeros, in the precision of a matrix."""
    lanes = Lanes(matrix.dtype)
    return lanes(matrix), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def lane_count(_: Any, matrix: Any) -> Any:
    """How many numbers of a matrix's precision make up lanes."""
    count = Lanes(matrix.dtype).count
    return types.intp(matrix), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def is_single(_: Any, value: Any) -> Any:
    """Whether lanes, or a number, are in single precision."""
    single = getattr(value, "dtype", value) == types.float32
    return types.boolean(value), lambda context, *_: context.get_constant(types.boolean, single)


@intrinsic
def square_root(_: Any, lanes: Any) -> Any:
    """The square root of every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, name = arguments[0].type, f"llvm.sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
        kind = ir.FunctionType(vector, [vector])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return lanes(lanes), build


def _define(function: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Let a function of two numbers take lanes for either or both."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, Lanes) else right

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return instruction(builder, *(_as_lanes(context, builder, *p, lanes) for p in pairs))

        return lanes(left, right), build

    @overload(function, jit_options={"forceinline": True})
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None


# A product and a sum may contract into one instruction.
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))


@compiled
def padded(rows: int, columns: int, like: Floats) -> Floats:
    """Zeros in the precision of `like`, with more columns so that lanes are whole and aligned."""
    count = lane_count(like)
    width = -(-columns // count) * count
    room = np.zeros(rows * width + count, like.dtype)
    start = -np.intp(room.ctypes.data) % _BYTES // room.itemsize
    return room[start : start + rows * width].reshape(rows, width)
