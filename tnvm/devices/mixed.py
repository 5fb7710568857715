"""A density matrix on the CPU, and reverse mode through it.

A channel cannot be undone, so the matrix is kept as it enters some of the stages. The others are
run again from there.
"""

import math
from typing import Any

import numpy as np

from tnvm.compiler.graph import Graph
from tnvm.compiler.tiles import evolution_program, replay_program
from tnvm.devices.cpu import CpuState
from tnvm.devices.tiling import EVOLVE, REPLAY
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

_KEPT_BYTES = 1 << 29


class MixedState(CpuState):
    """A density matrix, held as a state on doubled wires."""

    def __init__(self, radices: tuple[int, ...], dtype: np.dtype[Any], threads: int) -> None:
        super().__init__(radices, dtype, threads)
        self._spare, self._kept = list[Array](), list[tuple[range, Array]]()

    def evolve_and_keep(self, graph: Graph, x: Array) -> None:
        program = self._checked(graph, x)
        self._spare += [matrix for _, matrix in self._kept]
        count, self._kept = program.num_stages, []
        stride = max(-(-count * self.amplitudes.nbytes // _KEPT_BYTES), 1)
        needed = -(-count // stride) + math.ceil(math.log2(stride)) - len(self._spare)
        require_memory(needed * self.amplitudes.nbytes, "the gradient of this density matrix")
        for start in range(0, count, stride):
            stages = range(start, min(start + stride, count))
            self._kept.append((stages, self._copy(self.amplitudes)))
            program.run(EVOLVE, x, self.amplitudes, self.amplitudes, self.threads, stages)

    def replayed(self, graph: Graph, x: Array) -> Array:
        """The gradient, after `evolve_and_keep` and once a cotangent has replaced the matrix."""
        gradient = np.zeros(graph.num_params + 1)
        for stages, matrix in reversed(self._kept):
            gradient += self._back(graph, x, stages, matrix)
        return gradient[:-1]

    def _back(self, graph: Graph, x: Array, stages: range, matrix: Array) -> Array:
        if len(stages) == 1:
            program = self._staged(graph, replay_program)
            return program.run(REPLAY, x, matrix, self.amplitudes, self.threads, stages)
        half, middle = len(stages) // 2, self._copy(matrix)
        forward = self._staged(graph, evolution_program)
        forward.run(EVOLVE, x, middle, middle, self.threads, stages[:half])
        later = self._back(graph, x, stages[half:], middle)
        self._spare.append(middle)
        return later + self._back(graph, x, stages[:half], matrix)

    def _copy(self, matrix: Array) -> Array:
        copy = self._spare.pop() if self._spare else self._zeros()
        copy[:] = matrix
        return copy
