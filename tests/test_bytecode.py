"""The verifier, and guard bands that show each kernel keeping to its own memory."""

import dataclasses
import itertools

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

import tnvm
from tnvm import gates
from tnvm.bytecode import ops
from tnvm.bytecode.arguments import Affine
from tnvm.bytecode.reference import interpret
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.layout import lay_out
from tnvm.errors import BytecodeError
from tnvm.vm.interpreter import KERNELS
from tnvm.vm.jit import address_of
from tnvm.vm.machine import Executable, Machine

GUARD, MARK = 40, 12345.0


def sites(n):
    yield from (Site((n, d, 3), (1,)) for d in (1, 2, 3, 4, 5, 9))
    yield from (Site((2, 3, 2, n), (2, 0), levels) for levels in (None, (3, 1), (2,), (0, 3, 1)))


def sample_ops(n):
    tensor = gates.U3._factors[0].tensor
    yield ops.Write(tensor, (0, 1, 2), n % 4 - 1)
    yield ops.Write(tensor, (2, Affine(0.5), Affine(1.0, ((0, 2.0), (1, -1.0)))), 0)
    yield ops.Fill(n, 3, identity=n % 2 == 1)
    yield from (ops.FRPR((3, 2, n), order, n % 2 == 1) for order in ((1, 0, 2), (2, 0, 1)))
    yield from (ops.Matmul(*sides) for sides in ((n, 3, 5), (5, 2, n)))
    yield ops.Kron((2, 3), (2, n))
    yield ops.Hadamard(n)
    yield from (ops.Trace((3, n, 3), ((0, 2),)), ops.Trace((2, 2, n), ((0, 1),)))
    for site in sites(n):
        yield from (ops.Apply(site), ops.Environment(site))
        yield from (ops.Apply(site, tuple(np.roll(range(site.dim), k).tolist())) for k in (0, 1))
    yield ops.Environment(Site((n,), ()))
    for d in (2, 3):
        yield ops.Partial(Site((d, n, d * n), (0,)), (1, None, 0))
        yield ops.Tangent(Site((d, n, d * n), (0,)), (1, None, 0), 2 * (d * n) ** 2)


def test_every_opcode_has_a_kernel_and_a_sample():
    assert list(KERNELS) == list(ops.OPCODES)
    assert {type(op) for op in sample_ops(1)} == set(ops.OPCODES)


def guarded_machine(program):
    """A machine whose buffers lie apart, with marks between them and around its scratch."""
    ends = list(itertools.accumulate((size + GUARD for size in program.sizes), initial=GUARD))
    machine = Machine(
        Executable(dataclasses.replace(program, offsets=ends[:-1], arena_size=ends[-1]))
    )
    is_guard = np.ones(machine.arena.shape[1], bool)
    for start, size in zip(ends, program.sizes, strict=False):
        is_guard[start : start + size] = False
    machine.arena[:, is_guard] = MARK
    scratch = np.full(2 * (machine.executable.scratch_size + GUARD), MARK, machine.arena.dtype)
    machine.state.scratch = address_of(scratch[GUARD:])

    def is_intact():
        bands = machine.arena[:, is_guard], scratch[:GUARD], scratch[-GUARD:]
        return all((band == MARK).all() for band in bands)

    return machine, is_intact


@pytest.mark.parametrize("dtype", [np.complex128, np.complex64])
@pytest.mark.parametrize("n", [1, 2, 3, 7, 8, 9, 15, 17, 33])
def test_kernels_match_their_definitions_and_keep_within_bounds(n, dtype, rng):
    for op, accumulate in itertools.product(sample_ops(n), (False, True)):
        is_packed = type(op) is ops.Tangent
        if (accumulate and not op.can_accumulate) or (is_packed and dtype == np.complex64):
            continue
        builder = Builder(3)
        builder.begin("only")
        refs = [
            builder.expose(f"p{k}", builder.buffer(2 * s), (2 * s,)) for k, s in enumerate(op.sizes)
        ]
        builder.emit(op, *refs, loops=((2, *op.sizes),), accumulate=accumulate)
        program, x = lay_out(builder, np.dtype(dtype)), rng.normal(size=3)
        inputs = {f"p{k}": rng.normal(size=4 * s).view(complex) for k, s in enumerate(op.sizes)}
        if getattr(op, "sources", None):
            inputs["p1"] *= np.tile(np.eye(op.site.dim)[list(op.sources)].ravel(), 2)
        if type(op) in (
            ops.Tangent,
            ops.Partial,
        ):  # they are defined for unitaries and their tangents
            gate, turn = (oracle.haar(op.site.dim, rng) for _ in range(2))
            jet = [gate] + [gate @ (turn - turn.conj().T) * k for k in (1, 2, -1)]
            inputs = {"p0": 0 * inputs["p0"], "p1": np.tile(np.ravel(jet), 2)}
            before, after = (oracle.haar(op.side, rng) for _ in range(2))
            frames = [before] if is_packed else [after.conj().T @ before, before, after]
            inputs["p2"] = np.tile(np.ravel(frames), 2)
        machine, is_intact = guarded_machine(program)
        for name, values in inputs.items():
            machine.write(name, values)
        machine.run("only", x)
        assert is_intact(), op
        for name, expected in interpret(program, x, **inputs).items():
            found = machine.read(name)
            if is_packed and name == "p0":
                found, expected = (a.real.copy().view(np.float32) for a in (found, expected))
            exact = dtype == np.complex128 and not is_packed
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
        Executable(dataclasses.replace(program, arena_size=program.arena_size - 16))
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
