"""One synthesis by a peer, in a process of its own, so that it can be stopped.

Usage: python synthesis_peers.py PEER COUPLING TARGET.npy OUT.qasm
BQSKit also takes a circuit to optimise, as TARGET.qasm.
It prints "ready" once it has warmed up, and then the seconds that it took.
"""

import contextlib
import functools
import itertools
import sys
import time
from pathlib import Path

import numpy as np


def qiskit(target, edges):
    from qiskit import QuantumCircuit, qasm2, transpile

    wires = len(target).bit_length() - 1
    circuit = QuantumCircuit(wires)
    if target.ndim == 1:
        circuit.prepare_state(target, range(wires)[::-1])
    else:
        circuit.unitary(target, range(wires)[::-1])
    found = transpile(circuit, basis_gates=["u3", "cx"], optimization_level=3, seed_transpiler=0)
    return qasm2.dumps(found)


def bqskit(compiler, target, edges):
    from bqskit import Circuit, MachineModel, compile
    from bqskit.qis import StateVector

    if isinstance(target, str):
        circuit = Circuit.from_file(target)
        return compile(circuit, compiler=compiler, optimization_level=2).to("qasm")
    wires = len(target).bit_length() - 1
    given, model = StateVector(target) if target.ndim == 1 else target, MachineModel(wires, edges)
    options = {"optimization_level": 3, "max_synthesis_size": max(wires, 3)}
    return compile(given, model, compiler=compiler, **options).to("qasm")


def squander(search, target, edges):
    """With the settings of its own circuit optimiser."""
    import squander
    from qiskit import qasm2

    wires = len(target).bit_length() - 1
    rows = np.arange(len(target)).reshape((2,) * wires).T.ravel()  # its qubit 0 is the lowest
    adjoint = np.ascontiguousarray(target[np.ix_(rows, rows)].conj().T, complex)
    kind = getattr(squander, f"N_Qubit_Decomposition_{search}_Search")
    config = {"parallel": 0, "tolerance": 1e-8, "tree_level_max": 14}
    job = kind(adjoint, config=config, accelerator_num=0, topology=edges)
    job.set_Verbose(0)
    job.set_Cost_Function_Variant(3)
    job.set_Optimization_Tolerance(1e-8)
    job.set_Optimizer("BFGS2")
    job.Start_Decomposition()
    found = squander.Qiskit_IO.get_Qiskit_Circuit(job.get_Circuit(), job.get_Optimized_Parameters())
    return qasm2.dumps(found)


def main(peer, coupling, target_file, out_file):
    target = target_file if target_file.endswith(".qasm") else np.load(target_file)
    wires = range(len(target).bit_length() - 1)
    edges = itertools.pairwise(wires) if coupling == "line" else itertools.combinations(wires, 2)
    with contextlib.ExitStack() as stack:
        if peer == "BQSKit":
            from bench.plugin import runtime

            solve = functools.partial(bqskit, stack.enter_context(runtime()))
        else:
            solve = qiskit if peer == "Qiskit" else functools.partial(squander, peer.title())
        solve(np.diag([1, 1, 1, -1 + 0j]), [(0, 1)])
        print("ready", flush=True)
        began = time.perf_counter()
        text = solve(target, [*edges])
        seconds = time.perf_counter() - began
        Path(out_file).write_text(text)
        print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
