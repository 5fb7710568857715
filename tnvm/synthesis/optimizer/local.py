"""Local qubit gates as rotations. The fewer of them are not Clifford, the freer the annealer is."""

import collections
import functools
import itertools
import math

from tnvm.decompose.euler import euler_angles, nearest_euler, rotation
from tnvm.support.checks import Array
from tnvm.synthesis.optimizer.steps import LOCAL, Body, Step
from tnvm.synthesis.output import ROUNDING

X, Y, Z = range(3)
QUARTER, EIGHTH = math.pi / 2, math.pi / 4
_NEAR = 1e-9

Turn = tuple[int, float]  # an axis and an angle
_LONGEST = 4  # T gates in a row that are recognised


def turns_of(matrix: Array, earlier: float, negligible: float) -> tuple[list[Turn], float, float]:
    """In the order applied, with the phase and the error. A turn about Z by `earlier` precedes it.

    They are Euler's three, unless a few T gates between two turns about Z make the same.
    """
    phase, error, (first, tilt, last) = nearest_euler(matrix, negligible)
    for word, before, own, after in _t_words().get(_key(tilt), ()) if is_odd(tilt) else ():
        if abs(tilt - own) <= negligible and not is_odd(earlier + first - before):
            turns = [(Z, first - before), *word, (Z, last - after)]
            return turns, phase, error + abs(tilt - own) + ROUNDING * (1 + len(word))
    return [(Z, first), (Y, tilt), (Z, last)], phase, error + ROUNDING


@functools.cache
def _t_words() -> dict[int, list[tuple[list[Turn], float, float, float]]]:
    """By their tilts, the shortest first, each with its Euler angles."""
    words = collections.defaultdict(list)
    turns = {turn: rotation(*turn) for turn in itertools.product((X, Y, Z), (EIGHTH, -EIGHTH))}
    beam = [([(Y, k * QUARTER)], rotation(Y, k * QUARTER)) for k in range(3)]
    for length in range(_LONGEST):
        beam = [
            ([*word, turn], own @ matrix)
            for word, matrix in beam
            for turn, own in turns.items()
            if not length or turn[0] != word[-1][0]
        ]
        for word, matrix in beam:
            _, first, tilt, last = euler_angles(matrix)
            words[_key(tilt)].append((word, first, tilt, last))
    return words


def _key(tilt: float) -> int:
    return round(tilt * 1e6)


def merged(body: Body) -> Body:
    """Each run of local gates as one, but for two rotations, which their product would hide."""
    steps, pending = list[Step](), dict[int, tuple[Step, int]]()
    for step in body.steps:
        if step.kind != LOCAL:
            steps += [*[pending.pop(wire)[0] for wire in step.wires if wire in pending], step]
            continue
        (wire,), own = step.wires, _rotations_in(step.value)
        if wire in pending:
            earlier, other = pending[wire]
            product = step.value @ earlier.value
            joint = _rotations_in(product) if own and other else own + other
            if joint < 2 or max(own, other) >= 3:
                step, own = Step(LOCAL, step.wires, product), joint
            else:
                steps.append(earlier)
        pending[wire] = step, own
    steps += [step for step, _ in pending.values()]
    return Body(steps, body.phase, body.error + ROUNDING * (len(body.steps) - len(steps)))


def _rotations_in(matrix: Array) -> int:
    """Its Euler angles that are not Clifford ones. On a qudit, none count."""
    angles = nearest_euler(matrix, _NEAR)[2] if len(matrix) == 2 else []
    return sum([abs(math.remainder(angle, QUARTER)) > _NEAR for angle in angles])


def is_odd(angle: float) -> bool:
    return abs(math.remainder(angle, EIGHTH)) > _NEAR
