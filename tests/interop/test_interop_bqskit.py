import inspect
import pickle

import numpy as np
import pytest
from adapter_checks import (
    CUSTOM,
    check_matrix_and_gradient,
    close,
    finite_differences,
    haar,
    random_circuit,
    single,
)
from bqskit.ir import Circuit
from bqskit.ir import gates as bq
from bqskit.ir.lang.qasm2 import OPENQASM2Language

import tnvm
from tnvm import gates
from tnvm.circuit.gates.library import ROWS
from tnvm.interop.bqskit import from_bqskit, to_bqskit
from tnvm.interop.bqskit.general import parameters_for


def holding(gate, params=()):
    """A circuit of one gate, on its wires in reverse."""
    circuit = Circuit(gate.num_qudits, gate.radixes[::-1])
    circuit.append_gate(gate, list(range(gate.num_qudits))[::-1], params)
    return circuit


def block():
    circuit = Circuit(2)
    circuit.append_gate(bq.U3Gate(), 1)
    circuit.append_gate(bq.RYGate(), 0)  # comes first in BQSKit's order
    circuit.append_gate(bq.CRXGate(), (1, 0))
    return bq.CircuitGate(circuit)


ABSTRACT = {"ComposedGate", "ConstantGate", "GeneralGate", "QubitGate", "QuditGate", "QutritGate"}
NO_MATRIX = {"MeasurementPlaceholder", "Reset"}
NO_CLOSED_FORM = {
    "PauliGate": [(1,), (2,)],
    "VariableUnitaryGate": [(1,), (2, [2, 3])],
    "VariableLocationGate": [(bq.RZZGate(), [(0, 1), (1, 2)])],
}
ARGUMENTS = {
    "ArbitraryCPhaseGate": [(), ((3, 3),)],
    "BarrierPlaceholder": [(2,)],
    "CircuitGate": [(block()._circuit,)],
    "ClockGate": [(), (4,)],
    "ConstantUnitaryGate": [(haar(6), [2, 3])],
    "ControlledGate": [(bq.U3Gate(),), (bq.XGate(), 2), (block(), 2, [3, 2], [[0, 2], [0]])],
    "CSUMGate": [(), (4,)],
    "DaggerGate": [(bq.U3Gate(),), (bq.SqrtISwapGate(),), (block(),)],
    "DiagonalGate": [(1,), (3,)],
    "EmbeddedGate": [(bq.U3Gate(), 3, [2, 0]), (block(), [3, 4], [[0, 2], [3, 1]])],
    "FrozenParameterGate": [
        (bq.U3Gate(), {1: 0.3}),
        (block(), {3: 0.2, 0: 1.0}),
        (bq.PauliGate(1), dict(enumerate([0.1, 0.2, 0.3, 0.4]))),
    ],
    "HGate": [(), (3,)],
    "IdentityGate": [(), (2,), (2, [3, 2])],
    "MPRYGate": [(1,), (3,), (3, 0), (3, 1)],
    "MPRZGate": [(2,), (3, 1)],
    "PauliZGate": [(1,), (3,)],
    "PDGate": [(1,), (0, 4)],
    "PermutationGate": [(3, (2, 0, 1))],
    "PowerGate": [(bq.U3Gate(), 3), (block(), -2), (bq.RXGate(), 0), (bq.TGate(), 5)],
    "RSU3Gate": [(index,) for index in range(8)],
    "ShiftGate": [(), (3,)],
    "SubSwapGate": [(3, "0,1;2,0")],
    "SwapGate": [(), (3,)],
    "TaggedGate": [(bq.CRYGate(), {"any": "tag"})],
}


def examples(name):
    exported = getattr(bq, name)
    if not inspect.isclass(exported):
        return [exported]
    return [exported(*given) for given in (ARGUMENTS | NO_CLOSED_FORM).get(name, [()])]


@pytest.mark.parametrize("name", sorted(set(bq.__all__) - ABSTRACT - NO_MATRIX))
def test_every_gate_that_bqskit_exports(name, rng):
    for gate in examples(name):
        source = holding(gate, rng.normal(size=gate.num_params))
        fixed = from_bqskit(source)
        close(fixed.unitary(), source.get_unitary())
        close(to_bqskit(fixed).get_unitary(), source.get_unitary())
        if name not in NO_CLOSED_FORM:
            template = from_bqskit(source, free=True)
            assert template.num_params == gate.num_params
            check_matrix_and_gradient(template, lambda x, c=source: c.get_unitary(x).numpy)


@pytest.mark.parametrize(
    "gate",
    [
        *(bq.U8Gate(), bq.MPRYGate(3, 1), bq.RSU3Gate(4), bq.DiagonalGate(2), bq.PhasedXZGate()),
        *(bq.CSUMGate(), bq.HGate(3), bq.SycamoreGate(), bq.CNOTGate(), bq.U1qGate()),
        *(bq.DaggerGate(bq.U3Gate()), bq.ControlledGate(bq.RYGate(), 1, 3, [[0, 1]])),
        bq.ControlledGate(bq.U3Gate(), 2, [2, 3], [0, 1]),
    ],
    ids=str,
)
def test_built_in_gates_come_back_as_themselves(gate):
    (operation,) = to_bqskit(from_bqskit(holding(gate), free=True))
    assert operation.gate.name == gate.name and type(operation.gate) is type(gate)


@pytest.mark.parametrize("name", ROWS)
def test_library_gates_export(name):
    circuit = single(getattr(gates, name))
    x = np.linspace(0.4, 2, circuit.num_params)
    close(to_bqskit(circuit).get_unitary(x), circuit.unitary(x))


@pytest.mark.parametrize("radices", [(2, 2, 2, 2), (3, 2, 3, 2)])
@pytest.mark.parametrize("seed", range(5))
def test_random_circuits_go_to_bqskit_and_back(seed, radices):
    circuit = random_circuit(seed, radices, shared=bool(seed % 2))
    x = np.random.default_rng(seed).normal(size=circuit.num_params)
    exported = pickle.loads(pickle.dumps(to_bqskit(circuit, x)))
    close(exported.get_unitary(), circuit.unitary(x))
    close(from_bqskit(exported).unitary(), circuit.unitary(x))
    close(from_bqskit(exported, free=True).unitary(exported.params), circuit.unitary(x))
    assert seed % 2 or sorted(exported.params) == sorted(x)


def test_bqskit_can_differentiate_and_fit_a_custom_gate():
    exported = to_bqskit(single(tnvm.Gate.from_qgl(CUSTOM)))
    x = np.array([0.3, 0.8])
    close(exported.get_grad(x), finite_differences(lambda y: exported.get_unitary(y).numpy, x))
    target = exported.get_unitary(x)
    assert (
        exported.instantiate(target, multistarts=4).get_unitary().get_distance_from(target) < 1e-5
    )


def test_gates_that_bqskit_takes_for_equal_stay_apart():
    first, second = (bq.ConstantUnitaryGate([[0, np.exp(t * 1j)], [1, 0]]) for t in (0, 1e-6))
    assert first == second
    assert from_bqskit(first) != from_bqskit(second)


@pytest.mark.parametrize(
    "matrix", [haar(2), haar(3), haar(6), np.eye(2)[::-1], 1j * np.eye(4)[::-1]]
)
def test_parameters_for_a_general_gate(matrix):
    x, phase = parameters_for(matrix)
    close(np.exp(1j * phase) * gates.unitary([len(matrix)]).matrix(x), matrix)


def test_measurement_and_reset():
    text = """OPENQASM 2.0; include "qelib1.inc"; qreg q[2]; creg a[1]; creg b[2];
    h q[0]; barrier q; measure q[0] -> b[1]; reset q[0]; measure q[1] -> a[0];"""
    circuit = from_bqskit(OPENQASM2Language().decode(text))
    assert dict(circuit.registers) == {"a": (0,), "b": (1, 2)}
    steps = {("H", 0, None), ("measure", 0, 2), ("reset", 0, None), ("measure", 1, 0)}
    for result in (circuit, from_bqskit(to_bqskit(circuit))):
        assert {(op.gate.name, *op.wires, op.dit) for op in result} == steps


def test_refusals():
    tied, conditional, qutrit = tnvm.Circuit(1), tnvm.Circuit(1, 1), tnvm.Circuit([3], [3])
    tied.append(gates.U3, 0, ["a", "a", None])
    conditional.append(gates.X, 0, when={0: 1})
    qutrit.measure(0, 0)
    (located,) = examples("VariableLocationGate")
    for call, message in [
        (lambda: from_bqskit(holding(located), free=True), "VariableLocationGate"),
        (lambda: from_bqskit(tied), "takes a BQSKit circuit"),
        (lambda: to_bqskit(tied), "shared parameter"),
        (lambda: to_bqskit(conditional), "no conditions"),
        (lambda: to_bqskit(single(gates.X.controlled([2] * 14))), "full matrix"),
        (lambda: to_bqskit(qutrit), "measurements of a qubit"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            call()
