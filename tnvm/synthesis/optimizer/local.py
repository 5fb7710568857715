"""Local qubit gates as rotations. The fewer of them are not Clifford, the freer the annealer is."""

import collections
import functools
import itertools
import math

import numpy as np

from tnvm.circuit.decompose import euler_angles, rotation
from tnvm.support.checks import Array
from tnvm.synthesis.optimizer.steps import LOCAL, ROUNDING, Body, Step

X, Y, Z = range(3)
QUARTER = math.pi / 2
_NEAR = 1e-9

Turn = tuple[int, float]  # an axis and an angle
_LONGEST = 4  # T gates in a row that are recognised


def turns_of(matrix: Array, earlier: float, negligible: float) -> tuple[list[Turn], float, float]:
    """In the order applied, with the phase and the error. A turn about Z by `earlier` precedes it.

    They are Euler's three, unless a few T gates between two turns about Z make the same.
    """
    phase, error, (first, tilt, last) = _euler(matrix, negligible)
    for word, (_, before, own, after) in _t_words().get(round(tilt / _NEAR / 100), ()):
        if abs(math.remainder(earlier + first - before, QUARTER / 2)) < 100 * _NEAR and abs(tilt - own) <= negligible:
            return [(Z, first - before), *word, (Z, last - after)], phase, error + abs(tilt - own) + ROUNDING * len(word)
    return [(Z, first), (Y, tilt), (Z, last)], phase, error


@functools.cache
def _t_words() -> dict[int, list[tuple[list[Turn], tuple[float, ...]]]]:
    """By their tilts, the shortest first, each with its Euler angles."""
    words, shorter = collections.defaultdict(list), [[(Y, 0.0)], [(Y, QUARTER)], [(Y, math.pi)]]
    for length in range(1, _LONGEST + 1):
        turns = list(itertools.product((X, Y, Z), (QUARTER / 2, -QUARTER / 2)))
        shorter = [[*word, turn] for word in shorter for turn in turns if length == 1 or turn[0] != word[-1][0]]
        for word in shorter if length > 1 else ():
            angles = euler_angles(functools.reduce(lambda m, turn: rotation(*turn) @ m, word, np.eye(2)))
            if _oddness([angles[2]]) > 1:
                words[round(angles[2] / _NEAR / 100)].append((word, angles))
    return words


def merged(body: Body) -> Body:
    """Each run of local gates as one, but for two rotations, which their product would hide."""
    steps, pending = list[Step](), dict[int, tuple[Step, float]]()
    for step in body.steps:
        if step.kind != LOCAL:
            steps += [*[pending.pop(wire)[0] for wire in step.wires if wire in pending], step]
            continue
        (wire,), own = step.wires, _oddness_of(step.value)
        if wire in pending:
            earlier, other = pending[wire]
            product = step.value @ earlier.value
            joint = _oddness_of(product) if own and other else own + other
            if joint < 2 or max(own, other) >= 3:
                step, own = Step(LOCAL, step.wires, product), joint
            else:
                steps.append(earlier)
        pending[wire] = step, own
    steps += [step for step, _ in pending.values()]
    return Body(steps, body.phase, body.error + ROUNDING * (len(body.steps) - len(steps)))


def _euler(matrix: Array, negligible: float) -> tuple[float, float, list[float]]:
    phase, first, tilt, last = euler_angles(matrix)
    if (off := min(tilt, math.pi - tilt)) > negligible:
        return phase, ROUNDING, [first, tilt, last]
    return phase, ROUNDING + off / 2, [0, 0, last + first] if tilt < 1 else [0, math.pi, last - first]


def _oddness_of(matrix: Array) -> float:
    return _oddness(_euler(matrix, _NEAR)[2]) if len(matrix) == 2 else 0


def _oddness(angles: list[float]) -> float:
    """A little more than 1 for each that is no multiple of pi/2, unless it is one of pi/4."""
    rests = [abs(math.remainder(angle, QUARTER)) for angle in angles]
    return sum([1 if QUARTER / 2 - rest < _NEAR else 1.3 for rest in rests if rest > _NEAR])
