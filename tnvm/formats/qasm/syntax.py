"""From text to statements, one at a time.

Statements that differ only in their names and numbers have one shape, which lark parses once. So a
statement's parts hold the places of tokens, and not their text.
"""

import functools
import itertools
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import lark

from tnvm.errors import InvalidValueError, ParseError
from tnvm.formats.qasm.grammar import VERSION_2, VERSION_3
from tnvm.support.checks import show
from tnvm.support.recent import Cache

MAX_STATEMENT = 1_000_000  # characters

_QUOTED = r"""(?:"[^"\n]*+"|'[^'\n]*+')"""
_COMMENT = rf"({_QUOTED})|//[^\n]*+|(/\*)(?s:.*?)(\*/|\Z)"
_PRAGMA = r"(?:#pragma|pragma(?!.*;))[ \t]++(?!braket[ \t]++noise)"
_NOTE = rf"|(?m:^)[ \t]*+(?:@(\w.*)|{_PRAGMA}(.*))"
_WITH_QUBITS = re.compile(r"(braket unitary ?\(.*\))(.*)")
_VERSION = re.compile(r'(?:\s*+# "[^"]*+";)*+\s*+OPENQASM\s*+0*+([23])')
VERBATIM_PRAGMA = "braket verbatim"
_SET = r"\{\s*+[^;{}]++\}"  # a block has a semicolon, or is empty
_STATEMENT = {
    version: re.compile(rf"""(?=\S)(?:[^;{{}}"']++|{_QUOTED}|["']{sets})*+[;{{}}]?""")
    for version, sets in {2: "", 3: f"|{_SET}"}.items()
}
_NAME, _REAL = r"[^\W\d]\w*+", r"(?:[0-9]{0}\.?{0}|\.[0-9]{0})(?:[eE][-+]?[0-9]++)?"
_TOKEN = {
    2: re.compile(rf"[][(),;]|{_NAME}|{_REAL.format('[0-9]*+')}|->|[<>=!]=|{_QUOTED}|\S"),
    3: re.compile(
        rf"[][(),;]|{_NAME}|0[xXoObB]\w++|{_REAL.format('[0-9_]*+')}|\$[0-9]++|->|\+\+|&&|\|\|"
        rf"|(?:\*\*|<<|>>|[-+*/%&|^<>=!])=?|{_QUOTED}|\S"
    ),
}
_ELSE = re.compile(r"else\b")

_REFUSED = {
    "while": "a 'while' loop; write it out, or use 'for' over a fixed range",
    **{
        w: f"'{w}', which leaves at run time; use 'if'" for w in "break continue return end".split()
    },
    **{w: f"'{w}', which is for pulses; use gates" for w in "defcal defcalgrammar cal".split()},
    "extern": "an 'extern' function; work its result out beforehand, or make it an 'input'",
    "def": "a 'def' subroutine; write it out, or make it a 'gate'",
    **{w: f"'{w}'; use plain numbers" for w in "array complex durationof".split()},
    "pragma": "this 'pragma', which stands for noise; leave it out, and see tnvm.channels",
}
_KEYWORDS = "OPENQASM include qreg creg gate barrier if measure reset".split()
_KEYWORDS_3 = (
    "qubit bit input output const let else for in switch case default box delay nop".split()
)
TYPES = "int uint float angle bool duration stretch".split()
_MODIFIERS = "inv pow ctrl negctrl".split()
RESERVED = {*_KEYWORDS, *_KEYWORDS_3, *TYPES, *_MODIFIERS, *_REFUSED}

# What stands for a token in a shape: by its text, or else by its first character.
_SIGNS = [*string.punctuation.replace("_", ""), "->", "==", "!=", "<=", ">="]
_KINDS = {
    2: {word: word for word in (*_SIGNS, *_KEYWORDS, "opaque")} | {"^": "**"},
    3: {word: word for word in (*_SIGNS, *_KEYWORDS, *_KEYWORDS_3, *_REFUSED)}
    | {sign: sign for sign in "** << >> && || ++".split()}
    | {f"{sign}=": "+=" for sign in "** << >> + - * / % & | ^".split()}
    | dict.fromkeys(TYPES, "int")
    | dict.fromkeys(_MODIFIERS, "inv"),
}
_BY_START = dict.fromkeys(string.ascii_letters + "_", "n") | dict.fromkeys(string.digits + ".", "0")
_BY_START |= {'"': '""', "'": '""', "$": "$0"}
_EXPECTED = {"NAME": "a name", "NUMBER": "a number", "STRING": "text in quotes", "TYPE": "a type"}


class QasmError(InvalidValueError):
    """An error at a token of the statement, or just after it."""

    def __init__(self, message: str, at: int = 0, is_after: bool = False) -> None:
        super().__init__(message)
        self.at, self.is_after = at, is_after


class EvaluationError(QasmError):
    """The statement is well formed, but its arithmetic fails."""


class Unsupported(QasmError):
    """The statement is valid OpenQASM 3, but a Circuit cannot hold it."""

    def __init__(self, what: str, at: int = 0) -> None:
        super().__init__(f"a Circuit cannot hold {what}", at)


class PostfixItem(NamedTuple):
    """A leaf of a postfix expression, or an operator on the `operands` values before it."""

    kind: str
    at: int
    operands: int = 0


class Postfix(tuple[PostfixItem, ...]):
    """An expression in postfix order, so that no depth of brackets needs recursion."""


class IndexRange(NamedTuple):
    start: Postfix | None
    step: Postfix | None
    end: Postfix | None  # which belongs to it


class Operand(NamedTuple):
    name: int
    selector: Postfix | IndexRange | list[Postfix] | None = None


class Statement(NamedTuple):
    kind: str  # its name in the grammar
    parts: tuple[Any, ...]


def without_comments(text: str) -> str:
    """The same lines and columns, with plain newlines. Pragmas and annotations, which end with
    their lines, are put in quotes: `# "pragma";` and `@ "annotation"`."""

    def blank(found: re.Match[str]) -> str:
        if found[2] and not found[3]:
            raise ParseError("this comment has no closing '*/'", *_place(text, found.start()))
        if found.lastindex in (4, 5):
            return _quoted(found[found.lastindex].strip(), is_pragma=found.lastindex == 5)
        return found[1] or (re.sub(".", " ", found[0]) if found[2] else "")

    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")
    return re.sub(_COMMENT + _NOTE * ("pragma" in text or "@" in text), blank, text)


def _quoted(note: str, is_pragma: bool) -> str:
    words, qubits = " ".join(note.partition("//")[0].split()), ""
    if is_pragma and words == VERBATIM_PRAGMA:  # it belongs to the box that follows
        return f'@ "{VERBATIM_PRAGMA}"'
    if is_pragma and (found := _WITH_QUBITS.fullmatch(words)):
        note, qubits = found.groups()
    text = note.replace("%", "%25").replace('"', "%22")
    return f'# "{text}"{qubits};' if is_pragma else f'@ "{text}"'


def unquoted(token: str) -> str:
    return token[1:-1].replace("%22", '"').replace("%25", "%")


def version_of(text: str) -> int | None:
    return int(found[1]) if (found := _VERSION.match(text)) else None


class StatementStream:
    """The statements of some text without comments. `tokens` are those of the one last parsed."""

    def __init__(self, text: str, version: int) -> None:
        self._text = text
        self._version, self._shapes = version, _SHAPES[version]
        self._kinds, self._tokenize = _KINDS[version], _TOKEN[version].findall
        self.pieces: list[str] = _STATEMENT[version].findall(self._text)
        self.done = 0  # how many are behind us
        self.tokens: list[str] = []

    def parse_next(self) -> Statement:
        piece, kinds = self.pieces[self.done], self._kinds
        self.done += 1
        if len(piece) > MAX_STATEMENT:
            raise QasmError(f"this statement is over the limit of {MAX_STATEMENT:,} characters")
        self.tokens = tokens = self._tokenize(piece)
        shape = [
            kinds.get(t) or _BY_START.get(t[0]) or ("n" if t[0].isalpha() else "?") for t in tokens
        ]
        try:
            return self._shapes["\n".join(shape)]
        except lark.UnexpectedInput as error:
            raise self._explain(error, piece) from None

    def is_at_else(self) -> bool:
        return self.done < len(self.pieces) and bool(_ELSE.match(self.pieces[self.done]))

    def place_of(self, error: Exception) -> tuple[int, int]:
        """The line and column of an error in the statement last taken."""
        piece = next(
            itertools.islice(_STATEMENT[self._version].finditer(self._text), self.done - 1, None)
        )
        mistake = error if isinstance(error, QasmError) else QasmError("")
        tokens = _TOKEN[self._version].finditer(piece[0])
        token = next(itertools.islice(tokens, mistake.at, None))
        return _place(
            self._text, piece.start() + (token.end() if mistake.is_after else token.start())
        )

    def _explain(self, error: Any, piece: str) -> QasmError:
        if "\0" in piece or "\ufffd" in piece:
            return QasmError("this is not text in UTF-8 or UTF-16; save the file as UTF-8")
        if piece.startswith("{") and (self._version == 2 or '"' in piece):
            return QasmError("unexpected '{'; if this is a circuit saved as JSON, use tnvm.load")
        accepted = error.interactive_parser.accepts()
        expected = "a statement" if "QREG" in accepted else _listed(accepted, self._version)
        if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
            return QasmError(
                f"unexpected end of file; expected {expected}", len(self.tokens) - 1, True
            )
        at = error.line - 1
        found, spans = (
            show(self.tokens[at]),
            [t.span() for t in _TOKEN[self._version].finditer(piece)],
        )
        if accepted == {"$END"}:
            return QasmError("the statement in these braces lacks its ';'", at)
        if "SEMICOLON" in accepted and at and "\n" in piece[spans[at - 1][1] : spans[at][0]]:
            return QasmError(f"expected ';' before {found}", at - 1, True)
        return QasmError(f"unexpected {found}; expected {expected}", at)


def _place(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def _listed(terminals: set[str], version: int) -> str:
    def describe(name: str) -> str:
        pattern = _parser(version).get_terminal(name).pattern
        is_operator = pattern.type == "re" or pattern.value in ("**", "||", "&&", "|", "^", "&")
        return _EXPECTED.get(name) or ("an operator" if is_operator else repr(pattern.value))

    return " or ".join(sorted({*map(describe, terminals - {"$END", "HARDWARE"})}))


def _parse(version: int, shape: str) -> Statement:
    for at, kind in enumerate(shape.split("\n")):
        if kind in _REFUSED:
            raise Unsupported(_REFUSED[kind], at)
    statement: Statement = _parser(version).parse(shape)
    return statement


_SHAPES = {version: Cache(functools.partial(_parse, version)) for version in (2, 3)}


@functools.cache
def _parser(version: int) -> Any:
    return lark.Lark(VERSION_2 if version == 2 else VERSION_3, parser="lalr", transformer=_Parts())


_Tree = tuple[PostfixItem, Sequence["_Tree"]]


def _plain(children: list[Any]) -> tuple[Any, ...]:
    """The children, with each token replaced by its index. A shape has a line for each token."""
    return tuple([(c.line or 1) - 1 if isinstance(c, lark.Token) else c for c in children])


class _Parts(lark.Transformer[Any, Any]):
    """Makes plain values while lark parses."""

    def __default__(self, data: str, children: list[Any], meta: Any) -> Any:
        if data.startswith("_"):  # lark splices these into their parents
            return lark.Tree(data, children)
        parts = _plain(children)
        if data in ("number", "name", "unary", "function", "element", "cast"):
            return PostfixItem(str(data), parts[0], len(parts) - 1), parts[1:]
        return Statement(str(data), parts)

    def binary(self, children: list[Any]) -> _Tree:
        return PostfixItem(str(children[1]), children[1].line - 1, 2), children[::2]

    def duration(self, children: list[Any]) -> _Tree:
        return PostfixItem("duration", children[1].line - 1), ()  # its number is the token before

    def expression(self, trees: list[_Tree]) -> Postfix:
        steps = []
        while trees:
            step, operands = trees.pop()
            steps.append(step)
            trees += operands
        return Postfix(reversed(steps))

    def literal(self, children: list[Any]) -> Postfix:
        return Postfix([PostfixItem("number", *_plain(children))])

    def span(self, parts: list[Any]) -> IndexRange:
        return IndexRange(parts[0], None, parts[1]) if parts[2] is None else IndexRange(*parts)

    def operand(self, children: list[Any]) -> Operand:
        return Operand(*_plain(children))

    hardware = operand

    def items(self, children: list[Any]) -> tuple[Any, ...]:
        return _plain(children)

    def choice(self, children: list[Postfix]) -> list[Postfix]:
        return children

    def first(self, children: list[Any]) -> Any:
        return children[0]
