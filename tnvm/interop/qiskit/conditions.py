"""Qiskit's classical conditions, as cases over dits."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from qiskit.circuit import ClassicalRegister, Clbit
from qiskit.circuit.classical import expr, types

from tnvm.circuit.conditions import Cases, both, cases_equal, cases_where
from tnvm.errors import InvalidValueError

_BINARY: dict[str, Callable[[int, int], int]] = {
    "BIT_AND": operator.and_,
    "BIT_OR": operator.or_,
    "BIT_XOR": operator.xor,
    "LOGIC_AND": operator.and_,
    "LOGIC_OR": operator.or_,
    "EQUAL": operator.eq,
    "NOT_EQUAL": operator.ne,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "SHIFT_LEFT": lambda a, b: a << min(b, 1024),
    "SHIFT_RIGHT": operator.rshift,
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
}


def cases_of(subject: Any, value: int, dits: Mapping[Any, int], radices: tuple[int, ...]) -> Cases:
    """The cases in which a bit, a register or an expression of them has this value."""
    if isinstance(subject, Clbit | ClassicalRegister | expr.Var):
        return cases_equal([dits[bit] for bit in _bits(subject)], radices, int(value))
    if value and isinstance(subject, expr.Binary):  # the forms that stay small on wide registers
        if subject.op.name == "EQUAL" and isinstance(subject.right, expr.Value):
            return cases_of(subject.left, subject.right.value, dits, radices)
        if subject.op.name == "LOGIC_AND":
            return both(*(cases_of(s, 1, dits, radices) for s in (subject.left, subject.right)))
    read = {dits[bit]: 2 for var in expr.iter_vars(subject) for bit in _bits(var)}
    return cases_where(lambda held: _value(subject, lambda bit: held[dits[bit]]) == value, read)


def _bits(subject: Any) -> list[Any]:
    """The bits of a bit or a register, least significant first."""
    held = subject.var if isinstance(subject, expr.Var) else subject
    if not isinstance(held, Clbit | ClassicalRegister):
        raise InvalidValueError(
            f"a condition reads the variable '{subject.name}'; only bits and registers convert"
        )
    return [held] if isinstance(held, Clbit) else list(held)


def _value(node: Any, read: Callable[[Any], int]) -> int:
    if not isinstance(node.type, types.Bool | types.Uint):
        raise InvalidValueError(f"a condition has type {node.type}; only bits and integers convert")
    if isinstance(node, expr.Var):
        return sum(read(bit) << place for place, bit in enumerate(_bits(node)))
    if isinstance(node, expr.Value):
        return int(node.value)
    if isinstance(node, expr.Index):
        return _value(node.target, read) >> _value(node.index, read) & 1
    mask = (1 << getattr(node.type, "width", 1)) - 1
    if isinstance(node, expr.Cast):
        operand = _value(node.operand, read)
        return int(operand != 0) if isinstance(node.type, types.Bool) else operand & mask
    if isinstance(node, expr.Unary) and node.op.name in ("BIT_NOT", "LOGIC_NOT"):
        return ~_value(node.operand, read) & mask
    if node.op.name not in _BINARY:
        raise InvalidValueError(f"a condition uses {node.op.name}, which does not convert")
    return _BINARY[node.op.name](_value(node.left, read), _value(node.right, read)) & mask
