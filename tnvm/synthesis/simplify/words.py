"""Words: the sequences of given gates that make one-wire unitaries, such as RZ SX RZ SX RZ.

A beam search finds them by fitting, which generalises Euler decompositions to any local gates.
"""

import random
from typing import NamedTuple

import numpy as np

from tnvm.circuit.gates.gate import Gate, part_in
from tnvm.circuit.gates.qudits import general_gate
from tnvm.errors import OutOfReachError
from tnvm.fit.editing import Ansatz, borrow_editor
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.job import LEAST_ERROR, SynthesisTarget
from tnvm.synthesis.parametrization import TangentSpace, angles, parametrization_of

Word = tuple[int, ...]  # gates in the order applied, by their places in the list

_BEAM = 48  # over the square of the radix: the words of each length that are kept
_SLACK = 6  # gates for each level of a wire, in which a word must gain a parameter
_LONGEST = 8  # gates for each parameter of a general gate
_TRIES, _STUBBORN = 6, 100


class _Entry(NamedTuple):
    word: Word
    space: TangentSpace


def fit_word(
    gates: tuple[Gate, ...], word: Word, matrix: Array, rng: random.Random, tries: int = _STUBBORN
) -> Ansatz:
    """The first exact fit of a word to a matrix, or else the nearest."""
    pieces = [((part_in(parametrization_of(gate).gate), (0,)),) for gate in gates]
    target = SynthesisTarget(gates[0].radices, None, np.ascontiguousarray(matrix)).for_fit()
    size, found = _size(gates, word), list[Ansatz]()
    with borrow_editor(target, LEAST_ERROR, pieces, max(len(word), 16), max(size, 16)) as editor:
        while len(found) < (tries if size else 1) and not (found and found[-1].is_fit):
            found.append(editor.fit(word, angles(rng, size)))
    return min(found, key=lambda ansatz: ansatz.cost)


def _size(gates: tuple[Gate, ...], word: Word) -> int:
    return sum([gates[gate].num_params for gate in word])


def words_of(gates: tuple[Gate, ...], radix: int) -> list[Word]:
    """The words, shortest first, from the empty one to one that makes any unitary."""
    if not any(gate.num_params for gate in gates):
        have = f"only {', '.join(gate.name for gate in gates)}" if gates else "no gates"
        raise OutOfReachError(
            f"the gate set has {have} for a wire of radix {radix}, and synthesis needs local gates "
            f"with continuous parameters; add {_examples(radix)}"
        )
    if (words := _words(gates)) is None:
        raise OutOfReachError(
            f"the local gates {', '.join(gate.name for gate in gates)} cannot make every unitary "
            f"on a wire of radix {radix} in a few gates, as synthesis needs; add {_examples(radix)}"
        )
    return words


def _examples(radix: int) -> str:
    return "u3, or rz and sx" if radix == 2 else f"gates.unitary([{radix}])"


@remembered
def _words(gates: tuple[Gate, ...]) -> list[Word] | None:
    (radix,), rng = gates[0].radices, random.Random(0)
    if gates == (general_gate((radix,)),):
        return [(), (0,)]
    if (fallback := _random_word(gates, rng)) is None:
        return None
    longest = _LONGEST * (radix * radix - 1)
    entries = _enumerated(gates, rng, longest)
    words = [word for word, _ in entries]
    if entries[-1].space.rank < radix * radix - 1:
        words.append(fallback)
    # Full rank reaches an open set of unitaries, which need not be all of them.
    samples = [TangentSpace.empty(radix).then(general_gate((radix,)), rng).matrix for _ in range(4)]
    samples += [np.eye(radix, dtype=complex)[::order] for order in (1, -1)]
    cycle = words[-1] * longest
    while len(word := words[-1]) <= longest:
        if all(fit_word(gates, word, sample, rng, 4 * _TRIES).is_fit for sample in samples):
            return words
        words.append(cycle[: len(word) + 1 + len(word) // 8])
    return None


def _random_word(gates: tuple[Gate, ...], rng: random.Random) -> Word | None:
    """A random word of full rank, or None if the gates have none."""
    (radix,), word, idle = gates[0].radices, list[int](), 0
    space = TangentSpace.empty(radix)
    while space.rank < radix * radix - 1:
        if idle > _SLACK * radix * len(gates):
            return None
        gate = rng.randrange(len(gates))
        longer = space.then(gates[gate], rng)
        has_gained = longer.rank > space.rank
        idle = 0 if has_gained else idle + 1
        if has_gained or not gates[gate].num_params:
            space, word = longer, [*word, gate]
    return tuple(word)


def _enumerated(gates: tuple[Gate, ...], rng: random.Random, longest: int) -> list[_Entry]:
    """Words of each length in turn, up to the first of full rank, by beam search on the rank."""
    (radix,) = gates[0].radices
    entries = beam = [_Entry((), TangentSpace.empty(radix))]

    def is_new(entry: _Entry, known: list[_Entry]) -> bool:
        rivals = (word for word, space in known if space.rank >= entry.space.rank)
        return not any(fit_word(gates, w, entry.space.matrix, rng, _TRIES).is_fit for w in rivals)

    for length in range(longest // 2):
        longer = [
            _Entry((*word, k), space.then(gate, rng))
            for word, space in beam
            for k, gate in enumerate(gates)
        ]
        longer.sort(key=lambda e: (-e.space.rank, _size(gates, e.word)))
        width, beam = max(_BEAM // radix**2, 1) if length else len(gates), []
        for entry in longer:
            peers = [other for other in beam if other.space.rank == entry.space.rank]
            if len(beam) < width and is_new(entry, entries + peers):
                beam.append(entry)
        entries = entries + sorted(beam, key=lambda entry: entry.space.rank)
        if not beam or beam[0].space.rank == radix * radix - 1:
            break
    return entries
