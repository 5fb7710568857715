"""The bridge to SymPy, which puts expressions in normal form and differentiates them.

Importing SymPy takes longer than most fits, so other modules import this one only on use.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import sympy

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import (
    ANALYTIC,
    MAX_BITS,
    MAX_DEPTH,
    MAX_TERMS,
    ZERO,
    AnyTensor,
    Constant,
    Node,
    Symbolic,
)
from tnvm.support.checks import Array, as_array, as_items, refuse_qiskit, show
from tnvm.support.host import require_memory


class _RealOnly(sympy.Function):
    """The identity on real numbers, and NaN elsewhere."""

    is_real = True

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.One


class _NonNegativeOnly(_RealOnly):
    """The identity on non-negative numbers, and NaN elsewhere."""

    is_nonnegative = True


def power(base: Any, exponent: Any) -> Any:
    """`base ** exponent`, without the exact arithmetic that would run for hours on 9^(9^9)."""
    numbers = base.atoms(sympy.Rational)
    bits = max((max(abs(n.p), n.q).bit_length() for n in numbers), default=1)
    if exponent.is_Number:
        if abs(exponent) * bits > 4 * MAX_BITS:
            raise InvalidValueError(f"a power's size is above the limit of 2^{MAX_BITS}")
        if bits > 64 and not exponent.is_Integer:  # an exact root would factor the number
            base = base.evalf(17)
    return base**exponent


_FUNCTIONS = {
    **{name: getattr(sympy, name) for name in (*ANALYTIC, "re", "im", "sign", "atan2")},
    "add": sympy.Add,
    "mul": sympy.Mul,
    "conj": sympy.conjugate,
    "abs": sympy.Abs,
    "real": _RealOnly,
    "nonnegative": _NonNegativeOnly,
}
_KINDS = {function: kind for kind, function in _FUNCTIONS.items()} | {sympy.Pow: "pow"}
_RECIPROCALS = {
    sympy.sec: sympy.cos,
    sympy.csc: sympy.sin,
    sympy.cot: sympy.tan,
    sympy.sech: sympy.cosh,
    sympy.csch: sympy.sinh,
    sympy.coth: sympy.tanh,
}


def positional_symbols(count: int) -> list[Any]:
    """Positional symbols for parameters, so that users' names never affect a tensor's content."""
    return [sympy.Symbol(f"x{index}", real=True) for index in range(count)]


def natural_key(name: str) -> list[Any]:
    """A sort key that puts t2 before t10."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if k % 2 else p for k, p in enumerate(parts)]


def name_of(symbol: Any) -> str:
    """A symbol's name. Dummies differ even where they print alike."""
    return f"{symbol}_{symbol.dummy_index}" if isinstance(symbol, sympy.Dummy) else str(symbol)


def symbols_by_name(expressions: Iterable[Any]) -> dict[str, list[Any]]:
    """The free symbols in natural order. Symbols that share a name are one parameter."""
    found: dict[str, list[Any]] = {}
    for expression in expressions:
        bases = {element.base.label for element in expression.atoms(sympy.Indexed)}
        for symbol in expression.free_symbols - bases:
            if symbol not in found.setdefault(name_of(symbol), []):
                found[name_of(symbol)].append(symbol)
    return {name: found[name] for name in sorted(found, key=lambda n: (natural_key(n), n))}


def as_expressions(value: Any, what: str) -> Array:
    """An object array of SymPy expressions. Text is refused, since SymPy would evaluate it."""
    refuse_qiskit(value, what)
    if isinstance(value, np.ndarray):
        require_memory(200 * value.size, f"{what}, as SymPy expressions,")
    is_array = isinstance(value, sympy.MatrixBase | sympy.NDimArray)
    if isinstance(value, list | tuple):
        value = [m.tolist() if isinstance(m, sympy.MatrixBase) else m for m in value]
    try:
        items = np.array(value.tolist() if is_array else value, dtype=object)
        expressions = [sympy.sympify(item, strict=True) for item in items.ravel()]
    except (sympy.SympifyError, ValueError, TypeError, MemoryError):
        expressions = [None]
    if not all(isinstance(expression, sympy.Expr) for expression in expressions):
        raise InvalidTypeError(
            f"{what} must be a regular array of numbers and SymPy expressions, not {show(value)}"
        )
    _check_size(expressions)
    if any(expression.has(sympy.MatrixExpr) for expression in expressions):
        raise InvalidTypeError(f"{what} must be made of scalar symbols, not of matrix symbols")
    return np.array(expressions, dtype=object).reshape(items.shape)


def as_names(params: Any) -> list[str]:
    """The names of users' parameters, given as symbols or as text."""
    items = as_items(params)
    if not all(isinstance(item, str | sympy.Symbol | sympy.Indexed) for item in items):
        raise InvalidTypeError(f"params must list SymPy symbols or their names, not {show(params)}")
    names = [name_of(item) for item in items]
    if len(set(names)) != len(names):
        raise InvalidValueError(f"params {show(names)} repeats a name; each may appear once")
    return names


def tensor_of(expressions: Array, names: Sequence[str]) -> AnyTensor:
    """The tensor of an array of expressions, with the parameters in the order of `names`."""
    found = symbols_by_name(expressions.flat)
    if missing := [name for name in found if name not in names]:
        raise InvalidValueError(f"the symbols {show(missing)} are not in params; add them")
    positional = dict(zip(names, positional_symbols(len(names)), strict=True))
    renaming = {
        symbol: positional[name]
        for name in found
        for symbol in found[name]
        if symbol != positional[name]
    }
    renamed = [expression.xreplace(renaming) for expression in expressions.flat]
    tensor = from_sympy(renamed, expressions.shape, len(names))
    return tensor if names else Constant(as_array(tensor.evaluate(()), "a constant expression"))


def from_sympy(expressions: Sequence[Any], shape: tuple[int, ...], num_params: int) -> Symbolic:
    """The tensor of expressions over `positional_symbols`, given in C order."""
    nodes: list[Node] = [("param", index) for index in range(num_params)]
    places = {symbol: index for index, symbol in enumerate(positional_symbols(num_params))}

    def add(node: Node) -> int:
        nodes.append(node)
        return len(nodes) - 1

    def visit(expression: Any) -> int:
        if expression in places:
            return places[expression]
        function = expression.func
        if function in _KINDS:
            place = add((_KINDS[function], *map(visit, expression.args)))
        elif function in _RECIPROCALS:
            place = add(
                ("pow", visit(_RECIPROCALS[function](*expression.args)), visit(-sympy.S.One))
            )
        elif function is sympy.DiracDelta:  # the curvature of abs, away from its corner
            place = add(ZERO)
        elif expression is sympy.E:
            place = add(("exp", visit(sympy.S.One)))
        elif expression is sympy.pi or expression is sympy.I:
            place = add(("pi",) if expression is sympy.pi else ("i",))
        elif expression.is_number:
            real, imaginary = _number(expression)
            place = add(real)
            if imaginary != ZERO:
                place = add(("add", place, add(("mul", add(imaginary), visit(sympy.I)))))
        else:
            raise InvalidValueError(
                f"{function.__name__} is not supported in expressions; use arithmetic, powers, "
                f"{', '.join(ANALYTIC)}, atan2, Abs or conjugate"
            )
        places[expression] = place
        return place

    entries = np.array([visit(expression) for expression in expressions]).reshape(shape)
    return Symbolic(nodes, entries, num_params)


def _number(number: Any) -> tuple[Node, Node]:
    if number.is_Rational and max(abs(number.p), number.q).bit_length() < MAX_BITS:
        return ("ratio", int(number.p), int(number.q)), ZERO
    try:
        value = complex(number)
    except (TypeError, OverflowError):
        value = math.nan
    if not math.isfinite(abs(value.real) + abs(value.imag)):
        raise InvalidValueError(
            f"an expression holds NaN, a division by zero, or a number above the limit of "
            f"2^{MAX_BITS}"
        )
    return _float(value.real), _float(value.imag)


def _float(value: float) -> Node:
    """Short binary fractions become exact, so that 0.5*t and t/2 are the same gate."""
    numerator, denominator = value.as_integer_ratio()
    exact = denominator <= 1024 and abs(numerator) < 1 << 53
    return ("ratio", numerator, denominator) if exact else ("float", value)


def to_sympy(tensor: Symbolic, symbols: Sequence[Any] | None = None) -> list[Any]:
    """A tensor's entries in C order, over `symbols` or else `positional_symbols`."""
    symbols = positional_symbols(tensor.num_params) if symbols is None else symbols
    leaves = {
        "param": symbols.__getitem__,
        "ratio": sympy.Rational,
        "float": sympy.Float,
        "pi": lambda: sympy.pi,
        "i": lambda: sympy.I,
    }
    built: list[Any] = []
    for kind, *fields in tensor.nodes:
        if kind in leaves:
            built.append(leaves[kind](*fields))
        else:
            function = power if kind == "pow" else _FUNCTIONS[kind]
            built.append(function(*[built[field] for field in fields]))
    return [built[place] for place in tensor.entries.flat]


def derivative(tensor: Symbolic) -> Symbolic:
    """The stack of partial derivatives, of shape (num_params, *shape)."""
    entries = to_sympy(tensor)
    count = tensor.num_params
    partials = [entry.diff(symbol) for symbol in positional_symbols(count) for entry in entries]
    return from_sympy(partials, (count, *tensor.shape), count)


def with_values(tensor: Symbolic, values: Sequence[float | None]) -> Symbolic:
    """The tensor with these values for its parameters. Those with None stay, in their order."""
    count = values.count(None)
    free = iter(positional_symbols(count))
    operands = [next(free) if value is None else _as_number(value) for value in values]
    return from_sympy(to_sympy(tensor, operands), tensor.shape, count)


def _as_number(value: float) -> Any:
    kind, *fields = _float(value)
    return sympy.Rational(*fields) if kind == "ratio" else sympy.Float(value)


def adjoint(matrix: Symbolic) -> Symbolic:
    conjugates = [entry.conjugate() for entry in to_sympy(matrix)]
    conjugate = from_sympy(conjugates, matrix.shape, matrix.num_params)
    return Symbolic(conjugate.nodes, conjugate.entries.T, matrix.num_params)


def squared(
    stack: Symbolic, square: Callable[[Array, Array], Array], negligible: float
) -> Symbolic:
    """`square(stack, conj(stack))`, for a function of two arrays that is linear in each.

    Products are multiplied out, so that a root times itself has a derivative at zero.
    """
    symbols, layers = positional_symbols(stack.num_params), dict[Any, Array]()
    places = np.unique(stack.entries)
    for place, entry in zip(
        places, to_sympy(Symbolic(stack.nodes, places, len(symbols))), strict=True
    ):
        for term in sympy.Add.make_args(sympy.expand_mul(entry)):
            number, core = term.as_independent(*symbols, as_Add=False)
            layer = layers.setdefault(core, np.zeros(stack.shape, complex))
            layer[stack.entries == place] += complex(number)
    products: dict[Any, Array] = {}
    for (a, left), (b, right) in itertools.product(layers.items(), repeat=2):
        if (weights := square(left, right.conj())).any():
            core = a * sympy.conjugate(b)
            products[core] = products.get(core, 0) + weights
    table = np.stack(list(products.values()), axis=-1)
    table.view(float)[np.abs(table.view(float)) < negligible] = 0
    rows, entries = np.unique(table.reshape(-1, len(products)), axis=0, return_inverse=True)
    sums = [
        sum(
            [
                (_as_number(w.real) + sympy.I * _as_number(w.imag)) * c
                for c, w in zip(products, row, strict=True)
            ]
        )
        for row in rows.tolist()
    ]
    return from_sympy(sums, (len(sums),), len(symbols)).take(entries.reshape(table.shape[:-1]))


def _check_size(expressions: Sequence[Any]) -> None:
    """Refuse deep or large expressions: SymPy recurses, and revisits shared subexpressions."""
    level, terms = list(expressions), 0
    for _ in range(MAX_DEPTH + 1):
        terms += len(level)
        if terms + sum(len(expression.args) for expression in level) > MAX_TERMS:
            raise InvalidValueError(
                f"the expressions have more than the limit of {MAX_TERMS:,} terms"
            )
        level = [operand for expression in level for operand in expression.args]
    if level:
        raise InvalidValueError(f"an expression nests deeper than the limit of {MAX_DEPTH} levels")
