"""The classical operators in LLVM, with Python's meanings. What is known is worked out at once."""

import functools
from typing import Any

from tnvm.errors import InvalidValueError, TnvmError
from tnvm.lang.arithmetic import FUNCTIONS, INT_LIMIT, OPERATORS, evaluate, unchanged_operand
from tnvm.lang.qir.builder import (
    FLOAT,
    INT,
    Operand,
    QirBuilder,
    Scaled,
    in_llvm,
    is_known,
    kind_of,
)
from tnvm.lang.qir.fixed import FixedPoint

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LOGICAL = {"and": "and_", "or": "or_", "xor": "xor"}
_FLOATING = {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}
_INTRINSICS = {*FUNCTIONS, "floor", "rint", "pow"}
# With a known operand of at most this size, a float operator cannot overflow.
_HARMLESS = {"add": 1e290, "sub": 1e290, "mul": 1.0}
_EXPONENT_RANGE = 1100  # beyond it, a power of two is zero or too large


def _failure(name: str, *operands: Any) -> TnvmError:
    """The error that the other devices give."""
    try:
        evaluate(name, operands)
    except TnvmError as error:
        return error
    return InvalidValueError(f"{name}{operands} cannot be computed in QIR")


class OperatorWriter:
    """Emits an operator, given its name. If `checked`, a run stops where Python would raise."""

    def __init__(self, builder: QirBuilder, checked: bool) -> None:
        self._builder, self._llvm, self._checked = builder, builder.llvm, checked
        self._plain = OperatorWriter(builder, False) if checked else self
        self.fixed = FixedPoint(builder, self._plain)

    def __call__(self, name: str, *operands: Operand) -> Operand:
        if is_known(*operands):
            try:
                return evaluate(name, operands)
            except TnvmError:  # only some runs, or none, get here
                self._builder.require(False, functools.partial(_failure, name), *operands)
                return (OPERATORS[name].result or kind_of(operands[0]))(0)
        if (unchanged := unchanged_operand(name, operands)) is not None:
            return unchanged
        exact, bounds = self.fixed.compute(name, operands), self.fixed.bounds(name, operands)
        if exact is not None and not isinstance(exact, Scaled):
            return exact
        result = (self._plain if exact or bounds else self)._write(name, *operands)
        if exact:
            self._builder.scaled[result] = exact
        elif bounds and not is_known(result):
            self._builder.ranges[result] = bounds
        return result

    def _write(self, name: str, *operands: Operand) -> Operand:
        kind, values = kind_of(operands[0]), list(map(in_llvm, operands))
        if name in _LOGICAL:
            return getattr(self._llvm, _LOGICAL[name])(*values)
        if name in _COMPARISONS:
            compare = self._llvm.fcmp_ordered if kind is float else self._llvm.icmp_signed
            return compare(_COMPARISONS[name], *values)
        if name in ("min", "max"):
            return self._select(self("lt" if name == "min" else "gt", *operands), *operands)
        if kind is float and name in _FLOATING:
            return self._finite(getattr(self._llvm, _FLOATING[name])(*values), name, *operands)
        if kind is float and name in _INTRINSICS:
            result = self._builder.call(f"llvm.{name}.f64", *operands, returns=FLOAT)
            return self._finite(result, name, *operands)
        return getattr(self, f"_{name}")(*operands)

    def _require(self, condition: Any, name: str, *operands: Operand) -> None:
        """`condition(plain)` is called only if checks are wanted."""
        if self._checked:
            failure = functools.partial(_failure, name)
            self._builder.require(condition(self._plain), failure, *operands)

    def _finite(self, result: Operand, name: str, *operands: Operand) -> Operand:
        if not any(is_known(arg) and abs(arg) <= _HARMLESS.get(name, -1) for arg in operands):
            self._require(lambda n: n("eq", n("mul", result, 0.0), 0.0), name, *operands)
        return result

    def _select(self, condition: Operand, first: Operand, second: Operand) -> Operand:
        if is_known(condition):
            return first if condition else second
        return self._llvm.select(condition, in_llvm(first), in_llvm(second))

    def _add(self, a: Operand, b: Operand) -> Operand:
        total = self._llvm.add(in_llvm(a), in_llvm(b))
        self._require(lambda n: n("xor", n("lt", total, a), n("ge", b, 0)), "add", a, b)
        return total

    def _sub(self, a: Operand, b: Operand) -> Operand:
        rest = self._llvm.sub(in_llvm(a), in_llvm(b))
        self._require(lambda n: n("xor", n("gt", rest, a), n("ge", b, 0)), "sub", a, b)
        return rest

    def _mul(self, a: Operand, b: Operand) -> Operand:
        product = self._llvm.mul(in_llvm(a), in_llvm(b))

        def fits(n: OperatorWriter) -> Operand:
            is_undone = n("eq", n._quotient(product, n._select(n("eq", b, 0), 1, b)), a)
            return n("and", n("or", n("eq", b, 0), is_undone), _can_divide(n, a, b))

        self._require(fits, "mul", a, b)
        return product

    def _neg(self, a: Operand) -> Operand:
        return self._plain("mul", a, -1.0) if kind_of(a) is float else self("sub", 0, a)

    def _abs(self, a: Operand) -> Operand:
        return self._select(self("lt", a, kind_of(a)(0)), self("neg", a), a)

    def _mod(self, a: Operand, b: Operand) -> Operand:
        if _is_power_of_two(b):
            return self("and", a, b - 1)
        rest, is_short = self._truncated_remainder("mod", a, b)
        return self._select(is_short, self._plain("add", rest, b), rest)

    def _floordiv(self, a: Operand, b: Operand) -> Operand:
        if _is_power_of_two(b):
            return self("rshift", a, b.bit_length() - 1)
        rest, is_short = self._truncated_remainder("floordiv", a, b)
        if kind_of(a) is float:
            quotient = self("rint", self("truediv", self("sub", a, rest), b))
        else:
            quotient = self._quotient(a, b)
        return self._plain("sub", quotient, self(kind_of(a).__name__, is_short))

    def _truncated_remainder(self, name: str, a: Operand, b: Operand) -> tuple[Operand, Operand]:
        """C's remainder, and whether it has the wrong sign for Python's."""
        kind, n = kind_of(a), self._plain
        self._require(lambda n: n("ne", b, kind(0)), name, a, b)
        if kind is int and name == "floordiv":
            self._require(lambda n: _can_divide(n, a, b), name, a, b)
        if kind is int:
            rest = n("sub", a, n("mul", self._quotient(a, b), b))
        else:
            rest = self._llvm.frem(in_llvm(a), in_llvm(b))
        differ = n("xor", n("lt", rest, kind(0)), n("lt", b, kind(0)))
        return rest, n("and", differ, n("ne", rest, kind(0)))

    def _quotient(self, a: Operand, b: Operand) -> Operand:
        """C's signed quotient, built from the unsigned division that hardware has."""
        n = self._plain
        size = self._llvm.udiv(
            *[INT(abs(operand)) if is_known(operand) else n("abs", operand) for operand in (a, b)]
        )
        return self._select(n("lt", n("xor", a, b), 0), n("neg", size), size)

    def _rshift(self, a: Operand, places: Operand) -> Operand:
        self._require(lambda n: n("ge", places, 0), "rshift", a, places)
        return self._llvm.ashr(in_llvm(a), in_llvm(self("min", places, 63)))

    def _lshift(self, a: Operand, places: Operand) -> Operand:
        self._require(lambda n: n("ge", places, 0), "lshift", a, places)
        result = self._llvm.shl(in_llvm(a), in_llvm(self("min", places, 63)))

        def fits(n: OperatorWriter) -> Operand:
            is_kept = n("and", n("eq", n("rshift", result, places), a), n("lt", places, 64))
            return n("or", is_kept, n("eq", a, 0))

        self._require(fits, "lshift", a, places)
        return result

    def _pow(self, base: Operand, exponent: Operand) -> Operand:
        self._require(lambda n: n("ge", exponent, 0), "pow", base, exponent)
        if is_known(base) and base == 2:
            return self("lshift", 1, exponent)
        return self._product(base, self("min", exponent, self("or", self("and", exponent, 1), 64)))

    def _exp2(self, exponent: Operand) -> Operand:
        count = self("min", self("abs", exponent), _EXPONENT_RANGE)
        return self._product(self._select(self("lt", exponent, 0), 0.5, 2.0), count)

    def _product(self, factor: Operand, count: Operand) -> Operand:
        def multiply(_: Operand, product: Operand) -> list[Operand]:
            return [self("mul", product, factor)]

        start = [kind_of(factor)(1)]
        return self._builder.count(0, count, multiply, start, is_measured=self._checked)[0]

    def _index(self, position: Operand, size: Operand) -> Operand:
        n = self._plain
        result = self._select(n("lt", position, 0), n("add", position, size), position)
        self._require(
            lambda n: n("and", n("ge", result, 0), n("lt", result, size)), "index", position, size
        )
        return result

    def _bool(self, a: Operand) -> Operand:
        return a if kind_of(a) is bool else self("ne", a, kind_of(a)(0))

    def _int(self, a: Operand) -> Operand:
        if kind_of(a) is not float:
            return a if kind_of(a) is int else self._llvm.zext(a, INT)
        self._require(lambda n: n("lt", n("abs", a), float(INT_LIMIT)), "int", a)
        return self._llvm.fptosi(a, INT)

    def _float(self, a: Operand) -> Operand:
        return self._llvm.sitofp(self("int", a), FLOAT) if kind_of(a) is not float else a


def _can_divide(n: OperatorWriter, a: Operand, b: Operand) -> Operand:
    """Whether a / b cannot overflow: the least integer, times or over -1, wraps to itself."""
    return n("or", n("ne", b, -1), n("ne", a, -INT_LIMIT))


def _is_power_of_two(value: Operand) -> bool:
    return type(value) is int and value > 0 and value.bit_count() == 1
