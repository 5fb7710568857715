"""A circuit in the gates that were asked for, as slots, to instantiate again after each change."""

import contextlib
import math
import random
from collections.abc import Callable
from typing import NamedTuple

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate, part_in
from tnvm.fit.editing import borrow_editor
from tnvm.synthesis.gateset import GateSet
from tnvm.synthesis.job import SynthesisTarget
from tnvm.synthesis.parametrization import angles, parametrization_of
from tnvm.synthesis.simplify.words import Word, words_of

_FAR = 30  # a step from a saddle can be so long that angles lose digits


class Slot(NamedTuple):
    """An entangler, or all the gates that a wire has between two.

    The word holds indices into the gate set's blocks, or into its local gates for that wire.
    """

    wires: Edge
    word: Word
    x: list[float]


def gates_in(slot: Slot, gates: GateSet, radices: tuple[int, ...]) -> list[Gate]:
    if len(slot.wires) > 1:
        return [gates.blocks[block].gate for block in slot.word]
    return [gates.local[radices[slot.wires[0]]][gate] for gate in slot.word]


class Refitter:
    """Fits circuits with as many slots as `like`. `cost` is that of its latest fit.

    It can be used until `stack`, which holds its editor, is closed.
    """

    def __init__(
        self,
        target: SynthesisTarget,
        gates: GateSet,
        like: list[Slot],
        rng: random.Random,
        has_time: Callable[[], bool],
        stack: contextlib.ExitStack,
    ) -> None:
        self.radices, self.gates, self.rng, self.has_time = target.radices, gates, rng, has_time
        self.words = [words_of(gates.local[radix], radix) for radix in target.radices]
        placed: list[tuple[Gate, Edge]] = [*gates.blocks]
        self._firsts = {wires: 0 for _, wires in gates.blocks}
        for wire, radix in enumerate(target.radices):
            self._firsts[wire,] = len(placed)
            placed += [(gate, (wire,)) for gate in gates.local[radix]]
        self.parametrizations = [parametrization_of(gate) for gate, _ in placed]
        self._sizes = [gate.num_params for gate, _ in placed]
        pieces = [((part_in(parametrization_of(gate).gate), on),) for gate, on in placed]
        most = max([block.gate.num_params for block in gates.blocks], default=0)
        sizes = [max([self.size((w,), x) for x in words]) for w, words in enumerate(self.words)]
        length = sum([len(self.words[s.wires[0]][-1]) if len(s.wires) == 1 else 1 for s in like])
        count = sum([sizes[s.wires[0]] if len(s.wires) == 1 else most for s in like])
        self.editor = stack.enter_context(
            borrow_editor(target.for_fit(), target.max_error, pieces, length, count)
        )
        self.cost, self.tries = math.inf, 0

    def pieces(self, slots: list[Slot]) -> list[int]:
        firsts = self._firsts
        return [firsts[wires] + gate for wires, word, _ in slots for gate in word]

    def size(self, wires: Edge, word: Word) -> int:
        return sum([self._sizes[self._firsts[wires] + gate] for gate in word])

    def drawn(self, wires: Edge, word: Word) -> Slot:
        """A slot with random angles."""
        return Slot(wires, word, angles(self.rng, self.size(wires, word)))

    def fit(self, slots: list[Slot]) -> list[Slot] | None:
        """The same gates with angles that fit the target, if a descent finds them in time."""
        if not self.has_time():
            return None
        pieces, self.tries = self.pieces(slots), self.tries + 1
        found = self.editor.fit(pieces, [angle for slot in slots for angle in slot.x])
        if found.is_fit and max(map(abs, found.x), default=0) > _FAR:
            periods = [period for k in pieces for period in self.parametrizations[k].periods]
            found = self.editor.fit(pieces, [*map(math.remainder, found.x, periods)])
        if not found.is_fit:
            return None
        self.cost = found.cost
        return with_angles(slots, found.x)


def replaced(slots: list[Slot], changes: dict[int, Slot]) -> list[Slot]:
    slots = slots.copy()
    for place, slot in changes.items():
        slots[place] = slot
    return slots


def with_angles(slots: list[Slot], x: list[float]) -> list[Slot]:
    slots, first = slots.copy(), 0
    for place, (wires, word, old) in enumerate(slots):
        if old:
            slots[place] = Slot(wires, word, x[first : (first := first + len(old))])
    return slots
