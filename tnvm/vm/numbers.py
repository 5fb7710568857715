"""What a machine computes with: a precision, and one point or a point in each lane of a vector.

With lanes, an element of every buffer is a `Bundle`. A bundle has the arithmetic of a real number,
so one source gives each kernel for both.
"""

import operator
from typing import Any, NamedTuple

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from tnvm.expr.codegen import Packing
from tnvm.expr.sincos import llvm_call
from tnvm.support.checks import COMPLEX64, COMPLEX128
from tnvm.vm.pointers import INT, PointerType


def _register_bits() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    enabled = features.split(",") if numba.config.ENABLE_AVX else []
    return 512 if "+avx512f" in enabled else 256 if "+avx" in enabled else 128


REGISTER_BITS = _register_bits()
FLOAT_LANES = REGISTER_BITS // 32
MANY_REGISTERS = REGISTER_BITS == 512  # 32 of them, and not 16


class Numbers(NamedTuple):
    dtype: np.dtype[Any]
    has_lanes: bool = False

    @property
    def real(self) -> np.dtype[Any]:
        return np.dtype(f"f{self.dtype.itemsize // 2}")

    @property
    def lanes(self) -> int:
        """The points that a machine runs at once."""
        return REGISTER_BITS // (4 * self.dtype.itemsize) if self.has_lanes else 1

    @property
    def width(self) -> int:
        """The elements in a vector."""
        return 1 if self.has_lanes else REGISTER_BITS // (4 * self.dtype.itemsize)

    @property
    def packing(self) -> Packing | None:
        return Packing(self.lanes, 4 * self.dtype.itemsize) if self.has_lanes else None

    @property
    def reals(self) -> PointerType:
        """The type of a plane."""
        real = numba.from_dtype(self.real)
        return PointerType(Bundle(real) if self.has_lanes else real)


COMPLEX, SINGLE = Numbers(COMPLEX128), Numbers(COMPLEX64)
COMPLEX_LANES, SINGLE_LANES = Numbers(COMPLEX128, True), Numbers(COMPLEX64, True)
ALL_NUMBERS = COMPLEX, SINGLE, COMPLEX_LANES, SINGLE_LANES


def register_of(real: Any) -> Any:
    scalar = ir.DoubleType() if real.bitwidth == 64 else ir.FloatType()
    return ir.VectorType(scalar, REGISTER_BITS // real.bitwidth)


def spread(builder: Any, number: Any, lanes: int) -> Any:
    """Broadcast a number to every lane. A bundle is returned as it is."""
    if isinstance(number.type, ir.VectorType):
        return number
    empty, first = ir.VectorType(number.type, lanes)(None), ir.VectorType(ir.IntType(32), lanes)
    one = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, first(None))


class Bundle(types.Type):
    """One real number of each of several points."""

    def __init__(self, real: Any) -> None:
        super().__init__(f"bundle({real})")
        self.real = real

    def unify(self, typing: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


@register_model(Bundle)
class _BundleModel(models.PrimitiveModel):
    def __init__(self, manager: Any, bundle: Bundle) -> None:
        super().__init__(manager, bundle, register_of(bundle.real))


@lower_cast(types.Number, Bundle)
def _as_bundle(context: Any, builder: Any, given: Any, bundle: Bundle, value: Any) -> Any:
    number = context.cast(builder, value, given, bundle.real)
    return spread(builder, number, register_of(bundle.real).count)


def _define(function: Any, instruction: str, arity: int) -> None:
    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            bundles = [kind for kind in arguments if isinstance(kind, Bundle)]
            return bundles[0](*bundles[:1] * arity) if bundles else None

    @lower_builtin(function, *[Bundle] * arity)
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=("contract",))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction, 2)
    _define(getattr(operator, f"i{_name}"), _instruction, 2)
_define(operator.neg, "fneg", 1)


def _elementwise(name: str) -> Any:
    @intrinsic
    def function(typing: Any, number: Any) -> Any:
        return number(number), lambda _, builder, __, values: llvm_call(builder, name, *values)

    return function


sqrt, absolute = _elementwise("sqrt"), _elementwise("fabs")


@intrinsic
def copysign(typing: Any, size: Any, sign: Any) -> Any:
    return size(size, size), lambda _, builder, __, values: llvm_call(builder, "copysign", *values)


@intrinsic
def if_negative(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """`then if test < 0 else otherwise`, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_negative = builder.fcmp_ordered("<", values[0], values[0].type(None))
        return builder.select(is_negative, *values[1:])

    return test(test, test, test), generate


@intrinsic
def number(typing: Any, memory: Any, value: Any) -> Any:
    """`value` as an element of `memory`, so that arithmetic with it keeps to that precision."""
    return memory.dtype(memory, memory.dtype), lambda _, __, ___, values: values[1]


@intrinsic
def least(typing: Any, a: Any, b: Any) -> Any:
    """`min` of two integers. numba's own takes long to compile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.icmp_signed("<", *values), *values)

    return INT(INT, INT), generate


@intrinsic
def parity(typing: Any, bits: Any) -> Any:
    """1 if an odd number of bits are set, and else 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.and_(builder.ctpop(values[0]), values[0].type(1))

    return INT(INT), generate
