"""A gate that recurs at many angles, in a long circuit that there is no time to search."""

import math

import numpy as np
import oracle
import pytest
from optimized import checked, entanglers
from qiskit.transpiler import CouplingMap

from tnvm import Circuit, gates, optimize
from tnvm.synthesis.optimizer.formulas import by_formula
from tnvm.synthesis.optimizer.plan import plan_for
from tnvm.synthesis.optimizer.steps import Builder

IBM = ["rz", "sx", "cz"]


def repeated(gate, wires, angles, width=3):
    circuit = Circuit(width)
    for own in angles:
        circuit.append(gate, wires, own)
    return circuit


def served(circuit, gateset):
    plan, charges = plan_for(circuit, gateset, "all", False, 0), Builder()
    return by_formula(plan, dict(enumerate(circuit)), 1e-12, charges), charges


@pytest.mark.parametrize("gateset", [IBM, ["u3", "cx"], ["rx", "ry", "ecr"], ["r", "cz"]])
@pytest.mark.parametrize(
    ("gate", "count"), [(gates.U3, 0), (gates.RZ, 0), (gates.RZZ, 2), (gates.CP, 2), (gates.CRX, 2)]
)
def test_one_formula_serves_every_angle(gate, count, gateset, rng):
    wires = (2, 0)[: len(gate.radices)]
    circuit = repeated(gate, wires, rng.uniform(-7, 7, (64, gate.num_params)))
    found, charges = served(circuit, gateset)
    assert sorted(found) == [*range(64)]
    made = Circuit(3)
    for position in range(64):
        for part in found[position]:
            made.append(part)
    assert {name.lower() for name in made.count_ops()} <= {*gateset}
    assert len(entanglers(made)) == 64 * count
    gap = np.exp(1j * charges.phase) * oracle.unitary(made, ()) - oracle.unitary(circuit, ())
    assert np.linalg.norm(gap, 2) <= charges.error < 1e-11


def test_no_formula_spends_an_entangler_more_or_loses_digits(rng):
    assert not served(repeated(gates.CU3, (0, 1), rng.uniform(-3, 3, (64, 3))), IBM)[0]
    angles = [*rng.uniform(-3, 3, (64, 1)), [1e9 + 0.1]]
    assert sorted(served(repeated(gates.RX, 0, angles), IBM)[0]) == [*range(64)]


@pytest.mark.parametrize("gateset", [None, IBM, ["rx", "ry", "ecr"], ["u3", "iswap"]])
def test_a_long_circuit_of_distinct_angles_keeps_its_action(gateset, rng):
    kinds, circuit = [gates.U3, gates.RY, gates.CP, gates.RZX], Circuit(3)
    for k in range(2100):
        gate, wire = kinds[rng.integers(4)], int(rng.integers(2))
        wires = rng.permutation([wire, wire + 1])[: len(gate.radices)].tolist()
        simple, odd = rng.integers(3, size=3) * math.pi / 2, rng.normal(size=3) * 10 ** (k % 3)
        circuit.append(gate, wires, np.where(rng.random(3) < 0.2, simple, odd)[: gate.num_params])
    line = CouplingMap([(0, 1), (2, 1)]) if gateset else None
    found = checked(circuit, gateset=gateset, coupling=line, tries=None, timeout=0)
    if gateset:
        assert {name.lower() for name in found.circuit.count_ops()} == {*gateset}
        assert {operation.wires for operation in entanglers(found.circuit)} == {(0, 1), (2, 1)}


def test_simple_angles_among_odd_ones_keep_their_short_translations(rng):
    circuit = repeated(gates.CP, (0, 1), [*rng.normal(size=(100, 1)), [0.0], [math.pi]])
    circuit += repeated(gates.U3, 2, rng.normal(size=(2000, 3)) * [0, 0, 1])
    found = checked(circuit, gateset=IBM, tries=None, timeout=0)
    assert found.entanglers == 2 * 100 + 1
    assert sum(operation.wires == (2,) for operation in found.circuit) == 2000


def test_a_refusal_names_the_wires_of_the_circuit(rng):
    circuit = repeated(gates.RZZ, (2, 0), rng.normal(size=(2100, 1)))
    with pytest.raises(ValueError, match=r"on wires \(2, 0\), which the coupling does not join"):
        optimize(circuit, gateset=IBM, coupling="line", timeout=0)
