"""Compare two lists of Clifford gates and Pauli rotations on any number of qubits.

It runs the one and then the inverse of the other. Clifford gates go into a tableau, which turns
each rotation into one about a Pauli operator at the start. A rotation merges with an earlier one
about the same operator, if it commutes with all between. The lists are equal if nothing is left.
"""

import functools
import itertools
import math

import numpy as np

from tnvm.support.checks import Array
from tnvm.transpiler.ir import clifford
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Rotation, Step
from tnvm.transpiler.validate.ch_form import CH_FORM, apply_controlled, apply_rotation, new_ch_form
from tnvm.transpiler.validate.tableau import (
    TABLEAU,
    anticommute,
    assign,
    conjugate_by_controlled,
    conjugate_by_rotation,
    new_tableau,
    pull_back,
    row_of,
)
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, INTS, VOID, Pointer, Struct, StructType, shift

_DIFFERENCE = StructType(
    "Difference",
    tableau=TABLEAU,
    state=CH_FORM,  # what the Clifford gates make of |0...0>, which tells their phase
    operators=INTS,  # of the rotations so far,
    angles=DOUBLES,  # with 0 for one that has merged
    count=INT,
    buckets=INTS,  # a hash table of them: the latest in each bucket, counted from 1,
    links=INTS,  # and for each the one before
    mask=INT,
    error=DOUBLE,
)
_AXES = {"X": 1, "Z": 2, "Y": 3}  # a bit for X and a bit for Z
_NEGLIGIBLE, _ROUNDING, _QUARTER = 1e-13, 2e-16, math.pi / 2


def compare_rotations(old: Block, new: list[Step]) -> tuple[float, float]:
    """The phase that `new` lacks, and the error. That is infinite if the tableaus differ."""
    numbers = dict(zip(old.wires, itertools.count()))
    (first, angles), (second, undone) = _encoded(old.steps, numbers), _encoded(new, numbers)
    gates, angles = np.vstack([first, second[::-1]]), np.append(angles, -undone[::-1])
    room = 1 + sum([type(step) is Rotation for step in old.steps + new])
    tableau, state = new_tableau(len(numbers)), new_ch_form(len(numbers))
    identity, buckets = tableau.held["rows"].copy(), np.zeros(2 << room.bit_length(), np.int64)
    difference = _DIFFERENCE.new(
        tableau=tableau,
        state=state,
        operators=np.zeros((room, identity.shape[1]), np.int64),
        angles=(left := np.zeros(room)),
        buckets=buckets,
        links=np.zeros(room, np.int64),
        mask=len(buckets) - 1,
    )
    _run[COMPLEX].call(difference.address, gates, angles, len(gates))
    if not np.array_equal(tableau.held["rows"], identity):
        return 0.0, math.inf
    phase = ((state.eighths + 3) % 8 - 3) * math.pi / 4
    return phase, difference.error + float(abs(left).sum()) / 2


def _encoded(steps: list[Step], numbers: dict[int, int]) -> tuple[Array, Array]:
    """Rows of (is controlled, axis, axis or 0, wire, wire), and an angle for each."""
    codes, kinds, fixed = _tables()
    chosen = np.array([codes[type(step), *step[1:2]] for step in steps], np.int64)
    gates, angles = kinds[chosen], fixed[chosen]
    for column, end in (3, 0), (4, -1):
        gates[:, :, column] = np.reshape([numbers[step.wires[end]] for step in steps], (-1, 1))
    angles[np.isnan(angles)] = [float(step.angle) for step in steps if type(step) is Rotation]
    is_used = gates[:, :, 1] > 0
    return gates[is_used], angles[is_used]


@functools.cache
def _tables() -> tuple[dict[object, int], Array, Array]:
    """A number for each kind of step, and by that its one or two rows and their angles."""
    pairs = [*map("".join, itertools.product(_AXES, repeat=2))]
    rows: dict[tuple[type, object], list[tuple[str, float]]] = {
        **{(ControlledPauli, axes): [(axes, 0.0)] for axes in pairs},
        **{(Rotation, axes): [(axes, math.nan)] for axes in [*_AXES, *pairs]},
        **{
            (Clifford, element): [(axis, quarters * _QUARTER) for axis, quarters in rotations]
            for element, rotations in enumerate(clifford.ROTATIONS)
        },
    }
    kinds, angles = np.zeros((len(rows), 2, 5), np.int64), np.zeros((len(rows), 2))
    for code, ((kind, _), parts) in enumerate(rows.items()):
        for k, (axes, angles[code, k]) in enumerate(parts):
            kinds[code, k, : 1 + len(axes)] = kind is ControlledPauli, *[_AXES[a] for a in axes]
    return dict(zip(rows, itertools.count())), kinds, angles


@entry(VOID, _DIFFERENCE, INTS, DOUBLES, INT, for_python=True)
def _run(difference: Struct, gates: Pointer, angles: Pointer, count: int) -> None:
    tableau = difference.tableau
    for k in range(count):
        gate = shift(gates, 5 * k)
        p, q, a, b = gate[1], gate[2], gate[3], gate[4]
        if gate[0]:
            conjugate_by_controlled(tableau, a, p, b, q)
            apply_controlled(difference.state, a, p, b, q)
            continue
        angle = angles[k]
        if abs(angle - _QUARTER * _quarters(angle)) > _NEGLIGIBLE:
            angle = _merged(difference, pull_back(tableau, a, p, b, q), angle)
        quarters = _quarters(angle)
        difference.error += abs(angle - _QUARTER * quarters) / 2
        for _ in range(quarters & 3):
            conjugate_by_rotation(tableau, a, p, b, q, 1)
        apply_rotation(difference.state, a, p, b, q, quarters)


@inlined
def _merged(difference: Struct, operator: Pointer, angle: float) -> float:
    """Add a rotation to the list. Returns the angle of a Clifford gate that comes of it, or 0."""
    tableau, angles, links = difference.tableau, difference.angles, difference.links
    operators, size, digest = difference.operators, 2 * tableau.words, 0
    for k in range(size):
        digest = (digest ^ operator[k] ^ operator[k] >> 32) * 0x1E3779B97F4A7C15
    bucket = link = shift(difference.buckets, digest >> 32 & difference.mask)
    while link[0] and not _is_same(row_of(tableau, operators, link[0] - 1), operator, size):
        link = shift(links, link[0] - 1)
    earlier = link[0] - 1
    if earlier >= 0 and _commutes_with_later(difference, earlier, operator):
        is_opposite = row_of(tableau, operators, earlier)[size] != operator[size]
        angle += -angles[earlier] if is_opposite else angles[earlier]
        difference.error += _ROUNDING * abs(angle)
        angles[earlier], link[0] = 0.0, links[earlier]
        while difference.count and angles[difference.count - 1] == 0:
            difference.count -= 1
        if abs(angle - _QUARTER * _quarters(angle)) <= _NEGLIGIBLE:
            return angle
    assign(tableau, row_of(tableau, operators, difference.count), operator)
    angles[difference.count], links[difference.count] = angle, bucket[0]
    difference.count += 1
    bucket[0] = difference.count
    return 0.0


@inlined
def _commutes_with_later(difference: Struct, earlier: int, operator: Pointer) -> bool:
    tableau = difference.tableau
    for k in range(earlier + 1, difference.count):
        later = row_of(tableau, difference.operators, k)
        if difference.angles[k] != 0 and anticommute(tableau, later, operator):
            return False
    return True


@compiled
def _is_same(first: Pointer, second: Pointer, size: int) -> bool:
    for k in range(size):
        if first[k] != second[k]:
            return False
    return True


@inlined
def _quarters(angle: float) -> int:
    return int(math.floor(angle / _QUARTER + 0.5))  # noqa: RUF046
