"""The opcodes. An op says what to compute on flat, C-ordered buffers of complex numbers."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from tnvm.bytecode.arguments import (
    Mapped,
    Point,
    as_affine,
    constants_read,
    describe,
    parameters_of,
)
from tnvm.bytecode.sites import Site, are_counts, are_distinct_below, dims
from tnvm.expr.cache import JET, derivative
from tnvm.expr.tensor import Symbolic
from tnvm.support.checks import Array
from tnvm.support.recent import remembered


@remembered
def intern(kind: Callable[..., Any], *fields: Any) -> Any:
    """One object for equal fields, so that an op's sizes and its table are worked out once."""
    return kind(*fields)


class Op:
    """The base of the opcodes."""

    can_accumulate: ClassVar[bool] = True

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """The number of elements of the output, then of each input."""

    @property
    @abstractmethod
    def is_valid(self) -> bool:
        """Whether the fields agree, so that a kernel stays within `sizes`."""

    @property
    def flops(self) -> int:
        return 0

    @abstractmethod
    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        """Write the result to `out`, given the parameters. This defines the opcode."""


@dataclass(frozen=True, eq=False)
class Write(Op):
    """Evaluate a symbolic tensor, a derivative, or both at once (its jet), at mapped parameters.

    Derivatives are by the distinct `parameters` that its arguments read.
    """

    tensor: Symbolic
    arguments: tuple[int | Mapped, ...]
    order: int = 0
    can_accumulate = False

    @cached_property
    def parameters(self) -> tuple[int, ...]:
        return parameters_of(self.arguments)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self._size(),)

    @cached_property
    def is_valid(self) -> bool:
        return self._is_whole()

    @cached_property
    def num_constants(self) -> int:
        return constants_read(self.arguments)

    def _size(self) -> int:
        count = len(self.parameters)
        return (1 + count if self.order == JET else count**self.order) * self.tensor.entries.size

    def _is_whole(self) -> bool:
        return (
            len(self.arguments) == self.tensor.num_params > 0
            and all(type(a) is int or (type(a) is Mapped and a.first >= 0) for a in self.arguments)
            and self.order in (JET, 0, 1, 2)
            and are_distinct_below(self.parameters, 1 << 62)
        )

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        values, slopes = [], np.zeros((len(self.parameters), len(self.arguments)))
        for column, argument in enumerate(self.arguments):
            constant, terms = as_affine(argument, point.constants)
            values.append(constant + sum(slope * point.x[index] for index, slope in terms))
            for index, slope in terms:
                slopes[self.parameters.index(index), column] += slope
        layers = []
        for order in (0, 1) if self.order == JET else (self.order,):
            layer = derivative(self.tensor, order).evaluate(values)
            for _ in range(order):
                layer = np.tensordot(slopes, layer, (1, order - 1))
            layers.append(layer.ravel())
        out[:] = np.concatenate(layers)

    def __str__(self) -> str:
        name = ("jet of " if self.order == JET else "d" * self.order) + f"f_{self.tensor.key[:6]}"
        return f"{dims(self.tensor.shape)} {name}({', '.join(map(describe, self.arguments))})"


@dataclass(frozen=True, eq=False)
class Read(Op):
    """Take a run of parameters as a tensor's entries, or in pairs as their two parts."""

    first: int
    size: int
    is_complex: bool = False
    can_accumulate = False

    @property
    def parameters(self) -> range:
        return range(self.first, self.first + self.size * (1 + self.is_complex))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.size,)

    @cached_property
    def is_valid(self) -> bool:
        return are_counts(self.first + 1, self.size) and type(self.is_complex) is bool

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        values = np.array(point.x[self.first : self.parameters.stop], float)
        out[:] = values.view(complex) if self.is_complex else values

    def __str__(self) -> str:
        return f"x{self.first} to x{self.parameters[-1]}" + " in pairs" * self.is_complex


@dataclass(frozen=True, eq=False)
class Fill(Op):
    """Write a matrix of zeros, or one with ones on its diagonal."""

    rows: int
    columns: int
    identity: bool = False
    can_accumulate = False

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.rows * self.columns,)

    @cached_property
    def is_valid(self) -> bool:
        return are_counts(self.rows, self.columns)

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        out[:] = np.eye(self.rows, self.columns).ravel() if self.identity else 0

    def __str__(self) -> str:
        return f"{self.rows}x{self.columns} {'identity' if self.identity else 'zeros'}"


@dataclass(frozen=True, eq=False)
class FRPR(Op):
    """Fused reshape, permute, reshape; with `conjugate`, of the complex conjugate."""

    shape: tuple[int, ...]
    permutation: tuple[int, ...]
    conjugate: bool = False

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (math.prod(self.shape),) * 2

    @cached_property
    def is_valid(self) -> bool:
        return are_counts(*self.shape) and sorted(self.permutation) == [*range(len(self.shape))]

    def inverse(self) -> "FRPR":
        shape = tuple(self.shape[axis] for axis in self.permutation)
        order = tuple(map(self.permutation.index, range(len(shape))))
        return intern(FRPR, shape, order, self.conjugate)

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        moved = inputs[0].reshape(self.shape).transpose(self.permutation).ravel()
        out[:] = moved.conj() if self.conjugate else moved

    def __str__(self) -> str:
        return f"{dims(self.shape)} order {list(self.permutation)}" + " conj" * self.conjugate


@dataclass(frozen=True, eq=False)
class Matmul(Op):
    """A `rows` x `inner` matrix times an `inner` x `columns` one, or so their real parts."""

    rows: int
    inner: int
    columns: int
    is_real: bool = False

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.rows * self.columns, self.rows * self.inner, self.inner * self.columns

    @cached_property
    def is_valid(self) -> bool:
        sides = self.rows, self.inner, self.columns
        return are_counts(*sides) and not (self.is_real and max(sides) >> 31)

    @property
    def flops(self) -> int:
        return (2 if self.is_real else 8) * self.rows * self.inner * self.columns

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        left, right = (matrix.real if self.is_real else matrix for matrix in inputs)
        out[:] = (left.reshape(self.rows, -1) @ right.reshape(self.inner, -1)).ravel()

    def __str__(self) -> str:
        return f"{self.rows}x{self.inner} @ {self.inner}x{self.columns}" + " real" * self.is_real


@dataclass(frozen=True, eq=False)
class Kron(Op):
    """The Kronecker product of two matrices."""

    left: tuple[int, int]
    right: tuple[int, int]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return math.prod(self.left + self.right), math.prod(self.left), math.prod(self.right)

    @cached_property
    def is_valid(self) -> bool:
        return len(self.left) == len(self.right) == 2 and are_counts(*self.left, *self.right)

    @property
    def flops(self) -> int:
        return 6 * self.sizes[0]

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        out[:] = np.kron(inputs[0].reshape(self.left), inputs[1].reshape(self.right)).ravel()

    def __str__(self) -> str:
        return f"{dims(self.left)} with {dims(self.right)}"


@dataclass(frozen=True, eq=False)
class Hadamard(Op):
    """The elementwise product."""

    size: int

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.size,) * 3

    @cached_property
    def is_valid(self) -> bool:
        return are_counts(self.size)

    @property
    def flops(self) -> int:
        return 6 * self.size

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        out[:] = inputs[0] * inputs[1]

    def __str__(self) -> str:
        return str(self.size)


@dataclass(frozen=True, eq=False)
class Trace(Op):
    """The partial trace over pairs of axes."""

    shape: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...]

    @property
    def order(self) -> tuple[int, ...]:
        """The axes that stay, then the first of each pair, then the second."""
        traced = [pair[side] for side in (0, 1) for pair in self.pairs]
        return (*[axis for axis in range(len(self.shape)) if axis not in traced], *traced)

    @property
    def diagonal(self) -> int:
        return math.prod([self.shape[first] for first, _ in self.pairs])

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return math.prod(self.shape) // self.diagonal**2, math.prod(self.shape)

    @cached_property
    def is_valid(self) -> bool:
        return (
            are_counts(*self.shape)
            and are_distinct_below(self.order, len(self.shape))
            and all(self.shape[first] == self.shape[second] for first, second in self.pairs)
        )

    @property
    def flops(self) -> int:
        return 2 * self.sizes[0] * self.diagonal

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        moved = inputs[0].reshape(self.shape).transpose(self.order)
        out[:] = moved.reshape(-1, self.diagonal, self.diagonal).trace(axis1=1, axis2=2)

    def __str__(self) -> str:
        return f"{dims(self.shape)} pairs {list(self.pairs)}"


@dataclass(frozen=True, eq=False)
class Apply(Op):
    """Apply a small matrix to some axes of a tensor: FRPR, Matmul and FRPR fused. Can run in place.

    Levels outside the site are not written. `sources` promises that row k of the matrix is zero
    outside column `sources[k]`: the diagonal and permutation cases.
    """

    site: Site
    sources: tuple[int, ...] | None = None

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.site.size, self.site.dim**2, self.site.size

    @cached_property
    def is_valid(self) -> bool:
        if self.sources is None:
            return self.site.is_valid()
        is_complete = self.site.is_valid() and len(self.sources) == self.site.dim
        return is_complete and are_distinct_below(self.sources, self.site.dim)

    @property
    def flops(self) -> int:
        written = self.site.size // self.site.span * self.site.dim
        return written * (8 * self.site.dim if self.sources is None else 6)

    @cached_property
    def for_adjoint(self) -> "Apply":
        """The op that applies the adjoint of this op's matrix."""
        if self.sources is None:
            return self
        return intern(Apply, self.site, tuple(np.argsort(self.sources).tolist()))

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        matrix, positions = inputs[0].reshape(self.site.dim, -1), self.site.positions()
        out[positions] = matrix @ inputs[1][positions]

    def __str__(self) -> str:
        if self.sources is None:
            return str(self.site)
        is_diagonal = list(self.sources) == sorted(self.sources)
        return f"{self.site} {'diagonal' if is_diagonal else 'permutation'}"


@dataclass(frozen=True, eq=False)
class Environment(Op):
    """Contract a tensor with another's conjugate on all but a site's axes: the reverse of Apply."""

    site: Site

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.site.dim**2, self.site.size, self.site.size

    @cached_property
    def is_valid(self) -> bool:
        return self.site.is_valid()

    @property
    def flops(self) -> int:
        return 8 * self.site.dim**2 * (self.site.size // self.site.span)

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        left, right = (tensor[self.site.positions()] for tensor in inputs)
        out[:] = (left @ right.conj().T).ravel()

    def __str__(self) -> str:
        return str(self.site)


@dataclass(frozen=True, eq=False)
class _ByGenerators(Op):
    """The first input is a unitary gate's stack [g, dg/dp...]. Parameter p has the generator
    A = g^H dg/dp, and its result goes to row `rows[p]`, or nowhere if that is None."""

    site: Site  # of a square matrix, whose columns are the last axis
    rows: tuple[int | None, ...]

    @cached_property
    def written(self) -> dict[int, int]:
        return {k: row for k, row in enumerate(self.rows) if row is not None}

    @property
    def side(self) -> int:
        return self.site.shape[-1]

    @property
    def is_on_a_qubit(self) -> bool:
        return self.site.dim == self.site.span == 2

    def _is_square(self) -> bool:
        return (
            self.site.is_valid()
            and len(self.site.shape) - 1 not in (-1, *self.site.axes)
            and self.side**2 == self.site.size
            and len(self.written) > 0
            and are_distinct_below([*self.written.values()], 1 << 62)
        )

    def _flops(self, of_a_product: int) -> int:
        touched = len(self.written) * self.site.size // self.site.span * self.site.dim
        if self.is_on_a_qubit:  # a generator of rank one needs half the rows
            return touched * (12 + of_a_product // 2 * self.side)
        return touched * (8 * self.site.dim + of_a_product * self.side)

    def _products(self, jet: Array, left: Array, right: Array) -> Iterator[tuple[int, Array]]:
        """Each written row's index, with the product left^H A right for its generator A."""
        gate, *partials = jet.reshape(-1, self.site.dim, self.site.dim)
        positions = self.site.positions()
        for k, row in self.written.items():
            moved = np.zeros_like(right)
            moved[positions] = gate.conj().T @ partials[k] @ right[positions]
            yield row, left.reshape(self.side, -1).conj().T @ moved.reshape(self.side, -1)

    def __str__(self) -> str:
        return f"{self.site} rows {list(self.rows)}"


@dataclass(frozen=True, eq=False)
class Partial(_ByGenerators):
    """Write a unitary's derivatives by one gate's parameters: L^H A V for each generator A.

    The second input is the stack [U, V, L], with V the product before the gate and L^H V = U.
    """

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        size, count = self.site.size, max(self.written.values()) + 1
        return count * size, (1 + len(self.rows)) * self.site.dim**2, 3 * size

    @cached_property
    def is_valid(self) -> bool:
        return self._is_square()

    @property
    def flops(self) -> int:
        return self._flops(8)

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        _, before, after = inputs[1].reshape(3, -1)
        for row, product in self._products(inputs[0], after, before):
            out.reshape(-1, self.side, self.side)[row] = product


@dataclass(frozen=True, eq=False)
class Tangent(_ByGenerators):
    """Write a gate's rows of a unitary's Jacobian, in the frame that moves with the circuit.

    The second input is the unitary V before the gate. Each generator A gives the anti-Hermitian
    V^H A V, less its trace, packed as Re + Im. The rows are float32, `pitch` apart, and overlay the
    output's real plane, `overlay` of them to an element.
    """

    pitch: int
    overlay: int = 2

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        packed = (max(self.written.values()) + 1) * self.pitch // self.overlay
        return packed, (1 + len(self.rows)) * self.site.dim**2, self.site.size

    @cached_property
    def is_valid(self) -> bool:
        is_whole = self.overlay in (1, 2) and self.pitch % self.overlay == 0
        return self._is_square() and self.site.size <= self.pitch and is_whole

    @property
    def flops(self) -> int:
        return self._flops(4)

    def reference(self, point: Point, out: Array, *inputs: Array) -> None:
        packed = self.unpacked(out)
        for row, product in self._products(inputs[0], inputs[1], inputs[1]):
            tangent = product - np.eye(self.side) * product.trace() / self.side
            packed[row * self.pitch :][: tangent.size] = (tangent.real + tangent.imag).ravel()
        out.real = packed.view(f"f{4 * self.overlay}")

    def unpacked(self, out: Array) -> Array:
        """A copy of the float32 numbers that an output holds."""
        return out.real.astype(f"f{4 * self.overlay}").view(np.float32)


@dataclass(frozen=True, eq=False)
class Visit(Write):
    """Pause for a sweeping solver, which moves a gate's parameters and leaves its jet written.

    The input is the gate's environment, and `span` the dimension of its wires.
    """

    span: int = 0

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self._size(), self.tensor.entries.size

    @cached_property
    def is_valid(self) -> bool:
        shape = self.tensor.shape
        return self._is_whole() and self.order == JET and shape == (shape[0],) * 2
