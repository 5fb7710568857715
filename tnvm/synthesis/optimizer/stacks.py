"""Many gates with fixed angles, written in the gate set at once: a stack of matrices at a time.

That is far quicker than the writer, but passes nothing through an entangler, so it spends more
local gates. Each error is measured on the gates as they are written.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple, cast

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation
from tnvm.decompose.kak import CX, Layer, stacked_layers
from tnvm.decompose.multi_qubit import Piece, Splitter
from tnvm.support.checks import Array
from tnvm.synthesis.job import MAX_RADIX
from tnvm.synthesis.optimizer.columns import Made, Parts, each_spelled, in_order, repeated
from tnvm.synthesis.optimizer.matrices import each_compared, is_symmetric, matrix_of
from tnvm.synthesis.optimizer.output import Writer
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.recipes import recipe_for
from tnvm.synthesis.optimizer.steps import Builder, is_plain
from tnvm.synthesis.optimizer.translate import check_size
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.parametrization import vm_of

_Fixed = tuple[Gate, Edge, tuple[float, ...]]
_NOTHING = np.eye(2, dtype=complex), np.eye(2, dtype=complex)


class Written(NamedTuple):
    """The parts, times e^(i phase), are within `error` of what they stand for."""

    parts: Parts
    phase: float
    error: float


def by_stacks(plan: Plan, writer: Writer, operations: dict[int, Operation]) -> dict[int, Written]:
    """Those that stacks can take. A wide gate goes as its pieces."""
    by_gate = defaultdict[Gate, dict[int, _Fixed]](dict)
    for key, operation in operations.items():
        if is_plain(operation) and _suits(plan, fixed := cast(_Fixed, operation[:3])):
            by_gate[fixed[0]][key] = fixed
    pieces, narrow, wide = list[Piece](), dict[int, int](), dict[int, tuple[slice, float]]()
    turned = dict[int, Written]()
    for gate, uses in by_gate.items():
        if gate in plan.asked and len(gate.radices) == 2:
            turned |= _turned_round(gate, uses)
            uses = {key: use for key, use in uses.items() if key not in turned}
        if uses and len(gate.radices) <= 2:
            narrow.update(zip(uses, itertools.count(len(pieces))))
            pieces += zip([use[1] for use in uses.values()], _values(gate, uses), strict=True)
            continue
        for key, (_, own, x) in uses.items():
            splitter, start = Splitter(gate.radices), len(pieces)
            pieces += [(tuple([own[k] for k in on]), part) for on, part in splitter.pieces(gate, x)]
            wide[key] = slice(start, len(pieces)), splitter.error
            check_size(len(pieces))
    done = _written(plan, writer, pieces)
    found = turned | {key: done[place] for key, place in narrow.items()}
    return found | {key: _joined(done[span], error) for key, (span, error) in wide.items()}


def _suits(plan: Plan, use: _Fixed) -> bool:
    """Whether stacks can take it. They would put odd local gates around the plan's own CX."""
    gate, wires, _ = use
    if len(wires) == 1:
        return gate.radices[0] <= MAX_RADIX
    is_joined = all(itertools.starmap(plan.joins, itertools.combinations(wires, 2)))
    return is_joined and max(gate.radices) == 2 and gate not in plan.like_cx


def _values(gate: Gate, uses: dict[int, _Fixed]) -> Array:
    if gate.num_params:
        return vm_of(gate).value(np.array([x for _, _, x in uses.values()]))
    return np.array([gate.matrix()] * len(uses))


def _turned_round(gate: Gate, uses: dict[int, _Fixed]) -> dict[int, Written]:
    """Of uses against the coupling, those that are the same the other way round."""
    symmetric = itertools.compress(uses.items(), is_symmetric(_values(gate, uses), 2))
    return {
        key: Written([Operation(gate, wires[::-1], x)], 0.0, 0.0)
        for key, (_, wires, x) in symmetric
    }


def _joined(run: list[Written], neglected: float) -> Written:
    charges, parts = Builder(), list[Operation]()
    for own in run:
        parts += own.parts
        charges.charge(own.phase, own.error)
    return Written(parts, charges.phase, charges.error + neglected)


def _written(plan: Plan, writer: Writer, pieces: list[Piece]) -> list[Written]:
    joints, alike = functools.cache(plan.joints), defaultdict[Hashable, list[int]](list)
    for place, (wires, matrix) in enumerate(pieces):
        alike[len(matrix), joints(wires)].append(place)
    found = dict[int, Written]()
    for places in alike.values():
        on, matrices = [pieces[k][0] for k in places], np.array([pieces[k][1] for k in places])
        if len(on[0]) == 1:
            parts, made = each_spelled(writer.speller(matrices.shape[1]), matrices, on)
        else:
            parts, made = in_order([*_pairs(plan.within(on[0]), writer, matrices, on)])
        phases, errors = each_compared(made, matrices)
        errors += ROUNDING * (2 + np.array([*map(len, parts)]))
        results = map(Written, parts, phases.tolist(), errors.tolist())
        found.update(zip(places, results, strict=True))
    return [found[place] for place in range(len(pieces))]


def _pairs(plan: Plan, writer: Writer, matrices: Array, wires: list[Edge]) -> Iterator[Made]:
    """The plan is for two qubits, joined as each of these pairs is."""
    is_cx = (matrices == CX).all((1, 2))  # as most pieces of wide gates are
    (plain,), (others,) = np.nonzero(is_cx), np.nonzero(~is_cx)
    groups = [(others[rows], layers) for rows, layers in stacked_layers(matrices[others])]
    if len(plain):
        groups.append((plain, [_NOTHING, _NOTHING]))
    for rows, layers in groups:
        on = [wires[row] for row in rows.tolist()]
        columns, product = list[list[Parts]](), np.eye(4, dtype=complex)
        for layer, entangler in _around_entanglers(plan, layers):
            (upper, left), (lower, right) = (
                each_spelled(
                    writer.speller(2), np.broadcast_to(own, (len(on), 2, 2)), _at((k,), on)
                )
                for k, own in enumerate(layer)
            )
            columns += upper, lower
            product = np.einsum("nij,nkl->nikjl", left, right).reshape(-1, 4, 4) @ product
            if entangler:
                gate, places, x = entangler
                order = np.arange(4).reshape(2, 2).transpose(places).ravel()
                product = matrix_of(gate, x)[np.ix_(order, order)] @ product
                columns.append([*zip(repeated(gate, x, _at(places, on)))])
        yield Made(rows, [[*itertools.chain(*row)] for row in zip(*columns, strict=True)], product)


def _around_entanglers(plan: Plan, layers: list[Layer]) -> Iterator[tuple[Layer, _Fixed | None]]:
    """With each CX in the plan's gates: the layers then, and the entangler that follows each."""
    cx = Writer(plan, 0.0).written(recipe_for(plan, CX)).steps if layers[1:] else []
    held = [*layers[0]]
    for layer in layers[1:]:
        for gate, places, x in [step.value[:3] for step in cx]:
            if places[1:]:
                yield (held[0], held[1]), (gate, places, x)
                held = [*_NOTHING]
            else:
                held[places[0]] = matrix_of(gate, x) @ held[places[0]]
        held = [late @ early for early, late in zip(held, layer, strict=True)]
    yield (held[0], held[1]), None


def _at(places: Edge, wires: list[Edge]) -> list[Edge]:
    chosen = {own: tuple([own[k] for k in places]) for own in set(wires)}
    return [chosen[own] for own in wires]
