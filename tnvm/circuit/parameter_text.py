"""Text given for a gate's parameter: a name such as "θ[0]", or arithmetic such as "pi/2 - a"."""

import re
from collections.abc import Callable

from tnvm.errors import InvalidValueError, ParseError
from tnvm.expr.tensor import AnyTensor
from tnvm.support.checks import show
from tnvm.support.recent import remembered

_MAX_CHARACTERS = 1000
_PI = {"pi", "π", "np.pi", "math.pi"}
_NUMBER = r"(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NAME = r"[^\W\d][\w.]*+(?:\[\w++\])*+"
_TOKEN = re.compile(rf"{_NUMBER}|({_NAME})( *+\()?")
_PLAIN = re.compile(rf"(?:{_NAME}|[-+*/^()0-9. ])++")  # unlike LaTeX, which is a name
_OPERATOR = re.compile(r"[+*/^]|(?<![\w\]])-|-(?!\w)")  # but for a hyphen between words
_CONSTANT = re.compile(rf"{_NUMBER}(?: *(?:pi|π))?")
_CALL = re.compile(r"(?:sin|cos|tan|exp|ln|sqrt)?\(")


def is_arithmetic(text: str, is_known: Callable[[str], bool]) -> bool:
    """Words with hyphens, as in "layer-1", are a name, unless one is pi or a known parameter."""
    if text.isidentifier() or not _PLAIN.fullmatch(text):
        return text in _PI
    if "-" in text and any(word in _PI or is_known(word) for word in text.split("-")):
        return True
    text = text.strip()
    return text in _PI or bool(
        _OPERATOR.search(text) or _CONSTANT.fullmatch(text) or _CALL.match(text)
    )


@remembered
def parse(text: str) -> tuple[AnyTensor, tuple[str, ...]]:
    """A scalar, and the names of its parameters in natural order. QGL's parser reads it."""
    from tnvm.expr import qgl, symbolic

    found = {name for name, call in _TOKEN.findall(text) if name and not call}
    names = sorted(sorted(found - _PI), key=symbolic.natural_key)
    words = {name: f"p{k}" for k, name in enumerate(names)} | dict.fromkeys(_PI, "pi")
    plain = _TOKEN.sub(lambda token: f" {words.get(token[0], token[0])}", text.replace("**", "^"))
    try:
        if len(text) > _MAX_CHARACTERS:
            raise InvalidValueError(f"it is over the limit of {_MAX_CHARACTERS:,} characters")
        return qgl.parse_scalar(plain, [words[name] for name in names]), tuple(names)
    except InvalidValueError as error:
        raise InvalidValueError(
            f"the parameter {show(text)} reads as arithmetic, but "
            f"{error.message if isinstance(error, ParseError) else error}; to use that text as a "
            "name, pass it as a sympy.Symbol"
        ) from None
