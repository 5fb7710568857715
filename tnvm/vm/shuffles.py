"""Moving numbers: between lanes, between vectors, and from one place in memory to another."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from tnvm.support.checks import Array
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES, REGISTER_BITS, SINGLE, Numbers
from tnvm.vm.pointers import INT, INTS, aligned_zeros
from tnvm.vm.simd import _load, _parts, _places, _primitive, _shuffle, _vector_at

SHUFFLED = COMPLEX, SINGLE  # with lanes a vector is one element, and has nothing to shuffle
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
# Shuffles move words of 32 bits, two to a double, since AVX2 has no others.
_WORDS, _ORDER = ir.VectorType(ir.FloatType(), FLOAT_LANES), ir.VectorType(_INT32, FLOAT_LANES)


def lane_order(lanes: Array, numbers: Numbers) -> Array:
    """An order for `shuffled` or `reordered`: the words of these lanes, in whole vectors."""
    words = np.arange(2 * FLOAT_LANES).reshape(2 * numbers.width, -1)[lanes].ravel()
    order = aligned_zeros(len(words) + -len(words) % FLOAT_LANES, np.int32)
    order[: len(words)] = words
    return order


def _offsets(builder: Any, table: Any, count: int) -> list[Any]:
    return [builder.load(builder.gep(table, [_INT64(k)])) for k in range(count)]


def _packed(builder: Any, register: Any, elements: list[Any]) -> Any:
    result = register(None)
    for lane, element in enumerate(elements):
        result = builder.insert_element(result, element, _INT32(lane))
    return result


def _order(builder: Any, orders: Any, which: Any) -> Any:
    return builder.load(builder.gep(builder.bitcast(orders, _ORDER.as_pointer()), [which]))


def _x86(builder: Any, name: str, *operands: Any) -> Any:
    signature = ir.FunctionType(_WORDS, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}")
    return builder.call(function, operands)


def _picked(builder: Any, order: Any, *registers: Any) -> Any:
    """Words of one register or of two. LLVM does not find the instructions for this by itself."""
    low, high = (builder.bitcast(registers[k], _WORDS) for k in (0, -1))
    _, _, features = cpu_target.target_context.codegen().magic_tuple()
    if REGISTER_BITS == 512:
        words = _x86(builder, "avx512.vpermi2var.ps.512", low, order, high)
    elif REGISTER_BITS == 256 and "+avx2" in features:
        is_low = builder.icmp_signed("<", order, _ORDER(FLOAT_LANES))
        words = builder.select(
            is_low, *(_x86(builder, "avx2.permps", v, order) for v in (low, high))
        )
    else:
        both = _shuffle(builder, low, high, range(2 * FLOAT_LANES))
        places = [builder.extract_element(order, _INT32(k)) for k in range(FLOAT_LANES)]
        words = _packed(builder, _WORDS, [builder.extract_element(both, at) for at in places])
    return builder.bitcast(words, registers[0].type)


@intrinsic
def shuffled(typing: Any, low: Any, high: Any, orders: Any, which: Any) -> Any:
    """The lanes of two vectors, counted on from `low` to `high`, that one of `orders` names."""

    def describe(builder: Any, first: Any, second: Any, orders: Any, which: Any) -> Any:
        order = _order(builder, orders, which)
        pairs = zip(_parts(builder, first), _parts(builder, second), strict=True)
        return [_picked(builder, order, *pair) for pair in pairs]

    return low(low, low, INTS, INT), _primitive(describe)


@intrinsic
def reordered(typing: Any, vectors: Any, order: Any) -> Any:
    """A vector, or each vector of a tile, with the lanes that `order` names."""

    def describe(builder: Any, value: Any, orders: Any) -> Any:
        order = _order(builder, orders, _INT64(0))

        def each(whole: Any) -> Any:
            if isinstance(whole.type, ir.VectorType):
                return _picked(builder, order, whole)
            return cgutils.pack_array(builder, [*map(each, _parts(builder, whole))])

        return each(value)

    return vectors(vectors, INTS), _primitive(describe)


@intrinsic
def gather(typing: Any, memory: Any, offsets: Any) -> Any:
    """An element from each of a vector's worth of `offsets`."""
    vector = _vector_at(memory)

    def describe(builder: Any, memory: Any, table: Any) -> Any:
        places = [_places(builder, memory, at) for at in _offsets(builder, table, vector.lanes)]
        by_part = zip(*places, strict=True)
        return [_packed(builder, vector.register, [*map(builder.load, part)]) for part in by_part]

    return vector(memory, INTS), _primitive(describe)


@intrinsic
def load_square(typing: Any, plane: Any, offsets: Any, count: Any) -> Any:
    """A tile with as many real vectors as each has lanes: `load` at each of `offsets`."""
    vector = _vector_at(plane)

    def describe(builder: Any, plane: Any, table: Any, count: Any) -> Any:
        places = [builder.gep(plane, [at]) for at in _offsets(builder, table, vector.lanes)]
        rows = _load(builder, places, vector.register, count)
        return [cgutils.pack_array(builder, [row]) for row in rows]

    return types.UniTuple(vector, vector.lanes)(plane, INTS, INT), _primitive(describe)


@intrinsic
def exchanged(typing: Any, square: Any, bits: Any) -> Any:
    """The square with these `bits` of row and of lane exchanged. All of them transpose it."""
    side = range(len(square))

    def describe(builder: Any, tile: Any, bits: Any) -> Any:
        rows = [_parts(builder, vector)[0] for vector in _parts(builder, tile)]
        for bit in (1 << k for k in range(side[-1].bit_length())):
            is_set = cgutils.is_not_null(builder, builder.and_(bits, _INT64(bit)))
            skipping = builder.block
            with builder.if_then(is_set):
                exchanging, moved = builder.block, []
                for k in side:
                    lanes = [lane & ~bit | k & bit | len(side) * bool(lane & bit) for lane in side]
                    moved.append(_shuffle(builder, rows[k & ~bit], rows[k | bit], lanes))
            for k in side:
                either = builder.phi(rows[k].type)
                either.add_incoming(rows[k], skipping)
                either.add_incoming(moved[k], exchanging)
                rows[k] = either
        return [cgutils.pack_array(builder, [row]) for row in rows]

    return square(square, INT), _primitive(describe)


@intrinsic
def memcpy(typing: Any, out: Any, source: Any, count: Any) -> Any:
    """Copy `count` elements of each plane, by the C library."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        size = context.get_abi_sizeof(_vector_at(out).register) // _vector_at(out).width
        for into, start in zip(*(_parts(builder, planes) for planes in values[:2]), strict=True):
            cgutils.raw_memcpy(builder, into, start, values[2], size)

    return types.void(out, out, INT), generate
