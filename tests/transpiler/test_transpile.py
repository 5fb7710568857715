"""`transpile`: the same circuit up to its layouts, on the machine's gates and edges."""

import math
import os
import pickle
import signal
from pathlib import Path

import networkx
import numpy as np
import processes
import pytest
import stim
from optimized import clifford_t, distance, entanglers, program
from oracle import circuit_of

import tnvm
from tnvm import Circuit, Hardware, Status, gates, transpile
from tnvm.circuit.sequences import entangling

U3_CX, IBM = ["u3", "cx"], ["rz", "sx", "x", "cz"]
GATE_SETS = [
    U3_CX,
    IBM,
    ["rz", "sx", "ecr"],
    ["rx", "ry", "rzz"],
    ["u3", "iswap"],
    ["r", "cz", "rzz"],
]
LINE = Hardware(U3_CX, "line")


def grid(rows, columns):
    graph = networkx.grid_2d_graph(rows, columns)
    return [*networkx.convert_node_labels_to_integers(graph).edges]


def expected_for(circuit, found):
    """The input at its initial layout, followed by swaps that make the permutation."""
    expected = Circuit(found.circuit.radices, circuit.dits)
    expected.global_phase = circuit.global_phase
    for gate, wires, params, when, dit in circuit:
        on = [found.initial_layout[wire] for wire in wires]
        expected.append(gate, on, params, when=when, dit=dit)
    homes = [*found.permutation]
    for wire, radix in enumerate(expected.radices):
        while (home := homes[wire]) != wire:
            expected.append(gates.swap(radix), (wire, home))
            homes[wire], homes[home] = homes[home], home
    return expected


def checked(circuit, hardware, **options):
    before = circuit.copy()
    found = transpile(circuit, hardware, **{"seed": 0, "tries": 1000} | options)
    assert circuit == before and found.circuit.parameters == circuit.parameters
    assert found.circuit.physical and found.success
    assert all(found.hardware.allows(*operation[:3]) for operation in found.circuit)
    assert found.final_layout == tuple(found.permutation[p] for p in found.initial_layout)
    assert found.entanglers == len(entanglers(found.circuit))
    if math.prod(found.circuit.radices) <= 256:
        x = np.random.default_rng(0).uniform(-7, 7, circuit.num_params)
        gap = distance(expected_for(circuit.bind(x), found), found.circuit.bind(x))
        assert gap <= found.error + 2e-15 * (len(circuit) + len(found.circuit))
    return found


def random_machine(rng, width, gateset):
    """Connected, and perhaps with directions and error rates."""
    edges = [(k, int(rng.integers(k)))[:: rng.choice([1, -1])] for k in range(1, width)]
    edges += [tuple(rng.permutation(width)[:2].tolist()) for _ in range(rng.integers(3))]
    errors = {(gateset[-1], edge): 10 ** rng.uniform(-3, -1) for edge in edges}
    errors |= {("measure", (wire,)): rng.uniform(0, 0.1) for wire in range(width)}
    coupling = networkx.DiGraph(edges) if rng.random() < 0.5 else edges
    return Hardware(gateset, coupling, errors=errors if rng.random() < 0.6 else None)


def random_circuit(rng, width, length, share_free):
    circuit = Circuit(width)
    names = "H T SX RZ U3 CX CZ RZZ CP SWAP ISWAP CCX FSIM".split()
    for name in rng.choice(names, length).tolist():
        gate = getattr(gates, name)
        x = ["a"] if gate.num_params == 1 and rng.random() < 0.5 else None
        x = x if rng.random() < share_free else rng.normal(size=gate.num_params)
        circuit.append(gate, rng.permutation(width)[: len(gate.radices)].tolist(), x)
    return circuit


@pytest.mark.parametrize("seed", range(36))
def test_random_circuits_on_random_machines(seed):
    rng, width = np.random.default_rng(seed), 3 + seed % 3
    hardware = random_machine(rng, width + int(rng.integers(3)), GATE_SETS[seed % 6])
    circuit = random_circuit(rng, width, 16, 0.3 * (seed % 4 == 0))
    layout = rng.permutation(width).tolist() if seed % 5 == 0 else None
    objective = [None, "count", "depth"][rng.integers(3)]
    found = checked(circuit, hardware, initial_layout=layout, objective=objective)
    assert layout is None or found.initial_layout == tuple(layout)


@pytest.mark.parametrize("seed", range(16))
def test_dynamic_circuits(seed):
    rng, circuit = np.random.default_rng(seed), Circuit(4, 3)
    for dit in range(3):
        circuit.append(random_circuit(rng, 4, 5, 0), range(4))
        circuit.measure(int(rng.integers(4)), dit)
        gate = [gates.X, gates.CX, gates.CCX, gates.SWAP][rng.integers(4)]
        circuit.append(gate, rng.permutation(4)[: len(gate.radices)].tolist(), when={dit: 1})
        circuit.barrier(rng.permutation(4)[:3].tolist()) if seed % 2 else circuit.reset(dit)
    found = checked(circuit, random_machine(rng, 5, GATE_SETS[seed % 4]), tries=300)
    assert len(found.circuit.barriers) == len(circuit.barriers)


@pytest.mark.parametrize("seed", range(4))
def test_qutrits(seed):
    rng, circuit = np.random.default_rng(seed), Circuit([3] * 4)
    for _ in range(6):
        circuit.append(gates.fourier(3), int(rng.integers(4)))
        circuit.append(gates.csum(3), rng.permutation(4)[:2].tolist())
    checked(circuit, Hardware([gates.unitary([3]), gates.csum(3)], "line"), tries=30)


def test_only_wires_of_one_radix_change_places():
    mixed = gates.shift(3).controlled()
    gateset = [gates.U3, gates.unitary([3]), gates.CX, mixed]
    hardware = Hardware(gateset, "line", radices=[2, 2, 2, 3])
    circuit = circuit_of([3, 2, 2, 2], *[(mixed, (k, 0)) for k in (1, 2, 3)])
    assert checked(circuit, hardware, tries=30).initial_layout[0] == 3
    divided = Hardware(gateset, "line", radices=[2, 3, 2, 2])
    with pytest.raises(tnvm.TnvmError, match="no swaps can bring them"):
        transpile(circuit_of([3, 2, 2], (gates.CX, (1, 2))), divided, initial_layout=[1, 0, 2])


def test_clifford_and_t(rng):
    hardware = Hardware(["h", "s", "sdg", "t", "tdg", "x", "cx"], "line")
    checked(clifford_t(rng, 5, 60), hardware)
    with pytest.raises(tnvm.TnvmError, match=r"'RZ\(0.3\)' cannot be translated exactly"):
        transpile(program("rz(0.3) q[0];"), hardware, timeout=600)


def test_swaps_at_the_ends_are_free():
    found = checked(program("swap q[0],q[3]; cx q[0],q[1]; cx q[1],q[0]; swap q[1],q[2];"), LINE)
    assert found.entanglers == 1
    assert checked(program("swap q[0],q[3];"), LINE).status is Status.CONVERGED


@pytest.mark.parametrize("seed", range(3))
def test_a_shuffled_circuit_that_fits_the_grid_gets_no_extra_gate(seed):
    rng, edges, circuit = np.random.default_rng(seed), grid(6, 9), Circuit(54)
    shuffled = rng.permutation(54)
    for _ in range(25):
        free = set(range(54))
        for edge in rng.permutation(edges)[: (6, 14, 40)[seed]].tolist():
            if free.issuperset(edge):
                free -= {*edge}
                circuit.append(gates.CX, shuffled[edge].tolist())
        for wire in free:
            circuit.append(gates.U3, int(shuffled[wire]), rng.normal(size=3))
    found = checked(circuit, Hardware(U3_CX, edges), tries=1)
    assert found.entanglers <= len(entanglers(circuit))


def test_a_wide_clifford_circuit_is_the_same_in_stim(rng):
    circuit, hardware = Circuit(40), Hardware(["h", "s", "cx"], grid(6, 8))
    for gate in rng.choice([gates.H, gates.S, gates.CX], 400):
        circuit.append(gate, rng.permutation(40)[: len(gate.radices)].tolist())
    found = checked(circuit, hardware, tries=20_000)
    names = {"H": "H", "S": "S", "CX": "CX"}
    first, second = (
        stim.Circuit(
            "I 47\n"
            + "\n".join(
                f"{names.get(o.gate.name, 'SWAP')} {' '.join(map(str, o.wires))}" for o in c
            )
        )
        for c in (expected_for(circuit, found), found.circuit)
    )
    assert first.to_tableau() == second.to_tableau()


def test_a_qft_on_a_line_carries_parities():
    circuit = Circuit(8)
    for a in range(8):
        circuit.append(gates.H, a)
        for b in range(a + 1, 8):
            circuit.append(gates.CP, (b, a), [math.pi / 2 ** (b - a)])
    assert checked(circuit, LINE, tries=8000).entanglers <= 8**2  # swaps would take 84


def test_a_random_clifford_gets_fewer_gates_than_by_qiskits_greedy_synthesis():
    from qiskit import qasm2
    from qiskit.quantum_info import Clifford
    from qiskit.synthesis import synth_clifford_greedy

    if not (
        path := Path(os.environ.get("TNVM_HARDWARE", "absent"), "clifford_20_12345.qasm")
    ).exists():
        pytest.skip("set TNVM_HARDWARE to a folder with the file")
    source = qasm2.load(path, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    counts = synth_clifford_greedy(Clifford(source)).count_ops()
    found = tnvm.optimize(tnvm.qasm.load(path), gateset=U3_CX, coupling="all", seed=0, tries=8000)
    assert found.entanglers <= 0.8 * (counts["cx"] + 3 * counts.get("swap", 0))


def test_each_objective_wins_by_its_own_measure():
    rng, edges = np.random.default_rng(1), grid(3, 4)
    hardware = Hardware(U3_CX, edges, errors={("cx", e): 10 ** rng.uniform(-3, -1) for e in edges})
    circuit = random_circuit(rng, 9, 70, 0)
    found = [
        checked(circuit, hardware, objective=o, tries=6000) for o in ("count", "depth", "error")
    ]
    figures = [(*entangling(each.circuit), each.estimated_error) for each in found]
    assert np.argmin(figures, axis=0).tolist() == [0, 1, 2]


def test_the_estimated_error_counts_gates_and_measurements():
    errors = {("cx", (k, k + 1)): rate for k, rate in enumerate([0.01, 0.02, 0.015])}
    errors |= {("measure", (k,)): rate for k, rate in enumerate([0.3, 0.01, 0.02, 0.03])}
    circuit = program("cx q[0],q[1]; measure q -> c;", 2)
    found = checked(circuit, Hardware(U3_CX, "line", radices=4, errors=errors))
    assert sorted(found.initial_layout) == [1, 2]
    assert found.estimated_error == pytest.approx(-math.log(0.98 * 0.99 * 0.98))
    assert checked(circuit, LINE).estimated_error is None


@pytest.mark.parametrize("objective", ["error", "count"])
def test_a_broken_edge_is_used_only_if_nothing_else_will_do(objective):
    errors = {("cx", (0, 1)): 1, ("cx", (1, 2)): 0.01}
    circuit = program("cx q[0],q[1]; cx q[1],q[2]; cx q[2],q[3]; cx q[3],q[0];")
    found = checked(circuit, Hardware(U3_CX, "ring", errors=errors), objective=objective)
    assert (found.broken, found.estimated_error < 1) == ([], True)
    found = checked(circuit, Hardware(U3_CX, "line", errors=errors), objective=objective)
    assert found.estimated_error == math.inf
    assert {frozenset(wires) for _, wires in found.broken} == {frozenset({0, 1})}


def test_final_measurements_stay_final_and_the_rest_is_kept(rng):
    circuit = Circuit(4, 4, {"out": range(4)}, name="mine", metadata={"a": 1})
    circuit.append(gates.X.with_label("noisy"), 2)
    circuit.delay(5, 1)
    circuit.append(clifford_t(rng, 4, 40), range(4))
    for wire in range(4):
        circuit.measure(wire, wire)
    found = checked(circuit, Hardware(IBM, "line", radices=5))
    result = found.circuit
    assert (result.name, result.metadata, result.registers) == (
        "mine",
        {"a": 1},
        {"out": (0, 1, 2, 3)},
    )
    assert [o.wires[0] for o in result if o.dit is not None] == [*found.final_layout]
    assert len(result) - len(result.without_final_measurements()) == 4
    assert [o.gate.label for o in result].count("noisy") == len(result.directives) == 1


def test_physical_wires_stay_where_they_are():
    circuit = tnvm.qasm.loads("OPENQASM 3; include 'stdgates.inc'; cx $0, $3; h $2;")
    assert checked(circuit, LINE).initial_layout == (0, 1, 2, 3)


SHARED = clifford_t(np.random.default_rng(1), 6, 120)


def test_the_seed_fixes_the_result_on_any_workers():
    def search(**options):
        found = transpile(SHARED, LINE, seed=3, tries=12_000, **options)
        return found.circuit, found.initial_layout, found.tries

    alone = search()
    assert alone[2] == 12_000 and search(threads=3) == alone
    with processes.dask_with_a_victim() as (client, stop_one):
        assert search(executor=client, callback=stop_one) == alone


def test_a_timeout_a_callback_and_ctrl_c():
    assert checked(SHARED, LINE, tries=None, timeout=0.3, threads=2).status is Status.TIMED_OUT
    assert checked(SHARED, LINE, tries=None, timeout=0).tries == 0
    seen = []
    stopped = checked(SHARED, LINE, callback=lambda result: seen.append(result) or True)
    assert (stopped.status, stopped.circuit) == (Status.STOPPED, seen[0].circuit)
    assert pickle.loads(pickle.dumps(seen[0])).final_layout == stopped.final_layout
    with pytest.raises(KeyboardInterrupt) as caught:
        transpile(
            SHARED, LINE, seed=0, tries=1000, callback=lambda _: signal.default_int_handler(0, None)
        )
    assert caught.value.result.circuit == stopped.circuit


def test_the_picture_shows_the_layout():
    from matplotlib.figure import Figure

    found = checked(program("cx q[0],q[1];", 2), Hardware(U3_CX, grid(2, 3)))
    ax = found.plot_layout(Figure().subplots())
    assert [ax.texts[wire].get_text() for wire in found.initial_layout] == ["0", "1"]
    assert [line.get_color() for line in ax.lines].count("C0") == 1


@pytest.mark.parametrize(
    ("hardware", "options", "message"),
    [
        (Hardware(U3_CX, "line", radices=3), {}, "4 wires, and the machine has only 3"),
        (
            Hardware(U3_CX, [(0, 1), (1, 2), (3, 4)]),
            {},
            "largest connected part of the machine only 3",
        ),
        (Hardware(U3_CX, [(0, 1), (2, 3)]), {"initial_layout": [0, 1, 2, 3]}, "no swaps can bring"),
        (Hardware(U3_CX, "line", radices=[3] * 4), {}, "more wires of radix 2"),
        (Hardware(U3_CX, "line", radices=5000), {}, "limit is 4,096"),
        (Hardware(["u3"], "line"), {}, "no entangler"),
        (LINE, {"initial_layout": [0, 1, 1, 2]}, "4 different wires"),
        (LINE, {"initial_layout": [0, 1, 2]}, "4 different wires"),
        (LINE, {"initial_layout": [0, 1, 2, 4]}, "out of range"),
        (LINE, {"objective": "error"}, "needs hardware"),
        ("line", {}, "must be a tnvm.Hardware"),
    ],
)
def test_refusals(hardware, options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        transpile(program("cx q[0],q[2];"), hardware, **options)


@pytest.mark.parametrize("edit", [Circuit.discard, Circuit.initialize])
def test_wires_that_begin_or_end_are_refused(edit):
    edit(circuit := program("cx q[0],q[2];"), 1)
    with pytest.raises(tnvm.TnvmError, match="neither begin nor end"):
        transpile(circuit, LINE)


def test_a_minimal_circuit_that_fits_needs_no_search():
    assert checked(program("h q[0]; cx q[0],q[3];"), LINE, tries=None, timeout=600).tries == 0
