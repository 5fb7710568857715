"""Qiskit's durations, which may be expressions of stretches, and the annotations of its boxes."""

import functools
from collections.abc import Callable
from typing import Any

from qiskit import circuit as qc
from qiskit.circuit.classical import expr

from tnvm.circuit import durations
from tnvm.circuit.durations import Duration, as_duration
from tnvm.errors import InvalidValueError

_SIGNS = {"ADD": "+", "SUB": "-", "MUL": "*", "DIV": "/"}


def duration_of(operation: Any) -> Duration | None:
    """The duration of a delay or a box."""
    if (value := operation.duration) is None:
        return None
    if isinstance(value, expr.Expr):
        return durations.checked(_evaluated(value))
    if isinstance(value, qc.ParameterExpression):
        if value.parameters:
            raise InvalidValueError(
                f"a {operation.name} lasts {value}, and a duration cannot be a free parameter; "
                "assign it first"
            )
        value = value.numeric()
    return _plain(value, operation.unit)


def _plain(value: Any, unit: str) -> Duration:
    return as_duration(value / 1000, "ns") if unit == "ps" else as_duration(value, unit)


def _evaluated(node: Any) -> Any:
    if isinstance(node, expr.Stretch):
        return durations.stretch(node.name)
    if isinstance(node, expr.Value):
        value = node.value
        return _plain(value.value(), value.unit()) if isinstance(value, qc.Duration) else value
    if isinstance(node, expr.Cast):
        return _evaluated(node.operand)
    if isinstance(node, expr.Binary) and node.op.name in _SIGNS:
        return durations.combine(
            _SIGNS[node.op.name], _evaluated(node.left), _evaluated(node.right)
        )
    raise InvalidValueError(f"the duration {node} does not convert; write it as a sum of stretches")


def qiskit_duration(duration: Duration, stretch: Callable[[str], Any]) -> tuple[Any, str | None]:
    """A duration as Qiskit's value and unit."""
    value, unit, stretches = duration
    if unit == "dt" and not value.is_integer():
        raise InvalidValueError(
            f"Qiskit's durations are whole numbers of dt, and one is {duration}"
        )
    value = int(value) if unit == "dt" else value
    if not stretches:
        return value, unit
    terms = [stretch(name) if k == 1 else expr.mul(stretch(name), k) for name, k in stretches]
    total = functools.reduce(expr.add, terms)
    fixed = getattr(qc.Duration, unit)(abs(value))
    return (expr.add if value > 0 else expr.sub)(total, fixed) if value else total, None


class TextAnnotation(getattr(qc, "Annotation", object)):  # type: ignore[misc]  # since Qiskit 2.1
    """An annotation from OpenQASM, as it was written."""

    def __init__(self, text: str) -> None:
        self.text, self.namespace = text, text.partition(" ")[0]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TextAnnotation) and self.text == other.text
