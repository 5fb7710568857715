"""The overlap of a circuit with a matrix product, as a small program for each wire.

A boundary tensor moves along the chain, and takes in the blocks and the target's tensor of one wire
after another. So the cost is linear in the width, and exponential in the depth. A program ends with
the target's tensor, which is the costly step, and reverse mode repeats only what precedes it.
"""

import math
from collections import Counter
from collections.abc import Sequence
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
LEFT, RIGHT = 0, 1  # in a column, the labels of the target's two bonds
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
    wiring, count = Wiring(radices), len(radices)
    labels = [wiring.add(block) for block in blocks]
    extents, ranks = wiring.extents, _ranks(labels, count)
    closed = set() if is_operator else set(range(count))  # the inputs of a state are all 0
    terms = [{*term} - closed for term in labels] + [
        {wiring.heads[wire], wire} - closed for wire in range(count)
    ]
    order = _order(blocks, terms, extents, count)
    starts = np.cumsum([0, *[math.prod([extents[k] for k in term]) for term in labels]]).tolist()
    uses = Counter(label for term in terms for label in term)
    columns, entries, sites = list[Column](), [np.empty(0, int)], []
    boundary = held = list[int]()
    taken, work, first = list[list[int]](), 0, 1
    for number in [*order, None]:
        term = set() if number is None else terms[number]
        uses.subtract(term)
        shared = [label for label in held if label in term]
        fresh = sorted(term.difference(held), key=ranks.__getitem__)
        size = math.prod([extents[label] for label in held + fresh])
        held = sorted([k for k in held + fresh if uses[k]], key=ranks.__getitem__)
        if number is not None and number < len(blocks):
            taken.append(fresh + shared)
            entries.append(starts[number] + _places(labels[number], taken[-1], extents))
            work += size
            continue
        legs = () if number is None else (wiring.heads[number - len(blocks)], number - len(blocks))
        site = [LEFT, *[-1 - leg for leg in legs if leg not in closed], RIGHT]
        named = [*[-1 - k for k in shared], LEFT, *[-1 - k for k in fresh], RIGHT]
        axes = sorted(range(len(site)), key=lambda axis: named.index(site[axis]))
        sites.append((tuple([0 if leg in closed else slice(None) for leg in legs]), axes))
        numbers = {k: n for n, k in enumerate(dict.fromkeys(sum(taken, boundary) + fresh), 2)}
        renumbered = [tuple([numbers[k] for k in some]) for some in (boundary, held, *taken)]
        columns.append(
            Column(
                (*renumbered[0], LEFT),
                tuple(renumbered[2:]),
                tuple(
                    [site[axis] if site[axis] >= 0 else numbers[-1 - site[axis]] for axis in axes]
                ),
                (*renumbered[1], RIGHT),
                (1, 1, *[extents[label] for label in numbers]),
                sum(map(len, entries[first:])),
                (work, size),
            )
        )
        boundary, taken, work, first = held, [], 0, len(entries)
    return Columns(columns, np.concatenate(entries), sites)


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
