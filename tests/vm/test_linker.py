"""The linker: reuse, refusals, and numbers as data."""

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose, assert_array_equal

import tnvm
from tnvm import gates, linking
from tnvm.bytecode.program import CONSTANT
from tnvm.compiler.fragments import FORWARD, FRAME, PARTIALS, REVERSE, VALUE, Scheme
from tnvm.errors import BytecodeError
from tnvm.expr import native
from tnvm.fit.editing import ANSATZ, EDITOR, borrow_editor, insert, read, remove
from tnvm.fit.solvers.choice import chosen_pool
from tnvm.fit.targets import as_target
from tnvm.vm import link
from tnvm.vm.jit import entry
from tnvm.vm.linker import Linker
from tnvm.vm.machine import Machine
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import INT, call, ints, point
from tnvm.vm.words import INSTRUCTION

CANARY, MARGIN = 0x5A5A5A5A, 256


def results(machine, x, cotangent):
    linker = machine.loaded
    kind, listing = linker.head.scheme.kind, str(linker.program).splitlines()[1:]  # less its size
    machine.run("value", x)
    found = [machine.read("value"), linker.rows[: len(x)], listing]
    if kind is REVERSE:
        machine.planes("cotangent")[:] = cotangent
    if kind.section:
        machine.run(kind.section, x)
        stack = machine.arena[:, linker.places[kind.stack] :][:, : len(x) * linker.head.row_size]
        if kind is FRAME:
            rows = stack[0].view(np.float32).reshape(-1, 2 * linker.head.row_size)
            stack = rows[: linker.code.num_rows, : found[0].size]
        found.append(stack)
    return found


@pytest.mark.parametrize("kind", [VALUE, PARTIALS, REVERSE, FRAME, FORWARD])
def test_a_reused_linker_and_machine_give_what_fresh_ones_do(kind, rng):
    scheme, cotangent = Scheme(kind, (2, 3)), rng.normal(size=(2, 36))
    linker = Linker(linking.head_of(scheme), 64)
    linker.link((), 0)
    machine, growths = Machine(linker), []
    for length in 2, 9, 1, 0, 25, 3, 12, 0, 30, 5, 5, 1:
        circuit = oracle.random_circuit(rng, [2, 3], length) if length else tnvm.Circuit([2, 3])
        graph, x = circuit._graph(), oracle.angles(circuit, rng)
        growths.append(linking.link(linker, graph))
        if growths[-1]:
            machine.make_room()
        machine.run(CONSTANT)
        reused = results(machine, x, cotangent)
        fresh = results(Machine(linking.linked(graph, scheme)), x, cotangent)
        np.testing.assert_equal(reused, fresh)
        assert_allclose(reused[0], oracle.unitary(circuit, x), atol=1e-12)
    assert 1 < sum(growths) < len(growths) / 2


def a_structure(kind=FRAME):
    """Linked with exactly the room that it needs."""
    circuit = oracle.line(2, 2)
    circuit.append(gates.U3, 1, [0.3, None, None])
    circuit.append(tnvm.Gate.from_matrix(oracle.haar(4, 0)), (1, 0))
    return linking.linked(circuit._graph(), Scheme(kind, (2, 2)))


def guarded_link(linker):
    """The compiled linker's status. Its tables have their declared room, between canaries."""
    state, code, margins = linker.state, linker.code, []
    rooms = {
        (0, "words"): state.max_words * len(INSTRUCTION.fields),
        (0, "uses"): (state.max_gates + 1) * len(link.USE.fields),
        (0, "reads"): state.max_params,
        (0, "reaching"): state.num_wires,
        (0, "constant_gates"): link.SHARED_CONSTANT_GATES,
        **{(1, name): state.max_params for name in ("order", "rows")},
    }
    for (owner, name), size in rooms.items():
        padded = np.full(size + 2 * MARGIN, CANARY)
        point((state, code)[owner], **{name: padded[MARGIN:-MARGIN]})
        margins += padded[:MARGIN], padded[-MARGIN:]
    status = link.link[COMPLEX].call(state.address)
    assert (np.array(margins) == CANARY).all()
    assert (state.held["words"] == CANARY).all() == (status != link.LINKED)
    return status


def test_exactly_enough_room():
    assert guarded_link(a_structure()) == link.LINKED


def test_more_constant_gates_than_are_remembered(rng):
    circuit = tnvm.Circuit(1)
    for _ in range(link.SHARED_CONSTANT_GATES + 5):
        circuit.append(tnvm.Gate.from_matrix(oracle.haar(2, rng)), 0)
    assert guarded_link(linking.linked(circuit._graph(), Scheme(VALUE, (2,)))) == link.LINKED


@pytest.mark.parametrize(
    ("field", "status"),
    [
        *[(f"max_{what}", link.NO_ROOM) for what in "gates params words arena scratch".split()],
        ("num_parameters", link.MISFIT),
        ("num_constants", link.MISFIT),
    ],
)
def test_one_too_few(field, status):
    linker = a_structure()
    assert getattr(linker.state, field) > 0
    setattr(linker.state, field, getattr(linker.state, field) - 1)
    assert guarded_link(linker) == status


@pytest.mark.parametrize("position", [0, -1])
@pytest.mark.parametrize("place", [-1, 20, 1 << 40])
def test_a_parameter_out_of_range(position, place):
    linker = a_structure()
    assert linker.code.num_params == 20
    linker.parameters[position] = place
    assert guarded_link(linker) == link.MISFIT


def test_a_fragment_of_another_scheme():
    linker, other = a_structure(), a_structure(FORWARD)
    for stranger in other.fragments[-1], linker.head:
        point(linker.state, fragments=ints([f.address for f in (*linker.fragments[:-1], stranger)]))
        assert guarded_link(linker) == link.MISFIT


def test_a_linker_serves_on_after_a_refusal():
    linker = a_structure()
    listing, fragments = str(linker.program), linker.fragments
    for count, constants in (19, [0.3]), (21, [0.3]), (20, []):
        with pytest.raises(BytecodeError, match="do not agree"):
            linker.link(fragments, count, range(20), constants)
    linker.link(fragments, 20, range(20), [0.3])
    assert str(linker.program) == listing


G, T = sympy.symbols("g t")
VARIED = {
    "fixed angles": lambda c, j: c.append(gates.U3, 0, [j, None, -2 * j]),
    "affine coefficients": lambda c, j: c.append(gates.RY, 0, [j * G - T / j + j]),
    "other coefficients": lambda c, j: c.append(gates.RZZ, (0, 1), [j * G * T]),
    "global phase": lambda c, j: setattr(c, "global_phase", j),
}


@pytest.mark.parametrize("vary", VARIED.values(), ids=VARIED)
def test_numbers_are_data(vary, rng):
    seen = []
    for number in rng.uniform(-3, 3, 8).tolist():
        circuit = oracle.line(2, 1)
        vary(circuit, number)
        x, vm = oracle.angles(circuit, rng), tnvm.compile(circuit)
        assert_allclose(vm.value_and_grad(x)[0], oracle.unitary(circuit, x), atol=1e-12)
        seen.append((str(vm.program), vm._loaded.fragments, set(native._loaded)))
        assert seen[-1] == seen[0]


def test_runs_of_fixed_gates_are_multiplied_out_once(rng):
    listings = set()
    for _ in range(2):
        run, circuit = oracle.line(3, 10), tnvm.Circuit(3)
        for _ in range(2):
            circuit.append(run.bind(oracle.angles(run, rng)), range(3))
            circuit.append(gates.RY, 1)
        vm = tnvm.compile(circuit, tnvm.FUNCTION)
        assert_allclose(vm.value([1, 2]), oracle.unitary(circuit, [1, 2]), atol=1e-12)
        assert len(vm.program.sections["value"]) == 7  # a Fill, two Writes and four Applies
        listings.add(str(vm.program))
    assert len(listings) == 1


def test_compiled_code_edits_a_structure_and_descends(rng):
    @entry(INT, EDITOR, ANSATZ, INT, INT, for_python=True)
    def edit(editor, draft, position, choice):
        if choice < 0:
            remove(editor, draft, position)
        elif not insert(editor, draft, position, choice):
            return 0
        call(editor.refit, editor, draft)
        return 1

    library = [
        (gates.U3, (0,)),
        (gates.givens(3, 0, 2), (1,)),
        (gates.shift(3).controlled(), (0, 1)),
    ]
    circuit, target = tnvm.Circuit([2, 3]), oracle.haar(6, rng)
    pieces = [((gate._part, wires),) for gate, wires in library]
    steps, refusals = [], 0
    with borrow_editor(as_target(circuit, target), 1e-8, pieces, 8, 24) as editor:
        draft = editor.new_ansatz()
        for _ in range(60):
            choice = int(rng.integers(-1, 3) if steps else 0)
            position = int(rng.integers(len(steps) + (choice >= 0)))
            if not edit[COMPLEX].call(editor.state.address, draft.address, position, choice):
                assert len(steps) == 8
                refusals += 1
                continue
            steps[position : position + (choice < 0)] = [library[choice]] * (choice >= 0)
            del circuit[:]
            for step in steps:
                circuit.append(*step)
            _, x, cost, _ = read(draft)
            assert cost == pytest.approx(oracle.cost(target, oracle.unitary(circuit, x)), abs=1e-12)
    assert refusals


@pytest.mark.parametrize("is_state", [False, True])
@pytest.mark.parametrize("method", ["lm", "lbfgs", "sweep"])
def test_a_seeded_fit_does_not_depend_on_earlier_ones(method, is_state, rng):
    def problem(circuit):
        unitary = oracle.haar(4, rng)
        return circuit, unitary[:, 0] if is_state else unitary

    def fit(circuit, target):
        result = tnvm.instantiate(circuit, target, starts=5, seed=1, method=method)
        return [*result.params, result.cost, result.starts, result.iterations]

    def pool(circuit, target):
        return chosen_pool(as_target(circuit, target), method, None)

    first = problem(oracle.line(2, 2))
    pool(*first)._idle.clear()
    expected = fit(*first)
    for blocks, extra in (4, gates.RZ), (2, gates.U0), (3, gates.H), (2, gates.U3):
        circuit = oracle.line(2, blocks)
        circuit.insert(1, extra, 0)
        other = problem(circuit)
        assert pool(*other) is pool(*first)
        fit(*other)
        assert_array_equal(fit(*first), expected)
    assert len(pool(*first)._idle) == 1
