"""The one-qubit gates of a wire, and the shortest words in them for a run of rotations.

A *run* is text with a letter for each rotation: its axis, in lower case if its angle is pi/4. A
word makes those rotations and then one of the 24 Clifford gates. Words are shortest paths over
these 24, with the moves that each gate's template allows, so they hold for any angle, even a free
one. Where there is no such word, a fit takes over.
"""

import contextlib
import functools
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.qudits import general_gate
from tnvm.decompose.euler import general_angles
from tnvm.decompose.generators import ConstantGate, PauliRotation, template_of
from tnvm.errors import OutOfReachError
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.simplify.simple_angles import parameters_from
from tnvm.synthesis.simplify.words import fit_word, words_of
from tnvm.transpiler.ir.angles import EIGHTHS, NOISE, QUARTER
from tnvm.transpiler.ir.clifford import ELEMENTS, INVERSE, PRODUCT, PULLBACK, ROTATION
from tnvm.transpiler.ir.closed_forms import one_qubit_steps
from tnvm.transpiler.ir.matrices import constant_matrix
from tnvm.transpiler.ir.steps import Clifford, Rotation

_TWO_T = 100.0  # the weight of a Clifford gate that is made of two T gates
_SLIGHT = 1e-4  # that of what only breaks ties
_LONGEST_MOVE, _CONSTANT_WORDS, _TRIES = 3, 2500, 6


class Slot(NamedTuple):
    """The parameter (sign * angle + offset) / scale, for one of a run's angles."""

    rotation: int
    sign: int
    offset: float
    scale: float


_Part = PauliRotation | Clifford | Rotation
Call = tuple[Gate, tuple[float | Slot, ...]]


class Word(NamedTuple):
    weight: float
    calls: tuple[Call, ...]


class _Move(NamedTuple):
    """What a gate can be: some rotations, and then a Clifford gate."""

    axes: str
    signs: tuple[int, ...]  # of its angles if they are fixed at pi/4, or else zeros
    element: int
    word: Word


class LocalBasis:
    """For gates of one radix, each with its weight. Get one from `local_basis`."""

    def __init__(self, weights: Mapping[Gate, float], radix: int) -> None:
        self.gates, self._radix = tuple(weights), radix
        self._moves = defaultdict[str, dict[object, _Move]](dict)
        self.writable = set[Gate]()  # the gates that words can give back at any angles
        for gate, weight in weights.items() if radix == 2 else ():
            for move in _moves_of(gate, weight + _SLIGHT * gate.num_params):
                known = self._moves[move.axes].setdefault(move[1:3], move)
                if move.word.weight < known.word.weight:
                    self._moves[move.axes][move[1:3]] = move
                if len(move.axes) >= gate.num_params:
                    self.writable.add(gate)
        self.words = functools.lru_cache(4096)(self._words)
        self._fit = functools.lru_cache(4096)(self._fitted)
        self.has_rotations = any(self.words("X") + self.words("Y") + self.words("Z"))
        self.has_general_gate = any(len(axes) == 3 for axes in self._moves)
        cliffords = {k: word.weight for k, word in enumerate(self.words("")) if word}
        has_cliffords = sum([weight < _TWO_T for weight in cliffords.values()]) == len(ELEMENTS)
        self.is_complete = has_cliffords and self.has_rotations  # words can make everything
        self.is_universal = self.is_complete or bool(self._universal_words)  # words or fits can
        self.has_cliffords = has_cliffords or self.is_universal
        self.has_hadamard = self.is_universal or any(PULLBACK[k]["X"][0] == "Z" for k in cliffords)

    def refusal(self) -> OutOfReachError:
        have = f"only {', '.join(gate.name for gate in self.gates)}" if self.gates else "no gates"
        remedy = "u3, or rz and sx" if self._radix == 2 else f"gates.unitary([{self._radix}])"
        return OutOfReachError(
            f"the gate set has {have} for a wire of radix {self._radix}, which cannot make every "
            f"unitary; add {remedy}"
        )

    def _words(self, run: str) -> list[Word | None]:
        """For each Clifford gate that may follow the run, the lightest word."""
        best: list[Word | None] = [None if run or k else Word(0.0, ()) for k in ELEMENTS]

        def offer(frame: int, prefix: Word, move: _Move, first: int, signs: Sequence[int]) -> bool:
            weight, end = prefix.weight + move.word.weight, PRODUCT[move.element][frame]
            if (known := best[end]) and known.weight <= weight + 1e-9:
                return False
            best[end] = Word(weight, prefix.calls + _shifted(move.word.calls, first, signs))
            return True

        for first in range(max(len(run) - _LONGEST_MOVE, 0), len(run)):
            for frame, prefix in enumerate(self.words(run[:first])):
                if prefix is None:
                    continue
                pulled = [PULLBACK[INVERSE[frame]][axis] for axis in run[first:].upper()]
                axes, signs = "".join([axis for axis, _ in pulled]), [sign for _, sign in pulled]
                fixed = tuple([s * a.islower() for s, a in zip(signs, run[first:], strict=True)])
                for move in self._moves.get(axes, {}).values():
                    if not move.signs[0] or move.signs == fixed:
                        offer(frame, prefix, move, first, signs)
        waiting = [frame for frame in ELEMENTS if best[frame]]
        for frame in waiting:
            for move in self._moves.get("", {}).values():
                if (prefix := best[frame]) and offer(frame, prefix, move, 0, ()):
                    waiting.append(PRODUCT[move.element][frame])
        return best

    @functools.cached_property
    def _universal_words(self) -> list[tuple[int, ...]]:
        """Those that a fit tries, up to one that makes any unitary; or none."""
        with contextlib.suppress(OutOfReachError):
            return words_of(self.gates, self._radix)
        return []

    @functools.cached_property
    def longest(self) -> float:
        """The most gates that a fit needs, if words leave some parameter unused."""
        is_wasteful = any(gate.num_params and gate not in self.writable for gate in self.gates)
        return len(self._universal_words[-1]) if is_wasteful and self.is_universal else math.inf

    def fitted(self, matrix: Array) -> tuple[Call, ...] | None:
        """The shortest word that a fit finds for a matrix."""
        return self._fit(_up_to_phase(matrix, 14))

    def _fitted(self, data: bytes) -> tuple[Call, ...] | None:
        matrix = np.frombuffer(data, complex).reshape(self._radix, -1)
        constant = self._constant_words.get(_up_to_phase(matrix, 9))
        for word in self._universal_words:
            gates = [self.gates[k] for k in word]
            if constant is not None and len(word) >= len(constant):
                break
            if gates == [general_gate((self._radix,))]:
                return ((gates[0], parameters_from(iter(general_angles(matrix)), gates[0])),)
            tries = () if word is self._universal_words[-1] else (_TRIES,)
            found = word and fit_word(self.gates, word, matrix, random.Random(0), *tries)
            if found and found.is_fit:
                angles = iter(found.x)
                return tuple([(gate, parameters_from(angles, gate)) for gate in gates])
        return None if constant is None else tuple([(gate, ()) for gate in constant])

    @functools.cached_property
    def _constant_words(self) -> dict[bytes, tuple[Gate, ...]]:
        found: list[tuple[tuple[Gate, ...], Array]] = [((), np.eye(self._radix, dtype=complex))]
        table = {_up_to_phase(found[0][1], 9): found[0][0]}
        for word, matrix in found:
            for gate in self.gates if len(table) < _CONSTANT_WORDS else ():
                if not gate.num_params:
                    longer, product = (*word, gate), constant_matrix(gate) @ matrix
                    if table.setdefault(_up_to_phase(product, 9), longer) is longer:
                        found.append((longer, product))
        return table


@remembered
def local_basis(
    gates: tuple[Gate, ...], weights: tuple[float, ...], names: object, radix: int
) -> LocalBasis:
    """The names keep apart gates that are equal, such as U and U3."""
    return LocalBasis(dict(zip(gates, weights, strict=True)), radix)


def _moves_of(gate: Gate, weight: float) -> Iterator[_Move]:
    parts = list[_Part]()
    for part in template_of(gate) or () if gate.num_params else [ConstantGate((0,), gate)]:
        if isinstance(part, ConstantGate):
            parts += one_qubit_steps(constant_matrix(part.gate)[None], [(0,)], NOISE)[0]  # type: ignore[arg-type]
        elif part.axes:
            parts.append(part)
    fixed = [part for part in parts if isinstance(part, Rotation)]
    if not (parts and gate.num_params <= _LONGEST_MOVE) or (fixed and gate.num_params):
        return
    if all(part.angle in EIGHTHS for part in fixed):
        # A parameter may take a rotation if it has only one. Otherwise it is a multiple of pi/2.
        uses = [part.parameter for part in parts if isinstance(part, PauliRotation)]
        options = [
            itertools.product((0, 1, -1, 2), (False, True) if uses.count(k) == 1 else (False,))
            for k in range(gate.num_params)
        ]
        for choices in itertools.product(*options, *[(1, -1)] * len(fixed)):
            if move := _move(gate, weight, parts, choices):
                yield move
    if len(fixed) == 1 and fixed[0].angle in EIGHTHS:
        matrix = constant_matrix(gate)
        match one_qubit_steps((matrix @ matrix)[None], [(0,)], NOISE)[0]:
            case [Clifford(_, element)]:
                yield _Move("", (), element, Word(_TWO_T, ((gate, ()),) * 2))


def _move(
    gate: Gate, weight: float, parts: Sequence[_Part], choices: Sequence[Any]
) -> _Move | None:
    """`choices` has, for each parameter, its quarters and whether it takes a rotation; or else,
    for each fixed rotation, the sign of its pi/4."""
    element, axes, signs, params = 0, "", list[int](), dict[int, float | Slot]()
    for part in parts:
        if isinstance(part, Clifford):
            element = PRODUCT[part.element][element]
            continue
        axis, sign = PULLBACK[element][part.axes]
        if isinstance(part, Rotation):
            quarters = (EIGHTHS[float(part.angle)] - choices[len(axes)]) // 2
            signs.append(sign * choices[len(axes)])
            axes += axis
        elif isinstance(value := params.get(part.parameter), float):
            if abs(math.remainder(value * part.scale, QUARTER)) > NOISE:
                return None
            quarters = round(value * part.scale / QUARTER)
        else:
            quarters, is_slot = choices[part.parameter]
            slot = Slot(len(axes), sign, quarters * QUARTER, part.scale)
            params[part.parameter] = slot if is_slot else quarters * QUARTER / part.scale + 0.0
            axes += axis * is_slot
            weight += _SLIGHT * (bool(quarters) + is_slot * (sign < 0))
            signs += [0] * is_slot
        element = PRODUCT[ROTATION[part.axes][quarters % 4]][element]
    call = gate, tuple([params.get(k, 0.0) for k in range(gate.num_params)])
    return _Move(axes, tuple(signs), element, Word(weight, (call,)))


def _shifted(calls: tuple[Call, ...], first: int, signs: Sequence[int]) -> tuple[Call, ...]:
    """A move's calls, with their slots at its place in a run."""

    def placed(value: float | Slot) -> float | Slot:
        if not isinstance(value, Slot):
            return value
        return Slot(first + value.rotation, value.sign * signs[value.rotation], *value[2:])

    return tuple([(gate, tuple(map(placed, params))) for gate, params in calls]) if signs else calls


def _up_to_phase(matrix: Array, digits: int) -> bytes:
    """The same for matrices that differ by a phase or by rounding, but for a rare one."""
    lead = next(entry for entry in matrix.ravel().tolist() if abs(entry) ** 2 * len(matrix) > 0.13)
    return bytes(((matrix * (abs(lead) / lead)).round(digits) + 0.0).tobytes())
