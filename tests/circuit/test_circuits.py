import copy
import itertools
import pickle

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose

import tnvm
from tnvm import Circuit, gates

a, b, t2, t10 = sympy.symbols("a b t2 t10")


def names(circuit):
    return [parameter.name for parameter in circuit.parameters]


def test_wire_zero_is_most_significant():
    circuit = Circuit(2)
    circuit.append(gates.X, 0)
    assert_allclose(circuit.state(), [0, 0, 1, 0])
    circuit.append(gates.CX, (1, 0))
    assert_allclose(circuit.state(), [0, 0, 1, 0])
    assert (Circuit([4]).radices, Circuit([4]).state().tolist()) == ((4,), [1, 0, 0, 0])


def test_parameter_order():
    circuit = Circuit(1)
    circuit.append(gates.U3, 0, [0.3, None, "z"])
    circuit.insert(0, gates.RZ, 0, [t10 + 2 * t2])
    circuit.append(gates.RX, 0, ["z"])
    assert names(circuit) == [None, "z", "t2", "t10"]
    for twin in (circuit.copy(), circuit.inverse(), copy.deepcopy(circuit)):
        assert names(twin) == names(circuit)
    rz = oracle.matrix(gates.RZ, [10])
    expected = oracle.matrix(gates.RX, [2]) @ oracle.matrix(gates.U3, [0.3, 1, 2]) @ rz
    assert_allclose(circuit.unitary([1, 2, 3, 4]), expected)
    del circuit[1]
    assert names(circuit) == ["z", "t2", "t10"]
    del circuit[-1]
    assert_allclose(circuit.unitary([3, 4]), rz)


def test_subcircuits(rng):
    inner = Circuit([3, 2])
    inner.append(gates.RY.controlled([3]), (0, 1))
    inner.insert(0, gates.RX, 1, [2 * a])
    inner.global_phase = 0.25
    outer = Circuit([2, 2, 3])
    outer.append(inner, (2, 0))
    outer.append(inner, (2, 1))
    outer.append(inner, (2, 1), [0.5, sympy.sin(b)])
    assert (names(outer), outer.global_phase) == ([None, "a", None, "b"], 0.75)
    expected = np.eye(12, dtype=complex)
    for wires, x in [((2, 0), [1, 2]), ((2, 1), [3, 2]), ((2, 1), [0.5, np.sin(4)])]:
        expected = oracle.on_wires(oracle.unitary(inner, x), wires, outer.radices, expected)
    assert_allclose(outer.unitary([1, 2, 3, 4]), expected, atol=1e-14)
    outer.append(outer, (1, 0, 2))
    assert len(outer) == 12


def test_a_conditional_subcircuit_keeps_its_phase():
    inner, outer = Circuit(1), Circuit(2, dits=1)
    inner.global_phase = 1.0
    outer.measure(0, 0)
    outer.append(inner, 1, when={0: 1})
    assert_allclose(outer.kraus().sum(axis=0), np.diag(np.exp([0, 0, 1j, 1j])))


@pytest.mark.parametrize("seed", range(15))
def test_inverse_bind_and_unbind(seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_circuit(rng)
    x = oracle.angles(circuit, rng)
    value, bound = circuit.unitary(x), circuit.bind(x)
    assert_allclose(circuit.inverse().unitary(x), value.conj().T, atol=1e-13)
    assert_allclose(bound.unitary(), value, atol=1e-13)
    assert_allclose(circuit.state([x, x])[1], value[:, 0], atol=1e-13)
    template, x0 = bound.unbind()
    assert template.bind(x0) == bound
    assert template.num_params == sum(operation.gate.num_params for operation in circuit)
    assert pickle.loads(pickle.dumps(circuit)) == circuit


def test_non_affine_expressions(rng):
    circuit = Circuit(2)
    circuit.append(gates.U3, 0, [a * b, 0.2, sympy.sqrt(a) + sympy.pi])
    circuit.append(gates.CRY, (0, 1), [b])
    vm, x = tnvm.compile(circuit, tnvm.HESSIAN), np.array([0.7, -1.1])
    assert_allclose(vm.value(x), oracle.unitary(circuit, x), atol=1e-14)
    slopes = oracle.finite_differences(lambda y: vm.value_and_grad(y)[1], x)
    assert_allclose(vm.hessian(x), slopes, atol=1e-8)
    assert_allclose(circuit.bind({"a": 0.7}).unitary([-1.1]), vm.value(x), atol=1e-14)
    assert circuit[0].params[0].to_sympy() == a * b
    for evaluate in (
        vm.value,
        circuit.state,
        circuit.bind,
        tnvm.Objective(circuit, np.eye(4)).value,
    ):
        with pytest.raises(ValueError, match=r"undefined|must be real"):
            evaluate([-1.0, 1.0])


def test_indexed_and_dummy_symbols_and_huge_quotients():
    circuit, base = Circuit(1), sympy.IndexedBase("A")
    circuit.append(gates.RY, 0, [base[1] / base[0]])
    assert names(circuit) == ["A[0]", "A[1]"]
    assert_allclose(circuit.unitary([1e160, 1e160]), oracle.matrix(gates.RY, [1]))
    circuit.append(gates.U2, 0, [sympy.Dummy("t"), sympy.Dummy("t")])
    assert circuit.num_params == 4


def test_looking():
    circuit = Circuit(3, dits=1, registers={"c": [0]})
    circuit.append(gates.H, 0)
    circuit.append(gates.RZ, 2, 0.5)
    circuit.measure(0, 0)
    circuit.append(gates.X, 1, when={0: 1})
    assert (circuit.depth, len(circuit), circuit.registers) == (3, 4, {"c": (0,)})
    assert circuit.count_ops() == {"H": 1, "RZ": 1, "measure": 1, "X": 1}
    assert (circuit[1].params, circuit[-1].when, circuit[2].dit) == ((0.5,), {0: 1}, 0)
    assert [operation.wires for operation in circuit[:2]] == [(0,), (2,)]


def test_circuits_that_differ_in_one_thing_are_unequal():
    """Tests of files, copies and edits lean on `==`."""

    def make(radices=2, dits=2, registers=None, phase=0, names="ab", dit=0, **changes):
        circuit = Circuit(radices, dits, registers)
        circuit.global_phase = phase
        circuit.append(gates.U3, 0, [None, *names])
        circuit.append(**{"gate": gates.CRX, "wires": (0, 1), "params": [0.5]} | changes)
        circuit.measure(0, dit)
        return circuit

    assert make() == make()
    others = [make(radices=3), make(dits=3), make(registers={"c": [0]}), make(phase=1e-9)]
    others += [make(names="ac"), make(dit=1), make(gate=gates.CRY), make(wires=(1, 0))]
    others += [make(when={0: 1}), *(make(params=[p]) for p in (0.5 + 1e-9, None, a, b, 2 * a))]
    for one, other in itertools.combinations([make(), *others], 2):
        assert one != other


def test_teleportation():
    circuit = Circuit(3, dits=2)
    circuit.initialize(1)
    circuit.initialize(2)
    for gate, wires in [(gates.H, 1), (gates.CX, (1, 2)), (gates.CX, (0, 1)), (gates.H, 0)]:
        circuit.append(gate, wires)
    circuit.measure(0, 0, discard=True)
    circuit.measure(1, 1, discard=True)
    circuit.append(gates.X, 2, when={1: 1})
    circuit.append(gates.Z, 2, when={0: 1})
    assert_allclose(circuit.kraus(), np.broadcast_to(np.eye(2) / 2, (4, 2, 2)), atol=1e-15)
    code = tnvm.compile(circuit).program.sections["constant"]
    assert any(instruction.loops for instruction in code)


def test_a_dit_written_twice_keeps_the_trace():
    circuit = Circuit(1, dits=1)
    for _ in range(2):
        circuit.append(gates.H, 0)
        circuit.measure(0, 0)
    branches = circuit.kraus()
    assert_allclose(np.einsum("kab,kac->bc", branches.conj(), branches), np.eye(2), atol=1e-15)


def test_ancillas_can_be_used_again():
    circuit = Circuit([2, 3])
    for _ in range(2):
        circuit.initialize(1)
        circuit.append(gates.shift(3).controlled(), (0, 1))
        circuit.discard(1)
    expected = np.zeros((9, 2, 2))
    expected[0, 0, 0] = expected[4, 1, 1] = 1
    assert_allclose(circuit.kraus(), expected)


def test_final_measurements():
    qutrit = Circuit([3], dits=[3])
    qutrit.measure(0, 0)
    with pytest.raises(ValueError, match=r"kraus.*without_final_measurements"):
        qutrit.unitary()
    assert_allclose(qutrit.without_final_measurements().unitary(), np.eye(3))
    circuit = Circuit(3, dits=3)
    for wire in range(3):
        circuit.measure(wire, wire)
    circuit.append(gates.X, 1, when={0: 1})
    assert [operation.wires for operation in circuit.without_final_measurements()] == [
        (0,),
        (1,),
        (1,),
    ]


@pytest.mark.parametrize(
    ("edit", "kind", "message"),
    [
        (lambda c: c.append(gates.CX, (0, 0)), ValueError, "repeat"),
        (lambda c: c.append(gates.X, 4), ValueError, "out of range"),
        (lambda c: c.append(gates.X, -1), ValueError, "out of range"),
        (lambda c: c.append(gates.X, 1), ValueError, "radices"),
        (lambda c: c.append(gates.CX, 0), ValueError, "2 wires"),
        (lambda c: c.append(gates.CX, {0, 2}), TypeError, "order"),
        (lambda c: c.append(gates.X, 0.0), TypeError, "integer"),
        (lambda c: c.append(np.eye(2), 0), TypeError, "from_matrix"),
        (lambda c: c.append(gates.U3, 0, ["new", 1]), ValueError, "3 parameters"),
        (lambda c: c.append(gates.U3, 0, ["new", None, np.nan]), ValueError, "NaN"),
        (lambda c: c.append(gates.RX, 0, ["pi/"]), ValueError, "arithmetic"),
        (lambda c: c.append(gates.RX, 0, [sympy.ImmutableMatrix([a, b])]), TypeError, "scalar"),
        (lambda c: c.append(gates.RX, 0, [1j]), TypeError, "real"),
        (lambda c: c.append(gates.RX, 0, [sympy.I * a]), ValueError, "real"),
        (lambda c: c.append(gates.X, 0, when={0: 2}), ValueError, "at most 1"),
        (lambda c: c.append(gates.X, 0, when={1: 0}), ValueError, "out of range"),
        (lambda c: c.append(gates.X, 0, dit=0), ValueError, "channel"),
        (lambda c: c.measure(1, 0), ValueError, "too small"),
        (lambda c: c.append(gates.X, 3), ValueError, "discarded"),
        (lambda c: c.initialize(0), ValueError, "in use"),
        (lambda c: c.measure(0, discard=True, when={0: 1}), ValueError, "same wires"),
        (lambda c: c.insert(9, gates.X, 0), IndexError, "out of range"),
        (lambda c: c.__delitem__(2), IndexError, "out of range"),
        (lambda c: setattr(c, "global_phase", np.inf), ValueError, "finite"),
        (lambda c: c.kraus([1, 2]), ValueError, "1 free parameters"),
        (lambda c: c.kraus([np.nan]), ValueError, "NaN"),
        (lambda c: c.kraus([1j]), ValueError, "real"),
        (lambda c: c.bind({"q": 1}), ValueError, "no parameter"),
        (lambda c: c.inverse(), ValueError, "unitary"),
        (lambda c: Circuit([2, 1]), ValueError, "radix"),
        (lambda c: Circuit(10**9), ValueError, "at most"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, kind, message):
    circuit = Circuit([2, 3, 2, 2], dits=1)
    circuit.append(gates.RX, 0)
    circuit.discard(3)
    before = circuit.copy()
    with pytest.raises(kind, match=message) as refusal:
        edit(circuit)
    assert isinstance(refusal.value, tnvm.TnvmError)
    assert circuit == before


@pytest.mark.parametrize("seed", range(5))
def test_operations_rebuild_their_circuit(seed):
    source = oracle.random_dynamic_circuit(np.random.default_rng(seed))
    forwards, backwards = (Circuit(source.radices, source.dits) for _ in range(2))
    for operation in source:
        forwards.append(operation)
    for operation in source[::-1]:
        backwards.insert(0, operation)
    assert forwards == source
    assert list(backwards) == list(source)


def test_replacing_an_operation_keeps_the_order_of_x():
    circuit = oracle.circuit_of(2, (gates.RX, 0, ["a"]), (gates.RY, 1, ["b"]), (gates.RZ, 0, ["c"]))
    circuit.unitary([1, 2, 3])
    circuit[0] = circuit[0]._replace(gate=gates.RZZ, wires=(0, 1))
    circuit[-2] = tnvm.Operation(gates.P, (0,))
    assert [parameter.name for parameter in circuit.parameters] == ["a", "c", None]
    expected = oracle.circuit_of(2, (gates.RZZ, (0, 1), [1]), (gates.P, 0, [3]), (gates.RZ, 0, [2]))
    assert np.allclose(circuit.unitary([1, 2, 3]), oracle.unitary(expected, []))


def test_a_refused_replacement_changes_nothing():
    circuit, other = Circuit(2), Circuit(2)
    circuit.initialize(1)
    circuit.append(gates.CRX, (0, 1))
    circuit.append(gates.H, 1)
    other.discard(1)
    before = circuit.copy()
    for position, operation, message in [
        (1, other[0], "discarded"),
        (1, circuit[0], "in use"),
        (1, tnvm.Operation(gates.X, (2,)), "out of range"),
        (3, circuit[1], "out of range"),
        (1, gates.X, "Operation"),
        (slice(1), circuit[1], "integer"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            circuit[position] = operation
        assert circuit == before
    circuit[0], circuit[2] = circuit[0], other[0]
    assert circuit.kraus([0.3]).shape == (2, 2, 2)
    with pytest.raises(TypeError, match="alone"):
        circuit.append(circuit[1], (0, 1))


def test_adding_circuits(rng):
    first = oracle.circuit_of(2, (gates.RX, 0), (gates.CRY, (0, 1), ["a"]), phase=0.2)
    second = oracle.circuit_of(2, (gates.RZZ, (1, 0), ["a"]), (gates.RY, 1), phase=0.3)
    expected = oracle.unitary(second, [2, 3]) @ oracle.unitary(first, [1, 2])
    assert np.allclose((first + second).unitary([1, 2, 3]), expected)
    assert (len(first), len(second), (first + first).num_params) == (2, 2, 3)
    measuring = Circuit(2, 2, {"c": [0, 1]})
    measuring.measure(0, 1)
    assert (dict((first + measuring).registers), (measuring + first).dits) == (
        {"c": (0, 1)},
        (2, 2),
    )
    for other in Circuit(3), Circuit(2, [3]), Circuit(2, 2, {"c": [1]}):
        with pytest.raises(ValueError, match="same"):
            measuring + other
    with pytest.raises(TypeError):
        first + gates.CX


def test_binding_by_index_and_name():
    circuit = oracle.circuit_of(1, (gates.U3, 0, [None, "a", None]))
    bound = circuit.bind({0: 0.3, "a": 1.0})
    assert (bound[0].params[:2], bound.parameters) == ((0.3, 1.0), circuit.parameters[2:])
    for bad, message in ({3: 0}, "no parameter 3"), ({1: 0, "a": 1}, "same parameter"):
        with pytest.raises(ValueError, match=message):
            circuit.bind(bad)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("-a", -0.3), ("pi", np.pi), ("π", np.pi), ("-np.pi/2", -np.pi / 2), ("2*a", 0.6)],
        *[("a + 1", 1.3), ("a-b", -0.4), ("pi-a", np.pi - 0.3), ("sin(a)", np.sin(0.3))],
        *[("2", 2), ("1e-3", 1e-3), ("0.5", 0.5), ("a**2 - a^3", 0.063), ("(b)", 0.7)],
        *[("-θ[0] / lambda", -1.1 / 1.3), ("e * i", 1.7 * 1.9)],
    ],
)
def test_text_that_reads_as_arithmetic_is_worked_out(text, value):
    circuit = oracle.circuit_of(1, (gates.RZ, 0, ["a"]), (gates.RZ, 0, [text]))
    values = {"a": 0.3, "b": 0.7, "θ[0]": 1.1, "lambda": 1.3, "e": 1.7, "i": 1.9}
    bound = circuit.bind([values[parameter.name] for parameter in circuit.parameters])
    assert bound[1].params == (pytest.approx(value, abs=1e-15),)


@pytest.mark.parametrize("text", ["2pi", "a +", "2*f(a)", "1/0", "sqrt(-1)", "a*b[0] c", "9^9^9"])
def test_arithmetic_that_cannot_be_worked_out_is_refused(text):
    with pytest.raises(tnvm.TnvmError, match=r"reads as arithmetic|must be real"):
        oracle.circuit_of(1, (gates.RZ, 0, [text]))


def test_other_text_is_a_name(tmp_path):
    names = ["a", "a1", "θ[0]", "layer-1", "pin", "θ 2", "2a", "e", "f(x)", r"$\beta^2$", "w.k"]
    circuit = oracle.circuit_of(1, *[(gates.RZ, 0, [name]) for name in names])
    circuit.append(gates.RZ, 0, [sympy.Symbol("-a")])
    tnvm.save(circuit, tmp_path / "c.json")
    assert [p.name for p in tnvm.load(tmp_path / "c.json").parameters] == [*names, "-a"]
