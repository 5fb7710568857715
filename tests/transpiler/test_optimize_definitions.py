"""Gates as users define them: with rounded constants, or with no value at zero."""

import pytest
from optimized import checked, distance

from tnvm import Circuit, Gate, gates

PULSE = Gate.from_qgl(
    """Pulse(a,d,p) { [[cos(R) - i*d/R*sin(R), ~i*a/R*sin(R)*e^(~i*p)],
                       [~i*a/R*sin(R)*e^(i*p), cos(R) + i*d/R*sin(R)]] }
    """.replace("R", "sqrt(a^2+d^2)")
)
ROUNDED = [
    Gate.from_qgl("Diagonal(t) { [[1, 0], [0, 1.00000000001*e^(i*t)]] }"),
    Gate.from_qgl("Dense(t) { 0.70710678119 * [[1, e^(i*t)], [1, ~e^(i*t)]] }"),
]


def circuit_of(*run, angles=(0.3,)):
    circuit = Circuit(run[0].radices)
    for gate in run:
        circuit.append(gate, range(len(gate.radices)), angles)
    return circuit


def with_controls(gate, count):
    return with_controls(gate.controlled(), count - 1) if count else gate


@pytest.mark.parametrize("uses", [1, 10])
@pytest.mark.parametrize("controls", range(4))
@pytest.mark.parametrize("gate", ROUNDED)
def test_what_a_gate_lacks_of_being_unitary_is_in_the_error(gate, controls, uses):
    circuit, gateset = circuit_of(*[with_controls(gate, controls)] * uses), ["u3", "cx"]
    found = checked(circuit, gateset=gateset, tries=1)
    assert 4e-12 < distance(circuit, found.circuit) <= found.error


@pytest.mark.parametrize("gate", ROUNDED)
def test_a_rounded_gate_and_its_dagger_cancel_at_a_cost(gate):
    wide = with_controls(gate, 4)
    assert not len(checked(circuit_of(wide, wide.dagger())).circuit)


@pytest.mark.parametrize("timeout", [None, 0, 100])
def test_a_gate_that_is_undefined_at_zero_can_be_in_the_gate_set(timeout):
    circuit = circuit_of(gates.CRY)
    assert checked(circuit, gateset=[PULSE, "cz"], tries=1, timeout=timeout).entanglers == 2


@pytest.mark.parametrize("timeout", [None, 0])
def test_a_free_gate_that_is_undefined_at_zero_is_refused(timeout):
    with pytest.raises(ValueError, match="'Pulse' has free parameters"):
        checked(circuit_of(PULSE, angles=None), gateset=["rz", "sx"], timeout=timeout)
