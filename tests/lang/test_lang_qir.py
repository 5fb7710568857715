"""QIR: its form, its gates and its arithmetic."""

import math
import operator
import re

import llvmlite.binding as llvm
import numpy as np
import oracle
import pytest
from lang_support import controlled
from scipy.stats import unitary_group

import tnvm
from tnvm import Gate, gates
from tnvm.circuit.gates.library import ROWS
from tnvm.lang import (
    QFT,
    QuantumBool,
    QuantumVariable,
    apply,
    conjugate,
    control,
    h,
    invert,
    jrange,
    measure,
    qjit,
    u3,
    x,
)

pytest.importorskip("qirrunner")

ACCEPTED = "h x y z s t rx ry rz rzz cnot cz mz reset".split()
TILT = Gate.from_qgl("Tilt(a) { [[cos(a^2), ~sin(a^2)], [sin(a^2), cos(a^2)]] }")


def checked(text):
    llvm.parse_assembly(text).verify()
    assert set(re.findall(r"__quantum__qis__(\w+?)__", text)) <= set(ACCEPTED)
    return text


def matrix_of(text, width):
    """Straight-line QIR as a matrix on the first qubits. The others must return to |0>."""
    total = int(re.search(r'"required_num_qubits"="(\d+)"', text)[1])
    circuit = tnvm.Circuit(total)
    for name, kind, arguments in re.findall(r'call void @"__quantum__qis__(\w+)__(\w+)"(.*)', text):
        gate = getattr(gates, name.upper().replace("CNOT", "CX") + "DG" * (kind == "adj"))
        bits = [int(word, 16) for word in re.findall(r"double +(0x\w+)", arguments)]
        wires = [int(word) for word in re.findall(r"i64 (\d+) to", arguments)]
        circuit.append(gate, wires, np.array(bits, np.uint64).view(float))
    step = 2 ** (total - width)
    return circuit.unitary()[::step, ::step]


def haar(dim):
    return Gate.from_matrix(unitary_group.rvs(dim, random_state=dim))


GATES = {name: lambda name=name: getattr(gates, name) for name in ROWS} | {
    "haar 1": lambda: haar(2),
    "haar 2": lambda: haar(4),
    "haar 3": lambda: haar(8),
    "unitary": lambda: gates.unitary([2, 2]),
    "on zero": lambda: gates.RZZ.controlled(levels=[0]),
    "both levels": lambda: gates.P.controlled([2, 2], levels=[[0, 1], 0]),
    "product": lambda: gates.U2.kron(gates.H).dagger() @ gates.FSIM.dagger(),
    "phase on zero": lambda: Gate.from_matrix(np.diag([1j, 1])),
    "cycle": lambda: Gate.from_matrix(np.eye(8)[[5, 1, 2, 3, 4, 6, 0, 7]]),
    "own": lambda: TILT.controlled(),
}


@pytest.mark.parametrize("name", GATES)
def test_gates_lower_exactly(name, rng):
    gate = GATES[name]()
    angles, width = rng.uniform(-3, 3, gate.num_params), len(gate.radices)
    for num_controls, state in [(0, 0), (1, 1), (2, 2)][: 3 if width < 4 else 2]:

        @qjit
        def function(angles, num_controls=num_controls, state=state):
            q = QuantumVariable(num_controls + width)
            with control(q[:num_controls], state):
                apply(gate, q[num_controls:], angles)

        expected = controlled(oracle.matrix(gate, angles), num_controls, min(state, 1))
        got = matrix_of(checked(function.to_qir(angles)), num_controls + width)
        overlap = np.vdot(expected, got)
        assert np.abs(got - expected * overlap / abs(overlap)).max() < 1e-10


@pytest.mark.parametrize("name", [name for name in ROWS if ROWS[name].params] + ["product"])
def test_library_gates_take_measured_angles(name, rng):
    gate = GATES[name]()
    angles = rng.uniform(-3, 3, gate.num_params)

    @qjit(device="qir")
    def function(angles):
        q, one = QuantumVariable(len(gate.radices)), measure(QuantumBool().flip())
        with conjugate(u3)(1.0, 2.0, 3.0, q):
            apply(gate, q, angles * one)
            with invert():
                apply(gate, q, angles)
        return q

    assert function.sample(angles, shots=50) == {0: 50}


def test_long_programs_keep_their_loops(monkeypatch):
    @qjit
    def function(n):
        q = QFT(QuantumVariable(n))
        with control(measure(q[0])):
            x(q[1])
        return measure(q[:2])

    assert '"backwards_branching", i2 0' in function.to_qir(20)
    monkeypatch.setattr("tnvm.lang.qir.builder.MAX_FLAT_SIZE", 500)
    small, large = checked(function.to_qir(20)), checked(function.to_qir(100))
    assert len(small.splitlines()) == len(large.splitlines())
    assert '"entry_point"' in large and '"required_num_qubits"="100"' in large
    assert '"backwards_branching", i2 1' in large and "llvm.pow" not in large


def test_gates_of_ones_own_unroll_their_loop_or_are_refused():
    def function(measured):
        q = QuantumBool()
        for k in jrange(1, 3):
            apply(
                TILT, q, k * math.sqrt(math.pi / 10) * (1 + measure(q) if measured == "yes" else 1)
            )
        return q

    assert qjit(function, device="qir").sample("no", shots=20) == {True: 20}
    with pytest.raises(tnvm.DeviceError, match="QIR has no gate Tilt"):
        qjit(function).to_qir("yes")


def test_what_qir_cannot_do_is_refused():
    with pytest.raises(tnvm.DeviceError, match="size depends on a measurement"):
        qjit(lambda: x(QuantumVariable(measure(QuantumVariable(2))))).to_qir()
    with pytest.raises(tnvm.DeviceError, match="too large"):
        qjit(lambda: apply(haar(128), QuantumVariable(7))).to_qir()
    with pytest.raises(tnvm.DeviceError, match="shots="):
        qjit(lambda: 1, device="qir").expectation()
    with pytest.raises(tnvm.ResourceError, match="60 qubits"):
        qjit(lambda: h(QuantumVariable(60)), device="qir")()
    with pytest.raises(IndexError, match="index 2"):
        qjit(lambda k: x(QuantumVariable(2)[k])).to_qir(2)


def test_users_text_never_reaches_qir():
    text = '"\n}\ndefine void @injected() { ret void } ; {0} \0 é'

    def function():
        q = QuantumVariable(1, name=text)
        apply(Gate.from_matrix([[0, 1j], [1j, 0]], name=text), q)
        return {text: (q, text)}

    function.__name__ = text
    assert "injected" not in checked(qjit(function).to_qir())
    assert qjit(function, device="qir")() == {text: (1, text)}


INTEGERS = [0, 1, -1, 2, -7, 13, 64, 2**32, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 0.75, -2.5, 3.0, 1e200]
BINARY = "add sub mul truediv floordiv mod pow lt ge eq".split()
ON_INTEGERS = "lshift rshift and_ or_ xor".split()
UNARY = [operator.neg, abs, round, math.floor, math.ceil, np.sqrt, np.log, np.sin, np.arccos]


def in_python(function, *values):
    """What Python gives, or None where that is an error or no 64-bit number."""
    if function in (operator.pow, operator.lshift) and type(values[0]) is int:
        if values[1] > 64 and values[0] not in ((0, 1, -1) if function is operator.pow else (0,)):
            return None
        if values[1] < 0:
            return None
    try:
        with np.errstate(all="ignore"):
            result = function(*values)
    except (ArithmeticError, ValueError):
        return None
    if isinstance(result, int):
        return result if -(2**63) <= result < 2**63 else None
    return result if isinstance(result, float) and math.isfinite(result) else None


def cases():
    for name in BINARY + ON_INTEGERS:
        for pool in [INTEGERS] + [FLOATS] * (name in BINARY):
            yield getattr(operator, name), [(a, b) for a in pool for b in pool]
    for function in UNARY:
        yield function, [(a,) for a in FLOATS]
    yield operator.neg, [(a,) for a in INTEGERS]
    yield operator.invert, [(a,) for a in INTEGERS]
    yield lambda k: 2.0**k, [(a,) for a in [*INTEGERS[:-1], -1074, 1023, 1024]]
    for function in (lambda k: 2**k, lambda k: k % -1):
        yield function, [(a,) for a in (0, 1, 13, 62, 63)]
    yield lambda k: k // 4 + k % 8, [(a,) for a in INTEGERS]


@pytest.mark.parametrize("device", ["cpu", "qir"])
def test_arithmetic_on_measured_values_is_pythons(device, rng):
    for function, inputs in cases():

        @qjit(device=device)
        def compiled(rows, function=function):
            one = measure(QuantumBool().flip())  # so that nothing is worked out beforehand
            return [function(*[value * one for value in row]) for row in rows]

        good = [row for row in inputs if in_python(function, *row) is not None]
        bad = [row for row in inputs if row not in good]
        for got, row in zip(compiled(good), good, strict=True):
            wanted = in_python(function, *row)
            assert got == (pytest.approx(wanted, rel=1e-15) if type(got) is float else wanted)
        for position in rng.permutation(len(bad))[:3]:
            with pytest.raises(tnvm.TnvmError):
                compiled([bad[position]])
