"""Decorators for compiled code. Each entry is compiled, or loaded, when it is first needed."""

import dis
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from numba import types

from tnvm.expr import disk, lean
from tnvm.expr.native import NativeCode, load_or_compile
from tnvm.vm.numbers import COMPLEX, Numbers

compiled: Callable[[Callable[..., Any]], Any] = functools.partial(lean.helper, is_inlined=False)
inlined: Callable[[Callable[..., Any]], Any] = functools.partial(lean.helper, is_inlined=True)

# In a signature, these stand for types that follow from the machine's numbers.
REALS, PLANES = "reals", "planes"
_SHARED_MODULES = "expr/sincos", "vm/numbers", "vm/pointers", "vm/simd"  # what intrinsics share


class Entry:
    """A function that other machine code calls by its address, or that Python calls.

    `entry[numbers]` is its code. What it calls by name is compiled into it.
    """

    every: "list[Entry]" = []  # noqa: RUF012

    def __init__(
        self,
        function: Callable[..., Any],
        signature: Sequence[Any],
        numbers: Sequence[Numbers],
        for_python: bool,
    ) -> None:
        self.function, self.signature, self.numbers = function, signature, numbers
        self._for_python = for_python
        self._codes: dict[Numbers, NativeCode] = {}
        Entry.every.append(self)

    def __getitem__(self, numbers: Numbers) -> NativeCode:
        if numbers not in self._codes:
            assert numbers in self.numbers
            reals = numbers.reals
            special = {REALS: reals, PLANES: types.UniTuple(reals, 2)}
            result, *arguments = (special.get(kind, kind) for kind in self.signature)
            parts = [*_dependencies(self.function, set()), disk.source_digest(*_SHARED_MODULES)]
            key = disk.digest(parts, result, arguments, self._for_python)
            self._codes[numbers] = load_or_compile(
                key, self._announced, result(*arguments), self._for_python
            )
        return self._codes[numbers]

    def _announced(self) -> Callable[..., Any]:
        _announce_compiling()
        return self.function


def entry(
    *signature: Any, numbers: Sequence[Numbers] = (COMPLEX,), for_python: bool = False
) -> Callable[[Callable[..., Any]], Entry]:
    """The signature is the result's type, and then those of the arguments."""
    return lambda function: Entry(function, signature, numbers, for_python)


def _dependencies(function: Any, seen: set[Any]) -> Iterator[Any]:
    """All that a function's machine code depends on, so that no other edit changes its key."""
    code = function.__code__
    yield code.co_name, code.co_code, code.co_consts, code.co_names
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for value in used + [cell.cell_contents for cell in function.__closure__ or ()]:
        if isinstance(value, int | float | tuple | types.Type | ModuleType):
            yield getattr(value, "__name__", value)
        elif value not in seen:
            seen.add(value)
            if hasattr(value, "source"):  # a helper
                yield from _dependencies(value.source, seen)
            else:  # an intrinsic
                yield disk.source_digest(value.__module__.removeprefix("tnvm.").replace(".", "/"))


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None:
        print("tnvm: compiling kernels for this machine; later runs reuse them.", file=sys.stderr)
