"""`transpile` on public circuits and fake machines, beside Qiskit's level 3 and pytket.

Goals, over the best of ten seeds of Qiskit: in 10 s a file, at most 0.55 of the two-qubit gates and
of the estimated error, and 0.65 of the depth; in 1 s and by default, less of each. 100,000 gates on
400 qubits in about a minute and under 2 GB.
"""

import math
import os
import statistics
import sys
import time
from pathlib import Path

import networkx
import numpy as np
import qiskit
from qiskit import QuantumCircuit, qasm2
from qiskit.circuit.library import PermutationGate
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import fake_provider

import tnvm
from bench.large_circuits import peak_megabytes
from bench.report import DOCS
from bench.timing import own_process
from tnvm import gates
from tnvm.interop.qiskit import transpile

NO_FILES = "TNVM_HARDWARE must name a folder of OpenQASM files. docs/performance.md names them."
MAX_ERROR, SIMULATED = 1e-4, 20  # qubits
PYTKET_GATES = 1000  # it takes minutes on longer files
FIGURES = "two-qubit gates", "depth", "error"
BUDGETS = {"tnvm, 0 s": 0, "tnvm, 1 s": 1, "tnvm, default": None, "tnvm, 10 s": 10}


def run(quick: bool = False) -> list[dict]:
    if not (paths := sorted(Path(os.environ.get("TNVM_HARDWARE", "absent")).glob("*.qasm"))):
        raise SystemExit(NO_FILES)
    circuits = {path.stem: _loaded(path) for path in paths[:: 8 if quick else 1]}
    grid = GenericBackendV2(
        121, ["rz", "sx", "x", "cz"], coupling_map=CouplingMap.from_grid(11, 11), seed=0
    )
    torino = fake_provider.FakeTorino()
    transpile(circuits[paths[0].stem], torino, tries=30_000)  # loads the kernels
    measured = {
        "FakeTorino": _measured(circuits, torino, BUDGETS, with_pytket=True),
        "FakeSherbrooke": _measured(circuits, fake_provider.FakeSherbrooke(), {"tnvm, 2 s": 2}),
        "11 x 11 grid": _measured(circuits, grid, {"tnvm, 2 s": 2}),
    }
    rows = [_file_row(name, found) for name, found in measured["FakeTorino"].items()]
    for machine, files in measured.items():
        for name in max(files.values(), key=len):
            rows.append(_summary(machine, name, [f for f in files.values() if name in f]))
    with own_process() as process:
        return [*rows, process.submit(_wide, 5000 if quick else 100_000).result()]


def _loaded(path: Path) -> QuantumCircuit:
    circuit = qasm2.load(path, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    return circuit.remove_final_measurements(inplace=False)


def _measured(circuits: dict, backend, budgets: dict, with_pytket: bool = False) -> dict:
    """For each file and each compiler: the three figures, and the seconds."""
    files, target = {}, backend.target
    for name, circuit in circuits.items():
        files[name] = found = {"Qiskit": _timed(target, _qiskit, circuit, target)[0]}
        if with_pytket and circuit.size() <= PYTKET_GATES:
            found["pytket"] = _timed(target, _pytket, circuit, target)[0]
        for label, timeout in budgets.items():
            options = {"timeout": timeout, "max_error": MAX_ERROR}
            found[label], result = _timed(target, transpile, circuit, target, **options)
        check(circuit, result)
        print(backend.name, name, found, file=sys.stderr)
    return files


def _timed(target, compiler, *arguments, **options) -> tuple[tuple, QuantumCircuit]:
    began = time.perf_counter()
    found = compiler(*arguments, **options)
    seconds = time.perf_counter() - began
    return (*figures(found, target), seconds), found


def figures(circuit: QuantumCircuit, target) -> tuple[int, int, float]:
    """Each rate counts as at most 1/2. It raises for a gate that the target lacks."""
    steps = [step for step in circuit if step.name != "barrier"]
    places = [tuple(circuit.find_bit(qubit).index for qubit in step.qubits) for step in steps]
    rates = [target[step.name][on].error or 0 for step, on in zip(steps, places, strict=True)]
    depth = circuit.depth(lambda step: len(step.qubits) == 2 and step.name != "barrier")
    error = -sum(math.log1p(-min(rate, 0.5)) for rate in rates)
    return sum(len(on) == 2 for on in places), depth, error


def _qiskit(circuit: QuantumCircuit, target) -> QuantumCircuit:
    options = {"target": target, "optimization_level": 3}
    tried = [qiskit.transpile(circuit, seed_transpiler=seed, **options) for seed in range(10)]
    return min(tried, key=lambda found: figures(found, target)[2])


def _pytket(circuit: QuantumCircuit, target) -> QuantumCircuit:
    """Its passes for an IBM machine at level 2. Qiskit then writes the machine's gates."""
    from pytket import passes, placement
    from pytket.architecture import Architecture
    from pytket.circuit import Node, OpType
    from pytket.qasm import circuit_from_qasm_str, circuit_to_qasm_str

    graph = Architecture(sorted({tuple(sorted(pair)) for pair in target["cz"]}))
    links = {(Node(a), Node(b)): given.error for (a, b), given in target["cz"].items()}
    nodes = {Node(a): given.error for (a,), given in target["sx"].items()}
    plain = qiskit.transpile(circuit, basis_gates=["u3", "cx"], optimization_level=0)
    found = circuit_from_qasm_str(qasm2.dumps(plain), maxwidth=1024)
    for step in [
        passes.FullPeepholeOptimise(),
        passes.CXMappingPass(
            graph, placement.NoiseAwarePlacement(graph, nodes, links, timeout=1000)
        ),
        passes.KAKDecomposition(allow_swaps=False),
        passes.CliffordSimp(allow_swaps=False),
        passes.SynthesiseTket(),
        passes.AutoRebase({OpType.CX, OpType.U3}),
    ]:
        step.apply(found)
    for wire in range(target.num_qubits):
        found.add_qubit(Node(wire), reject_dups=False)
    text = circuit_to_qasm_str(found, maxwidth=1024)
    routed = qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    options = {"initial_layout": [*range(target.num_qubits)], "routing_method": "none"}
    return qiskit.transpile(routed, target=target, optimization_level=1, **options)


def check(source: QuantumCircuit, found: QuantumCircuit) -> None:
    """On a random product state of the qubits that it uses, if Aer can hold them."""
    starts, ends = found.layout.initial_index_layout(True), found.layout.routing_permutation()
    used = {found.find_bit(qubit).index for step in found for qubit in step.qubits}
    used |= {*starts} | {place for place, end in enumerate(ends) if place != end}
    if len(used := sorted(used)) > SIMULATED:
        return
    wanted, rng = QuantumCircuit(len(used)), np.random.default_rng(0)
    for qubit in wanted.qubits:
        wanted.u(*rng.uniform(-3, 3, 3), qubit)
    made = wanted.copy()
    made.global_phase = found.global_phase
    for step in found:
        made.append(step.operation, [used.index(found.find_bit(q).index) for q in step.qubits])
    wanted.compose(source, [*map(used.index, starts)], inplace=True)
    wanted.append(PermutationGate(np.argsort([ends[place] for place in used])), wanted.qubits)
    states = []
    for circuit in wanted, made:
        circuit = qiskit.transpile(circuit, basis_gates=["u", "cx"], optimization_level=0)
        circuit.save_statevector()
        states.append(AerSimulator().run(circuit).result().get_statevector().data)
    if not np.linalg.norm(states[0] - states[1]) <= MAX_ERROR:
        raise SystemExit("transpile gave a wrong circuit")


def _file_row(name: str, found: dict) -> dict:
    row = {"file": name}
    for k, figure in enumerate(FIGURES):
        row |= {
            f"Qiskit's {figure}": found["Qiskit"][k],
            f"tnvm's {figure}": found["tnvm, 10 s"][k],
        }
    return row


def _summary(machine: str, name: str, files: list[dict]) -> dict:
    ratios = np.array([np.divide(found[name], found["Qiskit"]) for found in files]).T
    row = {"machine": machine, "compiler": name, "files": len(files)}
    row |= {figure: statistics.geometric_mean(ratios[k]) for k, figure in enumerate(FIGURES)}
    return row | {
        "median gates": statistics.median(ratios[0]),
        "median error": statistics.median(ratios[2]),
        "largest error": max(ratios[2]),
        "seconds": statistics.geometric_mean(found[name][3] for found in files),
    }


def _wide(length: int) -> dict:
    """A third of the gates are CX, between neighbours or diagonal neighbours of a shuffled grid."""
    rng, circuit = np.random.default_rng(0), tnvm.Circuit(400)
    wires = rng.permutation(400).reshape(20, 20)
    for luck in rng.random(length):
        first = rng.integers(20, size=2)
        pair = int(wires[*first]), int(wires[*np.clip(first + rng.integers(-1, 2, 2), 0, 19)])
        if luck < 0.4 and pair[0] != pair[1]:
            circuit.append(gates.CX, pair)
        else:
            circuit.append(
                *(gates.H, pair[0]) if luck < 0.6 else (gates.RZ, pair[0], [rng.normal()])
            )
    graph = networkx.convert_node_labels_to_integers(networkx.grid_2d_graph(20, 20))
    began = time.perf_counter()
    found = tnvm.transpile(circuit, tnvm.Hardware(["rz", "sx", "x", "cz"], graph), seed=0)
    return {
        "gates on a 20 x 20 grid": length,
        "CX in the input": circuit.count_ops()["CX"],
        "CZ in the result": found.entanglers,
        "seconds taken": time.perf_counter() - began,
        "peak MB": peak_megabytes(),
    }


def plot(rows: list[dict]) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.get("machine") == "FakeTorino"]
    ours = sorted([r for r in rows if r["compiler"] in BUDGETS], key=lambda r: r["seconds"])
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3, sharey=True), FIGURES, strict=True):
        axes.plot([row["seconds"] for row in ours], [row[name] for row in ours], "o-", label="tnvm")
        for row, marker in zip(rows, "s^", strict=False):
            axes.plot(row["seconds"], row[name], marker, label=row["compiler"])
        axes.set(xscale="log", xlabel="seconds a file, one thread", title=name, ylim=(0, 2))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("over Qiskit's best of ten seeds")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    figure.savefig(DOCS / "transpilation.png", dpi=110)
