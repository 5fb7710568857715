"""Whole programs give the right distribution on every device."""

import math
from collections import Counter

import numpy as np
import pytest
from lang_support import DEVICES, assert_distribution, device_named

import tnvm
from tnvm import gates
from tnvm.lang import (
    QFT,
    RUS,
    QuantumBool,
    QuantumFloat,
    QuantumVariable,
    apply,
    control,
    cx,
    h,
    invert,
    jrange,
    measure,
    p,
    q_fori_loop,
    q_while_loop,
    qjit,
    reset,
    rx,
    ry,
    rz,
    u3,
    x,
    z,
)


@pytest.fixture(params=[*DEVICES, "qir with loops"])
def jit(request, monkeypatch):
    if request.param == "qir with loops":
        monkeypatch.setattr("tnvm.lang.qir.emitter.MAX_FLAT_SIZE", -1)
    return qjit(device=device_named(request.param.split()[0]), seed=7)


def draw(n):
    number = QuantumFloat(n, -2)
    with invert():
        cx(number[0], number[number.size - 1])
        h(number[0])
    return measure(number) + 3


def teleport(theta, phi):
    source, near, far = QuantumBool(), QuantumBool(), QuantumBool()
    ry(theta, source)
    rz(phi, source)
    h(near)
    cx(near, far)
    cx(source, near)
    h(source)
    flip_z, flip_x = measure(source), measure(near)
    with control(flip_x):
        x(far)
    with control(flip_z):
        z(far)
    h(far)  # in the X basis, both corrections show
    return flip_z, flip_x, measure(far)


def test_draw_is_traced_once(jit):
    traces = []

    @jit
    def counted(n):
        traces.append(n)
        return draw(n)

    assert {counted(4) for _ in range(16)} == {3.0, 5.25}
    assert type(counted(5)) is float
    assert_distribution(counted.sample(4, shots=1000), {3.0: 0.5, 5.25: 0.5})
    assert_distribution(counted.sample(5, shots=1000), {3.0: 0.5, 7.25: 0.5})
    assert len(traces) == 1


def test_teleportation(jit):
    theta, phi = 1.1, 0.6
    one = (1 - math.sin(theta) * math.cos(phi)) / 2
    expected = {
        (a, b, c): (one if c else 1 - one) / 4 for a in (0, 1) for b in (0, 1) for c in (0, 1)
    }
    assert_distribution(jit(teleport).sample(theta, phi, shots=8000), expected)
    assert not any(jit(teleport)(math.pi / 2, 0.0)[2] for _ in range(8))


def test_repeat_until_success(jit):
    @RUS
    def trial(theta):
        flag, pair = QuantumBool(), QuantumFloat(2)
        h(pair)
        with control(pair[0]):
            ry(theta, flag)
        return measure(flag) ^ measure(pair[1]), pair

    @jit
    def program(theta):
        return measure(trial(theta))

    flips = math.sin(0.5) ** 2
    assert_distribution(program.sample(1.0, shots=3000), {1: flips / 2, 2: 0.5, 3: (1 - flips) / 2})


def test_while_loop_counts_its_tries(jit):
    @jit
    def tries(theta):
        qubit = QuantumBool()

        def again(state):
            ry(theta, qubit)
            return measure(qubit), state[1] + 1

        return q_while_loop(lambda state: ~state[0], again, (False, 0))[1]

    chance = math.sin(1.0) ** 2
    expected = {k: chance * (1 - chance) ** (k - 1) for k in range(1, 22)}
    assert_distribution(tries.sample(2.0, shots=2000), expected)


@pytest.mark.parametrize("n", [3, 4])
def test_fourier_transform_of_run_time_size(jit, n):
    @jit
    def spectrum(n, frequency):
        number = QuantumVariable(n)
        for k in jrange(n):
            h(number[k])
            p(-2 * math.pi * frequency * 2**k / 2**n, number[k])
        return measure(QFT(number))

    wave = np.exp(-2j * np.pi * 2.4 * np.arange(2**n) / 2**n)
    expected = dict(enumerate(np.abs(np.fft.ifft(wave)) ** 2))
    assert_distribution(spectrum.sample(n, 2.4, shots=3000), expected)
    assert spectrum(n, 5.0) == 5


def test_encoding(jit):
    @jit
    def round_trip(size, exponent, value):
        number = QuantumFloat(size, exponent, signed=True)
        number[:] = value
        return measure(number[:]), measure(number.sign()), measure(number)

    assert round_trip(3, -1, -1.5) == (0b1101, True, -1.5)
    assert round_trip(3, -1, -4.0) == (0b1000, True, -4.0)
    assert round_trip(2, 2, 12.0) == (0b011, False, 12.0)
    for value in (4.0, -4.5, 0.25):
        with pytest.raises(ValueError, match=f"{value} (does not fit|is not a multiple)"):
            round_trip(3, -1, value)


def test_controls_of_run_time_number_and_state(jit):
    @jit
    def prefixes(n, value, state):
        number, marks = QuantumVariable(n), QuantumVariable(n)
        number[:] = value
        for k in jrange(n):
            with control(number[:k], ctrl_state=state % 2**k):
                x(marks[k])
        return marks

    assert prefixes(4, 0b0110, 0b0010) == 0b0111
    assert prefixes(4, 0b0110, 0b0110) == 0b1111
    assert prefixes(4, 0b0110, 0b0111) == 0b0001


def test_measurements_steer_indices_angles_and_loops(jit):
    @jit
    def steered(table):
        coin, out = QuantumVariable(2), QuantumVariable(5)
        h(coin)
        k = measure(coin)
        x(out[k])
        for _ in jrange(k):
            rx(table[k], out[4])
        return k, measure(out)

    counts = steered.sample(np.array([1.0, math.pi, math.pi, math.pi / 3]), shots=400)
    assert_distribution(counts, {(0, 1): 0.25, (1, 18): 0.25, (2, 4): 0.25, (3, 24): 0.25})


def test_errors_that_depend_on_a_measurement(jit):
    @jit
    def risky(size, divisor):
        coin, out = QuantumVariable(2), QuantumVariable(size)
        h(coin)
        k = measure(coin)
        with control(k == 3):
            x(out[3])
        return 6 // (k - divisor)

    assert set(risky.sample(4, -1, shots=200)) == {6, 3, 2, 1}
    with pytest.raises(IndexError, match="index 3 is out of range for a size of 3"):
        risky.sample(3, -1, shots=200)
    with pytest.raises(tnvm.TnvmError, match=r"floordiv\(6, 0\)"):
        risky.sample(4, 2, shots=200)


def test_an_endless_loop_is_stopped(jit):
    def endless():
        RUS(lambda: measure(QuantumBool()))()

    with pytest.raises(tnvm.ResourceError, match="max_repeats"):
        jit(endless, max_repeats=50)()


def test_deleted_wires_start_again_in_zero(jit):
    @jit
    def reuse(n):
        def step(_, total):
            scratch = QuantumVariable(2)
            before = measure(scratch)
            x(scratch[1])
            return total + before + measure(scratch)

        kept, dirty = QuantumBool(), QuantumBool()
        h(dirty)
        cx(dirty, kept)
        dirty.delete()
        return q_fori_loop(0, n, step, 0), measure(QuantumBool()), measure(kept)

    assert_distribution(reuse.sample(20, shots=200), {(40, 0, 0): 0.5, (40, 0, 1): 0.5})


def test_a_dirty_ancilla_is_found(jit):
    @jit
    def leaky(undoes):
        target = QuantumBool()
        with invert():
            ancilla = QuantumBool()
            x(ancilla)
            cx(ancilla, target)
            with control(undoes):
                x(ancilla)
            ancilla.delete()
        return target

    assert leaky(True) is True
    with pytest.raises(ValueError, match=r"back in \|0>"):
        leaky(False)


def test_a_seed_fixes_the_sequence_of_calls(jit):
    def coins():
        register = QuantumVariable(10)
        h(register)
        return register

    first, second = jit(coins), jit(coins)
    sequence = [first() for _ in range(3)]
    assert sequence == [second() for _ in range(3)] and len(set(sequence)) > 1


def qutrits():
    pair = QuantumVariable(2, radix=3)
    apply(gates.fourier(3), pair[0])
    apply(gates.csum(3), pair)
    flag = QuantumBool()
    with control(pair[1], ctrl_state=1):
        x(flag)
    digit = measure(pair[0])
    reset(pair[0])
    return digit, measure(pair), measure(flag)


@pytest.mark.parametrize("name", ["cpu", "opencl"])
def test_qudits(name):
    counts = qjit(qutrits, device=device_named(name), seed=0).sample(shots=600)
    assert_distribution(counts, {(0, 0, False): 1 / 3, (1, 3, True): 1 / 3, (2, 6, False): 1 / 3})


@pytest.mark.parametrize("name", ["lightning", "qir"])
def test_qudits_are_refused_where_there_are_none(name):
    with pytest.raises(tnvm.DeviceError, match="only qubits"):
        qjit(qutrits, device=device_named(name))()


@pytest.mark.parametrize(
    ("name", "wires"),
    [
        ("lightning.qubit", None),
        ("lightning.qubit", 5),
        ("lightning.qubit", ["b", "a", 7, "c"]),
        ("default.qubit", 0),
        ("default.qubit", [3, 1, 0, 2]),
    ],
)
def test_pennylane_devices_and_their_wires(name, wires):
    device = pytest.importorskip("pennylane").device(name, wires=wires)
    before = device.wires
    mean = qjit(teleport, device=device).expectation(1.1, 0.6)[2]
    assert mean == pytest.approx((1 - math.sin(1.1) * math.cos(0.6)) / 2, abs=1e-12)
    assert device.wires == before


def test_pennylane_really_runs_the_gates():
    qml = pytest.importorskip("pennylane")
    device = qml.device("lightning.qubit", wires=0)
    with qml.Tracker(device) as tracker:
        qjit(draw, device=device)(4)
    assert tracker.totals["executions"] == 1


def test_unsuitable_devices_are_refused():
    qml = pytest.importorskip("pennylane")
    with pytest.raises(tnvm.DeviceError, match="needs 3 wires"):
        qjit(teleport, device=qml.device("lightning.qubit", wires=2))(0.1, 0.2)
    with pytest.raises(tnvm.DeviceError, match="state"):
        qjit(draw, device=qml.device("default.mixed", wires=2))(2)
    with pytest.raises(tnvm.DeviceError, match="no device 'gpu0'"):
        qjit(draw, device="gpu0")


def test_single_calls_and_samples_agree():
    function = qjit(teleport, seed=1)
    expected = {key: n / 10**12 for key, n in function.sample(1.1, 0.6, shots=10**12).items()}
    assert_distribution(Counter(function(1.1, 0.6) for _ in range(1500)), expected)


def random_dynamic_program(seed):
    """Gates, measurements, feedback, resets and deletions, in a seeded order."""
    rng = np.random.default_rng(seed)
    live, seen = [QuantumBool() for _ in range(3)], [False]
    for action in rng.choice(["turn", "cx", "cx", "measure", "if", "reset", "renew", "scoped"], 16):
        first, second = (live[k] for k in rng.permutation(3)[:2])
        u3(*rng.uniform(0, 3, 3), first)
        if action == "cx":
            cx(first, second)
        elif action == "measure" and len(seen) < 3:
            seen.append(measure(first))
        elif action == "if":
            with control([seen[-1], first], ctrl_state=int(rng.integers(4))):
                ry(1.0 + seen[-1], second)
        elif action == "reset":
            reset(second)
        elif action == "renew":
            live.pop(0).delete()
            live.append(QuantumBool())
        elif action == "scoped":
            for _ in jrange(1 + seen[-1]):
                cx(first, QuantumBool())
    return *seen[1:], *map(measure, live)


@pytest.mark.parametrize("seed", range(1, 7))
def test_runs_circuits_and_qir_agree(seed):
    function = qjit(lambda: random_dynamic_program(seed), seed=0)
    expected = {key: n / 10**12 for key, n in function.sample(shots=10**12).items()}
    circuit = function.circuit()
    assert_distribution(tnvm.Simulator(circuit.radices, seed=0).counts(circuit, 10**4), expected)
    assert_distribution(
        qjit(function, device=device_named("qir"), seed=0).sample(shots=3000), expected
    )
