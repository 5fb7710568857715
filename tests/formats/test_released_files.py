"""What a release saved opens in every later one. Neither the files nor these circuits change."""

from pathlib import Path

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose

import tnvm
from tnvm import Channel, Circuit, Gate, gates

SAMPLES = Path(__file__).parents[1] / "samples"
a, b = sympy.symbols("a β")


def library():
    """Every gate that a file calls by name."""
    names = """I X Y Z H S SDG T TDG SX SXDG RX RY RZ R P U3 U U2 U1 U0 CX CY CZ CH CS CSDG CSX CRX
    CRY CRZ CP CU1 CU3 CU SWAP ISWAP DCX ECR RXX RYY RZZ RZX XX_PLUS_YY XX_MINUS_YY FSIM CCX CCZ
    CSWAP RCCX RC3X C3X C3SQRTX C4X"""
    circuit = Circuit(5)
    for k, name in enumerate(names.split()):
        gate = getattr(gates, name)
        wires = [(k + 2 * j) % 5 for j in range(len(gate.radices))]
        circuit.append(gate, wires, [(k - 9 * j) / 8 for j in range(gate.num_params)])
    return circuit


def definitions():
    """Qudits, custom gates and their algebra."""
    tilt = Gate.from_qgl("Tilt(a, b) { [[cos(a), ~sin(a)*e^(i*b)], [sin(a), cos(a)*e^(i*b)]] }")
    twist = Gate.from_sympy(sympy.diag(1, sympy.exp(sympy.I * a * b), -1), [b, a], name='"twist"')
    circuit = Circuit([2, 3, 4, 2])
    circuit.global_phase = -1.25
    for gate, wires in [
        (gates.fourier(3), 1),
        (gates.shift(4), 2),
        (gates.unitary([3]), 1),
        (gates.givens(4, 3, 1), 2),
        (tilt.dagger(), 0),
        (tilt.kron(twist), (3, 1)),
        (gates.RX @ tilt, 3),
        (tilt.controlled([3, 4], [[0, 2], 1]), (1, 2, 0)),
        (gates.clock(3).controlled(), (3, 1)),
        (Gate.from_matrix(gates.ISWAP.matrix(), [4], "ququart"), 2),
        (Gate.from_matrix([[0.6, 0.8], [-0.8, 0.6]], name="H"), 0),  # not the library's
        (Gate.from_matrix(np.eye(2), name="measure"), 3),  # no factors, and no channel
    ]:
        circuit.append(gate, wires)
    return circuit


def formulas():
    """Every kind of parameter, and every kind of node."""
    functions = "exp log sin cos tan sinh cosh tanh asin acos atan asinh atanh sign".split()
    z = sympy.asin(a + sympy.I * b)
    values = [getattr(sympy, name)(a) for name in functions]
    values += [sympy.acosh(b + 2), sympy.atan2(a, b), a**b, sympy.pi * a / 3 - 0.1, "β", 0.5, None]
    values += [sympy.re(z), sympy.im(z), sympy.Abs(a - b), sympy.conjugate(z) + z, None, -2.0]
    circuit = Circuit(1)
    for k in range(0, len(values), 3):
        circuit.append(gates.U3, 0, values[k : k + 3])
    inner = Circuit(1)
    inner.append(gates.RX, 0, [a * b + sympy.Symbol("c")])
    circuit.append(inner, 0, [sympy.cos(a), 0.25, circuit.parameters[-1]])  # a formula of formulas
    circuit.insert(0, gates.RY, 0, ["last"])
    return circuit


def channels():
    """Wires that start and end, custom channels, conditions and registers."""
    circuit = Circuit([2, 3, 2], dits=[2, 3, 4], registers={"pair": [2, 0], "none": []})
    flip = Channel.from_matrix([0.6 * np.eye(2), [[0, -0.8j], [0.8j, 0]]], name="flip")
    bell = np.array([[1, 0, 0, 1], [1, 0, 0, -1], [0, 1, 1, 0], [0, 1, -1, 0]]) / np.sqrt(2)
    read = Channel.from_qgl("Read(t) { [[[cos(t), sin(t)]], [[~sin(t), cos(t)]]] }")
    phased = Circuit(1)
    phased.global_phase = 0.5
    circuit.initialize(1)
    circuit.append(gates.fourier(3), 1)
    circuit.measure(1, 1, discard=True)
    circuit.append(flip, 0, dit=0, when={1: 2})
    circuit.append(gates.RY, 2, when={0: 1, 1: 2})
    circuit.append(phased, 0, when={1: 0})
    circuit.append(Channel.from_matrix(bell[:, None], name="Bell"), (2, 0), dit=2)
    for wire in (0, 2):
        circuit.initialize(wire)
        circuit.append(gates.RX, wire, ["a"])
    circuit.append(read, 0, [2 * a])
    circuit.measure(2, when={2: 3})
    circuit.reset(2, when={2: 1})
    return circuit


def outline(circuit):
    operations = [(op.gate.name, op.gate.radices, op.wires, op.when, op.dit) for op in circuit]
    names = [parameter.name for parameter in circuit.parameters]
    return circuit.radices, circuit.dits, circuit.registers, circuit.global_phase, names, operations


def action(circuit):
    return circuit.kraus(np.linspace(0.3, 0.9, circuit.num_params))


def checksum(array):
    return np.cos(np.arange(array.size) ** 2) @ array.ravel()


# The checksums are of the action in 0.1.0, in case both a file and its circuit change meaning.
@pytest.mark.parametrize(
    ("make", "released"),
    [
        (library, 3.6656491802 - 1.9695766627j),
        (definitions, -0.2448068866 + 3.4467551507j),
        (formulas, -0.8111404460 - 0.0087664563j),
        (channels, 1.2296691829 - 1.0845668851j),
    ],
)
def test_version_1_opens_whole(make, released):
    loaded, expected = tnvm.load(SAMPLES / f"version1_{make.__name__}.json"), make()
    assert outline(loaded) == outline(expected)
    assert_allclose(action(loaded), action(expected), atol=1e-12)
    assert abs(checksum(action(loaded)) - released) < 1e-9


def test_version_2_opens_whole():
    loaded, expected = tnvm.load(SAMPLES / "version2_barriers.json"), channels()
    assert outline(loaded) == outline(expected)
    assert_allclose(action(loaded), action(expected), atol=1e-12)
    assert loaded.wire_registers == {"ends": (2, 0), "α": (1,)}
    assert loaded.barriers == ((0, (1,)), (3, (2, 0)), (3, (0, 1, 2)), (14, (0,)))


def test_version_3_opens_whole():
    loaded = tnvm.load(SAMPLES / "version3_directives.json")
    assert (loaded.name, loaded.metadata, loaded.physical) == ("echo", {"run": [7]}, True)
    assert [(op.gate.name, op.gate.label, op.wires, op.dit) for op in loaded] == [
        ("GPI2", "noisy", (2,), None),
        ("SYC", None, (2, 0), None),
        ("measure_2", None, (0,), 0),
    ]
    assert loaded.directives == (
        ("pragma", 0, (0, 1, 2), None, 'user "alice"', (), {}),
        ("delay", 1, (2,), (40.0, "us", ()), None, (), {}),
        ("box", 1, (0, 1, 2), (1.5, "ms", ()), "verbatim", ("twirl all",), {}),
        ("barrier", 2, (0,), None, "inner", (), {}),
        ("end", 2, (0, 1, 2), None, None, (), {}),
        ("delay", 3, (1, 0), (-8.0, "dt", (("s", 2.0),)), None, (), {0: 1}),
    )
    expected = Circuit(3, 1, {"c": [0]})
    expected.append(gates.GPI2, 2, [0.5])
    expected.append(gates.SYC, (2, 0))
    expected.measure(0, 0)
    assert loaded == expected
