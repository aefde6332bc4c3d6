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

from covary.kernels.cells import TYPE_CODES

LANES = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 4
VECTOR_BYTES = 8 * LANES

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("covary.vector")


_VECTOR = _VectorType()
_QUAD = types.UniTuple(_VECTOR, 4)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _instruction(result: Any, *arguments: Any) -> Callable[[Any], Any]:
    """Turn `emit(builder, *values)` into a function that kernels can call."""

    def define(emit: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(builder, *values)

        typed = result(*arguments), generate
        # Numba counts a typing function's parameters, so each arity needs its own.
        by_arity = {
            1: lambda _, a: typed,
            2: lambda _, a, b: typed,
            3: lambda _, a, b, c: typed,
            4: lambda _, a, b, c, d: typed,
            5: lambda _, a, b, c, d, e: typed,
        }
        return intrinsic(by_arity[len(arguments)])

    return define


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=1)


def _nth(builder: Any, address: Any, gap: Any, n: int) -> Any:
    return builder.add(address, builder.mul(gap, gap.type(n)))


def _pack(builder: Any, values: Any) -> Any:
    return cgutils.pack_array(builder, list(values))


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
def peek32(builder: Any, address: Any) -> Any:
    return builder.fpext(_read(builder, address, ir.FloatType()), ir.DoubleType())


@_instruction(types.int64, types.int64)
def peek_word(builder: Any, address: Any) -> Any:
    return _read(builder, address, _INT64)


@_instruction(types.int64, types.int64)
def peek_byte(builder: Any, address: Any) -> Any:
    return builder.zext(_read(builder, address, ir.IntType(8)), _INT64)


@_instruction(types.int64, types.int64)
def lowest_set_bit(builder: Any, word: Any) -> Any:
    return builder.cttz(word, cgutils.true_bit)


_WALK = types.UniTuple(types.int64, 3)


@_instruction(types.void, _WALK, types.int64, types.float64, types.int64)
def convert(builder: Any, column: Any, count: Any, origin: Any, target: Any) -> None:
    """Write `count` cells as float64, less `origin`. `column` is (address, stride, type code).

    Each type has a plain loop of its own. Unrolling all ten would only slow the compiler.
    """
    source, stride, code = cgutils.unpack_tuple(builder, column, 3)
    done = builder.append_basic_block()
    switch = builder.switch(code, done)
    for own_code, dtype in {code: dtype for dtype, code in TYPE_CODES.items()}.items():
        builder.position_at_end(builder.append_basic_block())
        switch.add_case(_INT64(own_code), builder.block)
        with cgutils.for_range(builder, count) as loop:
            value = _as_double(builder, builder.add(source, builder.mul(stride, loop.index)), dtype)
            _write(builder, _nth(builder, target, loop.index, 8), builder.fsub(value, origin))
            body = builder.block
        _keep_rolled(builder.module, body.terminator)
        builder.branch(done)
    builder.position_at_end(done)


def _as_double(builder: Any, address: Any, dtype: Any) -> Any:
    double = ir.DoubleType()
    if dtype.kind == "f":
        stored = double if dtype.itemsize == 8 else ir.FloatType()
        return builder.fpext(_read(builder, address, stored), double)
    integer = _read(builder, address, ir.IntType(8 * dtype.itemsize))
    return (builder.sitofp if dtype.kind == "i" else builder.uitofp)(integer, double)


@_instruction(_VECTOR, types.int64)
def load(builder: Any, address: Any) -> Any:
    return _read(builder, address, _DOUBLES)


@_instruction(_VECTOR, types.int64)
def load32(builder: Any, address: Any) -> Any:
    return builder.fpext(_read(builder, address, ir.VectorType(ir.FloatType(), LANES)), _DOUBLES)


@_instruction(types.void, types.int64, _VECTOR)
def store(builder: Any, address: Any, vector: Any) -> None:
    _write(builder, address, vector)


def _prefetch(builder: Any, address: Any) -> None:
    """Ask for a cache line ahead of its use. Any address is safe."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INT32(0), _INT32(2), _INT32(1)])


prefetch = _instruction(types.void, types.int64)(_prefetch)


def _splat(builder: Any, value: Any) -> Any:
    """One number in every lane."""
    first = builder.insert_element(_DOUBLES(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, first, first, [0] * LANES)


splat = _instruction(_VECTOR, types.float64)(_splat)


def _arithmetic(name: str) -> Any:
    def emit(builder: Any, first: Any, second: Any) -> Any:
        return getattr(builder, name)(first, second, flags=["contract"])

    return _instruction(_VECTOR, _VECTOR, _VECTOR)(emit)


add, subtract, multiply, divide = map(_arithmetic, ("fadd", "fsub", "fmul", "fdiv"))


@_instruction(types.float64, _VECTOR)
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    for run in (4, 2, 1)[-(LANES.bit_length() - 1) :]:
        vector = builder.fadd(*_interleave(builder, vector, vector, run))
    return builder.extract_element(vector, _INT32(0))


def _multiply_add(builder: Any, first: Any, second: Any, total: Any) -> Any:
    """first * second + total"""
    product = builder.fmul(first, second, flags=["contract"])
    return builder.fadd(product, total, flags=["contract"])


multiply_add = _instruction(_VECTOR, _VECTOR, _VECTOR, _VECTOR)(_multiply_add)


@_instruction(types.UniTuple(types.float64, 4), _QUAD)
def sum_each(builder: Any, vectors: Any) -> Any:
    """The totals of four vectors, folded together: a third of the work of taking each alone."""
    a, b, c, d = cgutils.unpack_tuple(builder, vectors, 4)
    pairs = (
        builder.fadd(*_interleave(builder, a, b, 1)),
        builder.fadd(*_interleave(builder, c, d, 1)),
    )
    sums = builder.fadd(*_interleave(builder, *pairs, 2))
    if LANES == 8:
        sums = builder.fadd(*_interleave(builder, sums, sums, 4))
    return _pack(builder, (builder.extract_element(sums, _INT32(i)) for i in range(4)))


def _transposition(element: Any) -> Any:
    """Read a square of `element`s, subtract `origin` from each row, and write its transpose."""

    @_instruction(types.void, types.int64, types.int64, _VECTOR, types.int64, types.int64)
    def emit(builder: Any, source: Any, stride: Any, origin: Any, target: Any, pitch: Any) -> None:
        kind = ir.VectorType(element, LANES)
        rows = [_read(builder, _nth(builder, source, stride, i), kind) for i in range(LANES)]
        rows = [builder.fsub(builder.fpext(cells, _DOUBLES), origin) for cells in rows]
        for run in (1, 2, 4)[: LANES.bit_length() - 1]:
            for i in range(LANES):
                if not i & run:
                    rows[i], rows[i + run] = _interleave(builder, rows[i], rows[i + run], run)
        for i, cells in enumerate(rows):
            _write(builder, _nth(builder, target, pitch, i), cells)

    return emit


transpose = _transposition(ir.DoubleType())
transpose32 = _transposition(ir.FloatType())


@_instruction(_QUAD, types.int64)
def load_four(builder: Any, address: Any) -> Any:
    starts = (builder.add(address, address.type(i * VECTOR_BYTES)) for i in range(4))
    return _pack(builder, (_read(builder, start, _DOUBLES) for start in starts))


@_instruction(types.void, types.int64, _QUAD)
def store_four(builder: Any, address: Any, four: Any) -> None:
    for i, vector in enumerate(cgutils.unpack_tuple(builder, four, 4)):
        _write(builder, builder.add(address, address.type(i * VECTOR_BYTES)), vector)


@_instruction(_QUAD, _QUAD, _QUAD, _QUAD)
def multiply_add_four(builder: Any, first: Any, second: Any, total: Any) -> Any:
    """`multiply_add` on each of four vectors."""
    each = zip(*(cgutils.unpack_tuple(builder, q, 4) for q in (first, second, total)), strict=True)
    return _pack(builder, (_multiply_add(builder, *vectors) for vectors in each))


def _twelve_sums(read: Any) -> Any:
    """The inner loop of a matrix product: the sum over steps of four vectors times three.

    `left` and `right` are each (address, bytes between the vectors, bytes per step), and memory at
    `ahead` is prefetched on the way. Twelve sums, three factors and one more fill AVX2's sixteen
    registers exactly, so the loop is spelt out: LLVM would unroll or reorder it, and spill.
    """

    @_instruction(types.UniTuple(_QUAD, 3), _WALK, _WALK, types.int64, types.int64)
    def emit(builder: Any, left: Any, right: Any, steps: Any, ahead: Any) -> Any:
        def address(walk: Any, i: int, step: Any) -> Any:
            start, gap, stride = cgutils.unpack_tuple(builder, walk, 3)
            return builder.add(_nth(builder, start, gap, i), builder.mul(stride, step))

        zero = _DOUBLES([0.0] * LANES)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(4)] for _ in range(3)]
        with cgutils.for_range(builder, steps) as loop:
            stride = builder.extract_value(right, 2)
            _prefetch(builder, builder.add(ahead, builder.mul(stride, loop.index)))
            three = [read(builder, address(right, j, loop.index)) for j in range(3)]
            for i in range(4):
                vector = _read(builder, address(left, i, loop.index), _DOUBLES)
                for factor, row in zip(three, sums, strict=True):
                    total = _multiply_add(builder, vector, factor, builder.load(row[i]))
                    builder.store(total, row[i])
            body = builder.block
        _keep_rolled(builder.module, body.terminator)
        return _pack(builder, (_pack(builder, map(builder.load, row)) for row in sums))

    return emit


def _keep_rolled(module: Any, back_edge: Any) -> None:
    option = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    loop = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, option)  # A loop's metadata must begin with itself.
    back_edge.set_metadata("llvm.loop", loop)


four_by_three_vectors = _twelve_sums(lambda builder, at: _read(builder, at, _DOUBLES))
four_by_three_numbers = _twelve_sums(
    lambda builder, at: _splat(builder, _read(builder, at, ir.DoubleType()))
)
