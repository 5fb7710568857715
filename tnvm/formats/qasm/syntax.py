"""The grammar of OpenQASM 2.

Text is parsed one statement at a time, so no tree of the whole file is ever held, and a statement
that comes again is parsed once. The head, each line and the end of a definition are statements.
"""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import lark

from tnvm.errors import InvalidValueError
from tnvm.formats.qasm import angles
from tnvm.support.checks import show
from tnvm.support.recent import remembered

MAX_STATEMENT = 1_000_000  # characters
MAX_DIGITS = 4000
CONSTANTS = {"pi": math.pi, "π": math.pi}

_GRAMMAR = r"""
    ?start: "OPENQASM" NUMBER ";" -> version
          | "include" STRING ";" -> include
          | "qreg" NAME INDEX ";" -> qreg
          | "creg" NAME INDEX ";" -> creg
          | "gate" NAME params names "{" -> gate
          | "}" -> end
          | "opaque" NAME params names ";" -> opaque
          | "barrier" operands ";" -> barrier
          | "if" "(" NAME "==" INTEGER ")" action ";" -> conditional
          | action ";"
          | ";" -> nothing

    action: NAME arguments operands -> call
          | "measure" operand "->" operand -> measure
          | "reset" operand -> reset

    params: ("(" _list{NAME}? ")")? -> items
    names: _list{NAME} -> items
    arguments: ("(" _list{sum}? ")")? -> items
    operands: _list{operand}? -> items
    operand: NAME INDEX?
    _list{item}: item ("," item)* ","?

    ?sum: product | sum SIGN product -> binary
    ?product: signed | product SCALE signed -> binary
    ?signed: power | SIGN signed -> sign
    ?power: atom | atom CARET signed -> binary
    ?atom: NUMBER -> number | NAME -> name | NAME "(" sum ")" -> function | "(" sum ")"

    SIGN: /[-+]/
    SCALE: /[*\/]/
    CARET: "^"
    NAME: /[^\W\d]\w*/
    INDEX: /\[\s*[0-9]+\s*\]/
    INTEGER: /[0-9]+/
    NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
    STRING: /"[^"\n]*"|'[^'\n]*'/
    %ignore /\s+/
"""
_QUOTED = r"""(?:"[^"\n]*+"|'[^'\n]*+')"""
_COMMENT = re.compile(rf"({_QUOTED})|//[^\n]*+")
_STATEMENT = re.compile(rf"""(?=\S)(?:[^;{{}}"']++|{_QUOTED}|["'])*+[;{{}}]?""")
_EXPECTED = {
    "NAME": "a name",
    "INDEX": "an index such as [0]",
    "INTEGER": "an integer",
    "NUMBER": "a number",
    "STRING": "a file name in quotes",
    "SIGN": "'+' or '-'",
    "SCALE": "'*' or '/'",
}


class Mistake(InvalidValueError):
    """Something is wrong at `offset` in a statement. Without a token, that is its start."""

    def __init__(self, message: str, at: object = None) -> None:
        super().__init__(message)
        self.offset: int = at if isinstance(at, int) else getattr(at, "start_pos", None) or 0


class Operand(NamedTuple):
    register: str
    position: int | None  # None for the whole register


class Statement(NamedTuple):
    kind: str  # its name in the grammar
    parts: tuple[Any, ...]


def without_comments(text: str) -> str:
    """The same lines and columns, with plain newlines."""
    return _COMMENT.sub(r"\1", text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", ""))


def split(text: str) -> Iterator[tuple[int, str]]:
    """The offset and the text of each statement."""
    return ((found.start(), found.group()) for found in _STATEMENT.finditer(text))


def parse(text: str) -> Statement:
    if len(text) > MAX_STATEMENT:
        raise Mistake(f"this statement is longer than the limit of {MAX_STATEMENT:,} characters")
    return _parse_short(text) if len(text) < 100 else _parse(text)


def _parse(text: str) -> Statement:
    try:
        statement: Statement = _parser().parse(text)
    except lark.UnexpectedInput as error:
        raise _explain(error, text) from None
    return statement


_parse_short = remembered(_parse)


@functools.cache
def _parser() -> Any:
    return lark.Lark(_GRAMMAR, parser="lalr", transformer=_Values())


def _explain(error: Any, text: str) -> Mistake:
    if "\0" in text or "\ufffd" in text:
        return Mistake("this is not UTF-8 text; if the file is UTF-16, save it as UTF-8")
    if text.startswith("{"):
        return Mistake("unexpected '{'; if this is a circuit saved as JSON, use tnvm.load")
    accepted = error.interactive_parser.accepts()
    wanted = sorted(
        _EXPECTED.get(name) or repr(_parser().get_terminal(name).pattern.value)
        for name in accepted - {"$END"}
    )
    if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
        found, offset = "end of file", len(text.rstrip())
    else:
        found = show(str(error.token) if isinstance(error, lark.UnexpectedToken) else error.char)
        offset = error.pos_in_stream
    before = text[:offset].rstrip()
    if "SEMICOLON" in accepted and "\n" in text[len(before) : offset]:
        return Mistake(f"expected ';' before {found}", len(before))
    expected = "a statement" if "QREG" in accepted else " or ".join(wanted)
    return Mistake(f"unexpected {found}; expected {expected}", offset)


def _integer(token: str) -> int:
    digits = token.strip("[]").strip()
    if len(digits) > MAX_DIGITS:
        raise Mistake(f"this integer is longer than the limit of {MAX_DIGITS:,} digits", token)
    return int(digits)


def _combine(token: Any, symbol: str, *operands: angles.Angle) -> angles.Angle:
    try:
        return angles.combine(symbol, *operands)
    except InvalidValueError as error:
        raise Mistake(str(error), token) from None


class _Values(lark.Transformer[Any, Any]):
    """Makes plain values while lark parses. Names stay tokens, which know their place."""

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        is_fragment = data.startswith("_")  # lark splices these into their parents
        return lark.Tree(data, children) if is_fragment else Statement(str(data), tuple(children))

    def items(self, items: list[Any]) -> tuple[Any, ...]:
        return tuple(items)

    def operand(self, parts: list[str]) -> Operand:
        return Operand(parts[0], _integer(parts[1]) if parts[1:] else None)

    def qreg(self, parts: list[str]) -> Statement:
        return Statement("qreg", self.operand(parts))

    def creg(self, parts: list[str]) -> Statement:
        return Statement("creg", self.operand(parts))

    def conditional(self, parts: list[Any]) -> Statement:
        return Statement("conditional", (parts[0], _integer(parts[1]), parts[2]))

    def number(self, parts: list[str]) -> angles.Angle:
        return _combine(parts[0], "+", 0.0, float(parts[0]))  # which refuses infinity

    def name(self, parts: list[str]) -> angles.Angle:
        return CONSTANTS.get(parts[0], parts[0])

    def sign(self, parts: list[Any]) -> angles.Angle:
        return _combine(parts[0], str(parts[0]), 0.0, parts[1])

    def binary(self, parts: list[Any]) -> angles.Angle:
        return _combine(parts[1], str(parts[1]), parts[0], parts[2])

    def function(self, parts: list[Any]) -> angles.Angle:
        name = str(parts[0])
        if name not in angles.FUNCTIONS:
            raise Mistake(
                f"unknown function {show(name)}; use {', '.join(angles.FUNCTIONS)}", parts[0]
            )
        return _combine(parts[0], name, parts[1])
