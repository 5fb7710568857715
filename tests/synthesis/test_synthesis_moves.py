"""Each step of the search and of simplification, alone, against products by NumPy."""

import contextlib
import random

import numpy as np
import oracle
import pytest

from bench.targets import THREE_QUBITS, haar, planted, qft
from tnvm import Circuit, gates
from tnvm.circuit.circuit import with_operations
from tnvm.synthesis.entanglement import looks_random
from tnvm.synthesis.gateset import as_gateset
from tnvm.synthesis.job import Job, as_synthesis_target
from tnvm.synthesis.lower_bounds import lower_bound
from tnvm.synthesis.search import strategies
from tnvm.synthesis.search.moves import walker_for
from tnvm.synthesis.search.strategies import Attempt
from tnvm.synthesis.simplify import simplify
from tnvm.synthesis.simplify.fewer_gates import delete_gates, refit_neighbourhoods, shorten_words
from tnvm.synthesis.simplify.refitter import Refitter
from tnvm.synthesis.simplify.simple_angles import round_angles

TOFFOLI = THREE_QUBITS["Toffoli"].matrix


def job_of(target, gateset=None, radices=None):
    checked = as_synthesis_target(target, radices, "phase", None)
    return Job(checked, as_gateset(gateset, "all", checked.radices), False, 7)


def cost(job, circuit):
    return 1 - abs(np.vdot(job.target.outputs, oracle.unitary(circuit, []))) / len(
        job.target.outputs
    )


def circuit_of(job, ansatz):
    circuit, x = Circuit(job.target.radices), iter(ansatz.x)
    for piece in ansatz.pieces:
        block = [job.all_blocks[piece - 1]] if piece else []
        wires = block[0].wires if piece else range(len(job.target.radices))
        for gate, on in block + [(job.general[wire], wire) for wire in wires]:
            circuit.append(gate, on, [next(x) for _ in range(gate.num_params)])
    return circuit


def outcome(job, attempt):
    with walker_for(job) as walker:
        return strategies.run_attempts(walker, [attempt])


@pytest.mark.parametrize(
    ("move", "change"),
    [
        (lambda walker: walker.restart(3), 0),
        (lambda walker: walker.resize(0, 2, 3), 2),
        (lambda walker: walker.resize(1, 0, 3), -1),
        (lambda walker: walker.replace(2, 3, 3), 2),
        (lambda walker: walker.metropolis(3), 0),
    ],
)
def test_a_move_gives_the_size_and_the_cost_that_it_says(move, change):
    job = job_of(haar(8, 0), ["u3", "cx", "rxx"])
    start = outcome(job, Attempt(strategies.grow, 4, 4, 30)).ansatz
    with walker_for(job) as walker:
        walker.begin(0, 100, 4, 0.02)
        walker.reset(start, job.native)
        move(walker)
        found = walker.best()
        assert (strategies.count(found), walker.tries) == (4 + change, 3)
    assert found.cost == pytest.approx(cost(job, circuit_of(job, found)), abs=1e-9)


@pytest.mark.parametrize(
    ("strategy", "entangler"),
    [
        (strategies.grow, gates.CX),
        (strategies.grow_and_prune, gates.RZZ),
        (strategies.grow_and_prune_relaxed, gates.CX),
        (strategies.grow_and_prune_mirrored, gates.ISWAP),
    ],
)
def test_each_strategy_finds_a_planted_circuit_in_native_gates(strategy, entangler):
    job = job_of(planted(3, 3, entangler, 0), [gates.U3, entangler])
    found = outcome(job, Attempt(strategy, 3, 3, 2000, peak=5)).ansatz
    assert (found.is_fit, strategies.count(found) <= 3) == (True, True)
    assert set(found.pieces[1:]) <= set(job.native)
    assert cost(job, circuit_of(job, found)) < 1e-12


def test_pruning_and_reducing_depth_keep_the_target():
    job = job_of(np.kron(gates.CZ.matrix(), gates.CZ.matrix()))
    chain = [
        job.native[job.blocks.index((gates.CX, on))] for on in [(0, 1), (1, 2), (1, 2), (2, 3)]
    ]
    template = strategies.Ansatz([0, *chain], [0.0] * job.num_params(4))
    long = outcome(job, Attempt(strategies.fit_template, 4, 4, 50, template)).ansatz
    assert (long.is_fit, strategies.count(long)) == (True, 4)
    for attempt in (
        Attempt(strategies.prune, 2, 4, 500, long),
        Attempt(strategies.reduce_depth, 2, 1, 500, long),
    ):
        found = outcome(job, attempt).ansatz
        assert attempt.is_met_by(job, found)
        assert cost(job, circuit_of(job, found)) < 1e-12


def test_an_attempt_that_fails_spends_all_its_tries():
    job = job_of(haar(8, 0))
    for strategy in strategies.grow, strategies.grow_and_prune, strategies.grow_and_prune_relaxed:
        found = outcome(job, Attempt(strategy, 5, 5, 77, peak=6))
        assert (found.ansatz.is_fit, found.tries) == (False, 77)


@pytest.mark.parametrize(
    "step",
    [
        shorten_words,
        delete_gates,
        round_angles,
        lambda refitter, slots, _: refit_neighbourhoods(refitter, slots, 200),
    ],
)
def test_each_step_of_simplification_keeps_the_target_and_gains(step):
    job, rng = job_of(TOFFOLI, ["rz", "sx", "x", "cz"]), random.Random(0)
    before = simplify._in_local_gates(
        job, outcome(job, Attempt(strategies.grow, 6, 6, 5000)).ansatz, rng
    )
    with contextlib.ExitStack() as stack:
        refitter = Refitter(job.target, job.gates, before, rng, lambda: True, stack)
        after = step(refitter, before, range(len(before)))
    operations = [*simplify._operations(after, job.gates, job.target.radices)]
    assert cost(job, with_operations(Circuit(3), operations)) < 1e-12

    def odd_angles(slots):
        return sum(abs(np.sin(4 * angle)) > 1e-9 for slot in slots for angle in slot.x)

    assert odd_angles(after) < odd_angles(before)


@pytest.mark.parametrize(
    ("radices", "bound"),
    [((2, 2), 3), ((2,) * 3, 14), ((2,) * 4, 61), ((2,) * 5, 252), ((3, 3), 6)],
)
def test_the_counting_bounds_are_the_published_ones(radices, bound):
    assert job_of(np.eye(np.prod(radices)), radices=radices).counting_bound == bound


@pytest.mark.parametrize("entangler", [gates.CX, gates.ISWAP, gates.RZZ, gates.SQRT_ISWAP])
def test_no_lower_bound_exceeds_what_was_planted(entangler):
    for wires, count, seed in np.ndindex(3, 5, 3):
        job = job_of(planted(2 + wires, count, entangler, seed), [gates.U3, entangler])
        assert min(count, 1) <= lower_bound(job) <= count


def test_what_looks_random():
    assert looks_random(haar(16, 0), (2,) * 4)
    assert looks_random(haar(27, 0)[:, :1], (3,) * 3)
    assert not looks_random(qft(4), (2,) * 4)
    assert not looks_random(planted(4, 4, gates.CX, 0), (2,) * 4)
