"""States and energy gradients beside Qulacs and lightning.qubit, and the memory of a wide state.

The circuit is ten layers of RY and RZ on every qubit and a chain of CX. The energy is
-sum ZZ - 0.7 sum X on the chain. The peers get their angles bound, and their circuits optimized,
before the clock starts; tnvm takes its angles on each call.

Goals: the state 2x and the gradient 3x the fastest peer; 1.5x from a second thread at 20 qubits;
a peak of at most 1.25x the state, beyond the interpreter's own memory.
"""

import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.testing import assert_allclose

import tnvm
from bench.timing import own_process
from tnvm import gates

LAYERS = 10
FIELD = 0.7
ROUNDS = {8: 25, 12: 20, 16: 5, 20: 2}  # by qubits, and one more for states; the best one counts
BURST = 0.005  # seconds for which an entrant is called again and again, as in an optimizer's loop
THREADED_FROM = 20  # qubits
PEERS = ("Qulacs", "Qulacs optimized", "lightning")


class Entrant(NamedTuple):
    """`call` is timed. `result` turns what it returned into an array in tnvm's conventions."""

    column: str  # where several entrants share a column, it shows the fastest
    call: Callable[[], Any]
    result: Callable[[Any], np.ndarray]


def run(quick: bool = False) -> list[dict]:
    """The rows of `speed`, and then the row of `memory`, which has columns of its own."""
    return speed(quick) + memory(quick)


def speed(quick: bool = False) -> list[dict]:
    """OpenCL runs on every core or compute unit of its device, and the others on one thread."""
    return in_new_process(speed_rows, {8: 10} if quick else ROUNDS)


def memory(quick: bool = False) -> list[dict]:
    return [in_new_process(memory_row, 18 if quick else 26)]


def in_new_process(function, *arguments):
    """A peak of memory is a whole process's, and a process that has started OpenCL cannot fork."""
    with own_process() as process:
        return process.submit(function, *arguments).result()


def layout(qubits: int, layers: int = LAYERS) -> list[tuple[str, tuple[int, ...]]]:
    rotations = [(name, (wire,)) for wire in range(qubits) for name in ("RY", "RZ")]
    return (rotations + [("CX", (wire, wire + 1)) for wire in range(qubits - 1)]) * layers


def energy_terms(qubits: int) -> list[tuple[float, str, tuple[int, ...]]]:
    bonds = [(-1.0, "Z", (wire, wire + 1)) for wire in range(qubits - 1)]
    return bonds + [(-FIELD, "X", (wire,)) for wire in range(qubits)]


def ansatz(qubits: int, layers: int = LAYERS) -> tuple[tnvm.Circuit, np.ndarray]:
    circuit = tnvm.Circuit(qubits)
    for name, wires in layout(qubits, layers):
        circuit.append(getattr(gates, name), wires)
    return circuit, np.random.default_rng(qubits).uniform(-np.pi, np.pi, circuit.num_params)


def tnvm_entrants(column: str, circuit, x, device, threads: int) -> tuple[Entrant, Entrant]:
    qubits = len(circuit.radices)
    terms = {
        "".join(letter if wire in wires else "I" for wire in range(qubits)): weight
        for weight, letter, wires in energy_terms(qubits)
    }
    sim = tnvm.Simulator(qubits, device, threads=threads)
    energy = tnvm.Expectation(circuit, terms, device, threads=threads)

    def state():
        sim.reset()
        sim.run(circuit, x)

    return (
        Entrant(column, state, lambda _: sim.state()),
        Entrant(column, lambda: energy.value_and_grad(x), lambda both: both[1]),
    )


def qulacs_entrants(qubits: int, x) -> tuple[list[Entrant], Entrant]:
    """Qulacs numbers its qubits from the other end, and its rotations turn the other way."""
    import qulacs
    from qulacs.circuit import QuantumCircuitOptimizer

    fixed, free = qulacs.QuantumCircuit(qubits), qulacs.ParametricQuantumCircuit(qubits)
    angles = iter(-x)
    for name, wires in layout(qubits):
        own = [qubits - 1 - wire for wire in wires]
        if name == "CX":
            fixed.add_CNOT_gate(*own)
            free.add_CNOT_gate(*own)
        else:
            angle = next(angles)
            getattr(fixed, f"add_{name}_gate")(*own, angle)
            getattr(free, f"add_parametric_{name}_gate")(*own, angle)
    observable = qulacs.Observable(qubits)
    for weight, letter, wires in energy_terms(qubits):
        observable.add_operator(weight, " ".join(f"{letter} {qubits - 1 - w}" for w in wires))
    vector = qulacs.QuantumState(qubits)

    def entrant(column, circuit):
        def state():
            vector.set_zero_state()
            circuit.update_quantum_state(vector)

        return Entrant(column, state, lambda _: vector.get_vector())

    optimized = [fixed.copy() for _ in range(5)]
    QuantumCircuitOptimizer().optimize_light(optimized[0])
    for block_size, circuit in enumerate(optimized[1:], 1):
        QuantumCircuitOptimizer().optimize(circuit, block_size)
    states = [entrant("Qulacs", fixed)] + [entrant("Qulacs optimized", c) for c in optimized]
    return states, Entrant("Qulacs", lambda: free.backprop(observable), np.negative)


def lightning_entrants(qubits: int, x) -> tuple[Entrant, Entrant]:
    """Ready-made tapes go straight to the device, which spares it the cost of a QNode."""
    import pennylane as qml

    angles = iter(x.tolist())
    operations = [
        qml.CNOT(wires) if name == "CX" else getattr(qml, name)(next(angles), wires)
        for name, wires in layout(qubits)
    ]
    terms = energy_terms(qubits)
    words = [qml.prod(*map(getattr(qml, letter), wires)) for _, letter, wires in terms]
    energy = qml.expval(qml.Hamiltonian([weight for weight, _, _ in terms], words))
    device = qml.device("lightning.qubit", wires=qubits)
    for_state = qml.tape.QuantumScript(operations, [qml.state()])
    for_energy = qml.tape.QuantumScript(operations, [energy], trainable_params=range(len(x)))
    adjoint = qml.devices.ExecutionConfig(gradient_method="adjoint")
    return (
        Entrant("lightning", lambda: device.execute(for_state), np.asarray),
        Entrant(
            "lightning",
            lambda: device.execute_and_compute_derivatives([for_energy], adjoint),
            lambda both: np.ravel(both[1]),
        ),
    )


def race(entrants: list[Entrant], rounds: int) -> dict[str, float]:
    """The best milliseconds of each column, taken in turn. Every result must match the first."""
    best, expected = {}, None
    for _ in range(rounds):
        for column, call, result in entrants:
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < BURST or not calls:
                returned, calls = call(), calls + 1
            best[column] = min(best.get(column, math.inf), 1e3 * elapsed / calls)
            found = result(returned)
            expected = found if expected is None else expected
            assert_allclose(found, expected, atol=1e-10, err_msg=column)
    return best


def speed_rows(rounds_by_qubits: dict[int, int]) -> list[dict]:
    opencl = min(tnvm.devices()[1:], key=lambda device: device.kind != "gpu", default=None)
    tables = {"state": [], "gradient": []}
    for qubits, rounds in rounds_by_qubits.items():
        circuit, x = ansatz(qubits)
        pairs = [tnvm_entrants("tnvm", circuit, x, "cpu", 1), lightning_entrants(qubits, x)]
        if qubits >= THREADED_FROM:
            pairs.append(tnvm_entrants("2 threads", circuit, x, "cpu", 2))
        if opencl:
            pairs.append(tnvm_entrants("OpenCL", circuit, x, opencl, 1))
        states, gradients = zip(*pairs, strict=True)
        qulacs_states, qulacs_gradient = qulacs_entrants(qubits, x)
        races = [*qulacs_states, *states], [qulacs_gradient, *gradients]
        for (task, rows), entrants in zip(tables.items(), races, strict=True):
            times = race(entrants, rounds + 1 if task == "state" else rounds)
            threaded = times.get("2 threads")
            rows.append(
                {"task": task, "qubits": qubits}
                | {f"{column} ms": times.get(column) for column in ("tnvm", *PEERS)}
                | {
                    "ratio": min(times[peer] for peer in PEERS if peer in times) / times["tnvm"],
                    "2 threads ms": threaded,
                    "2 threads gain": threaded and times["tnvm"] / threaded,
                    "OpenCL ms": times.get("OpenCL"),
                    "OpenCL device": opencl and f"{opencl.model} ({opencl.driver})",
                }
            )
    return tables["state"] + tables["gradient"]


def peak_bytes() -> int:
    """From Linux's /proc, because `ru_maxrss` starts from the parent process's peak."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run_and_sample(qubits: int, shots: int) -> None:
    circuit, x = ansatz(qubits, layers=1)
    sim = tnvm.Simulator(qubits, seed=0)
    sim.run(circuit, x)
    counts = sim.sample(shots)
    ones = sum(count for digits, count in counts.items() if digits[0])
    assert counts.total() == shots
    assert abs(ones / shots - math.sin(x[0] / 2) ** 2) < 3 / math.sqrt(shots)


def memory_row(qubits: int, shots: int = 10_000) -> dict:
    """The interpreter's own memory is its peak after the same job on four qubits."""
    run_and_sample(4, shots)
    own, state = peak_bytes(), 16 << qubits
    run_and_sample(qubits, shots)
    return {
        "task": "run and sample",
        "qubits": qubits,
        "shots": shots,
        "state MiB": state / 2**20,
        "interpreter MiB": own / 2**20,
        "peak MiB": peak_bytes() / 2**20,
        "peak over state": (peak_bytes() - own) / state,
    }
