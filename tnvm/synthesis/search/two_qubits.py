"""On two qubits, with an entangler like CX, the KAK decomposition gives the shortest circuit."""

from collections.abc import Iterator

import numpy as np

from tnvm.decompose.euler import u3_angles
from tnvm.decompose.kak import layers_between_cx
from tnvm.fit.editing import Ansatz
from tnvm.support.checks import Array
from tnvm.synthesis.job import Job
from tnvm.synthesis.lower_bounds import CX, is_like, is_on_two_qubits


def closed_forms(job: Job) -> Iterator[Ansatz]:
    """Yield the shortest ansatz within `max_error`, and then the exact one."""
    if not is_on_two_qubits(job):
        return
    for piece, (gate, wires) in enumerate(job.blocks, 1):
        if is_like(gate, CX):
            order = np.arange(4).reshape(2, 2).transpose(wires).ravel()
            target = job.target.outputs[np.ix_(order, order)]
            before, after = np.conj(layers_between_cx(gate.matrix(), 1e-9)).swapaxes(2, 3)
            for negligible in (job.target.max_error, 0.0):
                layers: Array = np.array(layers_between_cx(target, negligible))
                layers[:-1] = before @ layers[:-1]
                layers[1:] = layers[1:] @ after
                layers[0] = layers[0][list(wires)]  # piece 0 is in the order of wires
                x = [angle for layer in layers for matrix in layer for angle in u3_angles(matrix)]
                yield Ansatz([0] + [piece] * (len(layers) - 1), x)
            return
