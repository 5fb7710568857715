"""What the compiler takes: a tensor network as plain, hashable values."""

import math
from typing import NamedTuple

from tnvm.bytecode.ops import Argument
from tnvm.expr.tensor import AnyTensor


class Leaf(NamedTuple):
    """A tensor, with an argument for each of its parameters."""

    tensor: AnyTensor
    arguments: tuple[Argument, ...] = ()


class Factor(NamedTuple):
    """A unitary matrix on some `levels` of the joint index of `wires`, or on all of them."""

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


class Graph(NamedTuple):
    """A tensor of `shape` that depends on `num_params` real parameters."""

    body: Chain | Contraction
    shape: tuple[int, ...]
    num_params: int
