"""Mistakes get clear errors; threads, pickles and caches are safe."""

import contextlib
import gc
import inspect
import itertools
import math
import operator
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lang_support import device_named

import tnvm
from tnvm import gates, lang
from tnvm.lang import (
    QFT,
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
    measure,
    q_cond,
    q_fori_loop,
    q_while_loop,
    qjit,
    reset,
    rz,
    x,
    z,
)
from tnvm.lang.function import MAX_SIGNATURES


def within(block, action):
    with block:
        action()


def leaves_loop(q, n):
    for k in jrange(n):
        x(q[k])
        break


def keeps_loop(q, n):
    q.loop = jrange(n)
    for _ in q.loop:
        return


def halves_angle(q, n):
    angle = 1.0
    for k in jrange(n):
        rz(angle, q[k])
        angle /= 2


def counts_in_python(q, n):
    count = 0
    for _ in jrange(n):
        count += 1
    return count


def counts_in_an_array(q, n):
    counts = array([0, 0])
    for _ in jrange(n):
        counts[0] += 1
    return counts


def sums_in_jrange(q, n):
    total = 0
    for k in jrange(n):
        total += measure(q[k])
    return total


def escapes_branch(q, n):
    with control(n > 1):
        result = measure(q)
    return result


def recurses(q, n):
    with control(n > 0):
        recurses(q, n - 1)


def loop_with_gates(q):
    q_while_loop(lambda k: k < 2, lambda k: (x(q), k + 1)[1], 0)


MISTAKES = [
    (lambda q, n: x(q) if measure(q[0]) else None, "with control"),
    (lambda q, n: n > 1 and n < 5, "with control"),
    (lambda q, n: range(n), "jrange"),
    (lambda q, n: [1, 2][n], r"array\(items\)"),
    (lambda q, n: np.arange(5)[n], r"array\(items\)"),
    (lambda q, n: math.sin(n), "NumPy's functions"),
    (lambda q, n: np.tanh(n), "tanh cannot be traced"),
    (lambda q, n: 2**-n, r"2.0 \*\* k"),
    (lambda q, n: n ** (10**18), "64-bit"),
    (lambda q, n: len(q), "size"),
    (lambda q, n: q[n], "index 3 is out of range"),
    (lambda q, n: q[-4], "index -4 is out of range"),
    (lambda q, n: q[n / 2], "must be an integer"),
    (lambda q, n: cx(q[0], q[n - 3]), "wire 0 of a variable twice"),
    (lambda q, n: cx(q[:2], q), "one size"),
    (lambda q, n: within(control(q[1:]), lambda: x(q[2])), "is a control"),
    (lambda q, n: within(control(q[0]), lambda: within(conjugate(x)(q[0]), int)), "is a control"),
    (lambda q, n: within(control([q, q[1]]), int), "control twice"),
    (lambda q, n: within(control(q, 8), int), "too large"),
    (lambda q, n: within(control(q, "10"), int), "2 digits, for 3"),
    (lambda q, n: within(control(n, ctrl_state=1), int), "0 or 1, not 3"),
    (lambda q, n: within(control(q[0], invert=True), int), "ctrl_state=0"),
    (lambda q, n: within(control([n > 1, q], invert=True), int), r"conjugate\(mcx\)"),
    (lambda q, n: operator.iadd(q, 1), r"conjugate\(QFT\)"),
    (lambda q, n: operator.isub(q, n), r"conjugate\(QFT\)"),
    (lambda q, n: within(control(q == 3), int), "measure it first"),
    (lambda q, n: within(invert(), lambda: measure(q)), "inside invert"),
    (lambda q, n: within(invert(), lambda: [reset(q) for _ in jrange(n)]), "inside invert"),
    (lambda q, n: within(control(q[0]), lambda: measure(q[1])), "inside control"),
    (lambda q, n: within(conjugate(measure)(q), int), "conjugate"),
    (lambda q, n: within(invert(), lambda: loop_with_gates(q)), "cannot be inverted"),
    (lambda q, n: within(invert(), q.delete), "after the block"),
    (lambda q, n: (q.delete(), x(q)), "deleted"),
    (lambda q, n: (h(q), q.delete(verify=True)), r"back in \|0>"),
    (lambda q, n: q.encode(8), "does not fit"),
    (lambda q, n: q.encode(-1), "does not fit"),
    (lambda q, n: q.encode(0.5), "not an integer"),
    (lambda q, n: apply(gates.shift(3), q[0]), "radices"),
    (lambda q, n: apply(gates.RX, q[0]), "1 parameters, not 0"),
    (lambda q, n: q_cond(n > 1, lambda: 1, lambda: (1, 2)), "alike"),
    (lambda q, n: q_fori_loop(0, n, lambda k, carried: QuantumBool(), q), "alike"),
    (lambda q, n: QuantumVariable(-n), "not -3"),
    (lambda q, n: QuantumVariable(n * 10**15), "100,000"),
    (lambda q, n: measure(QuantumVariable(64)), "at most 63"),
    (lambda q, n: (h(big := QuantumVariable(60)), big)[1], "memory"),
    (lambda q, n: [x(q) for _ in jrange(10**18)] and None, "rounds"),
    (lambda q, n: object(), "cannot return"),
    (leaves_loop, "left before its end"),
    (keeps_loop, "left before its end"),
    (halves_angle, "same in every round"),
    (counts_in_python, "same in every round"),
    (counts_in_an_array, "same in every round"),
    (lambda q, n: pow(n, 2, 5), "modulus"),
    (sums_in_jrange, "q_fori_loop"),
    (escapes_branch, "q_cond"),
    (recurses, "nested"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        qjit(lambda n: mistake(QuantumVariable(n), n))(3)
    assert qjit(lambda: QuantumBool().flip())() is True


@pytest.mark.parametrize(
    "name", "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split()
)
def test_operators_on_quantum_variables_are_refused(name):
    for use in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        for function in (
            lambda use: use(QuantumFloat(2), 1),
            lambda use: use(1, QuantumFloat(2)),
        ):
            with pytest.raises(tnvm.TnvmError, match=r"measure it first|no quantum arithmetic"):
                qjit(function)(use)


def test_values_end_with_their_function():
    kept = []
    qjit(lambda n, values: kept.extend([n, QuantumVariable(2), values]))(1, np.zeros(2))
    number, variable, values = kept
    uses = [lambda: number + 1, lambda: bool(number), lambda: variable[0], lambda: values * 2]
    for use in uses + [qjit(use) for use in [*uses, lambda: number, lambda: h(variable)]]:
        with pytest.raises(tnvm.TnvmError, match="has returned"):
            use()
    with pytest.raises(tnvm.TnvmError, match="has returned"):
        qjit(lambda n: n)(number)


def test_the_language_needs_qjit():
    for use in (lambda: QuantumFloat(2), lambda: h(0), lambda: jrange(2), invert().__enter__):
        with pytest.raises(tnvm.TnvmError, match="@qjit"):
            use()


def junk():
    endless = []
    endless.append(endless)
    numbers = [-1, 0, 10**30, 0.5, math.nan, math.inf, 1j, True, np.array(1)]
    arrays = [np.ones((2, 2)), np.array([np.nan]), np.array(["a"]), np.array([]), np.array([1j])]
    others = [None, "", "x", b"x", (), [None], {}, {1}, endless, object(), int, slice(None)]
    return [*numbers, *arrays, *others, itertools.count(), gates.CX]


def usual_arguments(function, q):
    """Arguments that `function` accepts, by the names of its parameters."""
    wires = {"qubits": q, "qv": q, "controls": q[0], "control": q[0], "qubits_0": q[0]}
    wires |= {"target": q[1], "qubits_1": q[1], "wires": q[0], "gate": gates.RX, "params": 0.5}
    functions = dict.fromkeys(("function", "true_fun", "false_fun"), lambda *_: None)
    functions |= {"cond_fun": lambda _: False, "body_fun": lambda *a: a[-1], "items": [1]}
    known = wires | functions | {"trial_function": lambda: True, "radix": 2, "signed": False}
    known |= {"invert": False}
    return {name: known.get(name, 1) for name in inspect.signature(function).parameters}


@pytest.mark.parametrize("name", sorted(set(lang.__all__) - {"qjit", "QJit"}))
def test_wrong_arguments_never_give_a_stray_exception(name):
    function = getattr(lang, name)

    def call(key, value):
        arguments = usual_arguments(function, QuantumVariable(2)) | {key: value}
        if name in ("jrange", "q_cond"):
            result = function(*arguments.values())
        else:
            result = function(**arguments)
        result = result() if name in ("RUS", "conjugate") else result
        if name == "jrange":
            list(result)
        elif name in ("control", "conjugate"):
            within(result, int)

    for key in inspect.signature(function).parameters:
        for value in junk():
            if value is not int:
                with contextlib.suppress(tnvm.TnvmError):
                    qjit(lambda key=key, value=value: call(key, value), max_repeats=9)()


@pytest.mark.parametrize("position", range(len(junk())))
def test_junk_as_an_argument_option_index_or_operand(position):
    value = junk()[position]
    function = qjit(lambda n: QuantumFloat(n))
    uses = [
        lambda: qjit()(value)(),
        lambda: qjit(int, seed=value),
        lambda: qjit(int, device=value),
        lambda: qjit(int, max_repeats=value),
        lambda: function.sample(1, shots=value),
        lambda: function.expectation(1, shots=value),
        lambda: function(1, value),
        *[
            lambda method=method: getattr(function, method)(value)
            for method in ("__call__", "count_ops", "circuit", "to_qir", "listing")
        ],
    ]
    traced = [
        lambda n, a: QuantumVariable(n)[value],
        lambda n, a: QuantumVariable(2)[value:value:value],
        lambda n, a: QuantumVariable(n).encode(value),
        lambda n, a: QuantumFloat(n).encode(value, value),
        lambda n, a: QuantumFloat(n).significant(value),
        lambda n, a: QuantumFloat(n).delete(value),
        lambda n, a: (n + value, n.astype(value)),
        lambda n, a: a * value,
        lambda n, a: a[value],
        lambda n, a: a[n, value],
        lambda n, a: value,
    ]
    for use in uses + [lambda use=use: qjit(use)(1, np.ones((3, 3))) for use in traced]:
        with contextlib.suppress(tnvm.TnvmError):
            use()


@qjit
def echo(n, value):
    q = QuantumVariable(n)
    q[:] = value
    with conjugate(QFT)(q):
        z(q[0])
    return q


@pytest.mark.parametrize("device", ["cpu", "opencl", "lightning", "qir"])
def test_one_function_serves_several_threads(device):
    function = qjit(echo, device=device_named(device))
    jobs = [(n, kind(value)) for n in (2, 3) for kind in (int, float) for value in range(4)] * 2
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda job: function(*job), jobs))
    finally:
        sys.setswitchinterval(interval)
    assert results == [(value + 2 ** (n - 1)) % 2**n for n, value in jobs]


def coins():
    q = QuantumVariable(8)
    h(q)
    return q


def test_pickling():
    assert pickle.loads(pickle.dumps(echo)) is echo
    function = qjit(coins, seed=3)
    function()
    twin = pickle.loads(pickle.dumps(function))
    assert [twin() for _ in range(4)] == [function() for _ in range(4)]


def test_old_signatures_are_forgotten():
    class Token:
        pass

    function, first = qjit(lambda token: 1), Token()
    function(first)
    first = weakref.ref(first)
    for _ in range(MAX_SIGNATURES):
        function(Token())
    gc.collect()
    assert first() is None


def test_running_on_the_cpu_imports_no_extra():
    script = (
        "import sys; from tnvm.lang import *; assert qjit(lambda: QuantumBool().flip())();"
        "assert not {'sympy', 'lark', 'pennylane', 'qirrunner', 'jax'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
