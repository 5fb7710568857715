"""Read QGL, OpenQudit's gate language: `Name<radices>(params) { expression }`."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import lark
import numpy as np
import sympy

from tnvm.errors import InvalidTypeError, InvalidValueError, ParseError
from tnvm.expr import arithmetic, symbolic
from tnvm.expr.arithmetic import FUNCTIONS, MINUS_ONE, Operand, Scalar, shape
from tnvm.expr.tensor import MAX_DEPTH, AnyTensor
from tnvm.support.checks import MAX_RADIX, show

MAX_CHARACTERS = 250_000
MAX_PARAMS = 1024

# As in OpenQudit, the commas of a list may be left out; then a + or - continues the last item.
# Every rule keeps a token, to tell where an error is.
_GRAMMAR = r"""
    start: "utry"? NAME radices "(" params ")" OPEN_BODY sum "}" ";"?
    radices: ("<" (NUMBER ","?)+ ">")?
    params: (NAME ","?)*

    ?sum: product ((PLUS | MINUS) product)*
    ?product: signed ((TIMES | OVER) signed)*
    ?signed: power | (MINUS | TILDE | PLUS) signed -> sign
    ?power: atom (CARET exponent)*
    ?exponent: atom | (MINUS | TILDE | PLUS) exponent -> sign
    ?atom: NUMBER -> number
         | NAME -> name
         | NAME "(" sum ","? ")" -> call
         | "(" sum ")"
         | OPEN_ARRAY (sum ","?)+ "]" -> array

    OPEN_BODY: "{"
    OPEN_ARRAY: "["
    PLUS: "+"
    MINUS: "-"
    TILDE: "~"
    TIMES: "*"
    OVER: "/"
    CARET: "^"
    NAME: /[^\W\d]\w*/
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?![0-9.])/
    %ignore /[\s\ufeff]+/
    %ignore /#[^\r\n]*/
"""
_CONSTANTS = {
    "pi": Scalar(sympy.pi, math.pi),
    "π": Scalar(sympy.pi, math.pi),
    "e": Scalar(sympy.E, math.e),
    "i": Scalar(sympy.I, 1j),
}


class ParsedGate(NamedTuple):
    name: str
    radices: tuple[int, ...] | None
    tensor: AnyTensor


def parse(text: str) -> ParsedGate:
    if not isinstance(text, str):
        raise InvalidTypeError(f"QGL must be given as text, not {show(text)}")
    if len(text) > MAX_CHARACTERS:
        raise ParseError(
            f"the text is longer than the limit of {MAX_CHARACTERS:,} characters; "
            "for a large matrix of numbers, use from_matrix"
        )
    try:
        name, radices, params, brace, body = _parser().parse(text).children
    except lark.UnexpectedInput as error:
        raise _syntax_error(error, text) from None
    value = _TreeEvaluator(params.children).evaluate(body, 0)
    with _at(brace):
        if isinstance(value, Scalar) or value.ndim == 1:
            raise InvalidValueError(
                "the body must be a matrix, [[a, b], [c, d]], or a stack of them"
            )
        entries = np.array([item.expression for item in value.flat]).reshape(value.shape)
        entries = symbolic.as_expressions(entries, "the body")
        tensor = (
            symbolic.from_sympy(entries.ravel().tolist(), entries.shape, len(params.children))
            if params.children
            else symbolic.tensor_of(entries, ())
        )
    return ParsedGate(str(name), _as_radices(radices.children, value.shape[-1]), tensor)


def parse_scalar(text: str, params: Sequence[str]) -> AnyTensor:
    """An expression of these parameters, without brackets for a matrix."""
    try:
        tree = _parser("sum").parse(text)
    except lark.UnexpectedInput:
        raise InvalidValueError("an operator, an operand or a bracket is missing") from None
    value = _TreeEvaluator(params).evaluate(tree, 0)
    assert isinstance(value, Scalar)
    if params:
        return symbolic.from_sympy([value.expression], (), len(params))
    return symbolic.tensor_of(symbolic.as_expressions(value.expression, "it"), ())


@functools.cache
def _parser(start: str = "start") -> Any:
    return lark.Lark(_GRAMMAR, parser="lalr", start=start)


def _syntax_error(error: Any, text: str) -> ParseError:
    offset = error.pos_in_stream
    if isinstance(error, lark.UnexpectedCharacters):
        found = show(error.char)
    elif error.token.type == "$END":
        found, offset = "end of text", len(text.rstrip())
    else:
        found = show(str(error.token))
    hint = "QGL has the form Name<radices>(params) { [[a, b], [c, d]] }"
    if text.startswith("**", offset - 1):
        hint = "a power is written a^b"
    elif "\0" in text:
        hint = "this looks like UTF-16 that was read as another encoding"
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    return ParseError(f"unexpected {found}; {hint}", line, column)


@contextlib.contextmanager
def _at(token: Any) -> Iterator[None]:
    """Give an error the line and column of this token, unless it has them."""
    try:
        yield
    except ParseError:
        raise
    except InvalidValueError as error:
        raise ParseError(str(error), token.line, token.column) from None


def _as_radices(tokens: Sequence[str], dim: int) -> tuple[int, ...] | None:
    product = 1
    for position, token in enumerate(tokens, 1):
        with _at(token):
            if not (token.isdecimal() and len(token) < 10 and 2 <= int(token) <= MAX_RADIX):
                raise InvalidValueError(
                    f"a radix must be an integer from 2 to {MAX_RADIX:,}, not {show(str(token))}"
                )
            product *= int(token)
            if product > dim or (position == len(tokens) and product != dim):
                raise InvalidValueError(
                    f"the product of the radices must be {dim}, the dimension of the matrix"
                )
    return tuple(map(int, tokens)) or None


class _TreeEvaluator:
    """Turns a syntax tree into a scalar or an array. Each rule of the grammar has a method."""

    def __init__(self, params: Sequence[str]) -> None:
        self.arithmetic = arithmetic.Arithmetic()
        self.names = dict(_CONSTANTS)
        symbols = symbolic.positional_symbols(min(len(params), MAX_PARAMS))
        for position, name in enumerate(params):
            with _at(name):
                if position == MAX_PARAMS:
                    raise InvalidValueError(f"more than the limit of {MAX_PARAMS:,} parameters")
                if name in _CONSTANTS or name in FUNCTIONS:
                    raise InvalidValueError(f"{name} is reserved, and cannot name a parameter")
                if name in self.names:
                    raise InvalidValueError(f"the parameter {show(str(name))} is listed twice")
            self.names[name] = Scalar(symbols[position])

    def evaluate(self, tree: Any, depth: int) -> Operand:
        with _at(next(part for part in tree.children if isinstance(part, lark.Token))):
            if depth > MAX_DEPTH:
                raise InvalidValueError(f"this nests deeper than the limit of {MAX_DEPTH} levels")
            parts = [
                part if isinstance(part, lark.Token) else self.evaluate(part, depth + 1)
                for part in tree.children
            ]
            value: Operand = getattr(self, f"_{tree.data}")(*parts)
        return value

    def _number(self, text: str) -> Scalar:
        return arithmetic.number(str(text))

    def _name(self, name: str) -> Scalar:
        if name in FUNCTIONS:
            raise InvalidValueError(f"{name} is a function; write {name}(...)")
        if name not in self.names:
            raise InvalidValueError(f"unknown name {show(str(name))}; list it as a parameter")
        return self.names[name]

    def _call(self, name: str, operand: Operand) -> Scalar:
        if name not in FUNCTIONS:
            hint = "a product needs a *" if name in self.names else f"use {', '.join(FUNCTIONS)}"
            raise InvalidValueError(f"unknown function {show(str(name))}; {hint}")
        return self.arithmetic.call(name, operand)

    def _array(self, _: str, *items: Operand) -> Operand:
        first = shape(items[0])
        for position, item in enumerate(items, 1):
            if shape(item) != first:
                raise InvalidValueError(
                    f"the matrix is ragged: item {position} has shape {shape(item)}, and the first "
                    f"has shape {first}; is an entry, a comma or a * missing?"
                )
        if len(first) == 3:
            raise InvalidValueError("brackets nest to a row, a matrix or a stack, and no deeper")
        return np.array(items, dtype=object)

    def _sign(self, sign: str, value: Operand) -> Operand:
        return value if sign == "+" else self.arithmetic.multiply(MINUS_ONE, value)

    def _sum(self, first: Operand, *rest: Any) -> Operand:
        return self.arithmetic.add([first, *map(self._sign, rest[::2], rest[1::2])])

    def _product(self, result: Operand, *rest: Any) -> Operand:
        for sign, factor in zip(rest[::2], rest[1::2], strict=True):
            with _at(sign):
                operate = self.arithmetic.multiply if sign == "*" else self.arithmetic.divide
                result = operate(result, factor)
        return result

    def _power(self, base: Operand, _: str, exponent: Operand, *more: Any) -> Any:
        if more:
            raise InvalidValueError("a^b^c is ambiguous; add parentheses: (a^b)^c or a^(b^c)")
        return self.arithmetic.power(base, exponent)
