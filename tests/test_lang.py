"""What the language means, against NumPy and Qiskit."""

import collections
import contextlib
import functools
import itertools
import math
import sys

import numpy as np
import pytest
from lang_support import assert_distribution, controlled, device_named
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates, lang
from tnvm.circuit.library import ROWS
from tnvm.devices.cpu import CpuState
from tnvm.lang import (
    QFT,
    RUS,
    QuantumBool,
    QuantumFloat,
    QuantumVariable,
    apply,
    array,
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
    q_cond,
    q_fori_loop,
    q_while_loop,
    qjit,
    rx,
    ry,
    s,
    u3,
    x,
    z,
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

    expected = gate.matrix(angles).conj().T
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
            lambda k: on(gates.U3.matrix(a + k, b, c * k), wire, size),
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


def test_arrays_of_each_length_and_dtype():
    traces = []

    @qjit
    def total(values):
        traces.append(values.shape)
        return q_fori_loop(0, len(values), lambda k, so_far: so_far + values[k], 0)

    cases = [
        np.array([0.5, 1, 2]),
        np.arange(5.0) / 2,
        np.arange(5),
        np.arange(3),
        np.arange(5) * 2,
    ]
    for values in cases:
        assert repr(total(values)) == repr(values.sum().item())
    assert traces == [(3,), (5,), (5,), (3,)]


def test_arrays_work_as_in_numpy():
    def function(grid, i, j, array=np.array):
        angles = np.arccos(np.cos(grid)) * 2 - grid.T[0][:, None]
        picked = grid[i, j], grid[i][j], grid[:, j], grid[i, 1:], array([3, j, 0.5])[i]
        return *picked, angles, (grid @ grid[0]).mean(), np.float32(2) * i, np.ones(2) + j

    grid = np.arange(6.0).reshape(2, 3) / 3
    compiled = qjit(functools.partial(function, array=array))
    for got, expected in zip(compiled(grid, 1, -2), function(grid, 1, -2), strict=True):
        assert np.shape(got) == np.shape(expected)
        assert_allclose(got, expected, atol=1e-15)
    with pytest.raises(IndexError, match="index 3"):
        compiled(grid, 0, 3)


def test_a_branch_does_not_see_what_the_other_did_to_its_operands():
    def changed(items):
        items[0] = 5
        return items

    function = qjit(lambda flag: q_cond(flag, changed, lambda items: items, [1, 2.0]))
    assert (function(True), function(False)) == ([5, 2.0], [1, 2.0])


def test_nested_arguments_and_results():
    point = collections.namedtuple("point", "x y")

    @qjit
    def function(tree, *, name):
        return {name: [tree["a"][1] + 1, (tree["b"].y, None)], "flags": array([True, tree["b"].x])}

    tree = {"a": [1, 2.5], "b": point(False, 4)}
    result = function(tree, name="out")
    assert result["out"] == [3.5, (4, None)]
    assert result["flags"].dtype == bool and result["flags"].tolist() == [True, False]
    key = ("other", (3.5, (4, None))), ("flags", (True, False))
    assert function.sample(tree, name="other", shots=3) == {key: 3}


def test_each_kind_of_callable_runs_its_own_code():
    def encode(value, size=4):
        q = QuantumVariable(size)
        q[:] = value
        return q

    @functools.wraps(encode)
    def wrapper(value):
        return encode(value + 1)

    class Adder:
        __hash__ = None

        def __init__(self, amount):
            self.amount = amount

        def add(self, value):
            return encode(value + self.amount)

        __call__ = add
        decorated = qjit(add)

    assert qjit(encode)(3) == qjit(encode)(size=2, value=3) == qjit(encode)(value=3, size=2) == 3
    assert qjit(wrapper)(3) == 4
    assert [qjit(functools.partial(encode, value))() for value in (5, 6)] == [5, 6]
    assert [qjit(Adder(amount).add)(3) for amount in (1, 2)] == [4, 5]
    assert [Adder(amount).decorated(3) for amount in (1, 2, 3)] == [4, 5, 6]
    assert qjit(Adder(7))(3) == 10
    assert qjit(lambda value: Adder(1).decorated(measure(qjit(encode)(value))))(3) == 4


def test_other_arguments_are_part_of_the_signature():
    @qjit
    def function(gate, action):
        q = QuantumBool()
        apply(gate, q)
        action(q)
        return q

    assert [function(g, a) for g in (gates.X, gates.Z) for a in (x, z)] == [0, 1, 1, 0]


def test_globals_are_read_at_trace_time():
    setting = [1]
    function = qjit(lambda value: value + setting[0])
    assert function(1) == 2
    setting[0] = 10
    assert (function(1), function(1.0)) == (2, 11.0)


def test_expectations_are_exact():
    @qjit(seed=0)
    def function(theta):
        q = QuantumBool()

        def again(state):
            ry(theta, q)
            return measure(q), state[1] + 1

        tries = q_while_loop(lambda state: ~state[0], again, (False, 0))[1]
        ry(theta, q)
        return {"tries": tries, "z": array([1 - 2 * measure(q)])}

    mean = function.expectation(1.5)
    assert mean["tries"] == pytest.approx(1 / math.sin(0.75) ** 2, abs=1e-10)
    assert_allclose(mean["z"], [-math.cos(1.5)], atol=1e-12)
    assert function.expectation(1.5, shots=10**5)["tries"] == pytest.approx(mean["tries"], abs=0.03)


def test_discarded_wires_branch_only_where_they_are_entangled():
    @RUS
    def odd_number():
        number, copy = QuantumVariable(3), QuantumVariable(3)
        h(number)
        cx(number, copy)
        return measure(number[0]), copy

    @qjit
    def function(theta):
        kept, lost = QuantumBool(), QuantumBool()
        h(kept)
        with control(kept):
            ry(theta, lost)
        lost.delete()
        number = odd_number()
        h(kept)
        return number, kept

    assert_allclose(function.expectation(1.0), [4, (1 - math.cos(0.5)) / 2], atol=1e-12)


def test_an_exact_expectation_with_too_many_branches_is_refused(monkeypatch):
    @RUS
    def zero():
        number = QuantumVariable(2)
        h(number)
        return measure(number) == 0, 1

    monkeypatch.setattr("tnvm.lang.running.branches.MAX_EXACT_MEASUREMENTS", 300)
    with pytest.raises(tnvm.ResourceError, match="shots="):
        qjit(zero).expectation()
    assert qjit(zero).expectation(shots=10) == pytest.approx(1)


def test_new_angles_compile_nothing(monkeypatch):
    @qjit
    def function(angle):
        q = QuantumVariable(3)
        rx(angle, q)
        return measure(q[0]), measure(q[1:])

    function(0.1)
    built, evolved, evolve = [], [], CpuState.evolve
    monkeypatch.setattr(sys.modules[CpuState.__module__], "stage_steps", built.append)
    monkeypatch.setattr(CpuState, "evolve", lambda *a: (evolved.append(a), evolve(*a)))
    assert len(function.sample(1.5, shots=1000)) == 8
    assert (len(built), len(evolved)) == (0, 1)  # and final measurements need no branches


def test_circuit_holds_feedback():
    @qjit
    def function(theta):
        coins, out = QuantumVariable(2), QuantumVariable(2)
        ry(theta, coins)
        first, second = measure(coins[0]), measure(coins[1])
        with control(first ^ second):
            rx(theta * (1 + first), out[second])
        extra = q_cond(first, lambda: measure(out[0]), lambda: second)
        with control(extra):
            scratch = QuantumBool()
            x(scratch)
            cx(scratch, out[0])
        return out

    circuit = function.circuit(1.3)
    assert {len(op.when) for op in circuit} >= {0, 1, 2}
    found = collections.Counter()
    for dits, count in tnvm.Simulator(circuit.radices, seed=0).counts(circuit, 10**6).items():
        found[dits[-2] + 2 * dits[-1]] += count
    expected = {key: n / 10**12 for key, n in function.sample(1.3, shots=10**12).items()}
    assert_distribution(found, expected)


def test_circuit_is_refused_where_it_cannot_be():
    def coin():
        q = QuantumBool()
        h(q)
        return measure(q)

    with pytest.raises(ValueError, match="while loop"):
        qjit(RUS(coin)).circuit()
    with pytest.raises(ValueError, match="4,096 combinations"):
        qjit(lambda: rx(measure(QuantumVariable(13)), QuantumBool())).circuit()
    assert len(qjit(lambda: 1 / measure(QuantumVariable(13))).circuit()) == 13


def test_count_ops():
    @qjit
    def function(n):
        q = QuantumVariable(n)
        with invert():
            s(QFT(q)[0])
        mcx(q[:2], q[2])
        return measure(q[0])

    expected = {"H": 100, "CP": 4950, "SWAP": 50, "SDG": 1, "CCX": 1, "measure": 1}
    assert function.count_ops(100) == expected
    assert function.count_ops(4) == function.circuit(4).count_ops()

    @qjit
    def feedback(value):
        q = QuantumVariable(3)
        q[:] = value
        for _ in jrange(measure(q)):
            h(q[0])

    assert feedback.count_ops(5) == {"X": 2, "measure": 3, "H": 5}


def test_listing_keeps_loops():
    @qjit
    def function(n, angle):
        q = QuantumVariable(3)
        with invert():
            for k in jrange(n):
                with control(q[2], 0):
                    rx(angle, q[k % 2])
        return measure(q[0])

    text = function.listing(1000, 0.5)
    assert text == function.listing(2, 1.5) and len(text.splitlines()) < 16
    assert "in reversed(range(0, v0)):" in text and "where q2[2] is 0" in text
