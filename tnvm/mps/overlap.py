"""The overlap of a circuit's blocks with a matrix product, and its gradient, on the VM."""

import cmath
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tnvm.compiler.networks.blocks import Block
from tnvm.compiler.networks.columns import column_program, dense_program, plan_columns
from tnvm.errors import ResourceError
from tnvm.mps.canonical import CanonicalForm
from tnvm.support.checks import Array, show
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered
from tnvm.vm.executable import Executable
from tnvm.vm.machine import Machine
from tnvm.vm.pointers import address_of

MAX_WORK = 10**10  # multiply-adds in one overlap
_COLUMN = 30_000  # what running one costs, in multiply-adds
_RESCALED, _TINY = 4, 1e-300  # every so many columns; a squared norm that counts as zero
_VECTOR = 4  # bonds are padded to a multiple of it, so that columns also share programs


class Layout:
    """Where the blocks of a circuit are, and how its overlap with any target is contracted."""

    def __init__(self, radices: Sequence[int], blocks: Sequence[Block], is_operator: bool) -> None:
        self.radices, self.wires = tuple(radices), [block.wires for block in blocks]
        self.dims = [math.prod([radices[wire] for wire in wires]) for wires in self.wires]
        self.starts = np.cumsum([0, *[dim * dim for dim in self.dims]])
        self.plan = plan_columns(radices, blocks, is_operator)
        self.inputs = math.prod(radices) if is_operator else 1
        self.dense_work = math.prod(radices) * self.inputs * (1 + sum(self.dims))

    def column_work(self, bonds: Sequence[int]) -> int:
        """Multiply-adds, for these bonds to the left of each column, and two more at the end."""
        each = zip(self.plan.columns, bonds, bonds[1:], strict=False)
        return sum([_COLUMN + (c.work[0] + c.work[1] * right) * left for c, left, right in each])

    def work(self, target: CanonicalForm | None = None) -> int:
        """The multiply-adds of one overlap; without a target, for a product state."""
        bonds = _bonds(target) if target else [1] * (len(self.radices) + 2)
        return min(self.column_work(bonds), self.dense_work)

    def check(self, target: CanonicalForm | None, remedy: str) -> None:
        if (work := self.work(target)) > MAX_WORK:
            widest = max([math.prod([c.extents[k] for k in c.boundary]) for c in self.plan.columns])
            bond = f", and the target a bond of {max(map(len, target.sites)):,}" if target else ""
            raise ResourceError(
                f"the circuit has a bond of {show(widest)} across the chain{bond}, so one overlap "
                f"takes {show(work)} multiplications, and the limit is {MAX_WORK:.0e}; {remedy}"
            )


class _Runner:
    """A machine for one kind of column: its sections, and views of the planes of its ports."""

    def __init__(self, code: Executable) -> None:
        self._machine = machine = Machine(code)
        self.state, self.count = machine.state, code.program.num_params
        self.value, self.finish, self.reverse = map(machine.runner, ("value", "site", "reverse"))
        self.boundary, self.site, self.result = map(machine.planes, ("boundary", "site", "result"))
        self.cotangent, self.pulled = machine.planes("cotangent"), machine.planes("pulled")
        self.gradient = machine.planes("gradient")[0, : self.count]


class _Column(NamedTuple):
    runner: _Runner
    site: Array
    boundary: Array  # as it was last met
    entries: int  # the address of those of its blocks
    slopes: Array  # the gradient by their real and imaginary parts


class Overlap:
    """<target|circuit>, both normalised, for one thread.

    The blocks' matrices are given end to end. The boundary is rescaled by powers of two, so that
    nothing underflows at any width.
    """

    def __init__(self, layout: Layout, target: CanonicalForm, limit: int | None = None) -> None:
        layout.check(target, "use fewer layers, gates between nearer wires, or a smaller bond")
        bonds, self._size = _bonds(target), layout.starts[-1]
        if layout.dense_work < layout.column_work(bonds):
            require_memory(160 * math.prod(layout.radices) * layout.inputs, "this overlap", limit)
            self._places = np.arange(self._size)
            codes = [_dense_code(layout.radices, layout.inputs, *layout.wires)]
            sites = [target.to_array().conj() / math.sqrt(layout.inputs)]
        else:
            self._places, columns = layout.plan.entries, layout.plan.columns
            sizes = [math.prod([c.extents[k] for k in c.boundary]) for c in columns]
            require_memory(
                16 * sum(map(int.__mul__, sizes, bonds)), "the boundaries of this overlap", limit
            )
            codes = [*map(_column_code, columns, bonds, bonds[1:])]
            tensors = [*target.sites, np.ones((1, 1))]
            sites = [*map(_site, tensors, layout.plan.sites, bonds, bonds[1:])]
        self._entries, self._slopes = np.zeros((2, len(self._places) + 1), complex)
        self._columns, first, runner_of = list[_Column](), 0, functools.cache(_Runner)
        for runner, site in zip(map(runner_of, codes), sites, strict=True):
            planes = np.array([site.real.ravel(), site.imag.ravel()])
            entries = address_of(self._entries.view(float)[first:])
            slopes = self._slopes.view(float)[first : (first := first + runner.count)]
            self._columns.append(
                _Column(runner, planes, np.zeros(runner.boundary.shape), entries, slopes)
            )
        start = self._columns[0].boundary[0]
        start[:: layout.inputs + 1 if layout.inputs > 1 else len(start)] = 1
        self._last, self._scales = np.zeros((2, 1)), [1.0] * len(codes)
        self._afters = [*[column.boundary for column in self._columns[1:]], self._last]

    def logarithm(self, matrices: Array) -> complex:
        """Of the overlap. Its real part is minus infinity if that is zero."""
        np.take(matrices, self._places, out=self._entries[:-1])
        power, count = 0, len(self._columns)
        for number, (runner, site, boundary, entries, _) in enumerate(self._columns):
            runner.boundary[...], runner.site[...], runner.state.x = boundary, site, entries
            runner.value()
            runner.finish()
            after = self._afters[number]
            after[...] = runner.result
            if (count - 1 - number) % _RESCALED == 0:
                if not (square := np.vdot(after, after)) > _TINY:
                    return complex(math.nan if math.isnan(square) else -math.inf)
                exponent = math.frexp(square)[1] // 2
                self._scales[number], power = math.ldexp(1, -exponent), power + exponent
                if exponent:
                    after *= self._scales[number]
        return cmath.log(complex(*self._last[:, 0])) + power * math.log(2)

    def gradient(self) -> Array:
        """Of -ln |overlap|^2 at the last matrices: by real parts, plus i times by imaginary."""
        cotangent = -2 * self._last / np.vdot(self._last, self._last)
        for column, scale in zip(reversed(self._columns), reversed(self._scales), strict=True):
            runner, site, boundary, entries, slopes = column
            runner.cotangent[...] = cotangent if scale == 1 else cotangent * scale
            runner.boundary[...], runner.site[...], runner.state.x = boundary, site, entries
            runner.value()
            runner.reverse()
            slopes[:], cotangent = runner.gradient, runner.pulled
        gradient = np.zeros(self._size, complex)
        gradient[self._places] = self._slopes[:-1]
        return gradient


def _bonds(target: CanonicalForm) -> list[int]:
    bonds = [len(site) for site in target.sites]
    return [bond if bond <= 2 else bond + -bond % _VECTOR for bond in bonds] + [1, 1]


def _site(
    tensor: Array, plan: tuple[tuple[int | slice, ...], list[int]], left: int, right: int
) -> Array:
    """The conjugate of a target's tensor, as its column takes it."""
    (index, axes), inputs = plan, tensor.shape[2] if tensor.ndim > 2 else 1
    padded = np.zeros((left, *tensor.shape[1:-1], right), complex)
    padded[: len(tensor), ..., : tensor.shape[-1]] = tensor.conj() / math.sqrt(inputs)
    return padded[:, *index].transpose(axes)


_column_code = remembered(lambda *key: Executable(column_program(*key)))
_dense_code = remembered(lambda *key: Executable(dense_program(*key)))
