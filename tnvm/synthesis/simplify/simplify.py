"""Translate an ansatz to the gate set, with few local gates and simple angles.

Each change is instantiated, and kept if the target still fits. So it can stop at any time.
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
from tnvm.synthesis.gateset import EntanglerBlock, GateSet
from tnvm.synthesis.job import LEAST_ERROR, Job, SynthesisTarget
from tnvm.synthesis.parametrization import vm_of
from tnvm.synthesis.simplify.fewer_gates import delete_gates, refit_neighbourhoods, shorten_words
from tnvm.synthesis.simplify.refitter import Refitter, Slot, gates_in
from tnvm.synthesis.simplify.simple_angles import parameters_from, round_angles
from tnvm.synthesis.simplify.words import fit_word, words_of

_WHOLE = 1500  # microseconds for a descent; above this, one entangler is taken at a time,
_WINDOW = 100  # and then each takes about this long
_FEW = 4  # entanglers, which are always taken whole


def simplified(
    job: Job, ansatz: Ansatz, tries: int, has_time: Callable[[], bool]
) -> list[Operation]:
    """The ansatz as operations of the gate set. `tries` more descents go to fewer local gates."""
    rng = random.Random(job.key)
    slots = _in_local_gates(job, ansatz, rng)
    if _is_taken_whole(job, ansatz):
        with contextlib.ExitStack() as stack:
            refitter = Refitter(job.target, job.gates, slots, rng, has_time, stack)
            slots = shorten_words(refitter, slots, places := range(len(slots)))
            slots = _polished(refitter, refit_neighbourhoods(refitter, slots, tries), places)
    else:
        _window_by_window(job, slots, rng, has_time)
    return [o for o in _operations(slots, job.gates, job.target.radices) if not _is_idle(o)]


def seconds_to_simplify(job: Job, ansatz: Ansatz) -> float:
    """An estimate of the seconds that `simplified` takes."""
    words = max(len(words_of(gates, radix)) for radix, gates in job.gates.local.items())
    each = job.target.microseconds(len(ansatz.x))
    return (
        1e-6 * len(ansatz.x) * (3 + words) * (2 * each if _is_taken_whole(job, ansatz) else _WINDOW)
    )


def _is_taken_whole(job: Job, ansatz: Ansatz) -> bool:
    """Whether to fit the whole circuit at once: a cheap one, unless its target is generic."""
    is_generic = len(ansatz.pieces) > max(job.counting_bound, _FEW) and job.looks_random
    return ansatz.is_fit and job.target.microseconds(len(ansatz.x)) <= _WHOLE and not is_generic


def _in_local_gates(job: Job, ansatz: Ansatz, rng: random.Random) -> list[Slot]:
    """The ansatz as slots, with each general gate as the word that makes any unitary."""
    x, slots = iter(ansatz.x), list[Slot]()
    for piece in ansatz.pieces:
        wires = tuple(range(len(job.target.radices)))
        if piece:
            gate, wires = job.blocks[piece - 1]
            slots.append(Slot(wires, (piece - 1,), [*itertools.islice(x, gate.num_params)]))
        for wire in wires:
            general, radix = job.general[wire], job.target.radices[wire]
            gates, angles = job.gates.local[radix], [*itertools.islice(x, general.num_params)]
            word = words_of(gates, radix)[-1]
            if gates[word[0]] != general:
                angles = fit_word(gates, word, vm_of(general).value(angles), rng).x
            slots.append(Slot((wire,), word, angles))
    return slots


def _polished(refitter: Refitter, slots: list[Slot], places: range) -> list[Slot]:
    return round_angles(refitter, delete_gates(refitter, slots, places), places)


def _window_by_window(
    job: Job, slots: list[Slot], rng: random.Random, has_time: Callable[[], bool]
) -> None:
    """Simplify in place around one entangler at a time, moving local gates forwards."""
    for final, rest in _windows(slots):
        if not has_time():
            return
        places = final + rest
        wires = [slots[place].wires[0] for place in final if len(slots[place].wires) == 1]
        radices = tuple([job.target.radices[wire] for wire in wires])
        blocks, window = tuple[EntanglerBlock, ...](), list[Slot]()
        for place in places:
            outer, word, x = slots[place]
            on = tuple([wires.index(wire) for wire in outer])
            if len(on) > 1:
                blocks, word = (EntanglerBlock(job.blocks[word[0]].gate, on),), (0,)
            window.append(Slot(on, word, x))
        gates = job.gates._replace(blocks=blocks)
        target = SynthesisTarget(
            radices, None, _matrix(window, gates, radices), max_error=LEAST_ERROR
        )
        with contextlib.ExitStack() as stack:
            refitter = Refitter(target, gates, window, rng, has_time, stack)
            chosen = range(len(final))
            window = _polished(refitter, shorten_words(refitter, window, chosen), chosen)
        for place, (on, word, x) in zip(places, window, strict=True):
            slots[place] = Slot(slots[place].wires, slots[place].word if on[1:] else word, x)


def _windows(slots: list[Slot]) -> Iterator[tuple[list[int], list[int]]]:
    """For each window, the places of the slots that it simplifies, and of those after them."""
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
