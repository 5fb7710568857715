"""quimb and qiskit-addon-aqc-tensor. They need a newer autoray than PennyLane allows.

So they run in the Python that `TNVM_AQC_PYTHON` names, which has
`qiskit-addon-aqc-tensor[quimb-jax]`.
"""

import json
import os
import subprocess
import sys
import time


def in_environment(function: str, *arguments: object) -> dict | None:
    """Call a function of this file there. None if there is no such Python."""
    if not (python := os.environ.get("TNVM_AQC_PYTHON")):
        return None
    command = [python, "-P", __file__, function, json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def quimb_mean(edges: list, middle: list, x: list) -> dict:
    import quimb
    import quimb.tensor

    def mean(angles: list) -> float:
        circuit = quimb.tensor.Circuit(40)
        for wire in range(40):
            circuit.h(wire)
        for gamma, beta in zip(angles[::2], angles[1::2], strict=True):
            for edge in edges:
                circuit.rzz(gamma, *edge)
            for wire in range(40):
                circuit.rx(beta, wire)
        return circuit.local_expectation(quimb.pauli("Z") & quimb.pauli("Z"), middle).real

    mean(x[:2])  # its kernels
    began = time.perf_counter()
    return {"value": mean(x), "seconds": time.perf_counter() - began}


def aqc_state(wires: int, duration: float, depth: int, goal: float) -> dict:
    """The XXZ quench, from the Trotter circuit of that depth, as the add-on's tutorial does it."""
    import functools

    import quimb.tensor
    from qiskit import QuantumCircuit
    from qiskit_addon_aqc_tensor import generate_ansatz_from_circuit
    from qiskit_addon_aqc_tensor.objective import MaximizeStateFidelity
    from qiskit_addon_aqc_tensor.simulation import tensornetwork_from_circuit
    from qiskit_addon_aqc_tensor.simulation.quimb import QuimbSimulator
    from scipy.optimize import minimize

    def trotter(steps: int) -> QuantumCircuit:
        circuit = QuantumCircuit(wires)
        circuit.x(range(1, wires, 2))
        for layer in range(2 * steps + 1):
            angle = duration / steps / (2 if layer % (2 * steps) else 4)
            for wire in range(layer % 2, wires - 1, 2):
                circuit.rxx(angle, wire, wire + 1)
                circuit.ryy(angle, wire, wire + 1)
                circuit.rzz(angle / 2, wire, wire + 1)
        return circuit

    def cost(x: list) -> tuple:
        value, gradient = objective.loss_function(x)
        return float(value), gradient

    def stop(intermediate_result: object) -> None:
        if intermediate_result.fun <= goal:
            raise StopIteration

    deep, shallow, began = trotter(32), trotter(depth // 2), time.perf_counter()
    states = functools.partial(quimb.tensor.CircuitMPS, cutoff=1e-10)
    settings = QuimbSimulator(states, autodiff_backend="jax")
    target = tensornetwork_from_circuit(deep, settings)
    ansatz, x0 = generate_ansatz_from_circuit(shallow, qubits_initially_zero=True)
    objective = MaximizeStateFidelity(target, ansatz, settings)
    options = {"maxiter": 500}
    found = minimize(cost, x0, jac=True, method="L-BFGS-B", callback=stop, options=options)
    return {"infidelity": found.fun, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
