"""Qiskit's parameter expressions, read and written around the faults of its versions."""

import cmath
import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import sympy
from qiskit import circuit as qc

from tnvm.circuit.parameters import Expression, Named, Parameter, Value, substitute
from tnvm.errors import InvalidValueError

_HAS_POSTFIX = hasattr(qc.parameterexpression, "OpCode")  # since Qiskit 2.2
_UNARY = {
    **{name.upper(): getattr(sympy, name) for name in "sin cos tan asin acos atan".split()},
    **{name.upper(): getattr(sympy, name) for name in ("exp", "log", "sign", "Abs")},
    "CONJ": sympy.conjugate,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "DIV": operator.truediv,
    "POW": operator.pow,
    "RSUB": lambda a, b: b - a,
    "RDIV": lambda a, b: b / a,
    "RPOW": lambda a, b: b**a,
}
_METHODS = {
    **{getattr(sympy, name): name for name in ("sin", "cos", "tan", "exp", "log", "sign")},
    **{getattr(sympy, f"a{name}"): f"arc{name}" for name in ("sin", "cos", "tan")},
    sympy.Abs: "abs",
}
_OPERATORS = {sympy.Add: operator.add, sympy.Mul: operator.mul, sympy.Pow: operator.pow}
_FROM_EXP = {  # with no exp(-a), which some versions cancel against exp(a)
    sympy.sinh: lambda e: (e - 1 / e) / 2,
    sympy.cosh: lambda e: (e + 1 / e) / 2,
    sympy.tanh: lambda e: 1 - 2 / (e**2 + 1),
}
_SAMPLES = (0.37, 1.61, -0.59)


def angle_of(value: Any) -> Any:
    """A gate's parameter, as `Circuit.append` takes it. No text is evaluated."""
    if isinstance(value, qc.Parameter):
        return Named(value.name)
    if not isinstance(value, qc.ParameterExpression):
        return value
    if not value.parameters:
        return value.numeric()
    # Qiskit 2.0 gives SymEngine's objects.
    return _replayed(value) if _HAS_POSTFIX else sympy.sympify(value.sympify(), strict=True)


def _replayed(value: Any) -> Any:
    """An expression in SymPy, from the postfix steps that QPY saves. Qiskit's `sympify` swaps
    the operands of s - 2*t in 2.2 and 2.3, fails on 2**s in 2.4, and may take s + 0*t for t."""
    if not isinstance(value, qc.ParameterExpression):
        return sympy.sympify(value, strict=True)
    if value.is_symbol():
        return sympy.Symbol(str(value))
    stack: list[Any] = []

    def take(operand: Any) -> Any:
        return stack.pop() if operand is None else _replayed(operand)

    for step in value._qpy_replay:
        name = str(step.op).removeprefix("OpCode.")
        if name in _UNARY:
            stack.append(_UNARY[name](take(step.lhs)))
        elif name in _BINARY:
            right = take(step.rhs)
            stack.append(_BINARY[name](take(step.lhs), right))
        else:
            raise InvalidValueError(f"the {name} in the angle {value} does not convert; bind it")
    return stack.pop() if stack else _replayed(value.numeric(strict=False))


def value_for(value: Value, parameters: Mapping[Parameter, Any]) -> Any:
    """A gate's parameter, in Qiskit's `parameters`."""
    if isinstance(value, Expression):
        return _expression_for(value, parameters)
    return parameters[value] if isinstance(value, Parameter) else value


def with_every_parameter(phase: Any, wanted: Iterable[Any], present: Iterable[Any]) -> Any:
    """A global phase that also holds each wanted parameter whose gates have cancelled."""
    for parameter in {*wanted}.difference(present):
        phase = phase + (parameter - parameter)
    return phase


def _expression_for(value: Expression, parameters: Mapping[Parameter, Any]) -> Any:
    symbols = {parameter: sympy.Dummy(real=True) for parameter in value.parameters}
    leaves = {symbol: parameters[parameter] for parameter, symbol in symbols.items()}

    def build(node: Any) -> Any:
        if node in leaves:
            return leaves[node]
        if node.is_number:
            return int(node) if node.is_Integer else float(node) if node.is_real else complex(node)
        if node.func in _OPERATORS:
            return functools.reduce(_OPERATORS[node.func], map(build, node.args))
        if node.func in _METHODS:
            return getattr(build(node.args[0]), _METHODS[node.func])()
        if node.func in _FROM_EXP:
            return _FROM_EXP[node.func](build(node.args[0]).exp())
        if node.func in (sympy.asinh, sympy.acosh, sympy.atanh):
            return build(node.rewrite(sympy.log, deep=False))
        raise InvalidValueError(
            f"Qiskit's expressions have no {node.func.__name__}, which {value} uses; pass x"
        )

    built = build(value.to_sympy(symbols))
    if isinstance(built, qc.ParameterExpression) and not _agrees(value, built, parameters):
        raise InvalidValueError(
            f"this Qiskit wrongly simplifies {value} to {built}; pass x, or upgrade Qiskit"
        )
    return built


def _agrees(value: Expression, built: Any, parameters: Mapping[Parameter, Any]) -> bool:
    """Whether `built` equals `value` at the first sample where that is defined. Qiskit
    simplifies as it builds, and from 2.1 to 2.6.0 it makes 0 of exp(a) + exp(-a)."""
    for start in _SAMPLES:
        point = {parameter: start + 0.3 / (k + 2) for k, parameter in enumerate(value.parameters)}
        try:
            expected = substitute(value, point)
        except InvalidValueError:
            continue
        assert isinstance(expected, float)
        given = {parameters[parameter]: number for parameter, number in point.items()}
        try:
            found = built.bind(given, allow_unknown_parameters=True).numeric()
        except ZeroDivisionError:
            return False
        return cmath.isclose(found, expected, rel_tol=1e-6, abs_tol=1e-9)
    return True
