"""A unitary circuit as a tensor network, with a tensor for each block of neighbouring gates.

A block that keeps the levels of a wire, as a diagonal gate or a control does, has one index there
and not two. That is a hyper-index, and it halves the width of a circuit such as QAOA.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.sites import Site
from tnvm.compiler.fusion import FusedBlock, grouped, is_constant
from tnvm.compiler.graph import Chain, Conjugate, Contraction, Factor, Leaf, Operand
from tnvm.errors import ResourceError
from tnvm.expr.tensor import Constant
from tnvm.support.checks import show
from tnvm.support.recent import remembered

MAX_DIMENSION = 1024


class Block(NamedTuple):
    wires: tuple[int, ...]  # in increasing order
    factors: tuple[Factor, ...] = ()
    diagonal: tuple[int, ...] = ()  # the wires whose levels it keeps

    def fused(self) -> FusedBlock:
        return FusedBlock(self.factors, self.wires, all(map(is_constant, self.factors)))

    def chain(self, radices: Sequence[int]) -> Chain:
        """Its factors on wires of its own."""
        factors = [f._replace(wires=tuple(map(self.wires.index, f.wires))) for f in self.factors]
        return Chain(tuple([radices[wire] for wire in self.wires]), tuple(factors))


def dense_blocks(chain: Chain) -> list[Block]:
    """The gates, each joined to its neighbours on the same wires or on fewer."""
    blocks = []
    for wires, factors in grouped(chain.factors, nested=True):
        if (dim := math.prod([chain.radices[wire] for wire in wires])) > MAX_DIMENSION:
            raise ResourceError(
                f"the gate or term on wires {show(wires)} has dimension {show(dim)}, and the limit "
                f"in a tensor network is {MAX_DIMENSION:,}; write it as smaller ones, as "
                "tnvm.optimize does with a gateset"
            )
        if factors:  # a global phase has no wires, and goes on the first
            blocks.append(Block(tuple(sorted(wires)) or (0,), tuple(factors)))  # type: ignore[arg-type]
    return blocks


def blocks_of(chain: Chain) -> list[Block]:
    """As `dense_blocks`, but a one-wire gate stays apart where it would spoil a diagonal."""
    return [part for block in dense_blocks(chain) for part in _split(block, chain.radices)]


def _split(block: Block, radices: Sequence[int]) -> Iterator[Block]:
    wide = [k for k, factor in enumerate(block.factors) if len(factor.wires) > 1]
    if not wide:
        yield _with_diagonal(block, radices)
        return
    first, end, factors = wide[0], wide[-1] + 1, block.factors
    core = _with_diagonal(block._replace(factors=factors[first:end]), radices)
    kept = [(wire,) for wire in core.diagonal]

    def apart(outer: Sequence[Factor]) -> Iterator[Block]:
        for wires in kept:
            if on_wire := tuple([factor for factor in outer if factor.wires == wires]):
                yield _with_diagonal(Block(wires, on_wire), radices)

    before, after = (
        [f for f in run if f.wires not in kept] for run in (factors[:first], factors[end:])
    )
    yield from apart(factors[:first])
    yield core._replace(factors=(*before, *core.factors, *after))
    yield from apart(factors[end:])


def _with_diagonal(block: Block, radices: Sequence[int]) -> Block:
    chain = block.chain(radices)
    axes = _diagonal_axes(
        chain.radices, *[factor._replace(arguments=()) for factor in chain.factors]
    )
    return block._replace(diagonal=tuple([block.wires[axis] for axis in axes]))


@remembered
def _diagonal_axes(radices: tuple[int, ...], *factors: Factor) -> list[int]:
    """From the entries of the product that can be other than zero, so CX RZ CX counts."""
    dim = math.prod(radices)
    support = np.eye(dim, dtype=bool).ravel()
    for tensor, _, wires, levels in factors:
        positions = Site((*radices, dim), wires, levels).positions()
        support[positions] = tensor.support().astype(np.float32) @ support[positions] > 0
    rows, columns = (np.unravel_index(k, radices) for k in support.reshape(dim, dim).nonzero())
    return [axis for axis in range(len(radices)) if (rows[axis] == columns[axis]).all()]


class Wiring:
    """The indices of a circuit's network, as its blocks are added. Wire k starts at index k."""

    def __init__(self, radices: Sequence[int]) -> None:
        self.extents, self.heads = list(radices), list(range(len(radices)))

    def new_label(self, extent: int) -> int:
        self.extents.append(extent)
        return len(self.extents) - 1

    def add(self, block: Block) -> tuple[int, ...]:
        """The labels of its outputs, and then of its inputs."""
        inputs = [self.heads[wire] for wire in block.wires]
        for wire in block.wires:
            if wire not in block.diagonal:
                self.heads[wire] = self.new_label(self.extents[wire])
        return (*[self.heads[wire] for wire in block.wires], *inputs)


def circuit_network(
    chain: Chain, inputs: Mapping[int, int], outputs: Mapping[int, int]
) -> Contraction:
    """The legs of these wires are closed with these digits. Open outputs come before inputs."""
    radices, wiring, blocks = chain.radices, Wiring(chain.radices), blocks_of(chain)
    moved = {wire for block in blocks for wire in block.wires if wire not in block.diagonal}
    # The result names an index once, so each wire needs two.
    blocks += [Block((wire,)) for wire in range(len(radices)) if wire not in moved]
    terms: list[tuple[Operand, tuple[int, ...]]] = [
        *[(_basis_state(radices[wire], digit), (wire,)) for wire, digit in inputs.items()],
        *[(block.chain(radices), wiring.add(block)) for block in blocks],
        *[(_basis_state(radices[w], digit), (wiring.heads[w],)) for w, digit in outputs.items()],
    ]
    output = [head for wire, head in enumerate(wiring.heads) if wire not in outputs]
    output += [wire for wire in range(len(radices)) if wire not in inputs]
    operands, labels = zip(*terms, strict=True)
    return Contraction(operands, labels, tuple(output), tuple(wiring.extents))


def mean_network(chain: Chain, product: Iterable[Factor]) -> Contraction:
    """<0| U^H P U |0>, for a product P of constant factors."""
    radices, wiring, blocks = chain.radices, Wiring(chain.radices), blocks_of(chain)
    middle = blocks_of(Chain(radices, tuple(product)))
    wires = sorted({wire for block in blocks + middle for wire in block.wires})
    zeros = [(_basis_state(radices[wire], 0), (wire,)) for wire in wires]
    terms: list[tuple[Operand, tuple[int, ...]]] = [*zeros]
    for block in blocks + middle:
        terms.append((block.chain(radices), wiring.add(block)))
    for block in reversed(blocks):
        labels, width = wiring.add(block), len(block.wires)
        terms.append((Conjugate(block.chain(radices)), labels[width:] + labels[:width]))
    terms += [(zero, (wiring.heads[wire],)) for zero, (wire,) in zeros]
    operands, every = zip(*terms, strict=True)
    return Contraction(operands, every, (), tuple(wiring.extents))


@remembered
def _basis_state(radix: int, digit: int) -> Leaf:
    return Leaf(Constant(np.arange(radix) == digit))
