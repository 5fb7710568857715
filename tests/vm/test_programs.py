"""Every kind of program against the reference interpreter, and the reference against the oracle."""

import ctypes
import dataclasses
import functools
import itertools
import math

import numpy as np
import oracle
import pytest
import sympy
from numpy.testing import assert_allclose
from oracle import circuit_of

import tnvm
from tnvm import gates
from tnvm.bytecode.arguments import Point
from tnvm.bytecode.ops import Visit
from tnvm.bytecode.program import CONSTANT
from tnvm.bytecode.reference import interpret
from tnvm.bytecode.verify import verify
from tnvm.compiler import fitting, matrices, tiles
from tnvm.compiler.fragments import (
    BY_OPERATOR,
    FORWARD,
    FRAME,
    PARTIALS,
    REVERSE,
    SWEEP,
    VALUE,
    Scheme,
)
from tnvm.compiler.fusion import FusedBlock, fuse
from tnvm.compiler.observables import Hermitian
from tnvm.compiler.reverse import REVERSE_PASSES
from tnvm.compiler.staging import stage_steps, stage_terms, state_steps
from tnvm.devices.cpu import CpuState
from tnvm.linking import linked, suits_lanes
from tnvm.observables.observable import as_terms
from tnvm.support.checks import COMPLEX64, COMPLEX128
from tnvm.vm.executable import Executable
from tnvm.vm.kernels.write import VISIT
from tnvm.vm.link import SHARED_CONSTANT_GATES
from tnvm.vm.machine import Machine
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, SINGLE, SINGLE_LANES
from tnvm.vm.pointers import WORD, address_of
from tnvm.vm.words import INSTRUCTION

A, B = sympy.symbols("a b")
ROUNDING = {COMPLEX128: 1e-11, COMPLEX64: 2e-4}
DIFFERENCING = 1e-7


def many_constants(rng):
    """More than the linker remembers, and then each of them again."""
    count = SHARED_CONSTANT_GATES + 3
    steps = [(tnvm.Gate.from_matrix(oracle.haar(2, rng)), k % 2) for k in range(count)]
    apart = [step for fixed in steps * 2 for step in (fixed, (gates.CRY, (0, 1), ["a"]))]
    return circuit_of(2, *apart, (gates.U3, 1))


def fixed_runs(rng):
    circuit = circuit_of([2, 2, 2], phase=0.3)
    for length in 20, 3, 8:
        run = oracle.random_circuit(rng, circuit.radices, length)
        circuit.append(run.bind(oracle.angles(run, rng)), range(3))
        circuit.append(gates.RY, 2)
    return circuit


def deep_pairs(rng):
    """Runs of gates on one pair of wires, long enough to be fused."""
    circuit = tnvm.Circuit([2, 2, 3, 2, 2])
    for wires in (0, 1), (4, 1), (2, 3):
        radices = [circuit.radices[wire] for wire in wires]
        circuit.append(oracle.random_circuit(rng, radices, 6), wires)
        circuit.append(gates.U3, wires[1], [None, A * B, 0.3])
    return circuit


CIRCUITS = {
    **{f"random {seed}": oracle.random_circuit for seed in range(8)},
    "template": lambda _: oracle.line(3, 2),
    "no gates": lambda _: tnvm.Circuit([3, 2]),
    "only a phase": lambda _: circuit_of(1, phase=0.7),
    "no parameters": lambda _: circuit_of(2, (gates.RX, 1, [0.4]), (gates.CX, (1, 0)), phase=-1),
    "unused": lambda _: circuit_of(1, (gates.U0, 0), (gates.U3, 0), (gates.U0, 0), (gates.RY, 0)),
    "twice in a gate": lambda _: circuit_of(
        2, (gates.U3, 1, ["a", "a", None]), (gates.RY.kron(gates.RZ), (1, 0), ["b", "b"])
    ),
    "out of order": lambda _: circuit_of(
        2, (gates.RY, 0, [2 * A - B + 1]), (gates.RXX, (0, 1)), (gates.U3, 1, ["b", 0.5, "a"])
    ),
    "not affine": lambda _: circuit_of(
        2, (gates.U3, 0, [None, A * B, 0.3]), (gates.RZZ, (1, 0), [0.7 * A * B]), (gates.RX, 1, [B])
    ),
    "many factors": lambda _: circuit_of(
        [3, 2], (gates.unitary([3]), 0), (gates.U3.controlled([3], [[0, 2]]), (0, 1))
    ),
    "many constants": many_constants,
    "fixed runs": fixed_runs,
}
WIDE = {
    "deep pairs": deep_pairs,
    "wide line": lambda _: oracle.line(6, 4),
    **{f"wide {k}": lambda rng: oracle.random_circuit(rng, [2, 3, 2, 2, 2], 14) for k in range(2)},
}


@functools.cache
def example(name):
    """A circuit, a point, and by the oracle the unitary and its derivatives there."""
    rng = np.random.default_rng([*name.encode()])
    circuit = (CIRCUITS | WIDE)[name](rng)
    x = oracle.angles(circuit, rng)
    unitary = functools.partial(oracle.unitary, circuit)
    return circuit, x, unitary(x), oracle.finite_differences(unitary, x)


def gaussian(shape, rng):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / math.sqrt(math.prod(shape))


def pulled_back(partials, cotangent):
    return np.array([np.vdot(cotangent, partial).real for partial in partials])


def only(program, *sections):
    kept = {name: program.sections[name] for name in (CONSTANT, *sections)}
    return dataclasses.replace(program, sections=kept)


def visits_of(program):
    return [i.op for i in program.sections.get("sweep", ()) if isinstance(i.op, Visit)]


def record_at(address, layout):
    words = (ctypes.c_int64 * len(layout.fields)).from_address(address)
    return dict(zip(layout.fields, words, strict=True))


def environments(machine, visits):
    """Take a paused sweep to its end, as a solver that moves nothing would."""
    for op in visits:
        paused = machine.state.stopped
        visit = record_at(paused, INSTRUCTION)
        real, imag = machine.arena[:, visit["left"] :][:, : op.sizes[1]]
        yield from real + 1j * imag
        gate = record_at(visit["table"], VISIT)
        write = INSTRUCTION.array([visit | {"kernel": gate["kernel"], "table": gate["table"]}, {}])
        machine._interpret(machine.state.address, address_of(write))
        machine._interpret(machine.state.address, paused + WORD * len(INSTRUCTION.fields))
    assert not record_at(machine.state.stopped, INSTRUCTION)["table"]


def read(machine, name):
    """A port, which may be a stack of rows."""
    port, start = machine.loaded.ports[name], machine.loaded.places[name]
    planes = machine.arena[:, start + port.offsets[:, None] + np.arange(math.prod(port.shape))]
    planes[:, port.offsets < 0] = 0
    values = planes[0].astype(machine.loaded.numbers.dtype)
    values.imag = planes[1]
    return values.reshape(port.full_shape + machine.arena.shape[2:])


def check_machine(loaded, x, port, **inputs):
    """The reference's value and `port` at x, once a machine has given the same in every lane."""
    program, numbers, machine = loaded.program, loaded.numbers, Machine(loaded)
    verify(program)
    assert len(str(program).splitlines()) > sum(map(len, program.sections.values()))
    points, found = [x + 0.3 * lane for lane in range(numbers.lanes)], {}
    for run_points in np.add(points, 1), points:  # the first run leaves its rubbish behind
        for name, values in inputs.items():
            machine.write(name, values)
        angles = oracle.angles_for(numbers, run_points)
        machine.run("value", angles)
        found["value"] = machine.read("value")
        for section in [*program.sections][2:]:
            machine.run(section, angles)
        if port == "visits":
            found[port] = np.array([*environments(machine, visits_of(program))])
        elif port:
            found[port] = read(machine, port)
    padding = {port: 0} if port == "jacobian" else {}  # of each row, which nothing need write
    for lane, point in reversed([*enumerate(points)]):
        defined = {"visits": np.empty(0)} | interpret(program, point, **inputs, **padding)
        defined["value"] = interpret(only(program, "value"), point, **inputs)["value"]
        for name, array in found.items():
            pair = [array[..., lane] if numbers.has_lanes else array, defined[name]]
            if name == "jacobian":
                pair = [unpacked(rows, loaded) for rows in pair]
            rounding = ROUNDING[COMPLEX64 if name == "jacobian" else numbers.dtype]
            assert_allclose(*pair, atol=rounding, equal_nan=False, err_msg=f"{name}, lane {lane}")
    return defined["value"], defined.get(port)


def unpacked(rows, linker):
    floats = rows.real.astype(linker.numbers.real, order="C").view(np.float32)
    return floats[: linker.code.num_rows, : math.prod(linker.ports["value"].shape)]


def gradient_by_visits(program, x, visited):
    """Each gate's environment, times the derivatives of its matrix."""
    gradient = np.zeros(len(x))
    for op in visits_of(program):
        environment, visited = np.split(visited, [op.sizes[1]])
        jet = np.zeros(op.sizes[0], complex)
        op.reference(Point(x, program.constants), jet, environment)
        gradient[[*op.parameters]] += pulled_back(jet.reshape(-1, op.sizes[1])[1:], environment)
    return gradient


def check_program(loaded, name, port, rng):
    _, x, value, partials = example(name)
    inputs = {}
    if "inputs" in loaded.ports:
        inputs["inputs"] = oracle.haar(len(value), rng)[:, : loaded.ports["inputs"].shape[1]]
        value, partials = value @ inputs["inputs"], partials @ inputs["inputs"]
    if port in ("gradient", "visits") and "cotangent" in loaded.ports:
        inputs["cotangent"] = gaussian(value.shape, rng)
        partials = pulled_back(partials, inputs["cotangent"])
    defined, derivatives = check_machine(loaded, x, port, **inputs)
    assert_allclose(defined, value, atol=1e-12)
    if port == "jacobian":
        tangents = value.conj().T @ partials[loaded.rows >= 0]
        tangents -= np.eye(len(value)) * tangents.trace(0, 1, 2)[:, None, None] / len(value)
        packed = (tangents.real + tangents.imag).reshape(-1, value.size)
        assert_allclose(unpacked(derivatives, loaded), packed, atol=1e-5)
    elif port == "visits":
        gradient = gradient_by_visits(loaded.program, x, derivatives)
        assert_allclose(gradient, partials, atol=DIFFERENCING)
    elif port:
        derivatives = derivatives.real if "cotangent" in inputs else derivatives
        assert_allclose(derivatives, partials, atol=DIFFERENCING)


# The kind, the port of its derivatives, the numbers it serves, and the columns of its inputs.
LINKED = {
    "value": (VALUE, None, [COMPLEX, SINGLE, COMPLEX_LANES], lambda dim: [None, 1]),
    "partials": (PARTIALS, "gradient", [COMPLEX, SINGLE], lambda dim: [None]),
    "reverse": (REVERSE, "gradient", [COMPLEX, SINGLE, COMPLEX_LANES], lambda dim: [None, 2]),
    "by operator": (BY_OPERATOR, "gradient", [COMPLEX_LANES], lambda dim: [None]),
    "sweep": (SWEEP, "visits", [COMPLEX], lambda dim: [None, 1]),
    "frame, packed": (FRAME, "jacobian", [COMPLEX, SINGLE_LANES], lambda dim: [None, dim]),
    "forward": (FORWARD, "tangents", [COMPLEX], lambda dim: [None, 1, 2]),
}


@pytest.mark.parametrize("name", CIRCUITS)
@pytest.mark.parametrize("kind", LINKED)
def test_linked_programs(kind, name, rng):
    (kind, port, all_numbers, widths), circuit = LINKED[kind], example(name)[0]
    graph = circuit._graph()
    for (dtype, has_lanes), columns in itertools.product(all_numbers, widths(graph.shape[0])):
        if not has_lanes or suits_lanes(graph):
            scheme = Scheme(kind, circuit.radices, columns, dtype, has_lanes)
            check_program(linked(graph, scheme), name, port, rng)


@pytest.mark.parametrize("name", [*WIDE, "no gates", "no parameters", "unused", "twice in a gate"])
@pytest.mark.parametrize(
    ("plan", "port"),
    [
        (fitting.gradient_program, "gradient"),
        (fitting.jacobian_program, "tangents"),
        (fitting.sweep_program, "visits"),
    ],
)
def test_planned_programs(plan, port, name, rng):
    for columns in None, 2:
        check_program(Executable(plan(example(name)[0]._graph(), columns)), name, port, rng)


def test_the_examples_reach_blocks_and_lanes():
    chain = example("deep pairs")[0]._graph().body
    steps = fuse(chain.factors, chain.radices, REVERSE_PASSES * chain.dim**2)
    assert any(isinstance(step, FusedBlock) and not step.is_constant for step in steps)
    named = [name for name in CIRCUITS if "random" not in name]
    assert all(suits_lanes(example(name)[0]._graph()) for name in named)


@pytest.mark.parametrize("name", [*WIDE, *CIRCUITS])
def test_matrices_and_the_chain_rule(name, rng):
    circuit, x, value, partials = example(name)
    radices, cotangent = circuit.radices, gaussian(value.shape, rng)
    steps = fuse(circuit._graph().body.factors, radices, 1 << 20)
    program, starts = matrices.matrices_program(steps, radices, len(x))
    rule, places = matrices.chain_rule_program(steps, radices, len(x))

    def run(program, section, port, x, **inputs):
        machine, defined = Machine(Executable(program)), interpret(program, x, **inputs)[port]
        for given in inputs.items():
            machine.write(*given)
        machine.run(section, x)
        assert_allclose(machine.read(port), defined, atol=1e-11, equal_nan=False)
        return defined

    # A device's part: apply the steps, and then go back through them for their environments.
    flat = run(program, "value", "matrices", x) if steps else None
    ket, undone = np.eye(len(value), dtype=complex), []
    for step, start in zip(steps, starts, strict=True):
        matrix = np.eye(math.prod(radices[wire] for wire in step.wires), dtype=complex)
        levels = getattr(step, "levels", None) or range(len(matrix))
        active = np.ix_(levels, levels)
        matrix[active] = flat[start:][: len(levels) ** 2].reshape(len(levels), -1)
        undone.append((step.wires, active, matrix.conj().T, ket))
        ket = oracle.on_wires(matrix, step.wires, radices, ket)
    assert_allclose(ket, value, atol=1e-12)
    bra, given = cotangent, np.zeros(rule.ports["environments"].shape, complex)
    for position, (wires, active, inverse, ket) in reversed([*enumerate(undone)]):
        if position in places:
            left, right = (
                np.moveaxis(t.reshape(*radices, -1), wires, range(len(wires))) for t in (bra, ket)
            )
            environment = left.reshape(len(inverse), -1) @ right.reshape(len(inverse), -1).conj().T
            given[places[position] :][: active[0].size ** 2] = environment[active].ravel()
        bra = oracle.on_wires(inverse, wires, radices, bra)
    gradient = run(rule, "reverse", "gradient", x, environments=given)[:-1]
    assert_allclose(gradient.real, pulled_back(partials, cotangent), atol=DIFFERENCING)


def on_tiles(program, number, stage, radices, x, **states):
    """One stage by the reference, in place on each tile of the states. Returns the sums."""
    inside, sums = (*stage.active, *stage.passive), 0
    outside = [wire for wire in range(len(radices)) if wire not in inside]
    views = {name: s.reshape(radices).transpose(*outside, *inside) for name, s in states.items()}
    levels = [[stage.fixed[w]] if w in stage.fixed else range(radices[w]) for w in outside]
    for corner in itertools.product(*levels):
        given = {
            name: np.resize(view[corner], program.ports[name].shape) for name, view in views.items()
        }
        results = interpret(only(program, str(number)), x, sums=0, **given)
        for name, view in views.items():
            view[corner] = np.resize(results[name], view[corner].shape)
        sums += results["sums"].real
    return sums


@pytest.mark.parametrize("radices", [(2, 2), (2, 3, 2), (2, 3, 2, 2, 4, 2), (2,) * 15], ids=str)
def test_tiled_programs(radices, rng):
    circuit, controls = oracle.random_circuit(rng, radices, 12), radices[1:6]
    circuit.append(gates.RY.controlled(controls), [*range(1, 1 + len(controls)), 0], [A * B])
    circuit.append(gates.U3, 0, ["a", None, "a"])
    graph, x, start = circuit._graph(), oracle.angles(circuit, rng), gaussian(radices, rng).ravel()
    strings = ["".join(rng.choice([*"IXYZ"]) if r == 2 else "I" for r in radices) for _ in range(4)]
    terms = dict(zip(strings, rng.normal(size=4), strict=True))
    observable = Hermitian(radices, as_terms(terms, radices, range(len(radices))))

    def observed(state):
        def times(state, wire, letter):
            return oracle.on_wires(oracle.pauli_matrix({letter: 1}), [wire], radices, state)

        total = 0
        for string, weight in terms.items():
            product = state
            for wire, letter in enumerate(string):
                product = product if letter == "I" else times(product, wire, letter)
            total = total + weight * product
        return total

    stages, state = stage_steps(state_steps(graph), radices), start.copy()
    assert any(stage.fixed for stage in stages) == (len(radices) == 6)  # too wide for a tile
    program = tiles.evolution_program(stages, radices, len(x), COMPLEX128)
    for number, stage in enumerate(stages):
        on_tiles(program, number, stage, radices, x, state=state)
    assert_allclose(state, oracle.applied(circuit, x, start), atol=1e-12)

    groups, product, energy = stage_terms(observable, is_mean=False), 0, 0
    program = tiles.observable_program(groups, radices, COMPLEX128)
    for number, stage in enumerate(groups):
        other = np.zeros_like(state)
        energy += on_tiles(program, number, stage, radices, x, state=state, other=other)[0]
        product = product + other
    assert_allclose(product, observed(state), atol=1e-12)
    assert_allclose(energy, np.vdot(state, product).real, atol=1e-12)

    program, sums = tiles.adjoint_program(stages, radices, len(x), COMPLEX128), 0
    rewound = {"state": state.copy(), "other": product.copy()}
    for number, stage in reversed([*enumerate(stages)]):
        sums += on_tiles(program, number, stage, radices, x, **rewound)
    partials = oracle.finite_differences(lambda x: oracle.applied(circuit, x, start), x)
    assert_allclose(sums[:-1], pulled_back(partials, product), atol=1e-9)
    assert_allclose(rewound["state"], start, atol=1e-12)

    for dtype, rounding in (COMPLEX128, 1e-12), (COMPLEX64, 2e-6):
        device = CpuState(radices, dtype, 1)
        device.reset(start)
        device.evolve(graph, x)
        found = device.read(), *device.times(observable)
        found += device.adjoint_gradient(graph, x, [(1, observable)])[1:]
        for pair in zip(found, (state, energy, product, 2 * sums[:-1]), strict=True):
            assert_allclose(*pair, atol=rounding, rtol=rounding)


def check_batch(circuit, points, rng):
    target = oracle.haar(math.prod(circuit.radices), rng)
    values = [oracle.unitary(circuit, x) for x in points]
    assert_allclose(tnvm.compile(circuit, tnvm.FUNCTION).value(points), values, atol=1e-12)
    for goal, columns in (target, slice(None)), (target[:, 0], 0):
        objective = tnvm.Objective(circuit, goal)
        costs, gradients = objective.value_and_grad(points)
        assert_allclose(costs, [oracle.cost(goal, v[:, columns]) for v in values], atol=1e-12)
        assert_allclose(objective.value(points), costs, atol=1e-14)
        assert_allclose(gradients, [objective.value_and_grad(x)[1] for x in points], atol=1e-10)
    return lambda x: oracle.cost(goal, oracle.unitary(circuit, x)[:, 0]), gradients


@pytest.mark.parametrize("name", CIRCUITS)
def test_batches(name, rng):
    circuit = example(name)[0]
    points = rng.uniform(-4, 4, (33 + len(name) % 3, circuit.num_params))
    cost, gradients = check_batch(circuit, points, rng)
    assert_allclose(gradients[-1], oracle.finite_differences(cost, points[-1]), atol=DIFFERENCING)


def test_a_batch_of_gates_that_have_no_lanes(rng):
    circuit = circuit_of(1, (gates.RY, 0, [sympy.sqrt(A)]), (gates.RX, 0))
    assert not suits_lanes(circuit._graph())
    points = rng.uniform(0.5, 4, (35, 2))
    cost, gradients = check_batch(circuit, points, rng)
    assert_allclose(gradients[-1], oracle.finite_differences(cost, points[-1]), atol=DIFFERENCING)


def test_huge_angles_in_some_lanes(rng):
    circuit = circuit_of(2, (gates.RY, 0), (gates.RXX, (0, 1)), (gates.P, 1))
    points = rng.uniform(-4, 4, (37, 3)) * 10.0 ** rng.choice([0, 0, 0, 5, 9, 17, 300], (37, 3))
    check_batch(circuit, points, rng)


@pytest.mark.parametrize("row", [0, 13, 34])
@pytest.mark.parametrize(
    ("angle", "bad", "complaint"),
    [(A * B, 1e200, "undefined"), (A * B, np.nan, "finite"), (sympy.sqrt(A), -1, "undefined")],
)
def test_one_undefined_point_in_a_batch(angle, bad, complaint, row):
    circuit = circuit_of(1, (gates.RY, 0, [angle]))
    good = np.ones((35, circuit.num_params))
    points, objective = good.copy(), tnvm.Objective(circuit, np.eye(2))
    points[row] = bad
    for method in tnvm.compile(circuit).value, objective.value, objective.value_and_grad:
        with pytest.raises(tnvm.TnvmError, match=complaint):
            method(points)
        method(good)


def dropped(circuit):
    return linked(circuit._graph(), Scheme(FRAME, circuit.radices)).rows < 0


def assert_no_rank_is_lost(circuit, rng):
    x = oracle.angles(circuit, rng)
    jacobian = tnvm.Objective(circuit, circuit.unitary(x)).jacobian(x)
    kept = jacobian[:, ~dropped(circuit)]
    assert np.linalg.matrix_rank(kept, 1e-9) == np.linalg.matrix_rank(jacobian, 1e-9)
    return kept


@pytest.mark.parametrize("seed", range(20))
def test_dropped_gauge_directions_lose_no_rank(seed):
    rng, circuit = np.random.default_rng(seed), tnvm.Circuit(2)
    choices = [gates.U3, gates.RZ, gates.RX, gates.P, gates.T, gates.CX, gates.CZ, gates.RZZ]
    for gate in (choices[k] for k in rng.integers(len(choices), size=8)):
        values = rng.choice([None] * 8 + ["a", 0.5], gate.num_params) if seed % 2 else None
        circuit.append(gate, rng.permutation(2)[: len(gate.radices)], values)
    assert_no_rank_is_lost(circuit, rng)


def test_a_parameter_with_two_uses_stands_in_for_no_other(rng):
    assert_no_rank_is_lost(circuit_of(1, (gates.U3, 0, [A, B, -B]), (gates.RZ, 0)), rng)
    assert_no_rank_is_lost(circuit_of(1, (gates.RZ, 0), (gates.U3, 0, [A, B, A])), rng)
    shared = circuit_of(1, (gates.RZ, 0, [A]), (gates.RZ, 0), (gates.RY, 0, [A]))
    assert_no_rank_is_lost(shared, rng)


def test_a_weak_parameter_stands_in_for_no_other(rng):
    weak = tnvm.Gate.from_qgl("Weak(t) { [[1, 0], [0, e^(i*0.0001*t)]] }")
    kept = assert_no_rank_is_lost(circuit_of(1, (weak, 0), (gates.U3, 0)), rng)
    assert np.linalg.matrix_rank(kept, 1e-3) == 3


def test_each_cx_makes_one_parameter_redundant():
    assert dropped(oracle.line(3, 8)).sum() == 8


def test_the_program_of_means(rng):
    """A state and a density matrix at once, on the reference interpreter."""
    circuit = tnvm.Circuit(40)
    for wire in range(40):
        circuit.append(gates.U3, wire)
    circuit.append(tnvm.channels.amplitude_damping, 39)
    f = tnvm.Expectation(circuit, [tnvm.Observable([(1, "X", 0), (k, "Y", 39)]) for k in (2, 3)])
    (joint,), x = f._evaluators, rng.uniform(0.2, 0.8, f.num_params)
    results = interpret(joint._program(True), x, weights=np.array([0.5, -2]))

    def expected(at):
        first, last = np.sin(at[0]) * np.cos(at[1]), np.sin(at[-4]) * np.sin(at[-3])
        return first + np.array([2, 3]) * last * np.sqrt(1 - at[-1])

    assert_allclose([results["means"], f(x)], [expected(x)] * 2, atol=1e-14)
    slopes = oracle.finite_differences(expected, x) @ [0.5, -2]
    assert_allclose([results["gradient"].real[:-1], f.vjp(x, [0.5, -2])], [slopes] * 2, atol=1e-8)
