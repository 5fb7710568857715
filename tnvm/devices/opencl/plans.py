"""Chains and observables as the tables that the kernels read. Threads may share them."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.ops import Apply
from tnvm.bytecode.program import Program
from tnvm.bytecode.sites import Site
from tnvm.compiler.chains import apply_op
from tnvm.compiler.fusion import is_constant
from tnvm.compiler.graph import Factor, Graph
from tnvm.compiler.matrices import chain_rule_program, matrices_program
from tnvm.compiler.observables import Hermitian, matrix_in, products_of
from tnvm.compiler.staging import state_steps
from tnvm.devices.opencl.runtime import Buffer, Runtime
from tnvm.runtime.free_list import FreeList
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.vm.executable import Executable
from tnvm.vm.kernels.tables import Axis, axes_of, merged, other_axes, site_rows, table_of
from tnvm.vm.machine import Machine
from tnvm.vm.vm import refuse_undefined

Radices = tuple[int, ...]
_TERMS_FOR_A_LAUNCH = 64  # a GPU that drives a display ends kernels that run for long
_BYTES_PER_ENTRY = 64  # while a factor's table is made


def walk(axes: Sequence[Axis]) -> list[int]:
    """The table that `offset_on` reads."""
    fewest = merged(axes)
    return [len(fewest), *(number for axis in reversed(fewest) for number in axis)]


def outcome_walk(radices: Radices, wires: tuple[int, ...]) -> list[int]:
    """The walk that takes an amplitude's index to its joint index on `wires`."""
    strides = dict(zip(wires, axes_of([radices[wire] for wire in wires]), strict=True))
    return walk([strides.get(wire, (radix, 0)) for wire, radix in enumerate(radices)])


def marginal_walks(radices: Radices, wires: tuple[int, ...]) -> list[int]:
    """The walk over the joint index of `wires`, and then that over the other wires."""
    axes = axes_of(radices)
    return walk([axes[wire] for wire in wires]) + walk(other_axes(Site(radices, wires)))


class PlacedStep(NamedTuple):
    dim: int
    num_columns: int
    site_start: int  # in the plan's tables
    matrix_start: int  # in the plan's matrices


class ChainPlan:
    """The fused steps of a chain: where each acts, and the program that makes their matrices."""

    def __init__(self, runtime: Runtime, graph: Graph, radices: Radices) -> None:
        self._runtime, steps = runtime, state_steps(graph)
        program, matrix_starts = matrices_program(steps, radices, graph.num_params)
        self._machines, nbytes = _machines_for(program)
        self.steps: list[PlacedStep] = []
        words, site_starts = [0], dict[Apply, int]()  # a buffer cannot be empty
        for step, matrix_start in zip(steps, matrix_starts, strict=True):
            op = apply_op(step, radices)
            if op not in site_starts:
                site_starts[op] = len(words)
                words += _site_table(op)
            dim, num_columns = words[site_starts[op] : site_starts[op] + 2]
            self.steps.append(PlacedStep(dim, num_columns, site_starts[op], matrix_start))
        self.tables = runtime.constant(table_of(words))
        self.nbytes = 2 * nbytes + self.tables.size
        self._constant_matrices = None
        if all(map(is_constant, steps)):
            self._constant_matrices = self.matrices(np.zeros(graph.num_params))

    def matrices(self, x: Array) -> Buffer:
        if self._constant_matrices is not None:
            return self._constant_matrices
        machine = self._machines.take()
        machine.run("value", x)
        matrices = _finite(machine.planes("matrices"))
        interleaved = np.ascontiguousarray(matrices.T, self._runtime.real)
        self._machines.give_back(machine)
        return self._runtime.constant(interleaved)


class ChainRule:
    """From the environments of a chain's steps to its gradient."""

    def __init__(self, graph: Graph, radices: Radices) -> None:
        program, self.starts = chain_rule_program(state_steps(graph), radices, graph.num_params)
        (self.size,) = program.ports["environments"].shape
        self._machines, self.nbytes = _machines_for(program)

    def gradient(self, x: Array, environments: Array) -> Array:
        machine = self._machines.take()
        machine.write("environments", environments)
        machine.run("reverse", x)
        gradient = machine.planes("gradient")[0, :-1].copy()
        self._machines.give_back(machine)
        return _finite(gradient)


class ObservablePlan:
    """An observable divided by `scale`, so that single precision holds weights of any size."""

    def __init__(self, runtime: Runtime, observable: Hermitian) -> None:
        products = products_of(observable.terms)
        largest = max((abs(matrix_in(first.tensor)).max() for first, *_ in products), default=0)
        self.scale = float(largest) or 1.0
        words, terms = [0], []
        entries, moves, count = [np.zeros(1, complex)], [np.zeros(1, np.int64)], 1
        for factors in products:
            term = [len(factors), 1]
            for position, factor in enumerate(factors):
                row_entries, row_moves = _rows_without_zeros(factor, observable.radices)
                term[1] *= row_entries.shape[1]
                term.append(len(words))
                words += [row_entries.shape[1], count]
                words += outcome_walk(observable.radices, factor.wires)
                entries.append(row_entries.ravel() / (1 if position else self.scale))
                moves.append(row_moves.ravel())
                count += row_entries.size
            terms.append(term)
        self.batches: list[tuple[int, int]] = []  # where some terms start, and how many they are
        for first in range(0, max(len(terms), 1), _TERMS_FOR_A_LAUNCH):
            batch = terms[first : first + _TERMS_FOR_A_LAUNCH]
            self.batches.append((len(words), len(batch)))
            words += [word for term in batch for word in term]
        self.tables = runtime.constant(table_of(words))
        self.entries = runtime.constant(np.concatenate(entries, dtype=runtime.dtype))
        self.moves = runtime.constant(np.concatenate(moves))
        self.nbytes = self.tables.size + self.entries.size + self.moves.size


def _machines_for(program: Program) -> tuple[FreeList[Machine], int]:
    executable = Executable(program)
    return FreeList(functools.partial(Machine, executable)), executable.nbytes


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        refuse_undefined()
    return values


def _site_table(op: Apply) -> list[int]:
    """The table that `site_at` reads."""
    site, others = op.site, other_axes(op.site)
    header = [site.dim, math.prod([extent for extent, _ in others]), op.sources is not None]
    return [*header, *site_rows(site).tolist(), *(op.sources or range(site.dim)), *walk(others)]


def _rows_without_zeros(factor: Factor, radices: Radices) -> tuple[Array, Array]:
    """A factor in padded sparse rows: the entries, and each one's offset within the state."""
    from scipy.sparse import csr_array

    matrix, rows = csr_array(matrix_in(factor.tensor)), site_rows(Site(radices, factor.wires))
    counts = np.diff(matrix.indptr)
    width = max(int(counts.max()), 1)
    require_memory(_BYTES_PER_ENTRY * len(rows) * width, "this observable")
    is_used = np.arange(width) < counts[:, None]
    entries, moves = np.zeros(is_used.shape, complex), np.zeros(is_used.shape, np.int64)
    entries[is_used], moves[is_used] = matrix.data, rows[matrix.indices] - rows.repeat(counts)
    return entries, moves
