"""Whatever is passed to a public function, it is taken if it is valid, or else a TnvmError."""

import decimal
import fractions
import inspect
import itertools

import numpy as np
import oracle
import pytest
import sympy
from hypothesis import example, given, settings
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


def hostile():
    """Values by kind. They are made anew for each argument, since `out=` overwrites one."""
    singles = {"None": None, "True": True, "-1": -1, "0": 0, "1": np.array(1), "3": 3}
    singles |= {"10^30": 10**30, "1e308": 1e308, "inf": np.inf, "float32": np.float32(2)}
    singles |= {"t": t, "1/t": 1 / t, "''": "", "{}": {}, "[None]": [None], "[a,b]": ["a", "b"]}
    singles |= {"[1,0]": np.array([1, 0]), "[(1,2)]": [(1, 2)], "eye(2)": sympy.eye(2)}
    singles |= {"0x12": np.empty((0, 12)), "12": np.full(12, 1e308), "4x4": np.full((4, 4), 1e200)}
    singles |= {"2x4x4": (EYE, EYE), "gate": gates.X, "circuit": tnvm.Circuit(1)}
    return {kind: [value] for kind, value in singles.items()} | {
        "network": [tnvm.Network("a", [1])],
        "fraction": [2.5, fractions.Fraction(1, 3)],
        "name": ["x", "\ud800"],
        "empty": [(), []],
        "callable": [int, len, tnvm.Circuit],
        "-10^5000": [-(10**5000)],
        "junk": [  # no argument takes these
            *(np.nan, 1j, sympy.I, sympy.oo, decimal.Decimal("NaN"), b"\0", {1}),
            *([[]], [[1, 2], [3]], [10**400], (0, 0), {"Z": None}, {0: "a"}, object(), ...),
            *(slice(1.5), range(10**18), itertools.count(), np.array("a"), np.zeros((2, 0))),
            *(np.full(4, np.nan), np.zeros(12, "M8[s]"), np.zeros(12, "i4,i4")),
            *(np.ma.masked_all(12), np.broadcast_to(0.0, (10**7, 10**7))),
        ],
    }


# The kinds that an argument takes, beside the good values of the others. It refuses all the rest.
POSITIVE = "1 3 10^30 fraction float32"
REAL = f"{POSITIVE} 0 -1 True"  # as in Python, True is a real number
NO_ITEMS = "empty 0x12 circuit"  # any sequence of length 0, as a circuit without operations is
SOME_WIRES = f"None 0 1 [1,0] {NO_ITEMS}"
TAKES = {  # by the argument's name, unless its call says otherwise
    **dict.fromkeys(("dit", "executor", "gateset", "out", "radices", "state"), "None"),
    **dict.fromkeys(("starts", "tries"), "None 1 3 10^30"),
    "callback": "None",
    "d": "3",
    "device": "0",
    "discard": "True -1 0 3 10^30 -10^5000",  # any int is a flag
    "max_error": f"None {POSITIVE} 1e308",
    "memory_limit": "None 10^30 1e308",  # enough bytes
    "name": "None name",
    "params": f"{REAL} 1e308 None [None] name t 1/t",
    "position": "-1 0 1 3",
    "progress": "None True",
    "seed": "None 0 1 3 10^30",
    "shots": "0 1 3",
    "threads": "None 1 3",
    "timeout": f"None True 0 {POSITIVE} 1e308 inf",
    "tol": f"True 0 {POSITIVE} 1e308",
    "value": f"{REAL} 1e308",
    "when": "None {}",
    "wire": "0 1",
    "wires": "[1,0]",
    "x": "0x12",  # a batch of no points; at "12" a sum of angles overflows
    "x0": "None 12",
}
UNCHECKED = [
    ("callback", "callable"),  # what a callback raises is its own affair
    ("optimize", "callable"),
    ("cutoff", "fraction"),  # one is below 1
    *[(legs, "junk") for legs in ("inputs", "outputs")],  # (0, 0) is good
    ("device", "3"),  # some machines have one
]


def call(function, good, **takes):
    return function, good, TAKES | takes


def instantiate_many(**arguments):
    """A problem that is refused has the error in its slot."""
    for result in tnvm.instantiate_many(**arguments):
        if result.error:
            raise result.error


def Hardware(**arguments):
    return tnvm.Hardware(["u3", "cx"], **arguments)


def calls():
    """Each public function, with arguments that it accepts, and the kinds that each may also be."""
    vm, f = tnvm.compile(circuit(), tnvm.HESSIAN), tnvm.Objective(circuit(), EYE)
    energy, sim = tnvm.Expectation(circuit(), {"ZZ": 1}), tnvm.Simulator(2)
    made, bound = circuit(), circuit().bind(X)
    fit = {"starts": 2, "seed": 0, "tol": 1e-9, "x0": X, "method": "lm", "threads": 1, "timeout": 1}
    fit |= {"progress": False, "callback": None, "memory_limit": None}
    search = {"objective": "count", "seed": 0, "tries": 8, "threads": 1, "progress": False}
    search |= dict.fromkeys(("gateset", "max_error", "timeout", "executor", "callback"))
    edit = {"gate": gates.CRY, "wires": (0, 1), "params": [0.5], "when": {0: 1}, "dit": None}
    machine = {"dtype": complex, "threads": 1}
    yield from [
        call(
            tnvm.Circuit,
            {"radices": 2, "dits": [2], "registers": {"c": [0]}},
            radices="1 3",
            dits="1 3",
            registers="None {}",
        ),
        call(made.append, edit),
        call(
            made.append,
            edit | {"gate": circuit(), "params": None, "dit": [0]},
            params="None 12",
            dit="None 0",
        ),
        call(made.insert, edit | {"position": 0}),
        call(made.measure, {"wire": 0, "dit": 0, "discard": False, "when": None}, dit="None 0"),
        call(
            made.delay,
            {"duration": 1.5, "wires": (0, 1), "unit": "dt", "when": None},
            duration=f"True 0 {POSITIVE} 1e308",
            wires="None 0 1 [1,0]",
        ),
        call(
            made.barrier,
            {"wires": (0, 1), "label": "a"},
            wires="None 0 1 [1,0]",
            label="None name ''",
        ),
        call(made.reset, {"wire": 0, "when": None}),
        call(tnvm.Circuit(2).initialize, {"wire": 0}),
        call(made.discard, {"wire": 0}),
        call(made.__getitem__, {"position": 0}),
        call(made.__delitem__, {"position": 0}),
        call(made.bind, {"x": X}, x="12 {}"),
        call(tnvm.Gate.from_matrix, {"array": EYE, "radices": [4], "name": "g"}),
        call(
            tnvm.Gate.from_sympy,
            {"matrix": sympy.diag(1, sympy.exp(sympy.I * t)), "params": [t], "radices": [2]},
            matrix="eye(2)",
            params="t",
        ),
        call(tnvm.Gate.from_qgl, {"text": "I() { [[1, 0], [0, 1]] }"}),
        call(tnvm.Channel.from_matrix, {"array": [EYE], "radices": [4], "name": "c"}),
        call(lambda value: gates.RX.matrix(value), {"value": 0.5}),
        call(lambda value: oracle.damping().kraus(value), {"value": 0.5}),
        call(gates.RX.kron, {"other": gates.X}, other="gate"),
        call(gates.RX.__matmul__, {"other": gates.X}, other="gate"),
        call(
            gates.RX.controlled,
            {"radices": [3], "levels": [1]},
            radices="3",
            levels="None 0 1 [(1,2)]",
        ),
        call(gates.givens, {"d": 3, "j": 0, "k": 1}, j="0", k="1"),
        call(gates.unitary, {"radices": [3]}, radices="3"),
        call(
            lambda text, a, params: tnvm.Network(text, a, params=params),
            {"text": "ab", "a": EYE, "params": None},
            a="eye(2) 4x4 [(1,2)]",
            params=f"None name '' [a,b] t {NO_ITEMS}",  # unlike a circuit, it takes an empty name
        ),
        call(
            tnvm.compile,
            {"source": made, "level": 1, "optimize": "auto", "memory_limit": None} | machine,
            source="gate circuit network",
            level="0 1",
            optimize="True",  # as in opt_einsum
        ),
        call(vm.vjp, {"x": X, "cotangent": EYE, "out": None}, cotangent="4x4", out="None 12"),
        call(tnvm.Objective, {"circuit": made, "target": EYE}),
        call(
            tnvm.Expectation,
            {"circuit": made, "observable": EYE, "device": "cpu"} | machine,
            observable="{} 2x4x4",
        ),
        call(tnvm.Observable, {"terms": [(1, "Z", 0)]}, terms=NO_ITEMS),
        call(
            lambda **named: tnvm.Expectation(made, tnvm.Observable([[*named.values()]]))(X),
            {"coefficient": 1, "operator": "ZX", "wires": (0, 1)},
            coefficient=REAL,
        ),
        call(
            tnvm.Variable,
            {"shape": (2, 3), "dtype": float},
            shape=f"1 3 {NO_ITEMS}",
            dtype="None float32",  # NumPy reads both as dtypes of floats
        ),
        call(gates.pauli_rotation, {"paulis": "XY"}),
        call(gates.evolution, {"hermitian": EYE, "radices": None}, hermitian="eye(2)"),
        call(tnvm.channels.depolarizing, {"radices": [2]}, radices="3"),
        call(energy.vjp, {"x": X, "weights": 1.0}, weights=REAL),
        call(tnvm.StateMap, {"inputs": EYE, "outputs": EYE}),
        call(tnvm.instantiate, {"circuit": made, "target": EYE} | fit),
        call(
            instantiate_many,
            {"problems": [(made, EYE)], "executor": None} | fit,
            problems="empty {} circuit",
        ),
        call(
            tnvm.synthesize,
            {"target": EYE, "up_to": "phase", "coupling": "all", "radices": None} | search,
            target="eye(2) [1,0] gate circuit",
            coupling=NO_ITEMS,  # the identity needs no edge
        ),
        call(
            tnvm.optimize,
            {"circuit": bound, "coupling": None, "hardware": None} | search,
            circuit="circuit",
            coupling="None",
            hardware="None",
            objective="None",
        ),
        call(
            Hardware,
            {"coupling": "line", "radices": 4, "errors": None, "bounds": None},
            coupling=f"[(1,2)] {NO_ITEMS}",
            radices="None 1 3",
            errors="None {}",
            bounds="None {}",
        ),
        call(
            tnvm.transpile,
            {"circuit": bound, "hardware": Hardware(coupling="line"), "initial_layout": (1, 0)}
            | {name: value for name, value in search.items() if name != "gateset"},
            initial_layout="None [1,0]",
            objective="None",
        ),
        call(tnvm.MPS, {"tensors": [np.ones((1, 2, 1))]}),
        call(tnvm.MPO, {"tensors": [np.ones((1, 2, 2, 1))]}),
        call(
            tnvm.MPS.from_circuit,
            {"circuit": bound, "max_bond": 2, "cutoff": 0.1},
            circuit="circuit",
            max_bond="None 1 3 10^30",
            cutoff="None 0",
        ),
        call(
            made.network,
            {"inputs": "01", "outputs": [0, None]},
            inputs="None {} [1,0]",
            outputs="None {} [1,0]",
        ),
        call(
            tnvm.compress,
            {"source": bound, "depth": 1, "state": True, "gateset": None, "max_infidelity": 0.1}
            | {"seed": 0, "timeout": 1, "threads": 1, "progress": False, "callback": None},
            source="circuit",
            depth="1 3 10^30",
            state=TAKES["discard"],
            max_infidelity=f"None {TAKES['tol']}",
        ),
        call(tnvm.Simulator, {"radices": 2, "device": "cpu", "seed": 0} | machine, radices="1 3"),
        call(sim.reset, {"state": EYE[1]}),
        call(
            sim.apply,
            {"gate": gates.RX, "wires": 0, "params": [1], "controls": [1], "levels": [0]},
            wires="0",
            params=TAKES["value"],
            controls="1",
            levels="None 0 1",
        ),
        call(sim.run, {"circuit": made, "x": X}, x=""),
        call(sim.counts, {"circuit": made, "shots": 3, "x": X}, x=""),
        call(sim.expectation, {"observable": {"ZI": 1}}, observable="{}"),
        call(sim.sample, {"shots": 3, "wires": [0]}, wires=SOME_WIRES),
        call(sim.probabilities, {"wires": 0}, wires=SOME_WIRES),
        call(sim.measure, {"wires": 0}, wires=SOME_WIRES),
        call(tnvm.qasm.loads, {"text": "qreg q[1];"}),
        call(tnvm.qasm.dumps, {"circuit": bound, "version": 2}, circuit="circuit", version="3"),
    ]
    for name in "shift", "clock", "fourier", "swap", "csum", "phase":
        yield call(getattr(gates, name), {"d": 3})
    for method in vm.value, vm.value_and_grad, vm.hessian:
        yield call(method, {"x": X, "out": None})
    for owner, names in [
        (made, "unitary state kraus density_matrix"),
        (f, "value value_and_grad hessian residuals jacobian"),
        (energy, "value value_and_grad hessian metric"),
    ]:
        yield from (call(getattr(owner, name), {"x": X}) for name in names.split())


def outcome(function, arguments):
    if isinstance(getattr(function, "__self__", None), tnvm.Circuit):
        function = getattr(function.__self__.copy(), function.__name__)  # no edit reaches the next
    try:
        result = function(**arguments)
    except tnvm.TnvmError:
        return "refused"
    except Exception as error:
        return repr(error)
    parts = result if type(result) is tuple else (result,)
    is_finite = all(np.isfinite(p).all() for p in parts if isinstance(p, np.ndarray | float))
    return "accepted" if is_finite else "not finite"


NAMES = [function.__qualname__ for function, *_ in calls()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("number", range(len(NAMES)), ids=NAMES)
def test_hostile_arguments(number):
    function, good, takes = next(itertools.islice(calls(), number, None))
    assert outcome(function, good) == "accepted"
    faults = []
    for name in good:
        kinds, taken = hostile(), takes.get(name, "").split()
        assert kinds.keys() >= {*taken}
        for kind in (kind for kind in kinds if (name, kind) not in UNCHECKED):
            for position, value in enumerate(kinds[kind]):
                found = outcome(function, good | {name: value})
                if found != ("accepted" if kind in taken else "refused"):
                    faults.append(f"{name}=hostile()[{kind!r}][{position}]: {found}")
    assert not faults, "\n".join(faults)


def test_every_public_callable_is_covered():
    covered = {name.partition(".")[0] for name in NAMES}
    elsewhere = {"save", "load"}  # with the other file readers
    records = {"Device", "Expression", "Level", "Operation", "Parameter", "Result", "Status"}
    records |= {"Compression", "Directive", "Duration", "Synthesis", "Transpilation"}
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
@example(np.zeros((4, 4), complex))
def test_only_a_plain_array_is_filled_as_out(out):
    made = oracle.line(2, 1)
    if out.dtype == complex and out.flags.c_contiguous and out.flags.behaved:
        tnvm.compile(made).value(X, out=out)
        assert_allclose(out, oracle.unitary(made, X), atol=1e-14)
    else:
        with pytest.raises(tnvm.TnvmError, match="out must"):
            tnvm.compile(made).value(X, out=out)
        assert not out.any()


def test_overlapping_arrays():
    vm = tnvm.compile(oracle.line(2, 1))
    room = np.zeros((13, 4, 4), complex)
    with pytest.raises(ValueError, match="overlap"):
        vm.value_and_grad(X, out=(room[1], room[1:]))
    out = np.zeros((3, 4, 4), complex)
    batch = out.view(float).ravel()[:36].reshape(3, 12)
    batch[:] = X
    assert_allclose(vm.value(batch, out=out), [vm.value(X)] * 3)
