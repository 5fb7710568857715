"""The verifier, and guard bands that show each kernel keeping to its own memory."""

import dataclasses
import itertools

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tnvm
from tnvm import gates
from tnvm.bytecode import ops, sums
from tnvm.bytecode.arguments import Mapped
from tnvm.bytecode.opcodes import OPCODES
from tnvm.bytecode.reference import interpret
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.layout import lay_out
from tnvm.errors import BytecodeError
from tnvm.expr.cache import JET
from tnvm.expr.waves import diagonal_of_waves
from tnvm.vm.executable import Executable
from tnvm.vm.kernels import ENCODERS
from tnvm.vm.machine import Machine
from tnvm.vm.numbers import ALL_NUMBERS, COMPLEX, SINGLE, SINGLE_LANES
from tnvm.vm.pointers import address_of, aligned_zeros

GUARD, MARK = 48, 12345.0


def sites(n):
    yield from (Site((n, d, 3), (1,)) for d in (1, 2, 3, 4, 5, 9))
    yield from (Site((2, 3, 2, n), (2, 0), levels) for levels in (None, (3, 1), (2,), (0, 3, 1)))


def sample_ops(n, overlay=2):
    tensor = gates.U3._factors[0].tensor
    yield ops.Write(tensor, (0, 1, 2), n % 4 - 1)
    yield ops.Write(tensor, (2, Mapped(0), Mapped(1, (0, 2))), n % 4 - 1)
    yield ops.Write(tensor, (1, 0, 1), n % 3)
    yield ops.Write(diagonal_of_waves([0.3, -1.1, 0.7][:n]), (Mapped(1, (0, 2)),), n % 4 - 1)
    yield from (ops.Read(n % 2, 2), ops.Read(n % 2, 1, True))
    rng, size = np.random.default_rng(n), 1 << n % 10
    yield sums.Sparse(
        sparse.random_array((n, 5), density=0.4, format="csr", dtype=complex, random_state=rng)
    )
    strings = (
        rng.integers(size, size=3).repeat(n),
        rng.integers(size, size=3 * n),
        rng.random(3 * n) / n,
    )
    yield from (kind(size, *strings) for kind in (sums.Paulis, sums.PauliMean))
    yield ops.Visit(tensor, (0, 1, 2), JET, 2)
    yield ops.Fill(n, 3, identity=n % 2 == 1)
    yield from (ops.FRPR((3, 2, n), order, n % 2 == 1) for order in ((1, 0, 2), (2, 0, 1)))
    yield from (ops.FRPR((size,), (0,), flag) for size in (n, 150 * n) for flag in (False, True))
    yield from (ops.FRPR((rows, n), (1, 0), n % 2 == 0) for rows in (2, 3, 4, n, 32, 67))
    yield from (ops.FRPR((n, 15, 5, 3), order, n > 7) for order in ((0, 1, 3, 2), (3, 1, 0, 2)))
    # Bits that leave the lanes, that stay in place there, and that stay out of order.
    orders = [np.random.default_rng([n, k]).permutation(10).tolist() for k in range(2)]
    for order in *orders, [*range(8), 9, 8], [9, *range(9)], [7, *range(1, 7), 0, 8, 9]:
        yield ops.FRPR((n % 4 + 1, *[2] * 9), tuple(order), n > 7)
    if n == 3:  # so many squares that their walk needs its outer table
        yield ops.FRPR((2,) * 15, tuple(range(15))[::-1])
    yield from (ops.Matmul(*sides) for sides in ((n, 3, 5), (5, 2, n), (n, 4, 3, True)))
    yield from (ops.Kron((2, 3), (2, n)), ops.Kron((n, 1), (2, 1)), ops.Kron((2, n), (1, 2)))
    yield from (ops.Kron((2, n), (3, columns)) for columns in (1, 2, 3))
    yield ops.Hadamard(n)
    yield from (ops.Trace((3, n, 3), ((0, 2),)), ops.Trace((2, 2, n), ((0, 1),)))
    yield from (ops.Trace((n, n), ((0, 1),)), ops.Trace((2, n, 3, 2, 7, 3), ((0, 3), (5, 2))))
    yield ops.Trace((n, 2, 9, 2, 3), ((1, 3),))
    for site in sites(n):
        yield from (ops.Apply(site), ops.Environment(site))
        yield from (ops.Apply(site, tuple(np.roll(range(site.dim), k).tolist())) for k in (0, 1))
    yield ops.Environment(Site((n,), ()))
    for d in (2, 3):
        yield ops.Partial(Site((d, n, d * n), (0,)), (1, None, 0))
        yield ops.Tangent(Site((d, n, d * n), (0,)), (1, None, 0), 2 * (d * n) ** 2, overlay)


def test_every_opcode_has_a_kernel_and_a_sample():
    assert list(ENCODERS) == list(OPCODES)
    assert {type(op) for op in sample_ops(1)} == set(OPCODES)


def guarded_machine(program, has_lanes=False):
    """A machine whose buffers lie apart, with marks between them and around its scratch."""
    ends = list(itertools.accumulate((size + GUARD for size in program.sizes), initial=GUARD))
    apart = dataclasses.replace(program, offsets=ends[:-1], arena_size=ends[-1])
    machine = Machine(Executable(apart, has_lanes=has_lanes))
    is_guard = np.ones(machine.arena.shape[1], bool)
    for start, size in zip(ends, program.sizes, strict=False):
        is_guard[start : start + size] = False
    machine.arena[:, is_guard] = MARK
    used = 2 * machine.loaded.scratch_size * machine.loaded.numbers.lanes
    scratch = aligned_zeros(used + 2 * GUARD, machine.arena.dtype)
    scratch[:] = MARK
    machine.state.scratch = address_of(scratch[GUARD:])

    def is_intact():
        bands = machine.arena[:, is_guard], scratch[:GUARD], scratch[-GUARD:]
        return all((band == MARK).all() for band in bands)

    return machine, is_intact


def operands_for(op, rng):
    inputs = {f"p{k}": rng.normal(size=4 * s).view(complex) for k, s in enumerate(op.sizes)}
    if getattr(op, "sources", None):
        inputs["p1"] *= np.tile(np.eye(op.site.dim)[list(op.sources)].ravel(), 2)
    if type(op) in (ops.Tangent, ops.Partial):  # they are defined for unitaries and their tangents
        gate, other = (oracle.haar(op.site.dim, rng) for _ in range(2))
        jet = [gate] + [gate @ (other - other.conj().T) * k for k in (1, 2, -1)]
        before, after = (oracle.haar(op.side, rng) for _ in range(2))
        frames = [before] if type(op) is ops.Tangent else [after.conj().T @ before, before, after]
        tiled = (np.tile(np.ravel(part), 2) for part in (jet, frames))
        inputs = dict(zip(inputs, [0 * inputs["p0"], *tiled], strict=True))
    return inputs


def serves(op, numbers):
    """A Visit pauses the run, so the tests of sweeps check it."""
    only = {ops.Tangent: (COMPLEX, SINGLE_LANES), ops.Partial: (COMPLEX, SINGLE), ops.Visit: ()}
    only[sums.PauliMean] = COMPLEX, SINGLE
    if getattr(op, "is_real", False):
        return not numbers.has_lanes
    return numbers in only.get(type(op), ALL_NUMBERS)


@pytest.mark.parametrize("numbers", ALL_NUMBERS, ids=["double", "single", "lanes", "single lanes"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 8, 9, 15, 17, 33])
def test_kernels_match_their_definitions_and_keep_within_bounds(n, numbers, rng):
    samples = sample_ops(n, numbers.dtype.itemsize // 8)
    for op, (iterations, accumulate) in itertools.product(
        samples, [(1, False), (2, False), (2, True)]
    ):
        if (accumulate and not op.can_accumulate) or not serves(op, numbers):
            continue
        builder = Builder(3)
        builder.coefficients = [0.5, 1.0, 2.0, -1.0]
        builder.begin("only")
        refs = [builder.port(f"p{k}", (2 * size,)) for k, size in enumerate(op.sizes)]
        builder.emit(op, *refs, loops=((2, *op.sizes),) * (iterations - 1), accumulate=accumulate)
        program = lay_out(builder, numbers.dtype)
        # The first and the last lane each get numbers of their own.
        points = [(rng.normal(size=3), operands_for(op, rng)) for _ in range(1 + numbers.has_lanes)]
        spread = [points[0]] * (numbers.lanes - 1) + [points[-1]]
        machine, is_intact = guarded_machine(program, numbers.has_lanes)
        for name in program.ports:
            machine.write(name, oracle.in_lanes([inputs[name] for _, inputs in spread]))
        machine.run("only", oracle.angles_for(numbers, [x for x, _ in spread]))
        assert is_intact(), op
        is_packed = type(op) is ops.Tangent
        for lane, (x, inputs) in zip((0, -1), points, strict=False):
            for name, expected in interpret(program, x, **inputs).items():
                found = machine.read(name).reshape(len(expected), -1)[:, lane]
                if is_packed and name == "p0":
                    found, expected = op.unpacked(found), op.unpacked(expected)
                exact = numbers.dtype == np.complex128 and not is_packed
                assert_allclose(found, expected, atol=1e-12 if exact else 2e-4, err_msg=repr(op))


def mutated(value, rng):
    """`value` with one number in it changed."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return int(rng.choice([value + 1, value - 1, 2 * value, 0, -1, value + 16, 1 << 40]))
    if isinstance(value, tuple) and value:
        k = rng.integers(len(value))
        items = [
            *value[:k],
            *([mutated(value[k], rng)] if rng.random() < 0.9 else []),
            *value[k + 1 :],
        ]
        return (
            value._make(items)
            if hasattr(value, "_make") and len(items) == len(value)
            else tuple(items)
        )
    if dataclasses.is_dataclass(value):
        name = rng.choice([field.name for field in dataclasses.fields(value)])
        return dataclasses.replace(value, **{name: mutated(getattr(value, name), rng)})
    return value


@pytest.mark.parametrize("seed", range(6))
def test_mutated_bytecode_is_refused_or_stays_in_its_buffers(seed):
    rng = np.random.default_rng(seed)
    circuit = (
        oracle.random_dynamic_circuit(rng) if seed % 2 else oracle.random_circuit(rng, [2, 3], 8)
    )
    circuit.insert(0, gates.RX, 0)
    program, x = tnvm.compile(circuit).program, oracle.angles(circuit, rng)
    refused = 0
    for _ in range(150):
        code = list(program.sections["value"])
        position = rng.integers(len(code))
        code[position] = mutated(code[position], rng)
        try:
            machine, is_intact = guarded_machine(
                dataclasses.replace(program, sections=program.sections | {"value": code})
            )
        except BytecodeError as error:
            assert f"instruction {position} of 'value'" in str(error)
            refused += 1
            continue
        machine.run("value", x)
        assert is_intact(), code[position]
    assert 0 < refused < 150


def test_a_buffer_outside_the_arena_is_refused():
    program = tnvm.compile(oracle.line(2, 1)).program
    with pytest.raises(BytecodeError, match="outside the arena"):
        Executable(dataclasses.replace(program, arena_size=max(program.offsets)))
    with pytest.raises(BytecodeError, match="parameter"):
        Executable(dataclasses.replace(program, num_params=11))


def test_the_listing():
    circuit = tnvm.Circuit(2)
    circuit.append(gates.RX, 0, [0.5])
    circuit.append(gates.CRZ, (1, 0))
    lines = str(tnvm.compile(circuit, tnvm.FUNCTION).program).splitlines()
    assert "1 parameters, complex128, 304 flops a run" in lines[0]
    body = [line.split()[1] if line.startswith(" ") else line for line in lines if line[0] != ";"]
    assert body == ["constant:", "Write", "value:", "Fill", "Apply", "Write", "Apply"]
    assert lines[-1].endswith("2x2x4 axes [1, 0] levels [2, 3] diagonal")
