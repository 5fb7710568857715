"""From a draft to the gates that were asked for: as few as will do, with simple angles.

All of it is more fitting. A change is kept if the target still fits, so it can stop at any time.
"""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator

import numpy as np

from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.operation import Operation
from tnvm.fit.editing import Ansatz
from tnvm.support.checks import Array
from tnvm.synthesis.gateset import Block, GateSet
from tnvm.synthesis.job import LEAST_ERROR, Job, SynthesisTarget
from tnvm.synthesis.parametrization import vm_of
from tnvm.synthesis.simplify.fewer_gates import pruned, reworked, shortened
from tnvm.synthesis.simplify.refitter import Refitter, Slot, gates_in
from tnvm.synthesis.simplify.simple_angles import parameters_from, snapped
from tnvm.synthesis.simplify.words import fit_word, words_of

_WHOLE = 1500  # microseconds for a descent; above this, one entangler is taken at a time,
_WINDOW = 100  # and then each takes about this long
_FEW = 4  # entanglers, which are always taken whole


def simplified(
    job: Job, ansatz: Ansatz, tries: int, has_time: Callable[[], bool]
) -> list[Operation]:
    """Beyond what every circuit gets, `tries` descents go to making its local gates fewer."""
    rng = random.Random(job.key)
    slots = _spelled(job, ansatz, rng)
    if _is_taken_whole(job, ansatz):
        with contextlib.ExitStack() as loans:
            refitter = Refitter(job.aim, job.gates, slots, rng, has_time, loans)
            slots = shortened(refitter, slots, places := range(len(slots)))
            slots = _finished(refitter, reworked(refitter, slots, tries), places)
    else:
        _window_by_window(job, slots, rng, has_time)
    return [o for o in _operations(slots, job.gates, job.aim.radices) if not _is_idle(o)]


def seconds_to_clean(job: Job, ansatz: Ansatz) -> float:
    """Roughly."""
    words = max(len(words_of(gates, radix)) for radix, gates in job.gates.local.items())
    each = job.aim.microseconds(len(ansatz.x))
    return (
        1e-6 * len(ansatz.x) * (3 + words) * (2 * each if _is_taken_whole(job, ansatz) else _WINDOW)
    )


def _is_taken_whole(job: Job, ansatz: Ansatz) -> bool:
    """A generic target has no structure for distant gates to share."""
    is_generic = len(ansatz.pieces) > max(job.floor, _FEW) and job.looks_random
    return ansatz.is_fit and job.aim.microseconds(len(ansatz.x)) <= _WHOLE and not is_generic


def _spelled(job: Job, ansatz: Ansatz, rng: random.Random) -> list[Slot]:
    """Each general gate as the word that makes any."""
    x, slots = iter(ansatz.x), list[Slot]()
    for piece in ansatz.pieces:
        wires = tuple(range(len(job.aim.radices)))
        if piece:
            gate, wires = job.blocks[piece - 1]
            slots.append(Slot(wires, (piece - 1,), [*itertools.islice(x, gate.num_params)]))
        for wire in wires:
            general, radix = job.general[wire], job.aim.radices[wire]
            gates, angles = job.gates.local[radix], [*itertools.islice(x, general.num_params)]
            word = words_of(gates, radix)[-1]
            if gates[word[0]] != general:
                angles = fit_word(gates, word, vm_of(general).value(angles), rng).x
            slots.append(Slot((wire,), word, angles))
    return slots


def _finished(refitter: Refitter, slots: list[Slot], places: range) -> list[Slot]:
    return snapped(refitter, pruned(refitter, slots, places), places)


def _window_by_window(
    job: Job, slots: list[Slot], rng: random.Random, has_time: Callable[[], bool]
) -> None:
    """In place. The slots before each entangler pass what they can to those after it."""
    for final, rest in _windows(slots):
        if not has_time():
            return
        places = final + rest
        wires = [slots[place].wires[0] for place in final if len(slots[place].wires) == 1]
        radices = tuple([job.aim.radices[wire] for wire in wires])
        blocks, window = tuple[Block, ...](), list[Slot]()
        for place in places:
            own, word, x = slots[place]
            on = tuple([wires.index(wire) for wire in own])
            if len(on) > 1:
                blocks, word = (Block(job.blocks[word[0]].gate, on),), (0,)
            window.append(Slot(on, word, x))
        gates = job.gates._replace(blocks=blocks)
        aim = SynthesisTarget(radices, None, _matrix(window, gates, radices), max_error=LEAST_ERROR)
        with contextlib.ExitStack() as loans:
            refitter, chosen = Refitter(aim, gates, window, rng, has_time, loans), range(len(final))
            window = _finished(refitter, shortened(refitter, window, chosen), chosen)
        for place, (on, word, x) in zip(places, window, strict=True):
            slots[place] = Slot(slots[place].wires, slots[place].word if on[1:] else word, x)


def _windows(slots: list[Slot]) -> Iterator[tuple[list[int], list[int]]]:
    """The places of the slots that each one settles, and of those that it leaves open."""
    latest = dict[int, int]()
    for place, (wires, _, _) in enumerate(slots):
        if len(wires) == 1:
            latest[wires[0]] = place
        else:
            after = range(place + 1, place + 1 + len(wires))
            yield [*[latest[wire] for wire in wires], place], [*after]
    yield from (([place], []) for place in latest.values())


def _matrix(slots: list[Slot], gates: GateSet, radices: tuple[int, ...]) -> Array:
    return with_operations(Circuit(radices), [*_operations(slots, gates, radices)]).unitary()


def _operations(slots: list[Slot], gates: GateSet, radices: tuple[int, ...]) -> Iterator[Operation]:
    for slot in slots:
        x = iter(slot.x)
        for gate in gates_in(slot, gates, radices):
            yield Operation(gate, slot.wires, parameters_from(x, gate))


def _is_idle(operation: Operation) -> bool:
    if not operation.params:
        return False
    matrix = vm_of(operation.gate).value(np.array(operation.params))
    return bool(np.abs(matrix - matrix[0, 0] * np.eye(len(matrix))).max() < 1e-14)
