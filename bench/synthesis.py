"""`synthesize` beside BQSKit, Qiskit and SQUANDER. Qiskit or Cirq checks every circuit.

Goals, on three qubits: the best known count by the default call, for 19 seeds of 20, in a hundredth
of BQSKit's time; and BQSKit's count in a thousandth. On the wider rows, the goal within a minute.
"""

import contextlib
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit, qasm2
from qiskit.quantum_info import Operator

import tnvm
from bench.targets import C3X, QFT4, THREE_QUBITS, distance, haar
from bench.timing import with_geometric_mean

WORKER = Path(__file__).with_name("synthesis_peers.py")
NO_PEER = """TNVM_SQUANDER_PYTHON is not set, so SQUANDER is left out. To compare with it:
    python -m venv squander-env
    squander-env/bin/pip install squander==1.9.6 qiskit qiskit-aer
    export TNVM_SQUANDER_PYTHON="$PWD/squander-env/bin/python"
"""
PEERS = {"BQSKit": "BQSKit", "Qiskit": "Qiskit", "tree": "SQUANDER tree", "tabu": "SQUANDER tabu"}
MINUTE = 60


class Answer(NamedTuple):
    count: int | None  # None if it gave no right circuit
    seconds: float

    def __str__(self) -> str:
        if self.count is None:
            return f"{'over' if self.seconds >= MINUTE else 'failed in'} {self.seconds:.0f} s"
        return f"{self.count} in {self.seconds:.3g} s"


def run(quick: bool = False) -> list[dict]:
    if not os.environ.get("TNVM_SQUANDER_PYTHON"):
        print(NO_PEER, file=sys.stderr)
    names = ["Peres"] if quick else THREE_QUBITS
    small = [_small(name, on, 3 if quick else 20) for name in names for on in ("all", "line")]
    small = with_geometric_mean(small, "x BQSKit", "stopped, x BQSKit")
    return small if quick else small + _wide_rows()


def _small(name: str, coupling: str, seeds: int) -> dict:
    target, best = THREE_QUBITS[name].matrix, THREE_QUBITS[name].best(coupling)
    peers = _peers(target, coupling, PEERS)
    rival = peers["BQSKit"]
    _ours(target, coupling=coupling, seed=seeds)  # loads the kernels
    default = [_ours(target, coupling=coupling, seed=seed) for seed in range(seeds)]
    stopped = [
        _until(rival.count or best, target, seed, coupling=coupling) for seed in range(seeds)
    ]
    whole, early = (statistics.median(a.seconds for a in own) for own in (default, stopped))
    return {
        "target": name,
        "coupling": coupling,
        "best known": best,
        "seeds that reach it": f"{sum(answer.count <= best for answer in default)}/{seeds}",
        "tnvm ms": 1e3 * whole,
        "x BQSKit": rival.seconds / whole,
        "stopped ms": 1e3 * early,
        "stopped, x BQSKit": rival.seconds / early,
    } | peers


def _wide_rows() -> list[dict]:
    """The searches of the peers are not given random unitaries: they do not finish on 3 qubits."""
    return [
        _wide("C3X", C3X.matrix, "all", C3X.on_any_pair, PEERS),
        _wide("C3X", C3X.matrix, "line", C3X.on_a_line, []),
        _wide("QFT, 4 qubits", QFT4.matrix, "line", QFT4.on_a_line, PEERS),
        _wide("random, 4 qubits", haar(16, 1), "all", 61, ["Qiskit"]),
        _wide("random, 5 qubits", haar(32, 1), "all", 255, ["Qiskit"]),
        _wide("random state, 5 qubits", haar(32, 1)[:, 0], "all", 14, ["BQSKit", "Qiskit"]),
        _wide("random, 2 qutrits", haar(9, 1), "all", 6, [], radices=(3, 3)),
    ]


def _wide(name, target, coupling, goal, peers, **options) -> dict:
    options["coupling"] = coupling
    answers = [_until(goal, target, seed, **options) for seed in range(3)]
    return {
        "target": name,
        "coupling": coupling,
        "goal": goal,
        "default call": _ours(target, seed=0, **options),
        "until the goal, by seed": "; ".join(map(str, answers)),
    } | _peers(target, coupling, peers)


def _until(count, target, seed, **options) -> Answer:
    options |= {"timeout": MINUTE, "callback": lambda found: found.entanglers <= count}
    return _ours(target, seed=seed, **options)


def _ours(target, **options) -> Answer:
    began = time.perf_counter()
    found = tnvm.synthesize(target, progress=False, **options)
    seconds = time.perf_counter() - began
    if found.success and distance(found, target) > 1e-8:
        raise SystemExit("tnvm gave a wrong circuit")
    return Answer(found.entanglers if found.success else None, seconds)


def _peers(target, coupling, chosen) -> dict:
    """Qiskit is not run on a line, where its routing would leave the wires in another order."""
    pythons = dict.fromkeys(("tree", "tabu"), os.environ.get("TNVM_SQUANDER_PYTHON"))
    pythons |= {"BQSKit": sys.executable, "Qiskit": coupling == "all" and sys.executable}
    return {
        title: _peer(pythons[peer], peer, target, coupling)
        if peer in chosen and pythons[peer]
        else None
        for peer, title in PEERS.items()
    }


def _peer(python, peer, target, coupling) -> Answer:
    with tempfile.TemporaryDirectory() as folder:
        np.save(given := Path(folder, "target.npy"), target.astype(complex))
        circuit, seconds = by_peer(python, peer, coupling, given, MINUTE)
    if circuit is None:
        return Answer(None, seconds)
    value = Operator(circuit).reverse_qargs().data
    overlap = np.vdot(target, value[:, 0] if target.ndim == 1 else value) / np.vdot(target, target)
    return Answer(circuit.num_nonlocal_gates() if abs(overlap) > 1 - 1e-6 else None, seconds)


def by_peer(python, peer, coupling, given, cap) -> tuple[QuantumCircuit | None, float]:
    """Its circuit, if it gives one within `cap` seconds, and the time that it took."""
    environment = os.environ | {"PYTHONPATH": str(WORKER.parents[1])}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-P", WORKER, peer, coupling, given, out := Path(folder, "out.qasm")]
        options = {"stdout": subprocess.PIPE, "bufsize": 0, "start_new_session": True}
        with subprocess.Popen(command, env=environment, cwd=folder, **options) as process:
            try:
                if process.stdout.readline() != b"ready\n":
                    raise SystemExit(f"{peer} did not start")
                began = time.perf_counter()
                has_ended = select.select([process.stdout], [], [], cap)[0]
                if not (report := has_ended and process.stdout.readline()):
                    return None, time.perf_counter() - began
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with BQSKit's runtime
        return qasm2.load(out, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS), float(report)
