"""Explicit vectors for numba, as wide as the host's registers.

A vector loaded through a pointer is real. One loaded through a pair of planes is complex, and takes
two registers. A tile is a tuple of vectors that stays in registers. Loads and stores take a `count`
and touch no more elements than that, so odd sizes need neither padding nor a scalar tail.
"""

from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from tnvm.expr.sincos import llvm_call
from tnvm.vm.jit import INT


def _register_bits() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    enabled = features.split(",") if numba.config.ENABLE_AVX else []
    return 512 if "+avx512f" in enabled else 256 if "+avx" in enabled else 128


REGISTER_BITS = _register_bits()
FLOAT_LANES = REGISTER_BITS // 32
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    def __init__(self, real: Any, parts: int) -> None:
        super().__init__(f"vector({real}, {parts})")
        self.real, self.parts, self.lanes = real, parts, REGISTER_BITS // real.bitwidth
        scalar = ir.DoubleType() if real.bitwidth == 64 else ir.FloatType()
        self.register = ir.VectorType(scalar, self.lanes)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.register, vector.parts))


def _vector_at(memory: Any) -> _Vector:
    is_real = isinstance(memory, types.CPointer)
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


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _INT32(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _splat(builder: Any, memory: Any, index: Any, lanes: int) -> list[Any]:
    return [_broadcast(builder, builder.load(p), lanes) for p in _places(builder, memory, index)]


def _mask(builder: Any, count: Any, lanes: int) -> Any:
    count = builder.select(builder.icmp_signed("<", count, _INT64(lanes)), count, _INT64(lanes))
    if REGISTER_BITS == 512:
        bits = builder.sub(builder.shl(_INT64(1), count), _INT64(1))
        narrow = builder.trunc(bits, ir.IntType(lanes))
        return builder.bitcast(narrow, ir.VectorType(ir.IntType(1), lanes))
    ramp = ir.Constant(ir.VectorType(_INT32, lanes), [_INT32(lane) for lane in range(lanes)])
    return builder.icmp_signed("<", ramp, _broadcast(builder, builder.trunc(count, _INT32), lanes))


def _masked(builder: Any, verb: str, register: Any, *operands: Any) -> Any:
    result = register if verb == "load" else ir.VoidType()
    name = f"llvm.masked.{verb}.v{register.count}{register.element.intrinsic_name}.p0"
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def _full_or_masked(
    builder: Any, count: Any, lanes: int, emit: Callable[[Any], list[Any]]
) -> list[Any]:
    """`emit(mask)`. Masks are free only with AVX-512; elsewhere whole vectors go without one."""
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

    return _full_or_masked(builder, count, register.count, read)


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
def lanes(typing: Any, memory: Any) -> Any:
    """How many elements of `memory` a vector holds."""
    return INT(memory), _primitive(lambda builder, _: _INT64(_vector_at(memory).lanes))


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


@intrinsic
def load_as_floats(typing: Any, memory: Any, index: Any, count: Any) -> Any:
    """Like `load`, from doubles into a vector of twice as many float32 lanes."""
    wide = _vector_at(memory)
    narrow = _Vector(types.float32, wide.parts)

    def describe(builder: Any, memory: Any, index: Any, count: Any) -> Any:
        both = ir.VectorType(wide.register.element, narrow.lanes)
        doubles = _load(builder, _places(builder, memory, index), both, count)
        return [builder.fptrunc(part, narrow.register) for part in doubles]

    return narrow(memory, INT, INT), _primitive(describe)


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

        _full_or_masked(builder, count, vector.lanes, choose)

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
        return [_broadcast(builder, part, vector.lanes) for part in parts[: vector.parts]]

    return vector(memory, vector.real, vector.real), _primitive(describe)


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
def scale(typing: Any, vector: Any, factor: Any) -> Any:
    """A vector times a real number."""

    def describe(builder: Any, value: Any, number: Any) -> Any:
        spread = _broadcast(builder, number, vector.lanes)
        return [builder.fmul(part, spread) for part in _parts(builder, value)]

    return vector(vector, vector.real), _primitive(describe)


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
def add_products(typing: Any, tile: Any, vectors: Any, vector: Any) -> Any:
    """The tile with `vectors[k] * vector` added to its k-th vector."""

    def describe(builder: Any, rows: Any, factors: Any, value: Any) -> Any:
        pairs = zip(_parts(builder, factors), _parts(builder, rows), strict=True)
        sums = [_fma(builder, *(_parts(builder, v) for v in (a, value, c))) for a, c in pairs]
        return [cgutils.pack_array(builder, total) for total in sums]

    return tile(tile, vectors, vector), _primitive(describe)


@intrinsic
def store_sums(typing: Any, memory: Any, index: Any, tile: Any) -> Any:
    """Write the sum of the lanes of the k-th vector to `index + k`. The tile has 2^n vectors."""

    def describe(builder: Any, memory: Any, index: Any, rows: Any) -> None:
        by_part = zip(*(_parts(builder, row) for row in _parts(builder, rows)), strict=True)
        for place, registers in zip(_places(builder, memory, index), by_part, strict=True):
            _write(builder, place, _sums(builder, list(registers)), None)

    return types.void(memory, INT, tile), _primitive(describe)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes: a number, or for a complex vector a pair of them."""

    def describe(builder: Any, value: Any) -> Any:
        sums = [
            builder.extract_element(_sums(builder, [p]), _INT32(0)) for p in _parts(builder, value)
        ]
        return sums if vector.parts == 2 else sums[0]

    result = types.UniTuple(vector.real, 2) if vector.parts == 2 else vector.real
    return result(vector), _primitive(describe)


def _sums(builder: Any, registers: list[Any]) -> Any:
    """One lane for each register's sum. Pairs fold into one register, to share the shuffles."""
    width = registers[0].type.count  # the lanes that still belong to each sum
    while width > 1 or len(registers) > 1:
        pairs = list(zip(registers[::2], registers[1::2], strict=False)) or [(registers[0],) * 2]
        span = registers[0].type.count * min(len(registers), 2)
        if width == 1:
            registers = [_shuffle(builder, a, b, range(span)) for a, b in pairs]
            continue
        width //= 2
        low, high = ([k for k in range(span) if k // width % 2 == half] for half in (0, 1))
        registers = [
            builder.fadd(_shuffle(builder, a, b, low), _shuffle(builder, a, b, high))
            for a, b in pairs
        ]
    return registers[0]
