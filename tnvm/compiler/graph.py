"""What the compiler takes: a tensor network as plain, hashable values."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

from tnvm.bytecode.arguments import Argument
from tnvm.expr.tensor import AnyTensor
from tnvm.support.recent import recent

T = TypeVar("T")


class Leaf(NamedTuple):
    """A tensor, with an argument for each of its parameters."""

    tensor: AnyTensor
    arguments: tuple[Argument, ...] = ()


class Factor(NamedTuple):
    """A matrix on some `levels` of the joint index of `wires`, or on all of them."""

    tensor: AnyTensor
    arguments: tuple[Argument, ...]
    wires: tuple[int, ...]
    levels: tuple[int, ...] | None


class Chain(NamedTuple):
    """A unitary on wires of these radices: a product of factors, the first applied first."""

    radices: tuple[int, ...]
    factors: tuple[Factor, ...]

    @property
    def dim(self) -> int:
        return math.prod(self.radices)


class Contraction(NamedTuple):
    """An einsum. A chain's labels are those of its output wires, then of its input wires."""

    operands: tuple[Leaf | Chain, ...]
    labels: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    extents: tuple[int, ...]  # of each label


@dataclass(frozen=True)
class Graph:
    """A tensor of `shape` that depends on `num_params` real parameters."""

    body: Chain | Contraction
    shape: tuple[int, ...]
    num_params: int
    _compiled: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of_chain(cls, radices: tuple[int, ...], factors: Iterable[Factor], num_params: int) -> Self:
        chain = Chain(radices, tuple(factors))
        return cls(chain, (chain.dim,) * 2, num_params)

    def compiled(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` builds from this graph. Recent graphs of the same structure share it."""
        if key not in self._compiled:
            self._compiled[key] = recent.get((self.body, self.shape, self.num_params, key), make)
        made: T = self._compiled[key]
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.body, self.shape, self.num_params)


class Observable(NamedTuple):
    """A Hermitian sum of `terms`. Each is a product of constant factors on different wires."""

    radices: tuple[int, ...]
    terms: tuple[tuple[Factor, ...], ...]
