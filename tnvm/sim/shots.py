"""The three ways to take many shots of a circuit, and the rule that chooses among them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import channels_in, derived, indices_of
from tnvm.circuit.evaluation import density, trajectory
from tnvm.circuit.evaluation import states as evaluation
from tnvm.compiler.graph import Graph
from tnvm.devices.cpu import CpuState
from tnvm.devices.marginals import marginals
from tnvm.devices.state import State
from tnvm.sim import batches, sampling
from tnvm.support.checks import Array

Outcome = tuple[list[int], Sequence[int], int]  # dits, the digits of the wires, and a count

_LARGEST_MIXED, _FEW_SHOTS = 1 << 12, 32  # the side of a density matrix
_WIDEST = 1 << 16  # entries in the matrix of one channel


class Shots(NamedTuple):
    """A request for shots of a circuit from |0...0>, after which some wires are measured."""

    circuit: Circuit
    x: Array
    wires: tuple[int, ...]
    number: int
    generator: np.random.Generator

    def another(self) -> "Shots":
        """One more shot, with a separate generator so that it can run later."""
        generator = np.random.default_rng(self.generator.integers(1 << 62))
        return Shots(self.circuit, self.x.copy(), (), 1, generator)

    def density_graph(self) -> Graph | None:
        """The density graph, if no channel keeps a record and the shots would branch widely."""
        circuit, dim = self.circuit, math.prod(self.circuit.radices)
        branches = min(density.count_branches(channels := channels_in(circuit)), self.number)
        if branches < max(_FEW_SHOTS, dim / density.BRANCH_COST) or dim > _LARGEST_MIXED:
            return None
        if any(o.dit is not None for o in channels) or density.widest_doubled(channels) > _WIDEST:
            return None
        parts = circuit.radices, circuit.dits, circuit[:], indices_of(circuit)
        return derived(circuit, "density for shots", lambda: density.density_graph(*parts))

    def by_density(self, graph: Graph, threads: int) -> Iterator[Outcome]:
        radices = self.circuit.radices
        rows, columns = density.places_in(graph, range(len(radices)))
        diagonal = evaluation.evolved(graph, self.x, threads)[rows + columns].real.clip(0)
        dits, shots = np.zeros((1, len(self.circuit.dits)), int), np.array([self.number])
        return self._measured(batches.ShotBatch(np.sqrt(diagonal + 0j)[None], dits, shots))

    def by_branches(self, state: State) -> Iterator[Outcome]:
        """The outcomes, by following the branches. `state` is left as the last branch made it."""
        is_small = isinstance(state, CpuState) and state.size <= batches.LARGEST_STATE
        if not is_small or not channels_in(self.circuit):
            yield from self.by_replay(state)
            return
        assert isinstance(state, CpuState)
        runner = batches.BatchRunner(state, self.circuit, self.x, self.generator)
        for batch in runner.batches(self.number):
            yield from self._measured(batch)
        state.reset(batch.states[-1])

    def by_replay(self, state: State) -> Iterator[Outcome]:
        """The outcomes, by running each branch from the start, which needs no second state."""
        branches = [_ShotBranch([], self.number, self.generator)]
        while branches:
            branch = branches.pop()
            state.reset()
            dits = trajectory.follow(state, self.circuit, self.x, branch.choose)
            branches += branch.forks
            outcomes = sampling.sample(state, self.wires, branch.shots, self.generator)
            yield from ((dits, digits, count) for digits, count in outcomes.items())

    def _measured(self, batch: batches.ShotBatch) -> Iterator[Outcome]:
        radices = [self.circuit.radices[wire] for wire in self.wires]
        weights = marginals(batch.states, self.circuit.radices, self.wires)
        rows, outcomes, counts = sampling.split_rows(weights, batch.shots, self.generator)
        digits = sampling.digits_of(outcomes, radices, range(len(radices)))
        return zip(batch.dits[rows].tolist(), digits, counts.tolist(), strict=True)


class _ShotBranch:
    """Shots that share their first outcomes. Other outcomes are recorded in `forks`."""

    def __init__(self, outcomes: list[int], shots: int, generator: np.random.Generator) -> None:
        self.outcomes, self.shots, self.generator = outcomes, shots, generator
        self.position, self.forks = 0, list[_ShotBranch]()

    def choose(self, weights: Array) -> int:
        if self.position == len(self.outcomes):
            outcomes, counts = (
                a.tolist() for a in sampling.split_shots(weights, self.shots, self.generator)
            )
            for outcome, count in zip(outcomes[1:], counts[1:], strict=True):
                self.forks.append(_ShotBranch([*self.outcomes, outcome], count, self.generator))
            self.outcomes.append(outcomes[0])
            self.shots = counts[0]
        self.position += 1
        return self.outcomes[self.position - 1]
