"""Write one-wire matrices in given gates, quickly: from a table, in closed form, or by a fit."""

import itertools
import math
import operator
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.circuit.decompose import OutOfReachError, euler_angles, rotation
from tnvm.circuit.gate import Gate
from tnvm.circuit.qudits import general_angles, general_gate
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.job import LEAST_ERROR
from tnvm.synthesis.knobs import knobs_of
from tnvm.synthesis.optimizer.free import turners_of
from tnvm.synthesis.optimizer.matrices import compared, matrix_of
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.snapping import parameters_from
from tnvm.synthesis.spelling import Word, spelled, words_of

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
        self._tolerance = max(tolerance, LEAST_ERROR)
        try:
            self._words, self._table = words_of(gates, radix), {}
        except OutOfReachError:
            if not may_add:
                raise
            self._words, self._table = _short_words(gates), _constant_words(gates, radix)

    def __call__(self, matrix: Array) -> Spelling:
        if (known := self._known.get(key := _key(matrix))) is not None:
            if (spelling := self._checked(known, matrix)).error <= self._tolerance:
                return spelling
        for calls in self._candidates(matrix, key):
            if (spelling := self._checked(calls, matrix)).error <= self._tolerance:
                break
        self._known[key] = spelling.calls
        return spelling

    def weight(self, calls: Sequence[Call]) -> float:
        """Gates that were not asked for count most, and then all gates, and then odd angles."""
        odd = [abs(math.remainder(angle, math.pi / 96)) > 1e-12 for _, x in calls for angle in x]
        return (
            len(calls) + 100 * sum([gate not in self._gates for gate, _ in calls]) + sum(odd) / 20
        )

    def _candidates(self, matrix: Array, key: bytes) -> Iterator[list[Call]]:
        """The shortest first."""
        constant = self._table.get(key)
        for word in self._words:
            if constant is not None and len(word) >= len(constant):
                yield [(gate, ()) for gate in constant]
            gates = tuple([self._gates[k] for k in word])
            if (x := self._angles(gates, word, matrix)) is not None:
                yield _calls(gates, x)
        if constant is not None:
            yield [(gate, ()) for gate in constant]
        if self._table:
            yield _calls([general_gate((self._radix,))], general_angles(matrix))

    def _angles(self, gates: tuple[Gate, ...], word: Word, matrix: Array) -> Sequence[float] | None:
        if gates == (general_gate((self._radix,)),):
            return general_angles(matrix)
        if not any(gate.num_params for gate in gates):
            return []
        if (turns := _as_turns(gates)) is not None:
            return _solved(turns, matrix, self._tolerance, word is self._words[-1])
        more = () if word is self._words[-1] and not self._table else (_TRIES,)
        x = spelled(self._gates, word, matrix, random.Random(0), *more).x
        return np.multiply(x, [unit for gate in gates for unit in knobs_of(gate).units]).tolist()

    def _checked(self, calls: list[Call], matrix: Array) -> Spelling:
        made = np.eye(self._radix, dtype=complex)
        for gate, x in calls:
            made = matrix_of(gate, x) @ made
        phase, error = compared(made, matrix)
        return Spelling(calls, made, phase, error + ROUNDING * len(calls))


def _calls(gates: Sequence[Gate], x: Sequence[float]) -> list[Call]:
    units = [unit for gate in gates for unit in knobs_of(gate).units]
    angles = map(operator.truediv, x, units)
    return [(gate, parameters_from(angles, gate)) for gate in gates]


def _key(matrix: Array) -> bytes:
    """The same for matrices that differ by a phase or by rounding, but for a rare one."""
    entries = matrix.ravel()
    lead = next(entry for entry in entries.tolist() if abs(entry) ** 2 * len(matrix) > 0.13)
    return bytes(((entries * (1e9 * abs(lead) / lead)).view(float).round() + 0.0).tobytes())


class _Turns(NamedTuple):
    """A word as constants with a turn about Z between each two, in the order applied."""

    constants: list[Array]
    speeds: list[float]


@remembered
def _as_turns(gates: tuple[Gate, ...]) -> _Turns | None:
    """For qubit gates that are constant or turn about one axis, and at most three that turn."""
    if gates[0].radices != (2,) or sum([gate.num_params for gate in gates]) > 3:
        return None
    constants, speeds = [np.eye(2, dtype=complex)], list[float]()
    for gate in gates:
        at_zero = matrix_of(gate, [0.0] * gate.num_params)
        if not gate.num_params:
            constants[-1] = at_zero @ constants[-1]
            continue
        if gate.num_params > 1 or not (turners := turners_of(gate)):
            return None
        basis = turners[0].basis[:, ::-1]
        constants[-1:] = basis.conj().T @ constants[-1], at_zero @ basis
        speeds.append(2 * turners[0].speed)
    return _Turns(constants, speeds)


def _solved(turns: _Turns, matrix: Array, tolerance: float, is_last: bool) -> list[float] | None:
    """The tilt of a matrix, which no outer turn changes, decides whether the word can make it."""
    (opening, *inner, closing), middle = turns.constants, list[float]()
    _, first, tilt, last = euler_angles(closing.conj().T @ matrix @ opening.conj().T)
    if not inner:
        return [(first + last) / turns.speeds[0]] if tilt <= 2 * tolerance or is_last else None
    if inner[1:]:
        (_, _, early, before), (_, after, late, _) = map(euler_angles, inner)
        apart = math.sin(tilt / 2) ** 2 - math.sin((early - late) / 2) ** 2
        together = math.cos(tilt / 2) ** 2 - math.cos((early + late) / 2) ** 2
        angle = 2 * math.atan2(math.sqrt(max(together, 0)), math.sqrt(max(apart, 0)))
        middle = [angle - before - after]
        inner = [inner[1] @ rotation(2, middle[0]) @ inner[0]]
    _, own_first, own_tilt, own_last = euler_angles(inner[0])
    if abs(tilt - own_tilt) > 2 * tolerance and not is_last:
        return None
    angles = first - own_first, *middle, last - own_last
    return [angle / speed for angle, speed in zip(angles, turns.speeds, strict=True)]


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
