"""The CPU device: the state is a NumPy array, and the VM runs on cache-sized tiles of it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.compiler.graph import Graph
from tnvm.compiler.observables import Hermitian
from tnvm.compiler.staging import stage_steps, stage_terms, state_steps
from tnvm.compiler.tiles import MAX_SAFE, adjoint_program, evolution_program, observable_program
from tnvm.devices.marginals import collapse, marginals
from tnvm.devices.state import State
from tnvm.devices.tiling import ACCUMULATE, EVOLVE, MEASURE, REWIND, TiledProgram
from tnvm.support.checks import COMPLEX128, Array
from tnvm.support.host import require_memory
from tnvm.vm.pointers import aligned_zeros
from tnvm.vm.vm import refuse_undefined

_NO_PARAMETERS = np.empty(0)


class CpuState(State):
    def __init__(self, radices: tuple[int, ...], dtype: np.dtype[Any], threads: int) -> None:
        super().__init__(radices, dtype)
        self.threads = threads
        self.amplitudes = self._zeros()
        self.amplitudes[0] = 1

    def reset(self, amplitudes: Array | None = None) -> None:
        self.amplitudes[:] = 0 if amplitudes is None else amplitudes
        if amplitudes is None:
            self.amplitudes[0] = 1

    def read(self) -> Array:
        require_memory(self.amplitudes.nbytes, "a copy of the state")
        return self.amplitudes.copy()

    def evolve(self, graph: Graph, x: Array) -> None:
        self._checked(graph, x).run(EVOLVE, x, self.amplitudes, self.amplitudes, self.threads)

    def evolve_rows(self, graph: Graph, x: Array, states: Array, rows: Array) -> None:
        """Apply a graph to some rows of an array of states of this shape."""
        if len(rows):
            self._checked(graph, x).run(EVOLVE, x, states, states, self.threads, rows=rows)

    def probabilities(self, wires: tuple[int, ...]) -> Array:
        return marginals(self.amplitudes[None], self.radices, wires).ravel()

    def weights(self, start: int, stop: int) -> Array:
        part = self.amplitudes[start:stop].astype(COMPLEX128, copy=False)
        return part.real**2 + part.imag**2

    def collapse(self, wires: tuple[int, ...], digits: tuple[int, ...]) -> None:
        kept = 0
        for wire, digit in zip(wires, digits, strict=True):
            kept = kept * self.radices[wire] + digit
        collapse(self.amplitudes[None], self.radices, wires, np.array([kept]))

    def expectation(self, observable: Hermitian) -> float:
        return self._observe(observable, MEASURE, self.amplitudes)

    def times(self, observable: Hermitian) -> tuple[float, Array]:
        """The expectation, and the observable times the state."""
        product = self._zeros()
        return self._observe(observable, ACCUMULATE, product), product

    def adjoint_gradient(
        self, graph: Graph, x: Array, weighted: Sequence[tuple[float, Hermitian]]
    ) -> tuple[list[float], Array]:
        (first, observable), *others = sorted(weighted, key=lambda pair: -abs(pair[0]))
        energy, cotangent = self.times(observable)
        energies = {observable: energy}
        for weight, observable in others:
            if not weight:
                energies[observable] = self.expectation(observable)
                continue
            energies[observable], product = self.times(observable)
            product *= weight / first
            cotangent += product
        program = self._staged(graph, adjoint_program)
        gradient = program.run(REWIND, x, self.amplitudes, cotangent, self.threads)[:-1]
        return [energies[observable] for _, observable in weighted], 2 * first * gradient

    def _checked(self, graph: Graph, x: Array) -> TiledProgram:
        """The evolution program of a graph. Raises if one of its gates is undefined at x."""
        program = self._staged(graph, evolution_program)
        if program.needs_check or not np.vdot(x, x) < MAX_SAFE**2:
            machine = program.machines.take()
            machine.run("check", x)
            is_defined = math.isfinite(machine.planes("sums")[0, 0])
            program.machines.give_back(machine)
            if not is_defined:
                refuse_undefined()
        return program

    def _zeros(self) -> Array:
        require_memory(self.size * self.dtype.itemsize, f"a state of {len(self.radices)} wires")
        return aligned_zeros(self.size, self.dtype)

    def _staged(self, graph: Graph, build: Any) -> TiledProgram:
        def make() -> TiledProgram:
            stages = stage_steps(state_steps(graph), self.radices)
            program = build(stages, self.radices, graph.num_params, self.dtype)
            return TiledProgram(program, stages, self.radices)

        return graph.compiled((build, self.dtype), make)

    def _observe(self, observable: Hermitian, mode: int, other: Array) -> float:
        def make() -> TiledProgram:
            stages = stage_terms(observable, is_mean=mode == MEASURE)
            program = observable_program(stages, self.radices, self.dtype)
            return TiledProgram(program, stages, self.radices)

        program = observable.compiled((mode, self.dtype), make)
        return float(program.run(mode, _NO_PARAMETERS, self.amplitudes, other, self.threads)[0])
