"""Each move of the annealer alone, on the first entangler of a circuit that is made for it."""

import numpy as np
import pytest
from optimized import in_ir, program, written

from tnvm import gates
from tnvm.transpiler.ir.steps import Block, Swap, count_entanglers
from tnvm.transpiler.pauli_network.moves import move
from tnvm.transpiler.pauli_network.network import PauliNetwork
from tnvm.transpiler.pauli_network.sweep import SWEEP, begin, cross, new_sweep
from tnvm.transpiler.validate.compare import validated
from tnvm.vm.jit import entry
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLE, VOID, shift

CX01, CX10, CX12, CX02 = (f"cx q[{a}],q[{b}];" for a, b in ("01", "10", "12", "02"))
# The text; the luck and the heat that choose the move; and the wires of the entanglers after it.
MOVES = {
    "cancel": (f"{CX01} t q[0]; {CX02} {CX01}", 0.5, 0, ["02"]),
    "merge": (f"{CX01} {CX02} cz q[0],q[1];", 0.5, 0, ["02", "01"]),
    "split": (f"{CX01} t q[1];", 0.875, 0.5, ["01", "01"]),
    "slide": (f"{CX01} {CX02} t q[1];", 0.125, 0, ["02", "01"]),
    "exchange that gains": (f"{CX01} {CX12} {CX01} {CX12}", 0.5 + 2.0**-50, 0, ["02", "12", "12"]),
    "exchange that grows": (f"{CX01} {CX12}", 0.5 + 2.0**-50, 0.25, ["02", "12", "01"]),
    "rewrite an iSWAP": (f"{CX01} {CX10} t q[0];", 0.5, 0, ["01", "01"]),
    "mirror": (f"{CX01} {CX10} t q[0]; {CX12} {CX01}", 0.125, 0, ["01", "02", "01", "01"]),
}


@entry(VOID, SWEEP, DOUBLE, DOUBLE, for_python=True)
def one_move(sweep, luck, heat):
    begin(sweep)
    while shift(sweep.ahead, sweep.num_ahead - 1).b < 0:
        cross(sweep)
    move(sweep, luck, heat)
    while sweep.num_ahead:
        cross(sweep)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", MOVES)
def test_a_move_keeps_the_unitary(name, seed):
    text, luck, heat, expected = MOVES[name]
    circuit, rng = program(text, 3), np.random.default_rng(seed)
    for _ in range(3 * seed):  # gives the entanglers other labels
        circuit.insert(0, [gates.H, gates.S, gates.X][rng.integers(3)], int(rng.integers(3)))
    start, cost = in_ir(circuit)
    network = PauliNetwork(block := Block((0, 1, 2), start.steps), reduces=True)
    sweep = new_sweep(network, [0b111] * 3, 4, may_mix=True)
    one_move[COMPLEX].call(sweep.address, luck, heat)
    steps = network.steps(sweep.held["behind"][: sweep.num_behind].tolist())
    before, after = ([s for s in each if s.wires[1:]] for each in (block.steps, steps))
    assert after != before
    assert sorted("".join(map(str, sorted(s.wires))) for s in after) == sorted(expected)
    (rewrite,) = validated([(block, steps)], [2] * 3)
    written(start.rewritten(steps, [rewrite.phase], 0.0), circuit, cost)


@pytest.mark.parametrize("is_free", [False, True])
def test_a_swap_leaves_through_a_free_end(is_free):
    start, _ = in_ir(program(f"{CX01} {CX10} t q[0]; {CX12}", 3))
    network = PauliNetwork(block := Block((0, 1, 2), start.steps), reduces=True)
    sweep = new_sweep(network, [0b111] * 3, 4, may_mix=True)
    sweep.free_ahead = 0b111 * is_free
    one_move[COMPLEX].call(sweep.address, 0.125, 0.0)
    steps = network.steps(sweep.held["behind"][: sweep.num_behind].tolist())
    assert (count_entanglers(steps), Swap in map(type, steps)) == (3 - is_free, is_free)
    assert validated([(block, steps)], [2] * 3)[0].error < 1e-13
