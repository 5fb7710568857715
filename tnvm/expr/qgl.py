"""Read QGL, OpenQudit's gate language: `Name<radices>(params) { expression }`."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import lark
import numpy as np
import sympy

from tnvm.errors import InvalidTypeError, InvalidValueError, ParseError
from tnvm.expr import symbolic
from tnvm.expr.tensor import MAX_BITS, MAX_DEPTH, AnyTensor
from tnvm.support.checks import show

_GRAMMAR = r"""
    start: "utry"? NAME radices "(" params ")" "{" sum "}"
    radices: ("<" (NUMBER ("," NUMBER)* ","?)? ">")?
    params: (NAME ("," NAME)* ","?)?

    ?sum: product (PLUS product | MINUS product)*
    ?product: signed (TIMES signed | OVER signed)*
    ?signed: power | (MINUS | TILDE | PLUS) signed -> sign
    ?power: atom (CARET exponent)*
    ?exponent: atom | (MINUS | TILDE | PLUS) exponent -> sign
    ?atom: NUMBER -> number
         | NAME -> name
         | NAME "(" sum ("," sum)* ","? ")" -> call
         | "(" sum ")"
         | "[" sum ("," sum)* ","? "]" -> array

    PLUS: "+"
    MINUS: "-"
    TILDE: "~"
    TIMES: "*"
    OVER: "/"
    CARET: "^"
    NAME: /[^\W\d]\w*/
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    %ignore /[\s\ufeff]+/
    %ignore /#[^\r\n]*/
"""
_CONSTANTS = {"pi": sympy.pi, "π": sympy.pi, "e": sympy.E, "i": sympy.I}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(sympy, name) for name in "sin cos tan sec csc cot exp".split()},
    "ln": sympy.log,
    "sqrt": lambda value: symbolic.power(value, sympy.S.Half),
}


class Definition(NamedTuple):
    name: str
    radices: tuple[int, ...] | None
    tensor: AnyTensor


def parse(text: str) -> Definition:
    if not isinstance(text, str):
        raise InvalidTypeError(f"QGL must be given as text, not {show(text)}")
    try:
        name, radices, params, body = _parser().parse(text).children
    except lark.UnexpectedInput as error:
        found = getattr(error, "token", None) or getattr(error, "char", None)
        raise ParseError(
            f"unexpected {show(str(found)) if found else 'end of text'}; "
            "QGL has the form Name<radices>(params) { [[a, b], [c, d]] }",
            error.line,
            error.column,
        ) from None
    symbols = symbolic.positional_symbols(len(params.children))
    value = _Evaluator(dict(zip(params.children, symbols, strict=True))).evaluate(body, 0)
    expressions = symbolic.as_expressions(value, "the body")
    tensor = symbolic.tensor_of(expressions, [str(symbol) for symbol in symbols])
    return Definition(str(name), tuple(map(int, radices.children)) or None, tensor)


@functools.cache
def _parser() -> Any:
    return lark.Lark(_GRAMMAR, parser="lalr", propagate_positions=True)


class _Evaluator:
    """Turns a syntax tree into a SymPy expression, or an object array of them."""

    def __init__(self, params: dict[str, Any]) -> None:
        self.names = _CONSTANTS | params

    def evaluate(self, tree: Any, depth: int) -> Any:
        try:
            if depth > MAX_DEPTH:
                raise InvalidValueError(f"this nests deeper than the limit of {MAX_DEPTH} levels")
            parts = [
                part if isinstance(part, lark.Token) else self.evaluate(part, depth + 1)
                for part in tree.children
            ]
            return getattr(self, f"_{tree.data}")(*parts)
        except ParseError:
            raise
        except InvalidValueError as error:
            raise ParseError(str(error), tree.meta.line, tree.meta.column) from None

    def _number(self, text: str) -> Any:
        if len(text) > 400 or abs(int(text.lower().partition("e")[2] or 0)) > 400:
            raise InvalidValueError(f"a number's size is beyond the limit of 2^{MAX_BITS}")
        return sympy.Rational(Fraction(text))

    def _name(self, name: str) -> Any:
        if name not in self.names:
            raise InvalidValueError(f"unknown name {show(str(name))}; list it as a parameter")
        return self.names[name]

    def _call(self, name: str, *operands: Any) -> Any:
        if name not in _FUNCTIONS:
            raise InvalidValueError(
                f"unknown function {show(str(name))}; use {', '.join(_FUNCTIONS)}"
            )
        if len(operands) != 1 or np.ndim(operands[0]):
            raise InvalidValueError(f"{name} takes one scalar")
        return _FUNCTIONS[name](operands[0])

    def _array(self, *items: Any) -> Any:
        if len({np.shape(item) for item in items}) > 1:
            raise InvalidValueError("the matrix is ragged: its rows must all have one length")
        return np.array(items, dtype=object)

    def _sign(self, sign: str, value: Any) -> Any:
        return value if sign == "+" else -value

    def _sum(self, first: Any, *rest: Any) -> Any:
        terms = [first, *map(self._sign, rest[::2], rest[1::2])]
        if len({np.shape(term) for term in terms}) > 1:
            raise InvalidValueError("the terms of a sum must all have one shape")
        return sum(terms[1:], first) if np.ndim(first) else sympy.Add(*terms)

    def _product(self, result: Any, *rest: Any) -> Any:
        for operator, factor in zip(rest[::2], rest[1::2], strict=True):
            if operator == "/":
                factor = self._power(factor, "^", -sympy.S.One)
            if np.ndim(result) and np.ndim(factor):
                result = result @ factor
            else:
                result = np.multiply(result, factor)
        return result

    def _power(self, base: Any, _: str, exponent: Any, *more: Any) -> Any:
        if more:
            raise InvalidValueError("a^b^c is ambiguous; add parentheses: (a^b)^c or a^(b^c)")
        if np.ndim(base):
            return np.linalg.matrix_power(base, int(exponent))
        return symbolic.power(base, exponent)
