"""Explicit vectors for numba, as wide as the host's registers.

A vector loaded through a pointer is real. One loaded through a pair of planes is complex, and takes
two registers. A tile is a tuple of vectors that stays in registers. Loads and stores take a `count`
and touch no more elements than that, so odd sizes need neither padding nor a scalar tail.

Where an element is a bundle, it fills a vector by itself: the width is 1, a splat is a load, and a
sum across the vector has nothing to add.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from tnvm.expr.sincos import llvm_call
from tnvm.vm.numbers import REGISTER_BITS, Bundle, register_of, spread
from tnvm.vm.pointers import DOUBLES, FLOATS, INT, PointerType

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    def __init__(self, element: Any, parts: int) -> None:
        super().__init__(f"vector({element}, {parts})")
        self.element, self.parts = element, parts
        self.register = register_of(element.real if isinstance(element, Bundle) else element)
        self.lanes = self.register.count
        self.width = 1 if isinstance(element, Bundle) else self.lanes


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.register, vector.parts))


def _vector_at(memory: Any) -> _Vector:
    is_real = isinstance(memory, PointerType)
    return _Vector(memory.dtype, 1) if is_real else _Vector(memory.dtype.dtype, 2)


def _parts(builder: Any, value: Any) -> list[Any]:
    """The registers of a vector, the vectors of a tile, or the pointers of some memory."""
    is_array = isinstance(value.type, ir.ArrayType)
    return list(cgutils.unpack_tuple(builder, value)) if is_array else [value]


def _places(builder: Any, memory: Any, index: Any) -> list[Any]:
    return [builder.gep(plane, [index]) for plane in _parts(builder, memory)]


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    picks = ir.Constant(ir.VectorType(_INT32, len(lanes)), [_INT32(lane) for lane in lanes])
    return builder.shuffle_vector(first, second, picks)


def _splat(builder: Any, memory: Any, index: Any, lanes: int) -> list[Any]:
    return [spread(builder, builder.load(p), lanes) for p in _places(builder, memory, index)]


def _mask(builder: Any, count: Any, lanes: int) -> Any:
    count = builder.select(builder.icmp_signed("<", count, _INT64(lanes)), count, _INT64(lanes))
    if REGISTER_BITS == 512:
        bits = builder.sub(builder.shl(_INT64(1), count), _INT64(1))
        narrow = builder.trunc(bits, ir.IntType(lanes))
        return builder.bitcast(narrow, ir.VectorType(ir.IntType(1), lanes))
    ramp = ir.Constant(ir.VectorType(_INT32, lanes), [_INT32(lane) for lane in range(lanes)])
    return builder.icmp_signed("<", ramp, spread(builder, builder.trunc(count, _INT32), lanes))


def _masked(builder: Any, verb: str, register: Any, *operands: Any) -> Any:
    result = register if verb == "load" else ir.VoidType()
    name = f"llvm.masked.{verb}.v{register.count}{register.element.intrinsic_name}.p0"
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _full_or_masked(
    builder: Any, count: Any, lanes: int, emit: Callable[[Any], list[Any]]
) -> list[Any]:
    """`emit(mask)`. Masks are free only with AVX-512; elsewhere whole vectors go without one."""
    if lanes == 1:
        return emit(None)
    if REGISTER_BITS == 512:
        return emit(_mask(builder, count, lanes))
    is_full = builder.icmp_signed(">=", count, _INT64(lanes))
    outcomes = []
    with builder.if_else(is_full, likely=True) as branches:
        for branch, full in zip(branches, (True, False), strict=True):
            with branch:
                values = emit(None if full else _mask(builder, count, lanes))
                outcomes.append((values, builder.block))
    merged = [builder.phi(value.type) for value in outcomes[0][0]]
    for values, block in outcomes:
        for phi, value in zip(merged, values, strict=True):
            phi.add_incoming(value, block)
    return merged


def _read(builder: Any, place: Any, register: Any, mask: Any) -> Any:
    place = builder.bitcast(place, register.as_pointer())
    if mask is None:
        return builder.load(place, align=1)
    return _masked(builder, "load", register, place, _INT32(1), mask, register(None))


def _write(builder: Any, place: Any, register: Any, mask: Any) -> None:
    place = builder.bitcast(place, register.type.as_pointer())
    if mask is None:
        builder.store(register, place, align=1)
    else:
        _masked(builder, "store", register.type, register, place, _INT32(1), mask)


def _load(builder: Any, places: list[Any], register: Any, count: Any) -> list[Any]:
    def read(mask: Any) -> list[Any]:
        return [_read(builder, place, register, mask) for place in places]

    is_bundle = isinstance(places[0].type.pointee, ir.VectorType)
    return _full_or_masked(builder, count, 1 if is_bundle else register.count, read)


def _fma(builder: Any, a: list[Any], b: list[Any], c: list[Any]) -> list[Any]:
    def fma(x: Any, y: Any, z: Any) -> Any:
        return llvm_call(builder, "fmuladd", x, y, z)

    if len(a) == 1:
        return [fma(a[0], part, total) for part, total in zip(b, c, strict=True)]
    real = fma(builder.fneg(a[1]), b[1], fma(a[0], b[0], c[0]))
    return [real, fma(a[1], b[0], fma(a[0], b[1], c[1]))]


def _zero(builder: Any, vector: _Vector) -> Any:
    return cgutils.pack_array(builder, [vector.register(None)] * vector.parts)


def _primitive(describe: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `describe(builder, *values)` as numba's code generator; a list becomes an aggregate."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = describe(builder, *values)
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return generate


@intrinsic
def width(typing: Any, memory: Any) -> Any:
    """How many elements of `memory` a vector holds."""
    return INT(memory), _primitive(lambda builder, _: _INT64(_vector_at(memory).width))


@intrinsic
def zero(typing: Any, memory: Any) -> Any:
    vector = _vector_at(memory)
    return vector(memory), _primitive(lambda builder, _: _zero(builder, vector))


@intrinsic(prefer_literal=True)
def zeros(typing: Any, memory: Any, count: Any) -> Any:
    """A tile of `count` zero vectors."""
    vector, size = _vector_at(memory), count.literal_value
    tile = _primitive(lambda builder, *_: [_zero(builder, vector)] * size)
    return types.UniTuple(vector, size)(memory, count), tile


@intrinsic
def load(typing: Any, memory: Any, index: Any, count: Any) -> Any:
    """Up to `count` elements from `index` on. The other lanes are zero."""
    vector = _vector_at(memory)

    def describe(builder: Any, memory: Any, index: Any, count: Any) -> Any:
        return _load(builder, _places(builder, memory, index), vector.register, count)

    return vector(memory, INT, INT), _primitive(describe)


@intrinsic(prefer_literal=True)
def load_rows(typing: Any, memory: Any, index: Any, stride: Any, rows: Any, count: Any) -> Any:
    """A tile of a constant number of `rows`: `load` at `index`, `index + stride`, and so on."""
    vector = _vector_at(memory)

    def describe(builder: Any, memory: Any, index: Any, stride: Any, _: Any, count: Any) -> Any:
        starts = (
            builder.add(index, builder.mul(stride, _INT64(k))) for k in range(rows.literal_value)
        )
        loaded = (
            _load(builder, _places(builder, memory, at), vector.register, count) for at in starts
        )
        return [cgutils.pack_array(builder, parts) for parts in loaded]

    tile = types.UniTuple(vector, rows.literal_value)
    return tile(memory, INT, INT, rows, INT), _primitive(describe)


@intrinsic
def as_floats(typing: Any, memory: Any) -> Any:
    """View memory as float32, for a Jacobian. Memory with lanes is returned as it is."""
    floats = memory if isinstance(memory.dtype, Bundle) else FLOATS

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(floats))

    return floats(memory), generate


@intrinsic
def as_angles(typing: Any, address: Any, memory: Any) -> Any:
    """An address as parameters for a machine with this memory: doubles, unless it has lanes."""
    angles = memory if isinstance(memory.dtype, Bundle) else DOUBLES

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(angles))

    return angles(INT, memory), generate


@intrinsic
def load_as(typing: Any, like: Any, memory: Any, index: Any, count: Any) -> Any:
    """Like `load`, into the kind of vector that `like` gives, which may be of less precision."""
    given, wanted = _vector_at(memory), _vector_at(like)

    def describe(builder: Any, _: Any, memory: Any, index: Any, count: Any) -> Any:
        register = ir.VectorType(given.register.element, wanted.lanes)
        parts = _load(builder, _places(builder, memory, index), register, count)
        return [builder.fptrunc(part, wanted.register) for part in parts]

    return wanted(like, memory, INT, INT), _primitive(describe)


@intrinsic
def store(typing: Any, memory: Any, index: Any, vector: Any, count: Any, accumulate: Any) -> Any:
    """Write, or add, up to `count` lanes of `vector` from `index` on."""

    def describe(builder: Any, memory: Any, index: Any, value: Any, count: Any, add: Any) -> None:
        places, register = _places(builder, memory, index), vector.register

        def write(mask: Any, adding: bool) -> None:
            for place, part in zip(places, _parts(builder, value), strict=True):
                if adding:
                    part = builder.fadd(part, _read(builder, place, register, mask))
                _write(builder, place, part, mask)

        def choose(mask: Any) -> list[Any]:
            with builder.if_else(add, likely=False) as branches:
                for branch, adding in zip(branches, (True, False), strict=True):
                    with branch:
                        write(mask, adding)
            return []

        _full_or_masked(builder, count, vector.width, choose)

    return types.void(memory, INT, vector, INT, types.boolean), _primitive(describe)


@intrinsic
def load_interleaved(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """Like `load`, from a NumPy array of complex numbers, whose two parts alternate."""
    vector = _Vector(array.dtype, 2)

    def describe(builder: Any, array: Any, index: Any, count: Any) -> Any:
        both = ir.VectorType(vector.register.element, 2 * vector.lanes)
        place = _places(builder, array, builder.add(index, index))
        (mixed,) = _load(builder, place, both, builder.add(count, count))
        return [_shuffle(builder, mixed, mixed, range(part, both.count, 2)) for part in (0, 1)]

    return vector(array, INT, INT), _primitive(describe)


@intrinsic
def store_interleaved(typing: Any, array: Any, index: Any, vector: Any, count: Any) -> Any:
    def describe(builder: Any, array: Any, index: Any, value: Any, count: Any) -> None:
        order = [lane + part * vector.lanes for lane in range(vector.lanes) for part in (0, 1)]
        real, imaginary = _parts(builder, value)
        mixed = _shuffle(builder, real, imaginary, order)

        def write(mask: Any) -> list[Any]:
            _write(builder, builder.gep(array, [builder.add(index, index)]), mixed, mask)
            return []

        _full_or_masked(builder, builder.add(count, count), len(order), write)

    return types.void(array, INT, vector, INT), _primitive(describe)


@intrinsic
def splat(typing: Any, memory: Any, index: Any) -> Any:
    """One element in every lane."""
    vector = _vector_at(memory)
    return vector(memory, INT), _primitive(lambda b, m, index: _splat(b, m, index, vector.lanes))


@intrinsic
def broadcast(typing: Any, memory: Any, real: Any, imaginary: Any) -> Any:
    """A number in every lane of the kind of vector that `memory` gives."""
    vector = _vector_at(memory)

    def describe(builder: Any, _: Any, *parts: Any) -> Any:
        return [spread(builder, part, vector.lanes) for part in parts[: vector.parts]]

    return vector(memory, vector.element, vector.element), _primitive(describe)


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    def describe(builder: Any, first: Any, second: Any) -> Any:
        return list(map(builder.fadd, _parts(builder, first), _parts(builder, second)))

    return a(a, b), _primitive(describe)


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return c(a, b, c), _primitive(
        lambda builder, *v: _fma(builder, *(_parts(builder, p) for p in v))
    )


@intrinsic
def times(typing: Any, a: Any, b: Any) -> Any:
    def describe(builder: Any, first: Any, second: Any) -> Any:
        nothing = [b.register([-0.0] * b.lanes)] * b.parts  # which, unlike 0.0, LLVM need not add
        return _fma(builder, _parts(builder, first), _parts(builder, second), nothing)

    return b(a, b), _primitive(describe)


@intrinsic
def scale(typing: Any, vector: Any, factor: Any) -> Any:
    """A vector times a real number."""

    def describe(builder: Any, value: Any, number: Any) -> Any:
        weights = spread(builder, number, vector.lanes)
        return [builder.fmul(part, weights) for part in _parts(builder, value)]

    return vector(vector, vector.element), _primitive(describe)


@intrinsic
def conjugate(typing: Any, vector: Any) -> Any:
    def describe(builder: Any, value: Any) -> Any:
        real, imaginary = _parts(builder, value)
        return [real, builder.fneg(imaginary)]

    return vector(vector), _primitive(describe)


@intrinsic
def add_scaled(typing: Any, tile: Any, memory: Any, index: Any, stride: Any, vector: Any) -> Any:
    """The tile with `memory[index + k * stride] * vector` added to its k-th vector."""

    def describe(builder: Any, rows: Any, memory: Any, index: Any, stride: Any, value: Any) -> Any:
        results = []
        for k, row in enumerate(_parts(builder, rows)):
            place = builder.add(index, builder.mul(stride, _INT64(k)))
            factor = _splat(builder, memory, place, vector.lanes)
            total = _fma(builder, factor, _parts(builder, value), _parts(builder, row))
            results.append(cgutils.pack_array(builder, total))
        return results

    return tile(tile, memory, INT, INT, vector), _primitive(describe)


@intrinsic
def add_products(typing: Any, tile: Any, lefts: Any, rights: Any) -> Any:
    """The tile with each product of one of `lefts` and one of `rights` added, in row order."""

    def describe(builder: Any, rows: Any, first: Any, second: Any) -> Any:
        pairs = itertools.product(_parts(builder, first), _parts(builder, second))
        return [
            cgutils.pack_array(builder, _fma(builder, *(_parts(builder, v) for v in (*pair, row))))
            for pair, row in zip(pairs, _parts(builder, rows), strict=True)
        ]

    return tile(tile, lefts, rights), _primitive(describe)


@intrinsic
def eliminated(typing: Any, tile: Any, weights: Any) -> Any:
    """To each real vector in turn, add those before it times its row of a square of `weights`."""

    def describe(builder: Any, vectors: Any, weights: Any) -> Any:
        rows = [_parts(builder, vector) for vector in _parts(builder, vectors)]
        for i, k in itertools.combinations(range(len(rows)), 2):
            weight = _splat(builder, weights, _INT64(k * len(rows) + i), tile.dtype.lanes)
            rows[k] = _fma(builder, weight, rows[i], rows[k])
        return [cgutils.pack_array(builder, row) for row in rows]

    return tile(tile, weights), _primitive(describe)


@intrinsic(prefer_literal=True)
def store_sums(
    typing: Any, memory: Any, index: Any, stride: Any, columns: Any, tile: Any, accumulate: Any
) -> Any:
    """Write, or add, the sum of each vector's lanes: `columns` of them in a row, then the next row.

    The tile has 2^n vectors, and `columns` is a constant.
    """
    count = columns.literal_value if tile.dtype.width > 1 else 1

    def describe(builder: Any, memory: Any, index: Any, stride: Any, _: Any, *rest: Any) -> None:
        by_part = zip(*(_parts(builder, row) for row in _parts(builder, rest[0])), strict=True)
        for corner, registers in zip(_places(builder, memory, index), by_part, strict=True):
            sums = _sums(builder, list(registers)) if tile.dtype.width > 1 else None
            for k in range(0, len(registers), count):
                row, column = map(_INT64, divmod(k, columns.literal_value))
                place = builder.gep(corner, [builder.add(builder.mul(stride, row), column)])
                value = _shuffle(builder, sums, sums, range(k, k + count)) if sums else registers[k]
                more = builder.fadd(value, _read(builder, place, value.type, None))
                _write(builder, place, builder.select(rest[1], more, value), None)

    return types.void(memory, INT, INT, columns, tile, types.boolean), _primitive(describe)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes: a number, or for a complex vector a pair of them."""

    def describe(builder: Any, value: Any) -> Any:
        sums = _parts(builder, value)
        if vector.width > 1:
            sums = [builder.extract_element(_sums(builder, [part]), _INT32(0)) for part in sums]
        return sums if vector.parts == 2 else sums[0]

    result = types.UniTuple(vector.element, 2) if vector.parts == 2 else vector.element
    return result(vector), _primitive(describe)


def _sums(builder: Any, registers: list[Any]) -> Any:
    """One lane for each register's sum. Pairs fold into one register, to share the shuffles.

    Lanes within 128 bits fold first, while there are many registers, since that is the cheapest.
    """
    parts = registers[0].type.count  # of each sum
    groups = REGISTER_BITS // 128
    while parts > 1 or len(registers) > 1:
        pairs = list(zip(registers[::2], registers[1::2], strict=False)) or [(registers[0],) * 2]
        size = registers[0].type.count
        places = range(size * min(len(registers), 2))
        if parts == 1:
            registers = [_shuffle(builder, a, b, places) for a, b in pairs]
            continue
        # A span is some runs, each with one part of every sum. Its two halves are added.
        span, runs = (size // groups, parts // groups) if parts > groups else (size, parts)
        low = sorted(
            [k for k in places if k % span < span // 2], key=lambda k: k % size * runs // span
        )
        high, parts = [k + span // 2 for k in low], parts // 2
        registers = [
            builder.fadd(_shuffle(builder, a, b, low), _shuffle(builder, a, b, high))
            for a, b in pairs
        ]
    return registers[0]
