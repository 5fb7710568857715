"""What can fill a gate's parameter: a number, a free `Parameter`, or an `Expression` of them."""

import itertools
import math
import numbers
import operator
import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat, TypeVar

import numpy as np

from tnvm.circuit import parameter_text
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import MAX_DEPTH, REAL_TOLERANCE, Constant, Symbolic
from tnvm.support.checks import FLOAT64, as_array, as_float, as_int, show
from tnvm.support.recent import remembered

T = TypeVar("T")


class Parameter:
    """A free parameter. Those with a `name` are equal by name; one without equals only itself."""

    __slots__ = ()
    name: str | None = None

    def __repr__(self) -> str:
        return "<free>"


@dataclass(frozen=True, repr=False)
class Named(Parameter):
    name: str = ""

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Expression:
    """A real function of free parameters, as found in `Operation.params`."""

    _scalar: Symbolic
    _operands: tuple["Value", ...]  # one for each parameter of the scalar

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(dict.fromkeys(parameters_in(self._operands)))

    def to_sympy(self, symbols: Mapping[Parameter, Any] | None = None) -> Any:
        """As SymPy, with `symbols` for the parameters, or else symbols of their names."""
        import sympy

        from tnvm.expr.symbolic import to_sympy

        if symbols is None:
            symbols = {
                p: sympy.Symbol(p.name) if p.name else sympy.Dummy() for p in self.parameters
            }
        operands = [
            value.to_sympy(symbols)
            if isinstance(value, Expression)
            else (symbols[value] if isinstance(value, Parameter) else sympy.Float(value))
            for value in self._operands
        ]
        return to_sympy(self._scalar, operands)[0]

    def __repr__(self) -> str:
        return str(self.to_sympy())


Value = float | Parameter | Expression
Given = Value | str | SupportsFloat | None  # as `as_value` takes it; SymPy's support float
Params = Given | Iterable[Given]


def as_values(items: Sequence[Any], known: Container[Parameter]) -> tuple[Value, ...]:
    """A user's parameters for one gate. Text is a shared name, or arithmetic on such names."""

    def is_known(name: str) -> bool:
        return Named(name) in known or any(isinstance(i, str) and i == name for i in items)

    return tuple(
        [
            _from_text(item)
            if isinstance(item, str) and parameter_text.is_arithmetic(item, is_known)
            else as_value(item)
            for item in items
        ]
    )


def _from_text(text: str) -> Value:
    scalar, names = parameter_text.parse(text)
    if isinstance(scalar, Constant):
        return float(as_array(scalar.array, f"the parameter {show(text)}", FLOAT64))
    return Expression(scalar, tuple(map(Named, names)))


def as_value(given: Any) -> Value:
    """A number is fixed, None is a fresh parameter, and any text is the name of a shared one."""
    if given is None:
        return Parameter()
    if isinstance(given, Parameter | Expression):
        return given
    if isinstance(given, str):
        if not given:
            raise InvalidValueError("a parameter's name cannot be empty; None gives an unnamed one")
        return Named(str(given))
    if "sympy" in sys.modules and isinstance(given, sys.modules["sympy"].Expr):
        return _from_sympy(given)
    try:
        return as_float(given, "a gate's parameter")
    except InvalidTypeError as error:
        raise InvalidTypeError(f"{error}; None, a name or a SymPy expression also serves") from None


def _from_sympy(expression: Any) -> Value:
    from tnvm.expr import symbolic

    if expression.is_Symbol:
        return Named(symbolic.name_of(expression))
    expressions = symbolic.as_expressions(expression, "a gate's parameter")
    if expressions.ndim:
        raise InvalidTypeError(f"a gate's parameter must be a scalar, not {show(expression)}")
    names = list(symbolic.symbols_by_name(expressions.flat))
    scalar = symbolic.tensor_of(expressions, names)
    if isinstance(scalar, Constant):
        return float(as_array(scalar.array, f"the parameter {show(expression)}", FLOAT64))
    samples = [
        scalar.evaluate([0.7 * sign + 0.1 * k for k in range(len(names))]) for sign in (1, -1)
    ]
    if ("i",) in scalar.nodes and all(abs(sample.imag) > REAL_TOLERANCE for sample in samples):
        raise InvalidValueError(f"the parameter {show(expression)} must be real, and it is complex")
    return Expression(scalar, tuple(map(Named, names)))


def by_index(given: Mapping[Any, T], parameters: Sequence[Parameter]) -> dict[int, tuple[Any, T]]:
    """The items of a user's mapping, whose keys are names, symbols, parameters or their indices."""
    indices, items = dict(zip(parameters, itertools.count())), dict[int, tuple[Any, T]]()
    for key, value in given.items():
        if isinstance(key, numbers.Integral):
            index = as_int(key, "the index of a parameter")
            index = index if 0 <= index < len(parameters) else -1
        else:
            found: Any = Named(key) if isinstance(key, str) else as_value(key)
            index = indices.get(found, -1)
        if index < 0:
            raise InvalidValueError(f"the circuit has no parameter {show(key)}; see .parameters")
        if index in items and not np.array_equal(items[index][1], value):  # type: ignore[arg-type]
            raise InvalidValueError(
                f"{show(items[index][0])} and {show(key)} are the same parameter; give it once"
            )
        items[index] = key, value
    return items


def scaled(free: Value, factor: float) -> Expression:
    return Expression(_times(factor), (free,))


@remembered
def _times(factor: float) -> Symbolic:
    return Symbolic([("float", factor), ("param", 0), ("mul", 0, 1)], 2, 1)


@remembered
def affine_form(scalar: Symbolic) -> tuple[float, list[float]] | None:
    """The real constant and slopes of an affine scalar, or None for any other."""
    form = scalar.affine_form()
    if form is None or np.any(np.append(*form).imag) or not np.isfinite(np.append(*form)).all():
        return None
    return form[0].real, form[1].real.tolist()


def parameters_in(values: Iterable[Value]) -> Iterator[Parameter]:
    """Each use of a free parameter, in order."""
    for value in values:
        if isinstance(value, Parameter):
            yield value
        elif isinstance(value, Expression):
            yield from parameters_in(value._operands)


def _depth(value: Value) -> int:
    return 1 + max(map(_depth, value._operands)) if isinstance(value, Expression) else 0


def substitute(value: Value, replacements: Mapping[Parameter, Value]) -> Value:
    """`value` with some parameters replaced. An expression left with only numbers is evaluated."""
    if isinstance(value, Parameter):
        return replacements.get(value, value)
    if not isinstance(value, Expression):
        return value
    operands = tuple([substitute(operand, replacements) for operand in value._operands])
    fixed = [operand for operand in operands if isinstance(operand, float)]
    if len(fixed) < len(operands):
        if 1 + max(map(_depth, operands)) > MAX_DEPTH:
            raise InvalidValueError(
                f"a parameter nests deeper than the limit of {MAX_DEPTH} levels"
            )
        return Expression(value._scalar, operands)
    if form := affine_form(value._scalar):  # the usual case, and many times as quick
        result: complex = sum(map(operator.mul, form[1], fixed), form[0])
    else:
        result = complex(value._scalar.evaluate(fixed))
    if not (math.isfinite(result.real) and abs(result.imag) <= REAL_TOLERANCE):
        raise InvalidValueError(f"{value} is {result} at {fixed}; it must be real and finite")
    return result.real


def formula_of(expression: Expression) -> tuple[Symbolic, tuple[Value, ...]]:
    return expression._scalar, expression._operands


def parameter_names(parameters: Sequence[Parameter]) -> dict[Parameter, str]:
    """A name for each free parameter. An unnamed one is x[k], for its place k in x."""
    stem = "x"
    while any(p.name and p.name.startswith(f"{stem}[") for p in parameters):
        stem += "_"
    return {p: p.name or f"{stem}[{index}]" for index, p in enumerate(parameters)}
