"""Sine and cosine of several angles at once, as inline vector code."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_LARGEST_ANGLE = 1e5  # beyond it, the reduction below loses digits and libm takes over
# pi/2 as a sum. The first part has 26 bits and the second 27, so their multiples are exact.
_HALF_PI_HEAD = math.floor(math.pi / 2 * 2**25) / 2**25
_HALF_PI = (_HALF_PI_HEAD, math.pi / 2 - _HALF_PI_HEAD, math.cos(math.pi / 2))
_TAYLOR_TERMS = 9  # on |r| <= pi/4 the first omitted term is below 3e-18


def llvm_call(builder: Any, name: str, *operands: Any) -> Any:
    """Call one of LLVM's floating-point intrinsics, on scalars or vectors."""
    kind = operands[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    signature = ir.FunctionType(kind, [kind] * len(operands))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, operands)


def emit_sincos(builder: Any, angles: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The sine and the cosine of each of a few doubles."""
    lanes = 1 << (len(angles) - 1).bit_length()
    vector = ir.Constant(ir.VectorType(_DOUBLE, lanes), None)
    for lane, angle in enumerate(angles):
        vector = builder.insert_element(vector, angle, _INT32(lane))
    both = vector_sincos(builder, vector)
    return [
        tuple(builder.extract_element(part, _INT32(k)) for part in both) for k in range(len(angles))
    ]


def vector_sincos(builder: Any, vector: Any) -> tuple[Any, Any]:
    """The sine and the cosine of each lane of a vector. No lane's result depends on another's."""
    lanes = vector.type.count
    large = builder.fcmp_ordered(
        ">", llvm_call(builder, "fabs", vector), _splat(_DOUBLE, _LARGEST_ANGLE, lanes)
    )
    any_large = builder.bitcast(large, ir.IntType(lanes))
    quick = _polynomial_sincos(builder, vector)
    quick_block = builder.block
    with builder.if_then(builder.icmp_unsigned("!=", any_large, any_large.type(0)), likely=False):
        exact = [
            builder.select(large, llvm_call(builder, name, vector), part)
            for name, part in zip(("sin", "cos"), quick, strict=True)
        ]
        exact_block = builder.block
    sine, cosine = builder.phi(vector.type), builder.phi(vector.type)
    for merged, quick_value, exact_value in zip((sine, cosine), quick, exact, strict=True):
        merged.add_incoming(quick_value, quick_block)
        merged.add_incoming(exact_value, exact_block)
    return sine, cosine


def _splat(kind: Any, value: float, lanes: int) -> Any:
    return ir.Constant(ir.VectorType(kind, lanes), [kind(value)] * lanes)


def _polynomial_sincos(builder: Any, angle: Any) -> tuple[Any, Any]:
    lanes = angle.type.count

    def number(value: float) -> Any:
        return _splat(_DOUBLE, value, lanes)

    def fma(a: Any, b: Any, c: Any) -> Any:
        return llvm_call(builder, "fmuladd", a, b, c)

    shifted = fma(angle, number(2 / math.pi), number(_ROUNDER))
    quarter_turns = builder.fsub(shifted, number(_ROUNDER))
    rest = angle
    for part in _HALF_PI:
        rest = fma(quarter_turns, number(-part), rest)
    square = builder.fmul(rest, rest)

    def taylor(first_power: int) -> Any:
        # Estrin's scheme: half the dependent steps of Horner's.
        terms = [
            number((-1) ** k / math.factorial(2 * k + first_power)) for k in range(1, _TAYLOR_TERMS)
        ]
        step = square
        while len(terms) > 1:
            terms = [fma(terms[k + 1], step, terms[k]) for k in range(0, len(terms), 2)]
            step = builder.fmul(step, step)
        return builder.fmul(terms[0], square)

    sine, cosine = fma(taylor(1), rest, rest), builder.fadd(taylor(0), number(1.0))
    quadrant = builder.bitcast(shifted, ir.VectorType(_INT64, lanes))

    def has_bit(bit: int) -> Any:
        masked = builder.and_(quadrant, _splat(_INT64, bit, lanes))
        return builder.icmp_unsigned("!=", masked, _splat(_INT64, 0, lanes))

    odd, opposite = has_bit(1), has_bit(2)
    rotated = builder.select(odd, cosine, sine), builder.select(odd, builder.fneg(sine), cosine)
    sine, cosine = (builder.select(opposite, builder.fneg(value), value) for value in rotated)
    return sine, cosine
