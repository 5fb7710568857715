"""Reverse mode, batches and single precision."""

from itertools import pairwise

import numpy as np

import tnvm
from bench.timing import in_turn
from bench.workloads import line
from tnvm import gates


def point(circuit: tnvm.Circuit, *batch: int) -> np.ndarray:
    return np.random.default_rng(1).uniform(-np.pi, np.pi, (*batch, circuit.num_params))


def row(what: str, first: str, second: str, *actions) -> dict:
    a, b = in_turn(*actions)
    return {
        "comparison": what,
        "A": first,
        "A us": 1e6 * a,
        "B": second,
        "B us": 1e6 * b,
        "B / A": b / a,
    }


def reverse_mode(qubits: int, blocks: int) -> dict:
    workload = line(qubits, blocks)
    circuit = workload.circuit()
    f, x = tnvm.Objective(circuit, workload.target(np.random.default_rng(0))), point(circuit)
    what = f"{workload.name}, {circuit.num_params} parameters"
    return row(what, "value", "value_and_grad", lambda: f.value(x), lambda: f.value_and_grad(x))


def hilbert_schmidt() -> dict:
    from bqskit.ir.opt.cost.functions import HilbertSchmidtCostGenerator
    from bqskit.qis import UnitaryMatrix

    workload = line(4, 70)
    circuit, target = workload.circuit(), workload.target(np.random.default_rng(0))
    ours, x, order = tnvm.Objective(circuit, target), point(circuit), workload.bqskit_order()
    theirs = HilbertSchmidtCostGenerator().gen_cost(workload.bqskit(), UnitaryMatrix(target))
    listed = x[order].tolist()
    np.testing.assert_allclose(
        ours.value_and_grad(x)[1][order], theirs.get_cost_and_grad(listed)[1], atol=1e-10
    )
    actions = lambda: ours.value_and_grad(x), lambda: theirs.get_cost_and_grad(listed)
    return row("line 4x70, cost and gradient", "tnvm", "BQSKit", *actions)


def batches(threads: int, method: str) -> dict:
    circuit = line(3, 4).circuit()
    call, batch = getattr(tnvm.compile(circuit, threads=threads), method), point(circuit, 1024)

    def loop() -> None:
        for x in batch:
            call(x)

    what = f"line 3x4, {method} at 1,024 points"
    return row(
        what, f"batch, {threads} thread{'s' * (threads > 1)}", "loop", lambda: call(batch), loop
    )


def objective_batch(qubits: int, blocks: int) -> dict:
    workload = line(qubits, blocks)
    circuit = workload.circuit()
    f = tnvm.Objective(circuit, workload.target(np.random.default_rng(0)))
    batch = point(circuit, 1024)
    np.testing.assert_allclose(
        f.value_and_grad(batch)[1][-1], f.value_and_grad(batch[-1])[1], atol=1e-13
    )
    what = f"{workload.name}, Objective.value_and_grad at 1,024 points"
    loop = lambda: [f.value_and_grad(x) for x in batch]  # noqa: E731
    return row(what, "batch, 1 thread", "loop", lambda: f.value_and_grad(batch), loop)


def binding() -> dict:
    """Pauli rotations as in a UCCSD ansatz: ladders of CX, and a parameter for every eight."""
    from tnvm.interop.qiskit import to_qiskit

    circuit, rng = tnvm.Circuit(8), np.random.default_rng(0)
    for k in range(160):
        wires = sorted(rng.permutation(8)[:6].tolist())
        ladder = [(gates.H, w) for w in wires[::2]] + [(gates.CX, p) for p in pairwise(wires)]
        for gate, on in ladder:
            circuit.append(gate, on)
        circuit.append(gates.RZ, wires[-1], [f"{(-1) ** k / 8} * t{k // 8:02}"])
        for gate, on in reversed(ladder):
            circuit.append(gate, on)
    theirs, x = to_qiskit(circuit), point(circuit)
    what = f"binding {len(circuit):,} gates on 8 qubits"
    return row(what, "Qiskit", "tnvm", lambda: theirs.assign_parameters(x), lambda: circuit.bind(x))


def precision(method: str) -> dict:
    circuit = line(5, 8).circuit()
    single, double = (
        getattr(tnvm.compile(circuit, dtype=t), method) for t in (np.complex64, np.complex128)
    )
    x = point(circuit)
    return row(
        f"line 5x8, {method}", "complex64", "complex128", lambda: single(x), lambda: double(x)
    )


def run(quick: bool = False) -> list[dict]:
    rows = [reverse_mode(*size) for size in ((3, 7), (4, 6), (3, 332), (4, 331))]
    rows += [
        hilbert_schmidt(),
        *(objective_batch(*size) for size in ((2, 3), (3, 4), (3, 8), (3, 20))),
        batches(1, "value"),
        batches(2, "value"),
        batches(2, "value_and_grad"),
        binding(),
    ]
    return [*rows, precision("value"), precision("value_and_grad")]
