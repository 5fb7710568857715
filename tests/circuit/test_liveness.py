"""Edits to circuits whose wires start and end."""

import contextlib
import copy
import pickle
import random
import sys

import numpy as np
import pytest

import tnvm
from tnvm import Channel, Circuit, Operation, gates
from tnvm.circuit.gates.channel import builtin_channel
from tnvm.circuit.liveness import follow_wires

START, END = builtin_channel("initialize", 2), builtin_channel("discard", 2)
END_TWO = Channel.from_matrix(np.eye(4)[:, None], name="end two")
KINDS = [gates.X, gates.H, gates.CX, gates.CCX, START, START, START, END, END, END_TWO]
COPIES = [Circuit.copy, copy.deepcopy, lambda circuit: pickle.loads(pickle.dumps(circuit))]


def block(*operations, wires=1):
    """A circuit of those operations that it accepts."""
    circuit = Circuit(wires)
    for gate, gate_wires in operations:
        with contextlib.suppress(tnvm.TnvmError):
            circuit.append(gate, gate_wires)
    return circuit


def check_edit(circuit, span, new, edit, *arguments, **options):
    """The edit does `operations[span] = new`, or is refused, just as a whole walk would have it."""
    before, after = list(circuit), list(circuit)
    if new:
        after[span] = new
    else:
        del after[span]
    try:
        live = follow_wires(after, {})
    except tnvm.TnvmError as expected:
        with pytest.raises(type(expected)) as refusal:
            edit(*arguments, **options)
        assert str(refusal.value) == str(expected)
        after, live = before, follow_wires(before, {})
    else:
        edit(*arguments, **options)
    assert (list(circuit), circuit._live) == (after, live)


def check_random_edit(circuit, rng):
    near = rng.randint(0, len(circuit))

    def place():
        return min(max(near + rng.randint(-6, 6), 0), len(circuit))

    def step():
        gate = rng.choice(KINDS)
        return gate, tuple(rng.sample(range(4), len(gate.radices)))

    here, choice = place(), rng.random()
    if choice < 0.5:
        when = {0: 1} if choice < 0.05 else {}
        new = Operation(*step(), when=when)
        check_edit(circuit, slice(here, here), [new], circuit.insert, here, *new[:2], when=when)
    elif choice < 0.7:
        inner = block(*(step() for _ in range(rng.randrange(5))), wires=4)
        check_edit(circuit, slice(here, here), list(inner), circuit.insert, here, inner, range(4))
    else:
        span = (
            slice(here, here + 1) if choice < 0.9 else slice(here, place(), rng.choice([1, 2, -1]))
        )
        check_edit(circuit, span, [], circuit.__delitem__, span)


@pytest.mark.parametrize("seed", range(20))
def test_edits_agree_with_a_whole_walk(seed):
    rng, circuit = random.Random(seed), Circuit(4, dits=1)
    circuit.initialize(0)
    for _ in range(20):
        original, operations = circuit, list(circuit)
        circuit = rng.choice(COPIES)(original)
        for _ in range(30):
            check_random_edit(circuit, rng)
        assert (list(original), original._live) == (operations, follow_wires(operations, {}))


def lines_run(action):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return count


PLACES = {
    "front": lambda length: 0,
    "second": lambda length: 1,
    "middle": lambda length: length // 2,
    "next to the end": lambda length: length - 1,
    "scattered": lambda length: length * 7919 % 10007 % length,
}


def work_per_edit(count, place, inner, size, first):
    """The lines run to insert `inner`, of `size` operations, and later to delete it."""
    circuit = Circuit(2)
    first(circuit, 1)
    for _ in range(2 * size - 1):
        circuit.append(gates.H, 1)
    positions = [size * place(length) for length in range(2, count + 2)]

    def insert_and_delete():
        for position in positions:
            circuit.insert(position, inner, 0)
        for position in reversed(positions):
            del circuit[position : position + size]

    return lines_run(insert_and_delete) / count


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_an_edit_does_not_walk_the_circuit(place):
    usual = work_per_edit(200, place, gates.X, 1, Circuit.reset)
    assert work_per_edit(2000, place, gates.X, 1, Circuit.initialize) < 2.5 * usual
    ancilla = block((START, 0), (gates.X, 0), (END, 0))
    few, many = (work_per_edit(n, place, ancilla, 3, Circuit.initialize) for n in (100, 1000))
    assert many < 1.25 * few


def test_an_ancilla_is_built_and_taken_apart_step_by_step_without_a_walk():
    def work(count):
        circuit = block((gates.H, 1), wires=2)

        def edit():
            for gate in [START, gates.X, END] * count:
                circuit.insert(len(circuit) - 1, gate, 0)
            for _ in range(3 * count):
                del circuit[-2]

        return lines_run(edit) / count

    assert work(300) < 1.25 * work(30)
