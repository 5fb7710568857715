"""Lower bounds on a target's entanglers. A circuit that meets one is minimal."""

import itertools
import math

import numpy as np

from tnvm.circuit.gates.gate import Gate
from tnvm.decompose.kak import weyl_point
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis.entanglement import ROUNDING, rank_of, schmidt_rank
from tnvm.synthesis.job import Job
from tnvm.synthesis.reachability import entangled_part

CX, ISWAP = np.array([[1, 0, 0], [1, 1, 0]]) * math.pi / 4  # their Weyl points


def lower_bound(job: Job) -> int:
    """The fewest entanglers that any circuit within `max_error` of the target can have."""
    target = job.target
    if target.freedom or not (target.inputs is None or target.is_state):
        return 1 if entangled_part(target, [[wire] for wire in range(len(target.radices))]) else 0
    count = _by_schmidt_rank(job)
    return max(count, _by_weyl_point(job)) if count and is_on_two_qubits(job) else count


def is_on_two_qubits(job: Job) -> bool:
    return job.target.radices == (2, 2) and job.target.inputs is None


@remembered
def point_of(entangler: Gate) -> Array | None:
    """The Weyl point of a constant gate."""
    return None if entangler.num_params else weyl_point(entangler.matrix())


def is_like(entangler: Gate, point: Array) -> bool:
    """Whether the gate is locally equivalent to this point of the Weyl chamber."""
    actual = point_of(entangler)
    return actual is not None and bool(np.abs(actual - point).max() <= ROUNDING)


def _by_schmidt_rank(job: Job) -> int:
    """A bound from the cuts: an entangler multiplies a Schmidt rank by at most its own."""
    target, wires = job.target, range(len(job.target.radices))
    slack = target.max_error * math.sqrt(target.outputs.shape[1]) + ROUNDING
    count, free_cuts = 0, 1
    for size in wires[1:]:
        for side in itertools.combinations(wires[1:], size):
            if (rank := schmidt_rank(target.outputs, target.radices, side, slack)) <= 1:
                free_cuts += 1
                continue
            crossing = {
                (g, tuple([k for k, w in enumerate(on) if w in side])) for g, on in job.blocks
            }
            growth = max([2, *[rank_of(gate, part) for gate, part in crossing]])
            count = max(count, math.ceil(math.log(rank) / math.log(growth) - 1e-9))
    if not count:
        return 0
    joins = len(wires) - free_cuts.bit_length()  # n separate parts leave 2^(n-1) cuts free
    return max(count, math.ceil(joins / (max(len(block.wires) for block in job.blocks) - 1)))


def _by_weyl_point(job: Job) -> int:
    """A bound from the KAK decomposition, for two qubits.

    One entangler makes only its own Weyl point. Two like CX or iSWAP make those with no ZZ.
    """
    point, entanglers = weyl_point(job.target.outputs), {block.gate for block in job.blocks}

    def is_near(other: Array | None) -> bool:
        if other is None:
            return True
        a, b, c = np.sin(point - other) ** 2  # the sum below is 1 - |trace / 4|^2, at the best
        return bool(a + b + c - a * b - b * c - c * a <= (job.target.max_error + ROUNDING) ** 2)

    if any(is_near(point_of(gate)) for gate in entanglers):
        return 1
    is_known = any(all(is_like(gate, kind) for gate in entanglers) for kind in (CX, ISWAP))
    return 3 if is_known and not is_near(point * [1, 1, 0]) else 2
