"""The overlap of a circuit with a matrix product, as a small program for each wire.

A boundary tensor moves along the chain, and takes in the blocks and the target's tensor of one wire
after another. So the cost is linear in the width, and exponential in the depth. A program ends with
the target's tensor, which is the costly step, and reverse mode repeats only what precedes it.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.bytecode.ops import FRPR, Apply, Matmul, Read, intern
from tnvm.bytecode.program import Program, Ref
from tnvm.bytecode.sites import Site
from tnvm.compiler.builder import Builder
from tnvm.compiler.layout import lay_out
from tnvm.compiler.networks.blocks import Block, Wiring
from tnvm.compiler.networks.contractions import Contractor, Term
from tnvm.compiler.reverse import reverse_mode
from tnvm.support.checks import COMPLEX128, Array

Labels = tuple[int, ...]
_LEFT, _RIGHT = -1, -2  # the labels of the target's two bonds; in a column, they become 0 and 1
_LOOKAHEAD = 64  # blocks; a wire with more is out of reach, unless they are diagonal


class Column(NamedTuple):
    """The labels of one program, numbered so that equal columns compare equal."""

    boundary: Labels
    blocks: tuple[Labels, ...]
    site: Labels
    output: Labels
    extents: tuple[int, ...]  # with 1 for the bonds
    entries: int  # of its blocks
    work: tuple[int, int]  # multiply-adds of blocks, by the left bond; and of the site, by both


class Columns(NamedTuple):
    """`entries` are the places in the blocks' matrices, laid end to end, that the columns read."""

    columns: list[Column]
    entries: Array
    # For each wire: the index into its tensor (left, output, input, right), and the axes' order.
    sites: list[tuple[tuple[int | slice, ...], list[int]]]


def plan_columns(radices: Sequence[int], blocks: Sequence[Block], is_operator: bool) -> Columns:
    """One column for each wire, and a last one for the blocks that follow the last site."""
    wiring, count = Wiring(radices), len(radices)
    labels = [wiring.add(block) for block in blocks]
    legs = [(wiring.heads[wire], wire) for wire in range(count)]  # of each site
    closed = set() if is_operator else set(range(count))  # the inputs of a state are all 0
    terms, extents = [{*term} - closed for term in (*labels, *legs)], wiring.extents
    starts = np.cumsum([0, *[math.prod([extents[k] for k in term]) for term in labels]]).tolist()
    order = _order(blocks, terms, extents, count)
    columns, entries, sites, run = list[Column](), [np.empty(0, int)], [], list[_Step]()
    steps = _steps([*[terms[number] for number in order], set()], _ranks(labels, count))
    for number, step in zip([*order, len(terms)], steps, strict=True):
        run.append(step)
        if number < len(blocks):
            entries.append(starts[number] + _places(labels[number], step.labels, extents))
            continue
        pair = legs[number - len(blocks)] if number < len(terms) else ()
        axes = [_LEFT, *[leg for leg in pair if leg not in closed], _RIGHT]
        wanted = [*step.shared, _LEFT, *step.fresh, _RIGHT]  # so that nothing is permuted
        moves = sorted(range(len(axes)), key=lambda axis: wanted.index(axes[axis]))
        sites.append((tuple([0 if leg in closed else slice(None) for leg in pair]), moves))
        columns.append(_column(run, [axes[axis] for axis in moves], extents))
        run = []
    return Columns(columns, np.concatenate(entries), sites)


class _Step(NamedTuple):
    """The boundary's labels around one product, and the tensor's: shared with it, or fresh."""

    before: list[int]
    shared: list[int]
    fresh: list[int]
    after: list[int]

    @property
    def labels(self) -> list[int]:
        return self.fresh + self.shared


def _steps(terms: Sequence[set[int]], ranks: dict[int, tuple[float, int]]) -> Iterator[_Step]:
    uses, held = Counter(label for term in terms for label in term), list[int]()
    for term in terms:
        uses.subtract(term)
        fresh = sorted(term.difference(held), key=ranks.__getitem__)
        after = sorted([label for label in held + fresh if uses[label]], key=ranks.__getitem__)
        yield _Step(held, [label for label in held if label in term], fresh, after)
        held = after


def _column(run: Sequence[_Step], site: Sequence[int], extents: Sequence[int]) -> Column:
    """From the steps of some blocks, and then that of a site."""
    labels = [*run[0].before, *[label for step in run for label in step.fresh]]
    numbers = {label: number for number, label in enumerate([_LEFT, _RIGHT, *labels])}

    def renumbered(*some: int) -> Labels:
        return tuple([numbers[label] for label in some])

    def size(some: Sequence[int]) -> int:
        return math.prod([extents[label] for label in some])

    *work, last = [size(step.before + step.fresh) for step in run]
    return Column(
        renumbered(*run[0].before, _LEFT),
        tuple([renumbered(*step.labels) for step in run[:-1]]),
        renumbered(*site),
        renumbered(*run[-1].after, _RIGHT),
        (1, 1, *[extents[label] for label in labels]),
        sum([size(step.labels) for step in run[:-1]]),
        (sum(work), last),
    )


def _ranks(labels: Sequence[Labels], count: int) -> dict[int, tuple[float, int]]:
    """The order of a boundary's axes: by layer, and the inputs last, beside the bond.

    A block of a brickwork then leaves each axis in its place, and nothing is permuted.
    """
    layers = dict.fromkeys(range(count), 0)
    for term in labels:
        inputs = term[len(term) // 2 :]
        layer = 1 + max([layers[label] for label in inputs])
        layers |= {label: layer for label in term if label not in inputs}
    return {label: (layer or math.inf, label) for label, layer in layers.items()}


def _order(
    blocks: Sequence[Block], terms: Sequence[set[int]], extents: Sequence[int], count: int
) -> list[int]:
    """Blocks and then sites, by number. On each wire, next is what grows the boundary least."""
    members = [[len(blocks) + wire] for wire in range(count)]
    for number, (wires, _, diagonal) in enumerate(blocks):
        members[min(set(wires).difference(diagonal) or wires)].append(number)
    uses, held, order = Counter(label for term in terms for label in term), set[int](), []

    def growth(number: int) -> float:
        opened = [extents[k] for k in terms[number] if k not in held and uses[k] > 1]
        summed = [extents[k] for k in terms[number] if k in held and uses[k] == 1]
        return math.prod(opened) / math.prod(summed)

    for waiting in members:
        while waiting:
            waiting.remove(number := min(waiting[:_LOOKAHEAD], key=growth))
            order.append(number)
            uses.subtract(terms[number])
            held |= terms[number]
    return order


def _places(labels: Labels, wanted: Sequence[int], extents: Sequence[int]) -> Array:
    """The flat positions in a tensor of its entries over `wanted`, with its other labels at 0."""
    strides, stride = Counter[int](), 1
    for label in reversed(labels):
        strides[label] += stride
        stride *= extents[label]
    places = [0]
    for label in wanted:
        places = [place + k * strides[label] for place in places for k in range(extents[label])]
    return np.array(places)


def column_program(column: Column, left: int, right: int) -> Program:
    """With these bonds. The blocks' entries are the parameters, as real and imaginary parts."""
    extents, builder = (left, right, *column.extents[2:]), Builder(2 * column.entries)
    every = column.boundary, *column.blocks, column.site
    contractor = Contractor(builder, every, column.output, extents)
    builder.begin("value")
    boundary = builder.port("boundary", (contractor.size(column.boundary),))
    held, first = Term(boundary, column.boundary), 0
    for labels in column.blocks:
        read = builder.compute(intern(Read, first, contractor.size(labels), True))
        held = contractor.pair(Term(read, labels), held)
        first += 2 * contractor.size(labels)
    site = Term(builder.port("site", (contractor.size(column.site),)), column.site)
    result = contractor.arranged(contractor.pair(contractor.simplified(site), held), column.output)
    return _finished(builder, boundary, result)


def dense_program(radices: tuple[int, ...], columns: int, *wires: tuple[int, ...]) -> Program:
    """The whole circuit as one column, for few wires. It applies the blocks to `columns` states."""
    shape = (*radices, columns)
    sites = [intern(Site, shape, axes, None) for axes in wires]
    builder, first = Builder(sum([2 * site.dim**2 for site in sites])), 0
    builder.begin("value")
    states = builder.port("boundary", (size := math.prod(shape),))
    for site in sites:
        matrix = builder.compute(intern(Read, first, site.dim**2, True))
        builder.emit(intern(Apply, site, None), states, matrix, states)
        first += 2 * site.dim**2
    result = builder.compute(intern(Matmul, 1, size, 1), builder.port("site", (size,)), states)
    return _finished(builder, states, result)


def _finished(builder: Builder, boundary: Ref, result: Ref) -> Program:
    """The last product becomes the section "site". "reverse" needs only "value" before it, and
    turns "cotangent" into "gradient" and the boundary's cotangent, "pulled"."""
    code, size = builder.code, builder.sizes[result[0]]
    last = max(k for k, instruction in enumerate(code) if not isinstance(instruction.op, FRPR))
    builder.sections |= {"value": code[:last], "site": code[last:]}
    builder.expose("result", result, (size,))
    builder.begin("reverse")
    cotangent, count = builder.port("cotangent", (size,)), max(builder.num_params, 1)
    gradient = builder.expose("gradient", builder.filled(1, count), (count,))
    pulled = reverse_mode(builder, code, result, cotangent, gradient, rewind=boundary)[boundary[0]]
    builder.expose("pulled", pulled, (builder.sizes[boundary[0]],))
    return lay_out(builder, COMPLEX128)
