"""Generate the machine code of a write function, straight from a tensor's graph.

No source text is generated, so nothing that a user wrote can become code. Complex values are pairs
of doubles whose known zeros cost nothing, and LLVM removes what is common between entries.
"""

import cmath
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tnvm.expr.sincos import emit_sincos, llvm_call, vector_sincos
from tnvm.expr.tensor import ANALYTIC, LEAVES, REAL_TOLERANCE, AnyTensor, Constant, Symbolic
from tnvm.support.recent import remembered

_DOUBLE, _INT64 = ir.DoubleType(), ir.IntType(64)
_ANGLES_AT_ONCE = 4


class Packing(NamedTuple):
    """The numbers of a write function that serves several points at once."""

    lanes: int
    bits: int  # of each number in memory; the arithmetic is always in doubles


@remembered
def serves_lanes(tensor: AnyTensor) -> bool:
    """Whether a tensor needs only sums, products and waves, which have code for vectors."""
    if isinstance(tensor, Constant):
        return True
    constants, is_real = tensor.constant_nodes(), list[bool]()
    for place, (kind, *fields) in enumerate(tensor.nodes):
        if place in constants or kind == "param":
            is_real.append(not constants.get(place, 0j).imag)
            continue
        is_real.append(all(is_real[field] for field in fields))
        if not (kind in ("add", "mul", "exp") or (kind in ("sin", "cos", "real") and is_real[-1])):
            return False
    return True


def write_function(tensor: Symbolic, packing: Packing | None) -> Callable[..., None]:
    """A function for numba: `write(params, real, imag)` fills the two planes with the tensor."""
    wide = stored = _DOUBLE
    if packing:
        wide = ir.VectorType(_DOUBLE, packing.lanes)
        stored = ir.VectorType(_DOUBLE if packing.bits == 64 else ir.FloatType(), packing.lanes)

    @intrinsic
    def body(typing: Any, params: Any, real: Any, imag: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
            source, *planes = (builder.inttoptr(at, stored.as_pointer()) for at in addresses)
            arguments = [
                builder.fpext(builder.load(builder.gep(source, [_INT64(k)])), wide)
                for k in range(tensor.num_params)
            ]
            emitter = _ExpressionEmitter(context, builder, tensor, arguments, wide)
            for position, node in enumerate(tensor.entries.ravel().tolist()):
                for plane, part in zip(planes, emitter.value(node), strict=True):
                    number = builder.fptrunc(part or emitter.number(0), stored)
                    builder.store(number, builder.gep(plane, [_INT64(position)]))

        return types.void(params, real, imag), generate

    def write(params: Any, real: Any, imag: Any) -> None:
        body(params, real, imag)

    return write


class _Pair(NamedTuple):
    """A complex value in registers. None is a part known to be zero."""

    re: Any = None
    im: Any = None


class _ExpressionEmitter:
    """Emits LLVM IR in the type `kind`: doubles, or vectors of them where `serves_lanes` holds."""

    def __init__(
        self, context: Any, builder: Any, tensor: Symbolic, arguments: list[Any], kind: Any
    ) -> None:
        self.context, self.builder, self.nodes = context, builder, tensor.nodes
        self.arguments, self.kind, self.constants = arguments, kind, tensor.constant_nodes()
        self.values: dict[int, _Pair] = {}
        self.angles: dict[Any, tuple[Any, Any]] = {}
        self.products: dict[tuple[Any, Any], Any] = {}
        if kind == _DOUBLE:
            self._take_plain_angles_together()

    def number(self, value: float) -> Any:
        return self.kind(value if self.kind == _DOUBLE else [value] * self.kind.count)

    def _take_plain_angles_together(self) -> None:
        """Emit one vector sincos for each group of angles that need no other sincos first."""
        plain: list[bool] = []
        angles = {}
        for kind, *fields in self.nodes:
            operands_plain = kind in LEAVES or all(plain[field] for field in fields)
            plain.append(operands_plain and kind not in ANALYTIC)
            if operands_plain and kind in ("sin", "cos", "exp"):
                operand = self.value(fields[0])
                angles[operand.im if kind == "exp" else operand.re] = True
        distinct = [angle for angle in angles if angle is not None]
        for start in range(0, len(distinct), _ANGLES_AT_ONCE):
            some = distinct[start : start + _ANGLES_AT_ONCE]
            self.angles.update(zip(some, emit_sincos(self.builder, some), strict=True))

    def value(self, place: int) -> _Pair:
        if place not in self.values:
            kind, *fields = self.nodes[place]
            if kind == "param":
                self.values[place] = _Pair(self.arguments[fields[0]])
            elif place in self.constants:
                parts = self.constants[place].real, self.constants[place].imag
                self.values[place] = _Pair(*(self.number(p) if p else None for p in parts))
            elif kind == "pow":
                self.values[place] = self._power(self.value(fields[0]), fields[1])
            else:
                self.values[place] = self._operate(kind, *map(self.value, fields))
        return self.values[place]

    def _operate(self, kind: str, z: _Pair, *others: _Pair) -> _Pair:
        builder = self.builder
        match kind:
            case "add":
                return functools.reduce(self._add, others, z)
            case "mul":
                return functools.reduce(self._multiply, others, z)
            case "exp":
                phase = _Pair(*reversed(self._sincos(z.im))) if z.im else _Pair(self.number(1))
                return (
                    self._multiply(phase, _Pair(llvm_call(builder, "exp", z.re))) if z.re else phase
                )
            case "sin" | "cos" if not z.im:
                return _Pair(self._sincos(z.re or self.number(0))[kind == "cos"])
            case "conj":
                return _Pair(z.re, self._negate(z.im))
            case "re" | "im":
                return _Pair(z[kind == "im"])
            case "real" if z.im:
                size = llvm_call(builder, "fabs", z.im)
                is_real = builder.fcmp_ordered("<=", size, _DOUBLE(REAL_TOLERANCE))
                return _Pair(builder.select(is_real, z.re or _DOUBLE(0), _DOUBLE(math.nan)))
            case "real":
                return z
            case "nonnegative":
                value = z.re or _DOUBLE(0)
                is_allowed = builder.fcmp_ordered(">=", value, _DOUBLE(-REAL_TOLERANCE))
                raised = llvm_call(builder, "maxnum", value, _DOUBLE(0))
                return _Pair(builder.select(is_allowed, raised, _DOUBLE(math.nan)))
            case "abs":
                return _Pair(self._library(lambda z: abs(z) + 0j, z).re)
            case "sign":
                return self._library(lambda z: z * (1 / abs(z)) if z != 0 else z, z)
            case "atan2":
                return _Pair(
                    self._library(lambda y, x: math.atan2(y.real, x.real) + 0j, z, *others).re
                )
        function = ANALYTIC[kind]
        return self._library(lambda z: function(z), z)

    def _power(self, base: _Pair, exponent_place: int) -> _Pair:
        kind, *fields = self.nodes[exponent_place]
        if kind != "ratio" or fields[1] > 2:
            return self._library(lambda z, w: z**w, base, self.value(exponent_place))
        count, root = fields
        if root == 2:
            base = self._library(lambda z: cmath.sqrt(z), base)
        if count < 0 and not base.im:
            base = _Pair(self.builder.fdiv(_DOUBLE(1), base.re or _DOUBLE(0)))
        elif count < 0:
            base = self._library(lambda z: 1 / z, base)
        result = _Pair(_DOUBLE(1))
        for bit in f"{abs(count):b}":
            result = self._multiply(result, result)
            if bit == "1":
                result = self._multiply(result, base)
        return result

    def _sincos(self, angle: Any) -> tuple[Any, Any]:
        if angle not in self.angles and self.kind == _DOUBLE:
            (self.angles[angle],) = emit_sincos(self.builder, [angle])
        elif angle not in self.angles:
            self.angles[angle] = vector_sincos(self.builder, angle)
        return self.angles[angle]

    def _library(self, function: Callable[..., complex], *operands: _Pair) -> _Pair:
        """Call numba's implementation of a complex function."""
        arguments = []
        for operand in operands:
            number = self.context.make_complex(self.builder, types.complex128)
            number.real, number.imag = (
                self.builder.fadd(part or _DOUBLE(0), _DOUBLE(0)) for part in operand
            )
            arguments.append(number._getvalue())
        signature = types.complex128(*[types.complex128] * len(operands))
        compiled = self.context.compile_subroutine(self.builder, function, signature, caching=False)
        failure, result = self.context.call_internal_no_propagate(
            self.builder, compiled.fndesc, signature, arguments
        )
        number = self.context.make_complex(self.builder, types.complex128, result)
        nan = _DOUBLE(math.nan)
        return _Pair(
            *(self.builder.select(failure.is_error, nan, p) for p in (number.real, number.imag))
        )

    def _add(self, z: _Pair, w: _Pair) -> _Pair:
        return _Pair(self._plus(z.re, w.re), self._plus(z.im, w.im))

    def _multiply(self, z: _Pair, w: _Pair) -> _Pair:
        re = self._plus(self._times(z.re, w.re), self._negate(self._times(z.im, w.im)))
        return _Pair(re, self._plus(self._times(z.re, w.im), self._times(z.im, w.re)))

    def _plus(self, a: Any, b: Any) -> Any:
        return self.builder.fadd(a, b) if a and b else a or b

    def _negate(self, a: Any) -> Any:
        return self.builder.fneg(a) if a else None

    def _times(self, a: Any, b: Any) -> Any:
        if not (a and b):
            return None
        if self.number(1) in (a, b):
            return b if a == self.number(1) else a
        if (a, b) not in self.products:  # so that equal angles are one value, with one sincos
            self.products[a, b] = self.builder.fmul(a, b)
        return self.products[a, b]
