"""Refuse a target that entangles wires which no entangler joins."""

from collections.abc import Sequence

import numpy as np

from tnvm.errors import OutOfReachError
from tnvm.support.checks import Array
from tnvm.synthesis.entanglement import ROUNDING, schmidt_rank, schmidt_values
from tnvm.synthesis.job import Job, SynthesisTarget


def check_reachable(job: Job) -> None:
    wires, entangles = range(len(job.target.radices)), job.gain > 0
    parts = [{wire} for wire in wires]
    for block in job.blocks if entangles else ():
        joined = [part for part in parts if not part.isdisjoint(block.wires)]
        parts = [part for part in parts if part not in joined] + [set[int]().union(*joined)]
    if side := entangled_part(job.target, sorted(map(sorted, parts))):
        cause = (
            "no entangler of the gate set joins them in this coupling; add an edge between them, "
            "or a gate for their radices"
            if entangles
            else "the gate set has no entangler for any edge of the coupling; add one, such as cx"
        )
        others = [wire for wire in wires if wire not in side]
        raise OutOfReachError(f"the target entangles wires {side} with {others}, and {cause}")


def entangled_part(target: SynthesisTarget, parts: Sequence[list[int]]) -> list[int]:
    """A part that the target surely entangles with the rest, within `max_error`; or no wires."""
    found = list[int]()
    for order in (target.freedom.orders if target.freedom else [slice(None)]) if parts[1:] else ():
        outputs = target.outputs[order]
        if not (found := next((part for part in parts if _entangles(target, outputs, part)), [])):
            break
    return found


def _entangles(target: SynthesisTarget, outputs: Array, side: list[int]) -> bool:
    radices, is_diagonal = target.radices, target.freedom and target.freedom.is_diagonal
    slack = target.max_error * np.sqrt(outputs.shape[1]) + ROUNDING
    if target.inputs is None and is_diagonal:  # phases on the outputs cancel in U^H D U
        levels = np.ravel_multi_index(np.indices(radices)[side], [radices[w] for w in side])
        probe = outputs.conj().T * np.exp(1j * levels.ravel()) @ outputs
        return schmidt_rank(probe, radices, side, 2 * slack) > 1
    if target.inputs is None:
        return schmidt_rank(outputs, radices, side, slack) > 1
    if is_diagonal:
        return target.is_state and schmidt_rank(np.abs(outputs), radices, side, slack) > 1
    mixture = np.exp(1j * np.arange(outputs.shape[1]) ** 2)[:, None]  # any generic one will do
    before, after = (
        schmidt_values(states @ mixture, radices, side) for states in (target.inputs, outputs)
    )
    return bool(np.linalg.norm(before - after) > slack)
