"""The opcode table. An op says what to compute on flat, C-ordered buffers of complex numbers."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tnvm.expr.cache import derivative
from tnvm.expr.tensor import Symbolic
from tnvm.support.checks import Array


def _construct(kind: Callable[..., Any], *fields: Any) -> Any:
    return kind(*fields)


# `intern(Kind, *fields)` gives one object for equal fields, so that an op's sizes and its kernel's
# table are worked out once.
intern: Callable[..., Any] = functools.lru_cache(8192)(_construct)


class Affine(NamedTuple):
    """`constant + sum(slope * x[index] for index, slope in terms)`; with no terms, it is fixed."""

    constant: float
    terms: tuple[tuple[int, float], ...] = ()


Argument = int | Affine  # an int is the index of a parameter, passed as it is


def as_affine(argument: Argument) -> Affine:
    return argument if isinstance(argument, Affine) else Affine(0.0, ((argument, 1.0),))


def parameters_of(arguments: Sequence[Argument]) -> tuple[int, ...]:
    """The distinct parameters that some arguments read, in order of appearance."""
    indices: dict[int, None] = {}
    for argument in arguments:
        if isinstance(argument, Affine):
            indices.update((index, None) for index, _ in argument.terms)
        else:
            indices[argument] = None
    return tuple(indices)


def _are_counts(*values: Any) -> bool:
    return all(type(value) is int and value > 0 for value in values)


def _are_distinct_below(values: Sequence[Any], bound: int) -> bool:
    in_range = all(type(value) is int and 0 <= value < bound for value in values)
    return in_range and len(set(values)) == len(values)


def _dims(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "1"


@dataclass(frozen=True, eq=False)
class Site:
    """Where a matrix meets a tensor: on the joint index of `axes`, or only on `levels` of it."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    levels: tuple[int, ...] | None = None

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def span(self) -> int:
        """The number of values of the joint index."""
        return math.prod([self.shape[axis] for axis in self.axes])

    @cached_property
    def dim(self) -> int:
        """The side of the matrix."""
        return self.span if self.levels is None else len(self.levels)

    def is_valid(self) -> bool:
        return (
            _are_counts(*self.shape)
            and _are_distinct_below(self.axes, len(self.shape))
            and _are_distinct_below(self.levels or (), self.span)
            and self.dim > 0
        )

    def positions(self) -> Array:
        """The flat positions that the matrix meets, one row for each of its levels."""
        flat = np.arange(self.size).reshape(self.shape)
        rows = np.moveaxis(flat, self.axes, range(len(self.axes))).reshape(self.span, -1)
        return rows if self.levels is None else rows[list(self.levels)]

    def __str__(self) -> str:
        levels = "" if self.levels is None else f" levels {list(self.levels)}"
        return f"{_dims(self.shape)} axes {list(self.axes)}{levels}"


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
    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        """Write the result to `out`, given the parameters `x`. This defines the opcode."""


@dataclass(frozen=True, eq=False)
class Write(Op):
    """Evaluate a symbolic tensor, or a derivative of it, at mapped parameters."""

    tensor: Symbolic
    arguments: tuple[Argument, ...]
    order: int = 0
    can_accumulate = False

    @cached_property
    def parameters(self) -> tuple[int, ...]:
        return parameters_of(self.arguments)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.tensor.num_params**self.order * self.tensor.entries.size,)

    @cached_property
    def is_valid(self) -> bool:
        return (
            len(self.arguments) == self.tensor.num_params > 0
            and self.order in (0, 1, 2)
            and _are_distinct_below(self.parameters, 1 << 62)
        )

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        values = [
            constant + sum(slope * x[index] for index, slope in terms)
            for constant, terms in map(as_affine, self.arguments)
        ]
        out[:] = derivative(self.tensor, self.order).evaluate(values).ravel()

    def __str__(self) -> str:
        name = "d" * self.order + f"f_{self.tensor.key[:6]}"
        return f"{_dims(self.tensor.shape)} {name}({', '.join(map(_argument, self.arguments))})"


def _argument(argument: Argument) -> str:
    constant, terms = as_affine(argument)
    parts = [f"x{index}" if slope == 1 else f"{slope:g}*x{index}" for index, slope in terms]
    return " + ".join(parts + [f"{constant:g}"] * (constant != 0 or not parts))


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
        return _are_counts(self.rows, self.columns)

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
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
        return _are_counts(*self.shape) and sorted(self.permutation) == [*range(len(self.shape))]

    def inverse(self) -> "FRPR":
        shape = tuple(self.shape[axis] for axis in self.permutation)
        order = tuple(map(self.permutation.index, range(len(shape))))
        return intern(FRPR, shape, order, self.conjugate)

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        moved = inputs[0].reshape(self.shape).transpose(self.permutation).ravel()
        out[:] = moved.conj() if self.conjugate else moved

    def __str__(self) -> str:
        return f"{_dims(self.shape)} order {list(self.permutation)}" + " conj" * self.conjugate


@dataclass(frozen=True, eq=False)
class Matmul(Op):
    """The product of a `rows` x `inner` matrix and an `inner` x `columns` one."""

    rows: int
    inner: int
    columns: int

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return self.rows * self.columns, self.rows * self.inner, self.inner * self.columns

    @cached_property
    def is_valid(self) -> bool:
        return _are_counts(self.rows, self.inner, self.columns)

    @property
    def flops(self) -> int:
        return 8 * self.rows * self.inner * self.columns

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        left, right = inputs
        out[:] = (left.reshape(self.rows, -1) @ right.reshape(self.inner, -1)).ravel()

    def __str__(self) -> str:
        return f"{self.rows}x{self.inner} @ {self.inner}x{self.columns}"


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
        return len(self.left) == len(self.right) == 2 and _are_counts(*self.left, *self.right)

    @property
    def flops(self) -> int:
        return 6 * self.sizes[0]

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        out[:] = np.kron(inputs[0].reshape(self.left), inputs[1].reshape(self.right)).ravel()

    def __str__(self) -> str:
        return f"{_dims(self.left)} with {_dims(self.right)}"


@dataclass(frozen=True, eq=False)
class Hadamard(Op):
    """The elementwise product."""

    size: int

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.size,) * 3

    @cached_property
    def is_valid(self) -> bool:
        return _are_counts(self.size)

    @property
    def flops(self) -> int:
        return 6 * self.size

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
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
            _are_counts(*self.shape)
            and _are_distinct_below(self.order, len(self.shape))
            and all(self.shape[first] == self.shape[second] for first, second in self.pairs)
        )

    @property
    def flops(self) -> int:
        return 2 * self.sizes[0] * self.diagonal

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        moved = inputs[0].reshape(self.shape).transpose(self.order)
        out[:] = moved.reshape(-1, self.diagonal, self.diagonal).trace(axis1=1, axis2=2)

    def __str__(self) -> str:
        return f"{_dims(self.shape)} pairs {list(self.pairs)}"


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
        return is_complete and _are_distinct_below(self.sources, self.site.dim)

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

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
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

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        left, right = (tensor[self.site.positions()] for tensor in inputs)
        out[:] = (left @ right.conj().T).ravel()

    def __str__(self) -> str:
        return str(self.site)


@dataclass(frozen=True, eq=False)
class Tangent(Op):
    """Write a gate's rows of a unitary's Jacobian, in the frame that moves with the circuit.

    The inputs are the stack [g, dg/dp...] and the unitary V before the gate. Parameter p gives the
    anti-Hermitian matrix V^H g^H dg/dp V, less its trace, packed as Re + Im. It goes to row
    `rows[p]` of a float32 matrix, `pitch` apart, that overlays the output's real plane;
    a parameter whose row is None is left out.
    """

    site: Site
    rows: tuple[int | None, ...]
    pitch: int

    @cached_property
    def written(self) -> dict[int, int]:
        """The row of each parameter that has one."""
        return {k: row for k, row in enumerate(self.rows) if row is not None}

    @property
    def side(self) -> int:
        return self.site.shape[-1]

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        packed = (max(self.written.values()) + 1) * self.pitch // 2
        return packed, (1 + len(self.rows)) * self.site.dim**2, self.site.size

    @cached_property
    def is_valid(self) -> bool:
        return (
            self.site.is_valid()
            and len(self.site.shape) - 1 not in (-1, *self.site.axes)
            and _are_counts(len(self.written), self.pitch)
            and _are_distinct_below([*self.written.values()], 1 << 62)
            and self.side**2 == self.site.size <= self.pitch
            and self.pitch % 2 == 0
        )

    @property
    def flops(self) -> int:
        touched = self.site.size // self.site.span * self.site.dim
        if self.site.dim == self.site.span == 2:  # see the kernel
            return len(self.written) * touched * (11 + 2 * self.side)
        return len(self.written) * touched * (8 * self.site.dim + 4 * self.side)

    def reference(self, x: Array, out: Array, *inputs: Array) -> None:
        gate, *partials = inputs[0].reshape(-1, self.site.dim, self.site.dim)
        before, packed = inputs[1], out.real.copy().view(np.float32)
        for k, row in self.written.items():
            moved = np.zeros_like(before)
            Apply(self.site).reference(x, moved, gate.conj().T @ partials[k], before)
            tangent = before.reshape(self.side, -1).conj().T @ moved.reshape(self.side, -1)
            tangent -= np.eye(self.side) * tangent.trace() / self.side
            packed[row * self.pitch :][: before.size] = (tangent.real + tangent.imag).ravel()
        out.real = packed.view(np.float64)

    def __str__(self) -> str:
        return f"{self.site} rows {list(self.rows)}"


OPCODES: tuple[type[Op], ...] = (
    Write,
    Fill,
    FRPR,
    Matmul,
    Kron,
    Hadamard,
    Trace,
    Apply,
    Environment,
    Tangent,
)
