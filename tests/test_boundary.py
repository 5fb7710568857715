"""Whatever is passed to a public function, the outcome is a right result or a TnvmError."""

import decimal
import fractions
import inspect
import itertools

import numpy as np
import oracle
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates

t = sympy.Symbol("t")
X, EYE = np.linspace(0.1, 1.2, 12), np.eye(4)


def circuit():
    made = tnvm.Circuit(2, dits=1)
    made.append(oracle.line(2, 1), (0, 1))
    return made


def calls():
    """Each public function, with arguments that it accepts."""
    vm, f = tnvm.compile(circuit(), tnvm.HESSIAN), tnvm.Objective(circuit(), EYE)
    energy, sim = tnvm.Expectation(circuit(), {"ZZ": 1}), tnvm.Simulator(2)
    fit = {"starts": 2, "seed": 0, "tol": 1e-9, "x0": X, "method": "lm", "threads": 1, "timeout": 1}
    fit |= {"progress": False, "callback": None, "memory_limit": None}
    edit = {"gate": gates.CRY, "wires": (0, 1), "params": [0.5], "when": {0: 1}, "dit": None}
    yield from [
        (tnvm.Circuit, {"radices": 2, "dits": [2], "registers": {"c": [0]}}),
        (circuit().append, edit),
        (circuit().append, edit | {"gate": circuit(), "params": None, "dit": [0]}),
        (circuit().insert, edit | {"position": 0}),
        (circuit().measure, {"wire": 0, "dit": 0, "discard": False, "when": None}),
        (circuit().reset, {"wire": 0, "when": None}),
        (tnvm.Circuit(2).initialize, {"wire": 0}),
        (circuit().discard, {"wire": 0}),
        (circuit().__getitem__, {"position": 0}),
        (circuit().__delitem__, {"position": 0}),
        (tnvm.Gate.from_matrix, {"array": EYE, "radices": [4], "name": "g"}),
        (
            tnvm.Gate.from_sympy,
            {"matrix": sympy.diag(1, sympy.exp(sympy.I * t)), "params": [t], "radices": [2]},
        ),
        (tnvm.Gate.from_qgl, {"text": "I() { [[1, 0], [0, 1]] }"}),
        (tnvm.Channel.from_matrix, {"array": [EYE], "radices": [4], "name": "c"}),
        (lambda value: gates.RX.matrix(value), {"value": 0.5}),
        (lambda value: oracle.damping().kraus(value), {"value": 0.5}),
        (gates.RX.kron, {"other": gates.X}),
        (gates.RX.__matmul__, {"other": gates.X}),
        (gates.RX.controlled, {"radices": [3], "levels": [1]}),
        (gates.givens, {"d": 3, "j": 0, "k": 1}),
        (gates.unitary, {"radices": [3]}),
        (
            lambda text, a, params: tnvm.Network(text, a, params=params),
            {"text": "ab", "a": EYE, "params": None},
        ),
        (
            tnvm.compile,
            {
                "source": circuit(),
                "level": 1,
                "dtype": complex,
                "optimize": "auto",
                "memory_limit": None,
                "threads": 1,
            },
        ),
        (vm.value, {"x": X, "out": None}),
        (vm.value_and_grad, {"x": X, "out": None}),
        (vm.hessian, {"x": X, "out": None}),
        (vm.vjp, {"x": X, "cotangent": EYE, "out": None}),
        (tnvm.Objective, {"circuit": circuit(), "target": EYE}),
        (
            tnvm.Expectation,
            {
                "circuit": circuit(),
                "observable": EYE,
                "device": "cpu",
                "dtype": complex,
                "threads": 1,
            },
        ),
        (tnvm.Observable, {"terms": [(1, "Z", 0)]}),
        (
            lambda **named: tnvm.Expectation(circuit(), tnvm.Observable([[*named.values()]]))(X),
            {"coefficient": 1, "operator": "ZX", "wires": (0, 1)},
        ),
        (tnvm.Variable, {"shape": (2, 3), "dtype": float}),
        (gates.pauli_rotation, {"paulis": "XY"}),
        (gates.evolution, {"hermitian": EYE, "radices": None}),
        (tnvm.channels.depolarizing, {"radices": [2]}),
        (energy.vjp, {"x": X, "weights": 1.0}),
        (energy.metric, {"x": X}),
        (tnvm.StateMap, {"inputs": EYE, "outputs": EYE}),
        (tnvm.instantiate, {"circuit": circuit(), "target": EYE} | fit),
        (tnvm.instantiate_many, {"problems": [(circuit(), EYE)], "executor": None} | fit),
        (
            tnvm.synthesize,
            {"target": EYE, "up_to": "phase", "objective": "count", "coupling": "all", "seed": 0}
            | dict.fromkeys(("radices", "gateset", "max_error", "timeout", "executor", "callback"))
            | {"tries": 8, "threads": 1, "progress": False},
        ),
        (
            tnvm.optimize,
            {
                "circuit": circuit().bind(X),
                "objective": "count",
                "seed": 0,
                "tries": 8,
                "threads": 1,
            }
            | dict.fromkeys(("gateset", "coupling", "max_error", "timeout", "executor", "callback"))
            | {"progress": False},
        ),
        (
            tnvm.Simulator,
            {"radices": 2, "device": "cpu", "seed": 0, "dtype": complex, "threads": 1},
        ),
        (sim.reset, {"state": EYE[1]}),
        (sim.apply, {"gate": gates.RX, "wires": 0, "params": [1], "controls": [1], "levels": [0]}),
        (sim.run, {"circuit": circuit(), "x": X}),
        (sim.counts, {"circuit": circuit(), "shots": 3, "x": X}),
        (sim.expectation, {"observable": {"ZI": 1}}),
        (sim.sample, {"shots": 3, "wires": [0]}),
        (tnvm.qasm.loads, {"text": "qreg q[1];"}),
        (tnvm.qasm.dumps, {"circuit": circuit().bind(X)}),
    ]
    yield from (
        (getattr(gates, name), {"d": 3})
        for name in ("shift", "clock", "fourier", "swap", "csum", "phase")
    )
    yield from (
        (getattr(circuit(), name), {"x": X})
        for name in ("unitary", "state", "kraus", "density_matrix", "bind")
    )
    for owner, name in itertools.product((f, energy), ("value", "value_and_grad", "hessian")):
        yield getattr(owner, name), {"x": X}
    yield from ((f.residuals, {"x": X}), (f.jacobian, {"x": X}))
    yield from ((sim.probabilities, {"wires": 0}), (sim.measure, {"wires": 0}))


HOSTILE = [
    *(
        None,
        True,
        -1,
        0,
        3,
        10**30,
        -(10**5000),
        2.5,
        np.nan,
        np.inf,
        1e308,
        1j,
        "",
        "x",
        b"\0",
        "\ud800",
    ),
    *(
        (),
        [],
        {},
        {1},
        [[]],
        [None],
        [[1, 2], [3]],
        ["a", "b"],
        [10**400],
        (0, 0),
        {"Z": None},
        {0: "a"},
    ),
    *(
        object(),
        int,
        len,
        ...,
        slice(1.5),
        range(10**18),
        t,
        1 / t,
        sympy.I,
        sympy.oo,
        sympy.eye(2),
    ),
    *(
        fractions.Fraction(1, 3),
        decimal.Decimal("NaN"),
        np.float32(2),
        np.array(1),
        np.array([1, 0]),
        np.array("a"),
    ),
    *(
        np.empty((0, 12)),
        np.zeros((2, 0)),
        np.full(12, 1e308),
        np.full((4, 4), 1e200),
        np.full(4, np.nan),
    ),
    *(
        np.zeros(12, "M8[s]"),
        np.zeros(12, "i4,i4"),
        np.ma.masked_all(12),
        np.broadcast_to(0.0, (10**7, 10**7)),
    ),
    *(
        gates.X,
        tnvm.Circuit(1),
        tnvm.Circuit,
        tnvm.Network("a", [1]),
        [(1, 2)],
        (EYE, EYE),
        itertools.count(),
    ),
]


def assert_finite(result):
    for part in result if type(result) is tuple else (result,):
        if isinstance(part, np.ndarray | float):
            assert np.isfinite(part).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", range(len(list(calls()))))
def test_hostile_arguments(number):
    function, good = next(itertools.islice(calls(), number, None))
    function(**good)
    for name, (position, value) in itertools.product(good, enumerate(HOSTILE)):
        if name == "callback" and callable(value):
            continue  # what a callback raises is its own affair
        try:
            assert_finite(function(**good | {name: value}))
        except tnvm.TnvmError:
            pass
        except Exception as error:
            pytest.fail(f"{function.__name__}({name}=HOSTILE[{position}]) raised {error!r}")


def test_every_public_callable_is_covered():
    covered = {getattr(function, "__qualname__", "").partition(".")[0] for function, _ in calls()}
    elsewhere = {"save", "load"}  # with the other file readers
    records = {"Device", "Expression", "Level", "Operation", "Parameter", "Result", "Status"}
    records.add("Synthesis")
    for name in set(tnvm.__all__) - covered - elsewhere - records - {"Gate", "Channel", "Network"}:
        thing = getattr(tnvm, name)
        is_error = isinstance(thing, type) and issubclass(thing, Exception)
        assert is_error or not callable(thing) or not inspect.signature(thing).parameters, name


@st.composite
def layouts(draw, values):
    """The same numbers in another dtype, byte order, alignment and stride."""
    kinds = [complex, np.complex64, np.clongdouble, object]
    if not np.iscomplexobj(values):
        kinds += [float, np.float16, np.longdouble, np.int8, np.uint64]
    dtype = np.dtype(draw(st.sampled_from(kinds))).newbyteorder(draw(st.sampled_from("<>")))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in values.shape]
    shape = [n * abs(step) for n, step in zip(values.shape, steps, strict=True)]
    order, skew = draw(st.sampled_from("CF")), draw(st.integers(0, 1))
    if dtype.kind == "O":
        room = np.empty(shape, dtype, order)
    else:
        room = np.ndarray(
            shape, dtype, bytearray(np.prod(shape) * dtype.itemsize + 1), skew, order=order
        )
    view = room[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    view.flags.writeable = draw(st.booleans())
    return view


@settings(max_examples=150)
@given(st.data(), arrays.arrays(int, (2, 12), elements=st.integers(0, 6)))
def test_any_dtype_order_and_stride_gives_the_same_result(data, points):
    made, target = oracle.line(2, 1), gates.ISWAP.matrix()
    vm, x, batch, matrix = (
        tnvm.compile(made),
        *(data.draw(layouts(a)) for a in (points[0], points, target)),
    )
    expected = [oracle.unitary(made, point) for point in points]
    assert_allclose(vm.value(x), expected[0], atol=1e-14)
    assert_allclose(vm.value_and_grad(batch)[0], expected, atol=1e-14)
    assert_allclose(made.state(x), expected[0][:, 0], atol=1e-14)
    assert_allclose(vm.vjp(x, matrix), vm.vjp(points[0], target))
    assert tnvm.Objective(made, matrix).value(x) == pytest.approx(oracle.cost(target, expected[0]))


@settings(max_examples=100)
@given(layouts(np.zeros((4, 4), complex)))
def test_out_is_filled_or_refused(out):
    made = oracle.line(2, 1)
    try:
        tnvm.compile(made).value(X, out=out)
    except tnvm.TnvmError:
        assert not out.any()
    else:
        assert_allclose(out, made.unitary(X), atol=1e-14)


def test_overlapping_arrays():
    vm = tnvm.compile(oracle.line(2, 1))
    room = np.zeros((13, 4, 4), complex)
    with pytest.raises(ValueError, match="overlap"):
        vm.value_and_grad(X, out=(room[1], room[1:]))
    out = np.zeros((3, 4, 4), complex)
    batch = out.view(float).ravel()[:36].reshape(3, 12)
    batch[:] = X
    assert_allclose(vm.value(batch, out=out), [vm.value(X)] * 3)
