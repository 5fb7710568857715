"""A stack of one-wire matrices, fit_word a column of gates at a time."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import Operation, operations_at
from tnvm.decompose.euler import general_angles
from tnvm.support.checks import Array
from tnvm.synthesis.optimizer.matrices import matrix_of
from tnvm.synthesis.optimizer.speller import Speller
from tnvm.synthesis.optimizer.turns import Pattern, as_turns, column_of
from tnvm.synthesis.parametrization import parametrization_of, vm_of
from tnvm.synthesis.simplify.simple_angles import each_wrapped

Parts = Sequence[Operation]
_FEW = 8  # matrices, for which there is time to fit every word


class Made(NamedTuple):
    """For some rows of a stack: their parts, and the products of those, or one for them all."""

    rows: Array
    parts: list[Parts]
    products: Array


def each_spelled(speller: Speller, matrices: Array, wires: list[Edge]) -> tuple[list[Parts], Array]:
    """Each by the first closed form that makes it, or else by a fit; and the products."""
    rest, found = np.arange(len(matrices)), list[Made]()
    for pattern in speller.closed_forms:
        angles, gaps = _solved(pattern, matrices[rest])
        if (is_made := gaps <= speller.tolerance).any():
            rows, rest = rest[is_made], rest[~is_made]
            found.append(_filled(pattern, rows, (own[is_made] for own in angles), wires))
        if not len(rest):
            break
    for row in rest.tolist():
        calls, made, *_ = speller(matrices[row], in_haste=len(rest) > _FEW)
        found.append(Made(np.array([row]), [[Operation(g, wires[row], x) for g, x in calls]], made))
    return in_order(found)


def _solved(pattern: Pattern, matrices: Array) -> tuple[Iterable[Array], Array]:
    """A closed form that is not of turns is the general gate."""
    if turns := as_turns(pattern):
        return turns.solved(column_of(matrices.transpose(1, 2, 0)), np.arctan2)
    return np.transpose([*map(general_angles, matrices)]), np.zeros(len(matrices))


def _filled(pattern: Pattern, rows: Array, angles: Iterator[Array], wires: list[Edge]) -> Made:
    on = [wires[row] for row in rows.tolist()]
    if not pattern:  # only qubits have the empty one
        return Made(rows, [()] * len(on), np.eye(2))
    columns, values = list[Iterator[Operation]](), list[Array]()
    for gate, given in pattern:
        if None not in given:
            values.append(matrix_of(gate, x := cast(tuple[float, ...], given)))
            columns.append(repeated(gate, x, on))
            continue
        params, knobs = np.empty((gate.num_params, len(on))), parametrization_of(gate)
        for k, (fixed, unit) in enumerate(zip(given, knobs.units, strict=True)):
            if fixed is None:
                params[k] = unit * each_wrapped(
                    next(angles) / unit, knobs.periods[k], knobs.turns[k]
                )
            else:
                params[k] = fixed
        values.append(vm_of(gate).value(params.T))
        columns.append(operations_at(gate, on, zip(*params.tolist(), strict=True)))
    return Made(rows, [*zip(*columns, strict=True)], functools.reduce(np.matmul, values[::-1]))


def repeated(gate: Gate, x: tuple[float, ...], wires: list[Edge]) -> Iterator[Operation]:
    return map({on: Operation(gate, on, x) for on in set(wires)}.__getitem__, wires)


def in_order(groups: list[Made]) -> tuple[list[Parts], Array]:
    """The parts and the products of a whole stack."""
    order = np.argsort(np.concatenate([group.rows for group in groups]))
    parts = [own for group in groups for own in group.parts]
    products = [np.broadcast_to(own, (len(rows), *own.shape[-2:])) for rows, _, own in groups]
    return [parts[k] for k in order.tolist()], np.concatenate(products)[order]
