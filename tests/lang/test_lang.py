"""What the language means, against NumPy and Qiskit."""

import contextlib
import functools
import itertools
import math

import numpy as np
import oracle
import pytest
from lang_support import controlled, device_named
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates, lang
from tnvm.circuit.gates.library import ROWS
from tnvm.lang import (
    QFT,
    QuantumBool,
    QuantumFloat,
    QuantumVariable,
    apply,
    conjugate,
    control,
    cx,
    gphase,
    h,
    invert,
    jrange,
    mcp,
    mcx,
    mcz,
    measure,
    p,
    q_cond,
    q_fori_loop,
    qjit,
    u3,
    x,
)


def unitary_of(body, size, *args):
    """The matrix of `body(register, *args)`, with the size and the arguments traced."""

    @qjit
    def function(size, *args):
        body(QuantumVariable(size), *args)

    return function.circuit(size, *args).unitary()


QISKIT_NAMES = {"s_dg": "sdg", "t_dg": "tdg", "sx_dg": "sxdg", "xxyy": "xx_plus_yy"}


@pytest.mark.parametrize(
    "name",
    "h x y z s s_dg t t_dg sx sx_dg rx ry rz p u3 cx cy cz cp crz swap rxx ryy rzz xxyy".split(),
)
def test_gate_functions_have_qiskits_matrices(name):
    qiskit = pytest.importorskip("qiskit")
    table = qiskit.circuit.library.get_standard_gate_name_mapping()
    model = table[QISKIT_NAMES.get(name, name)]
    angles = [0.3, -1.2, 2.1][: len(model.params)]
    expected = qiskit.quantum_info.Operator(model.base_class(*angles)).reverse_qargs().data

    def body(q, angles):
        getattr(lang, name)(*angles, *[q[k] for k in range(model.num_qubits)])

    assert_allclose(unitary_of(body, model.num_qubits, angles), expected, atol=1e-14)


@pytest.mark.parametrize("name", ROWS)
def test_every_library_gate_inverts(name, rng):
    gate = getattr(gates, name)
    angles = rng.uniform(-3, 3, gate.num_params)

    def body(q, angles):
        with invert():
            apply(gate, q, angles)

    expected = oracle.matrix(gate, angles).conj().T
    assert_allclose(unitary_of(body, len(gate.radices), angles), expected, atol=1e-14)


def on(matrix, wire, size):
    return np.kron(np.kron(np.eye(2**wire), matrix), np.eye(2 ** (size - wire - 1)))


def random_block(rng, free, depth):
    """A random nest of constructs: a function that traces it, and one that gives its matrix.

    Both take `k`, an integer that loops change and that angles and branches depend on.
    """
    size, wire = 4, int(rng.choice(free))
    kinds = ["gate", "pair", "invert", "loop", "carry", "if", "cond", "conjugate", "control"]
    kind = rng.choice(kinds[1 : 9 if len(free) > 1 else 8]) if depth else "gate"
    if kind == "gate":
        a, b, c = rng.uniform(-2, 2, 3).tolist()
        return (
            lambda q, k: u3(a + k, b, c * k, q[wire]),
            lambda k: on(oracle.matrix(gates.U3, [a + k, b, c * k]), wire, size),
        )
    rest = [w for w in free if w != wire] if kind == "control" else free
    (first, first_matrix), (second, second_matrix) = (
        random_block(rng, rest, depth - 1) for _ in range(2)
    )
    level = int(rng.integers(2))

    def both(q, k):
        first(q, k)
        second(q, k)

    def both_matrix(k):
        return second_matrix(k) @ first_matrix(k)

    def trace(q, k):
        if kind == "loop":
            for i in jrange(k % 3, 3):
                both(q, k + i)
        elif kind == "carry":
            last = q_fori_loop(1, 3, lambda i, value: (first(q, value), value * 2 + i)[1], k)
            second(q, last)
        elif kind == "cond":
            second(q, q_cond(k % 2 == 0, lambda: (first(q, k), k + 1)[1], lambda: 7))
        elif kind == "conjugate":
            with conjugate(first)(q, k):
                second(q, k)
        else:
            with {
                "pair": contextlib.nullcontext,
                "invert": invert,
                "if": lambda: control(k % 2, ctrl_state=level),
                "control": lambda: control(q[wire], ctrl_state=level),
            }[kind]():
                both(q, k)

    def matrix(k):
        identity, active = np.eye(2**size), on(np.diag([1 - level, level]), wire, size)
        return {
            "pair": lambda: both_matrix(k),
            "invert": lambda: both_matrix(k).conj().T,
            "loop": lambda: functools.reduce(
                np.matmul, [both_matrix(k + i) for i in reversed(range(k % 3, 3))]
            ),
            "carry": lambda: second_matrix(4 * k + 4) @ first_matrix(2 * k + 1) @ first_matrix(k),
            "if": lambda: both_matrix(k) if k % 2 == level else identity,
            "cond": lambda: second_matrix(7) if k % 2 else second_matrix(k + 1) @ first_matrix(k),
            "conjugate": lambda: first_matrix(k).conj().T @ both_matrix(k),
            "control": lambda: active @ both_matrix(k) + identity - active,
        }[kind]()

    return trace, matrix


@pytest.mark.parametrize("seed", range(40))
def test_constructs_nest_freely(seed):
    trace, matrix = random_block(np.random.default_rng(seed), [0, 1, 2, 3], 4)
    expected = matrix(seed)
    assert_allclose(unitary_of(trace, 4, seed), expected, atol=1e-10)
    if seed % 4:
        return

    def returns_to_zero(k):
        q = QuantumVariable(4)
        h(q)
        trace(q, k)
        apply(tnvm.Gate.from_matrix(expected.conj().T), q)
        h(q)
        return q

    for device in ("cpu", "qir"):
        assert qjit(returns_to_zero, device=device_named(device)).sample(seed, shots=5) == {0: 5}


@pytest.mark.parametrize("state", [0, 1, 2, 3, -1, "10", "01"])
def test_control_states(state):
    """The first control is the least significant digit, and the first of a string."""
    number = int(state[::-1], 2) if isinstance(state, str) else state % 4
    block = 2 * (number & 1) + (number >> 1)
    phases = np.diag([np.exp(0.4j) if k == block else 1 for k in range(4)])
    for controls in (lambda q: q[:2], lambda q: [q[0], q[1]]):

        def flip(q, state, controls=controls):
            mcx(controls(q), q[2], ctrl_state=state)

        def turn(q, state, controls=controls):
            mcp(0.4, controls(q), ctrl_state=state)

        assert_allclose(unitary_of(flip, 3, state), controlled(gates.X.matrix(), 2, block))
        assert_allclose(unitary_of(turn, 2, state), phases, atol=1e-15)

    @qjit
    def mixed(first, second):
        q = QuantumVariable(2)
        q[:] = second
        with control([first, q[0]], ctrl_state=state):
            x(q[1])
        return measure(q[1])

    for first, second in itertools.product((0, 1), repeat=2):
        assert mixed(bool(first), second) == (first + 2 * second == number)


def test_control_on_zero():
    def body(q):
        with control(q[0], ctrl_state=0):
            x(q[1])

    assert_allclose(unitary_of(body, 2), np.eye(4)[[1, 0, 2, 3]])


def test_phases_show_under_control():
    def body(q):
        with control(q[0]), invert():
            gphase(0.3, q[1])
        mcz(q)

    assert_allclose(unitary_of(body, 2), np.diag([1, 1, np.exp(-0.3j), -np.exp(-0.3j)]), atol=1e-15)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_qft_is_the_fourier_matrix(n):
    order = [int(f"{k:0{n}b}"[::-1], 2) for k in range(2**n)]  # qubit 0 is least significant
    expected = np.fft.ifft(np.eye(2**n), norm="ortho")[np.ix_(order, order)]
    assert_allclose(unitary_of(QFT, n), expected, atol=1e-14)
    assert_allclose(unitary_of(lambda q: QFT(q, inv=True), n), expected.conj().T, atol=1e-14)


def test_conjugation_with_an_ancilla_that_it_returns():
    def parity(q):
        flag = QuantumBool()
        for qubit in q:
            scratch = QuantumBool()
            with conjugate(cx)(qubit, scratch):
                cx(scratch, flag)
        return flag

    @qjit
    def is_odd(n, value):
        q = QuantumVariable(n)
        q[:] = value
        with conjugate(parity)(q) as flag:
            out = QuantumBool()
            cx(flag, out)
        flag.delete(verify=True)
        return out

    assert [is_odd(3, value) for value in range(8)] == [v.bit_count() % 2 for v in range(8)]


def test_indices_and_slices_are_pythons():
    @qjit
    def marked(n, start, stop):
        q = QuantumVariable(n)
        x(q[start:stop])
        return q

    for start, stop in itertools.product(range(-5, 6), repeat=2):
        assert marked(4, start, stop) == sum(1 << k for k in range(4)[start:stop])

    @qjit
    def forms(k):
        a, b, c = QuantumVariable(4), QuantumVariable(4), QuantumVariable(4)
        x([a[k], a[1:][0]])
        cx(a, b[::-1])
        cx(a[1], c[2:])
        return a, b, c, measure([c[3], a[:2]])

    assert forms(-1) == (0b1010, 0b0101, 0b1100, 0b101)


@pytest.mark.parametrize("bounds", [(0,), (3,), (2, 5), (4, 1), (1, 6, 2), (5, -1, -2), (0, 3, -1)])
def test_jrange_counts_like_range(bounds):
    @qjit
    def function(*bounds):
        q = QuantumVariable(6)
        for k in jrange(*bounds):
            x(q[k])

    assert [op.wires[0] for op in function.circuit(*bounds)] == list(range(*bounds))


def test_types_encode_and_decode():
    @qjit
    def function(value):
        plain, text, flag = QuantumVariable(3, radix=5), QuantumVariable(3), QuantumBool()
        number, rounded = QuantumFloat(3, -1), QuantumFloat(3, -1)
        plain[:], text[:], flag[:], number[:] = value, "110", True, 2.5
        rounded.encode(1.3, rounding=True)
        return plain, text, flag.flip(), number, number.significant(1), rounded, number.duplicate()

    result = function(117)
    assert result == (117, 3, False, 2.5, True, 1.5, 0.0)
    assert list(map(type, result)) == [int, int, bool, float, bool, float, float]


def test_wide_registers_cost_only_the_wires_that_gates_touch():
    @qjit
    def function(n):
        number = QuantumFloat(n, signed=True)
        x([number[0], number.sign()])
        return measure(number[:]), number

    assert function(62) == (2**62 + 1, float(1 - 2**62))


def test_classical_controls_take_any_number_and_invert():
    @qjit
    def function(n):
        q = QuantumVariable(3)
        with control(n & 8):
            x(q[0])
        with control(n & 8, invert=True):
            x(q[1])
        with control([n > 0, n > 8], ctrl_state=1, invert=True):
            x(q[2])
        return q

    assert [function(n) for n in (0, 7, 8, 9)] == [0b110, 0b010, 0b001, 0b101]


def test_what_the_refusals_of_invert_and_addition_advise_works():
    @qjit
    def function(start, k):
        q, out = QuantumVariable(3), QuantumVariable(1)
        q[:] = start
        with conjugate(QFT)(q):
            for j in jrange(q.size):
                p(2 * math.pi * k * 2.0 ** (j - q.size), q[j])
        flag = QuantumBool()
        with conjugate(mcx)(q, flag), control(flag, ctrl_state=0):
            x(out)
        return q, out

    assert [function(6, k) for k in (1, 3, -2)] == [(7, 0), (1, 1), (4, 1)]
