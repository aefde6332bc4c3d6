"""Vector registers for Numba kernels.

LLVM vectorises plain loops, but does not keep a block of sums in registers, which is what lets a
matrix product run at the processor's limit. Here a vector is `LANES` float64 values, and memory is
reached by byte address (`array.ctypes.data`), with no bounds check.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

LANES = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 4
VECTOR_BYTES = 8 * LANES

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INT32 = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("covary.vector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _instruction(result: Any, *arguments: Any) -> Callable[[Any], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call."""

    def define(emit: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        typed = result(*arguments), generate
        # Numba counts a typing function's parameters, so each arity needs its own.
        by_arity = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
        return intrinsic(by_arity[len(arguments) - 1])

    return define


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, LANES)(picks))


def _interleave(builder: Any, first: Any, second: Any, run: int) -> tuple[Any, Any]:
    """Exchange the odd runs of `first` with the even runs of `second`."""
    low = [lane + LANES - run if lane & run else lane for lane in range(LANES)]
    high = [pick + run for pick in low]
    return _shuffle(builder, first, second, low), _shuffle(builder, first, second, high)


@_instruction(types.float64, types.int64)
def peek(builder: Any, address: Any) -> Any:
    """The float64 at an address."""
    return _read(builder, address, ir.DoubleType())


@_instruction(types.float64, types.int64)
def peek_float32(builder: Any, address: Any) -> Any:
    return builder.fpext(_read(builder, address, ir.FloatType()), ir.DoubleType())


@_instruction(_VECTOR, types.int64)
def load(builder: Any, address: Any) -> Any:
    return _read(builder, address, _DOUBLES)


@_instruction(_VECTOR, types.int64)
def load_float32(builder: Any, address: Any) -> Any:
    return builder.fpext(_read(builder, address, ir.VectorType(ir.FloatType(), LANES)), _DOUBLES)


@_instruction(types.void, types.int64, _VECTOR)
def store(builder: Any, address: Any, vector: Any) -> None:
    _write(builder, address, vector)


@_instruction(types.void, types.int64)
def prefetch(builder: Any, address: Any) -> None:
    """Ask for a cache line ahead of its use. Any address is safe."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INT32(0), _INT32(2), _INT32(1)])


@_instruction(_VECTOR, types.float64)
def splat(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, first, [0] * LANES)


@_instruction(_VECTOR, _VECTOR, _VECTOR)
def add(builder: Any, first: Any, second: Any) -> Any:
    return builder.fadd(first, second)


@_instruction(_VECTOR, _VECTOR, _VECTOR)
def subtract(builder: Any, first: Any, second: Any) -> Any:
    return builder.fsub(first, second)


@_instruction(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def multiply_add(builder: Any, first: Any, second: Any, total: Any) -> Any:
    """first * second + total"""
    product = builder.fmul(first, second, flags=["contract"])
    return builder.fadd(product, total, flags=["contract"])


@_instruction(types.UniTuple(types.float64, 4), types.UniTuple(_VECTOR, 4))
def sum_each(builder: Any, vectors: Any) -> Any:
    """The sums of four vectors, folded together: a third of the work of summing each alone."""
    a, b, c, d = cgutils.unpack_tuple(builder, vectors, 4)
    pairs = (
        builder.fadd(*_interleave(builder, a, b, 1)),
        builder.fadd(*_interleave(builder, c, d, 1)),
    )
    sums = builder.fadd(*_interleave(builder, *pairs, 2))
    if LANES == 8:
        sums = builder.fadd(*_interleave(builder, sums, sums, 4))
    return cgutils.pack_array(builder, [builder.extract_element(sums, _INT32(i)) for i in range(4)])


@_instruction(types.UniTuple(_VECTOR, LANES), types.int64, types.int64)
def load_transposed(builder: Any, address: Any, stride: Any) -> Any:
    """The columns of the square whose rows start `stride` bytes apart."""
    return _transposed(builder, address, stride, ir.DoubleType())


@_instruction(types.UniTuple(_VECTOR, LANES), types.int64, types.int64)
def load_transposed_float32(builder: Any, address: Any, stride: Any) -> Any:
    return _transposed(builder, address, stride, ir.FloatType())


def _transposed(builder: Any, address: Any, stride: Any, element: Any) -> Any:
    starts = [builder.add(address, builder.mul(stride, stride.type(i))) for i in range(LANES)]
    rows = [_read(builder, start, ir.VectorType(element, LANES)) for start in starts]
    rows = [builder.fpext(row, _DOUBLES) for row in rows]
    for run in (1, 2, 4)[: LANES.bit_length() - 1]:
        for i in range(LANES):
            if not i & run:
                rows[i], rows[i + run] = _interleave(builder, rows[i], rows[i + run], run)
    return cgutils.pack_array(builder, rows)
