"""Programs of fixed size give QIR that Quantinuum's checker accepts, and that runs right."""

import math
import operator

import numpy as np
import pytest
from lang_support import assert_distribution, device_named

from tnvm import gates
from tnvm.circuit.gates.library import ROWS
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
    h,
    invert,
    jrange,
    mcx,
    mcz,
    measure,
    q_cond,
    q_fori_loop,
    q_while_loop,
    qjit,
    reset,
    ry,
    u3,
    x,
)


@pytest.fixture
def qircheck():
    return pytest.importorskip("quantinuum_qircheck").qircheck


def spread(n=3, exponent=0, signed=False):
    number = QuantumFloat(n, exponent, signed=signed)
    h(number)
    return number


def bell(n):
    pair = QuantumFloat(2)
    h(pair[0])
    cx(pair[0], pair[1])
    return measure(pair)


def fourier(n):
    number = QuantumFloat(n, -1, signed=True)
    number[:] = -1.5
    with conjugate(QFT)(number), invert():
        ry(0.3 * n, number[1])
    return measure(number) + 3, n / 10


def controls(n):
    number, flag = spread(n), QuantumBool()
    mcx(number, flag, ctrl_state=5)
    mcz(number, ctrl_state="010")
    with control(flag), invert():
        scratch = QuantumBool()
        with conjugate(cx)(number[0], scratch), control(scratch):
            ry(1.0, number[1])
        scratch.delete()
    h(number)
    return flag, measure([number[2], number[:2]])


def many_controls(n):
    q, flag = QuantumVariable(70), QuantumBool()
    mcx(q, flag)
    return flag, QuantumFloat(56, -3)


def feedback(n):
    number, copy, out = spread(n, -1), QuantumFloat(n, -1), QuantumVariable(2)
    value = measure(number)
    copy[:] = value
    with control(value > 1.3):
        x(out[0])
    with control([value % 1 == 0, copy[2]]):
        x(out[1])
    reset(number)
    return q_cond(value < 2, lambda: measure(copy), lambda: -0.125), out, number


def counted(n):
    number = spread(n)
    ones = q_fori_loop(0, n, lambda k, total: total + measure(number[k]) / 2, 0)
    steps = q_while_loop(lambda k: k < n, lambda k: (ry(1.0, number[k]), k + 2)[1], 0)
    for k in jrange(n - 1, -1, -2):
        with control(measure(number[k])):
            x(number[1])
    return ones, steps, array([4, 7, 1, 9])[measure(number[:2])]


@pytest.mark.parametrize("program", [bell, fourier, controls, many_controls, feedback, counted])
def test_programs_of_fixed_size_pass(program, qircheck):
    qircheck(qjit(program).to_qir(3))


@pytest.mark.parametrize("program", [bell, fourier, controls, feedback, counted])
def test_programs_of_fixed_size_run(program):
    expected = {key: n / 10**12 for key, n in qjit(program, seed=0).sample(3, shots=10**12).items()}
    on_qir = qjit(program, device=device_named("qir"), seed=0)
    assert_distribution(on_qir.sample(3, shots=2000), expected)


@pytest.mark.parametrize("name", ROWS)
def test_library_gates_pass(name, qircheck, rng):
    gate = getattr(gates, name)

    def program(angles):
        q = QuantumVariable(len(gate.radices) + 3)
        u3(1.0, 2.0, 3.0, q)
        for count in jrange(4):
            with control(q[:count]), conjugate(apply)(gate, q[3:], angles), invert():
                apply(gate, q[3:], angles)
        return q

    qircheck(qjit(program).to_qir(rng.uniform(-3, 3, gate.num_params)))


COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def exact_formulas(a, b):
    i, j = a.astype(int), (b * 4).astype(int)
    return (
        *(a + b, a - b, a * b, a**2, -a, abs(a), a / 8, 3 * a - 0.375, a % 0.75, a // 1.5),
        *(np.minimum(a, b), np.maximum(a, 0.5), np.floor(a), np.ceil(a), a.astype(bool)),
        *(i, j, i * j, i % 3, i // -3, j // (2 * i + 1), (i ^ j) / 2, (i | 5) * 0.5, i**3),
        *[test(a, c) for test in COMPARISONS for c in (b, 0.3, -0.25, 0.0, 1e300, -1e-300)],
        *[test(-0.3, a) for test in COMPARISONS],
        q_cond(a < b, lambda: a, lambda: b) + q_cond(a < 0, lambda: b, lambda: a / 4),
    )


def rounded_formulas(a, b):
    large = a * 2.0**60 + b
    return a * 0.1, a / 3, a + 0.1, large, large - a * 2.0**60, large == a * 2.0**60, a * 5e-324


@pytest.mark.parametrize("formulas", [exact_formulas, rounded_formulas])
def test_arithmetic_on_quantum_floats_is_that_of_doubles(formulas):
    def program():
        return formulas(measure(spread(3, -2, True)), measure(spread(1, 1, True)))

    on_qir = qjit(program, device=device_named("qir"), seed=0).sample(shots=1500)
    on_cpu = qjit(program).sample(shots=10**6)
    assert set(on_qir) == set(on_cpu)
    assert list(map(type, min(on_qir))) == list(map(type, min(on_cpu)))


def test_exact_arithmetic_passes(qircheck):
    program = qjit(lambda: exact_formulas(measure(spread(3, -2, True)), measure(spread(1, 1))))
    qircheck(program.to_qir())


def test_the_label_of_a_float_gives_its_scale():
    text = qjit(lambda: spread(3, -2)).to_qir()
    assert "result.0*2^-2" in text and "double" not in text


def test_what_needs_loops_or_floats_does_not_pass(qircheck):
    with pytest.raises(ValueError, match="loop"):
        qircheck(qjit(RUS(lambda: measure(spread(1)))).to_qir())
    with pytest.raises(ValueError, match="Instruction"):
        qircheck(qjit(lambda: ry(math.pi * measure(spread()), QuantumBool())).to_qir())
