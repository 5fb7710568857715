"""Write one-wire matrices in given gates, quickly: from a table, in closed form, or by a fit."""

import functools
import itertools
import math
import operator
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.qudits import general_gate
from tnvm.decompose.euler import general_angles, rotation
from tnvm.errors import OutOfReachError
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.job import LEAST_ERROR
from tnvm.synthesis.optimizer.free import Turner, turners_of
from tnvm.synthesis.optimizer.matrices import compared, matrix_of
from tnvm.synthesis.optimizer.turns import Column, Pattern, Turns, as_turns, column_of
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.parametrization import parametrization_of
from tnvm.synthesis.simplify.simple_angles import parameters_from
from tnvm.synthesis.simplify.words import Word, fit_word, words_of

_TABLE, _SHORT, _TRIES = 2500, 3, 6  # constant words; gates in another, if no word makes everything

Call = tuple[Gate, tuple[float, ...]]


class Spelling(NamedTuple):
    """The calls make `matrix`. Times e^(i phase), that is within `error` of what was asked."""

    calls: list[Call]
    matrix: Array
    phase: float
    error: float


class Speller:
    """If `may_add`, the general gate serves where the given ones do not."""

    def __init__(
        self, gates: tuple[Gate, ...], radix: int, may_add: bool, tolerance: float
    ) -> None:
        self._gates, self._radix, self._known = gates, radix, dict[bytes, list[Call]]()
        self.tolerance, self._asked = max(tolerance, LEAST_ERROR), frozenset(gates)
        self._general = _pattern_of([general_gate((radix,))])
        self._form = functools.cache(self._find_form)
        try:
            self._words, self._table = words_of(gates, radix), {}
        except OutOfReachError:
            if not may_add:
                raise
            self._words, self._table = _short_words(gates), _constant_words(gates, radix)

    def __call__(self, matrix: Array, in_haste: bool = False) -> Spelling:
        """In haste, it goes straight to the word that makes everything, if there is one."""
        if (known := self._known.get(key := _key(matrix))) is not None:
            if (spelling := self._checked(known, matrix)).error <= self.tolerance:
                return spelling
        words = self._words[-1:] if in_haste and not self._table else self._words
        for calls in self._candidates(words, matrix, key):
            if (spelling := self._checked(calls, matrix)).error <= self.tolerance:
                break
        self._known[key] = spelling.calls
        return spelling

    def weight(self, calls: Sequence[Call]) -> float:
        """Gates that were not asked for count most, and then all gates, and then odd angles."""
        odd = [abs(math.remainder(angle, math.pi / 96)) > 1e-12 for _, x in calls for angle in x]
        return (
            len(calls) + 100 * sum([gate not in self._asked for gate, _ in calls]) + sum(odd) / 20
        )

    @functools.cached_property
    def closed_forms(self) -> list[Pattern]:
        """Those that need no fit, the shortest first. The last ones may be longer than a fit's."""
        if self._table:
            return []
        forms = [*map(self._form, self._words)]
        closed = [pattern for pattern, turns in forms if turns or pattern == self._general]
        if self._radix > 2 or closed[-1] == forms[-1][0]:
            return closed
        turners = [turner for gate in self._gates for turner in turners_of(gate)]
        return closed + (self._about_one_axis(turners[0]) if turners else [])

    def _about_one_axis(self, turner: Turner) -> list[Pattern]:
        """One turn; and three with the axis tilted by a right angle between, which make all."""
        gate, place, _, _, basis = turner
        turn = gate, tuple([None if k == place else 0.0 for k in range(gate.num_params)])
        undo = (matrix_of(gate, [0.0] * gate.num_params) @ basis).conj().T
        tilts = [self(basis @ rotation(axis, math.pi / 2) @ undo).calls for axis in (0, 1)]
        tilt = min(tilts, key=len)
        return [(turn,), (turn, *tilt, turn, *tilt, turn)]

    def _candidates(self, words: list[Word], matrix: Array, key: bytes) -> Iterator[list[Call]]:
        """The shortest first."""
        constant = self._table.get(key)
        column = column_of(matrix.tolist()) if self._radix == 2 else (1, 0)
        for word in words:
            if constant is not None and len(word) >= len(constant):
                yield [(gate, ()) for gate in constant]
            if (x := self._angles(word, matrix, column)) is not None:
                yield _calls([self._gates[k] for k in word], x)
        if constant is not None:
            yield [(gate, ()) for gate in constant]
        if self._table:
            yield _calls([general_gate((self._radix,))], general_angles(matrix))

    def _angles(self, word: Word, matrix: Array, column: Column) -> Sequence[float] | None:
        is_last, (pattern, turns) = word is self._words[-1], self._form(word)
        if pattern == self._general:
            return general_angles(matrix)
        if turns:
            angles, gap = turns.solved(column, math.atan2)
            return angles if gap <= self.tolerance or is_last else None
        units = [unit for gate, _ in pattern for unit in parametrization_of(gate).units]
        if not units:
            return []
        more = () if is_last and not self._table else (_TRIES,)
        x = fit_word(self._gates, word, matrix, random.Random(0), *more).x
        return np.multiply(x, units).tolist()

    def _find_form(self, word: Word) -> tuple[Pattern, Turns | None]:
        pattern = _pattern_of([self._gates[k] for k in word])
        return pattern, as_turns(pattern) if self._radix == 2 else None

    def _checked(self, calls: list[Call], matrix: Array) -> Spelling:
        made = np.eye(self._radix, dtype=complex)
        for gate, x in calls:
            made = matrix_of(gate, x) @ made
        phase, error = compared(made, matrix)
        return Spelling(calls, made, phase, error + ROUNDING * len(calls))


def _pattern_of(gates: Sequence[Gate]) -> Pattern:
    return tuple([(gate, (None,) * gate.num_params) for gate in gates])


def _calls(gates: Sequence[Gate], x: Sequence[float]) -> list[Call]:
    units = [unit for gate in gates for unit in parametrization_of(gate).units]
    angles = map(operator.truediv, x, units)
    return [(gate, parameters_from(angles, gate)) for gate in gates]


def _key(matrix: Array) -> bytes:
    """The same for matrices that differ by a phase or by rounding, but for a rare one."""
    entries = matrix.ravel()
    lead = next(entry for entry in entries.tolist() if abs(entry) ** 2 * len(matrix) > 0.13)
    return bytes(((entries * (1e9 * abs(lead) / lead)).view(float).round() + 0.0).tobytes())


@remembered
def _short_words(gates: tuple[Gate, ...]) -> list[Word]:
    """Those with one gate that has parameters."""
    places = range(min(len(gates), 8))
    words = [w for n in range(1, _SHORT + 1) for w in itertools.product(places, repeat=n)]
    return [(), *[word for word in words if sum([gates[k].num_params > 0 for k in word]) == 1]]


@remembered
def _constant_words(gates: tuple[Gate, ...], radix: int) -> dict[bytes, tuple[Gate, ...]]:
    constants = [(gate, matrix_of(gate, ())) for gate in gates if not gate.num_params]
    found: list[tuple[tuple[Gate, ...], Array]] = [((), identity := np.eye(radix, dtype=complex))]
    table: dict[bytes, tuple[Gate, ...]] = {_key(identity): ()}
    for word, matrix in found:
        for gate, own in constants if len(table) < _TABLE else ():
            if table.setdefault(_key(product := own @ matrix), longer := (*word, gate)) is longer:
                found.append((longer, product))
    return table
