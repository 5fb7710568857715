"""The CPU device: the state is a NumPy array, and the VM runs on cache-sized tiles of it."""

import math
from typing import Any

import numpy as np

from tnvm.compiler.graph import Graph, Observable
from tnvm.compiler.staging import stage_steps, stage_terms, state_steps
from tnvm.compiler.tiles import MODERATE, adjoint_program, evolution_program, observable_program
from tnvm.devices.marginals import ALL_OUTCOMES, marginal_or_collapse, outcome_table
from tnvm.devices.state import State
from tnvm.devices.tiling import ACCUMULATE, EVOLVE, MEASURE, REWIND, TiledProgram
from tnvm.support.checks import COMPLEX128, Array, as_threads
from tnvm.support.host import require_memory
from tnvm.support.recent import recent
from tnvm.vm.numbers import Numbers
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
        program = self._staged(graph, evolution_program)
        if program.needs_check or not np.vdot(x, x) < MODERATE**2:
            machine = program.machines.take()
            machine.run("check", x)
            is_defined = math.isfinite(machine.planes("sums")[0, 0])
            program.machines.give_back(machine)
            if not is_defined:
                refuse_undefined()
        program.run(EVOLVE, x, self.amplitudes, self.amplitudes, self.threads)

    def probabilities(self, wires: tuple[int, ...]) -> Array:
        count = math.prod([self.radices[wire] for wire in wires])
        require_memory(8 * count, "this table of probabilities")
        marginal = np.zeros(count)
        self._marginal_or_collapse(wires, marginal, ALL_OUTCOMES)
        return marginal

    def weights(self, start: int, stop: int) -> Array:
        part = self.amplitudes[start:stop].astype(COMPLEX128, copy=False)
        return part.real**2 + part.imag**2

    def collapse(self, wires: tuple[int, ...], digits: tuple[int, ...]) -> None:
        kept = 0
        for wire, digit in zip(wires, digits, strict=True):
            kept = kept * self.radices[wire] + digit
        self._marginal_or_collapse(wires, _NO_PARAMETERS, kept)

    def expectation(self, observable: Observable) -> float:
        return self._observe(observable, MEASURE, self.amplitudes)

    def times(self, observable: Observable) -> tuple[float, Array]:
        """The expectation, and the observable times the state."""
        product = self._zeros()
        return self._observe(observable, ACCUMULATE, product), product

    def adjoint_gradient(
        self, graph: Graph, x: Array, observable: Observable
    ) -> tuple[float, Array]:
        energy, cotangent = self.times(observable)
        program = self._staged(graph, adjoint_program)
        gradient = 2 * program.run(REWIND, x, self.amplitudes, cotangent, self.threads)[:-1]
        if not np.isfinite(gradient).all():
            refuse_undefined()
        return energy, gradient

    def _marginal_or_collapse(self, wires: tuple[int, ...], marginal: Array, kept: int) -> None:
        table, code = outcome_table(self.radices, wires), marginal_or_collapse[Numbers(self.dtype)]
        code.call(self.amplitudes, table.address, marginal, kept)

    def _zeros(self) -> Array:
        require_memory(self.size * self.dtype.itemsize, f"a state of {len(self.radices)} wires")
        return aligned_zeros(self.size, self.dtype)

    def _staged(self, graph: Graph, build: Any) -> TiledProgram:
        def make() -> TiledProgram:
            stages = stage_steps(state_steps(graph), self.radices)
            program = build(stages, self.radices, graph.num_params, self.dtype)
            return TiledProgram(program, stages, self.radices)

        return graph.compiled((build, self.dtype), make)

    def _observe(self, observable: Observable, mode: int, other: Array) -> float:
        def make() -> TiledProgram:
            stages = stage_terms(observable.terms, self.radices)
            program = observable_program(stages, self.radices, self.dtype)
            return TiledProgram(program, stages, self.radices)

        program = recent.fetch((observable, self.dtype), make)
        return float(program.run(mode, _NO_PARAMETERS, self.amplitudes, other, self.threads)[0])


def prepare_states(graph: Graph, radices: tuple[int, ...], x: Array) -> Array:
    """The state that a chain makes from |0...0>, or one for each row of a batch."""
    if x.ndim == 2:
        require_memory(16 * len(x) * graph.shape[0], "this batch of states")
        states = np.empty((len(x), graph.shape[0]), COMPLEX128)
        for row, values in zip(states, x, strict=True):
            row[:] = prepare_states(graph, radices, values)
        return states
    state = CpuState(radices, COMPLEX128, as_threads(None))
    state.evolve(graph, x)
    return state.amplitudes
