"""Gate families for wires of any radix."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tnvm.circuit.gates.gate import Gate, renamed
from tnvm.circuit.gates.library import from_text, level_phases, library_gate, on_levels
from tnvm.errors import InvalidValueError
from tnvm.support.checks import Array, Integers, as_index, as_int, as_items, as_radices
from tnvm.support.recent import remembered

MAX_DIMENSION = 1024
_MAX_WRITTEN_OUT = 8


def shift(d: int) -> Gate:
    """|k> -> |k + 1 mod d>."""
    return _constant("shift", _radix(d))


def clock(d: int) -> Gate:
    """diag(w^k), with w = e^(2 pi i / d)."""
    return _constant("clock", _radix(d))


def fourier(d: int) -> Gate:
    """The matrix w^(jk) / sqrt(d)."""
    return _constant("fourier", _radix(d))


def swap(d: int) -> Gate:
    """|a, b> -> |b, a>."""
    return _constant("swap", _radix(d, wires=2))


def csum(d: int) -> Gate:
    """|a, b> -> |a, a + b mod d>."""
    return _constant("csum", _radix(d, wires=2))


def phase(d: int) -> Gate:
    """diag(1, e^(i a1), ...): d - 1 parameters."""
    d = _radix(d)
    if d > _MAX_WRITTEN_OUT:
        return level_phases(f"phase({d})", [d], range(1, d))
    return _phase(d)


@functools.cache
def _phase(d: int) -> Gate:
    """The phase gate as one matrix, so that it equals the same gate typed by a user."""
    entries = np.diag(range(1, d + 1)).tolist()
    rows = [", ".join(f"e^(i*a{k - 1})" if k > 1 else str(k) for k in row) for row in entries]
    gate = from_text(", ".join(f"a{k}" for k in range(1, d)), f"[[{'], ['.join(rows)}]]")
    return Gate._of(
        f"phase({d})", (d,), d - 1, tuple(f._replace(wires=(0,)) for f in gate._factors)
    )


def givens(d: int, j: int, k: int) -> Gate:
    """`R(theta, phi)` on levels j and k, which play the parts of 0 and 1."""
    d = _radix(d)
    j, k = as_index(j, d, "level"), as_index(k, d, "level")
    if j == k:
        raise InvalidValueError(f"givens needs two different levels, not {j} twice")
    return on_levels(f"givens({d},{j},{k})", [d], [(library_gate("R"), 0, (j, k))])


def unitary(radices: Integers) -> Gate:
    """Any unitary on wires of these radices, up to phase: D^2 - 1 parameters.

    It is `phase`, then `givens` on each pair of levels; for one qubit it is U3.
    """
    checked = as_radices(as_items(radices))
    as_int(math.prod(checked), "the dimension of a general unitary", most=MAX_DIMENSION // 4)
    return _unitary(checked)


@remembered
def _unitary(radices: tuple[int, ...]) -> Gate:
    name, dim = f"unitary({','.join(map(str, radices))})", math.prod(radices)
    if dim == 2:
        return renamed(library_gate("U3"), name)
    phases = [(library_gate("P"), level - 1, (level,)) for level in range(1, dim)]
    pairs = enumerate(itertools.combinations(range(dim), 2))
    rotations = [(library_gate("R"), dim - 1 + 2 * k, pair) for k, pair in pairs]
    return on_levels(name, radices, [*phases, *rotations])


def general_gate(radices: tuple[int, ...]) -> Gate:
    """The default local gate."""
    return library_gate("U3") if radices == (2,) else unitary(radices)


def sum_gate(radices: tuple[int, ...]) -> Gate:
    """The default entangler: |a, b> -> |a, a + b>."""
    if len(radices) != 2:
        raise InvalidValueError(f"an edge of {len(radices)} wires needs an entangler= of that size")
    control, target = radices
    if control == target:
        return library_gate("CX") if control == 2 else csum(control)
    dim = as_int(control * target, "the dimension of the default entangler", most=MAX_DIMENSION)
    a, b = np.divmod(np.arange(dim), target)
    matrix = np.eye(dim)[:, a * target + (a + b) % target]
    return Gate.from_matrix(matrix, radices, f"csum({control},{target})")


def _radix(d: Any, wires: int = 1) -> int:
    return as_int(d, "the radix d", 2, round(MAX_DIMENSION ** (1 / wires)))


def _roots_of_unity(powers: Array, d: int) -> Array:
    roots = np.exp(2j * np.pi * (powers % d) / d)
    return np.where(4 * powers % d == 0, roots.round(), roots)  # exact on the axes


def _permutation(images: Array) -> Array:
    return np.eye(images.size)[:, images.ravel()]


_MATRICES: dict[str, Callable[[Array, int], Array]] = {
    "shift": lambda k, d: _permutation((k + 1) % d),
    "clock": lambda k, d: np.diag(_roots_of_unity(k, d)),
    "fourier": lambda k, d: _roots_of_unity(np.outer(k, k), d) * math.sqrt(1 / d),
    "swap": lambda k, d: _permutation(k * d + k[:, None]),
    "csum": lambda k, d: _permutation(k[:, None] * d + (k[:, None] + k) % d),
}


@remembered
def _constant(family: str, d: int) -> Gate:
    matrix = _MATRICES[family](np.arange(d), d)
    return Gate.from_matrix(matrix, [d] if len(matrix) == d else [d, d], f"{family}({d})")
