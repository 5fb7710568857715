"""What an optimisation may use: its gates, and the wires that they may join."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge, as_edges, is_directed
from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.gates.qudits import general_gate
from tnvm.support.checks import Array
from tnvm.synthesis.gateset import Block, GateSet, as_gates, check_entangler
from tnvm.synthesis.job import LEAST_ERROR, Job, SynthesisTarget
from tnvm.synthesis.lower_bounds import CX, is_like
from tnvm.synthesis.optimizer.steps import CZ

MAX_WINDOW, _MAX_KINDS = 32, 8  # the dimension of a window; the input's own gates that it may use


@dataclass(frozen=True, eq=False)
class Plan:
    radices: tuple[int, ...]
    local: tuple[Gate, ...]
    entanglers: tuple[Gate, ...]  # those of the search
    like_cx: tuple[Gate, ...]  # if there are any, the first entangler is CZ, and stands for them
    is_own: bool  # the gates are the input's, so others stay as they are
    pairs: frozenset[Edge] | None  # in each direction that is allowed; None for all
    is_by_depth: bool
    key: int
    deadline: float = math.inf  # for the syntheses that translate entanglers on qudits

    def allows(self, wires: Edge) -> bool:
        """A wide gate needs all of its pairs, in either direction."""
        if self.pairs is None or len(wires) == 2:
            return self.pairs is None or wires in self.pairs
        return all(itertools.starmap(self.joins, itertools.combinations(wires, 2)))

    def joins(self, a: int, b: int) -> bool:
        return a != b and (self.allows((a, b)) or self.allows((b, a)))

    def joints(self, wires: Edge) -> tuple[bool, ...]:
        """The same for wires that are joined alike."""
        return tuple(map(self.allows, itertools.permutations(wires, 2)))

    def radices_of(self, wires: Sequence[int]) -> tuple[int, ...]:
        return tuple([self.radices[wire] for wire in wires])

    def ranked(self, count: int, depth: int) -> tuple[int, int]:
        return (depth, count) if self.is_by_depth else (count, depth)

    def within(self, wires: Sequence[int]) -> "Plan":
        """For some of the wires, numbered from 0."""
        pairs, numbered = self.pairs, itertools.permutations(enumerate(wires), 2)
        own = None if pairs is None else {(j, k) for (j, a), (k, b) in numbered if (a, b) in pairs}
        return replace(
            self, radices=self.radices_of(wires), pairs=None if own is None else frozenset(own)
        )

    @functools.cached_property
    def kinds(self) -> dict[Gate, int]:
        return {gate: kind for kind, gate in enumerate(self.entanglers)}

    @functools.cached_property
    def narrow_kinds(self) -> list[int]:
        """Those that a window can hold."""
        return [kind for gate, kind in self.kinds.items() if _fits_a_window(gate)]

    @property
    def can_change_basis(self) -> bool:
        """False for an input whose local gates only permute levels and give them phases."""
        factors = (factor for gate in self.local for factor in factors_of(gate))
        return not self.is_own or any(f.tensor.support().sum(axis=0).max() > 1 for f in factors)

    @functools.cached_property
    def asked(self) -> set[Gate]:
        return {*self.local, *self.like_cx, *self.entanglers[bool(self.like_cx) :]}

    def holds(self, gate: Gate | Channel, wires: Edge) -> bool:
        """Whether a result may have it there."""
        if not isinstance(gate, Gate):
            return True
        is_asked = self.is_own or gate in self.asked or gate == global_phase_gate(2)
        return is_asked and self.allows(wires)

    def with_cz(self) -> "Plan":
        """With CZ for its entanglers."""
        return replace(self, entanglers=(cz := (library_gate("CZ"),)), like_cx=cz)

    def job(self, target: Array, key: int, max_error: float = LEAST_ERROR) -> Job:
        """To synthesize a matrix on all of a few wires, with general local gates."""
        blocks = [
            Block(gate, wires)
            for kind, gate in enumerate(self.entanglers)
            for wires in itertools.permutations(range(len(self.radices)), len(gate.radices))
            if self.radices_of(wires) == gate.radices
            and (self.joins(*wires) if self.like_cx and kind == CZ else self.allows(wires))
        ]
        gates = GateSet({radix: (general_gate((radix,)),) for radix in self.radices}, tuple(blocks))
        return Job(
            SynthesisTarget(self.radices, None, target, None, max_error),
            gates,
            self.is_by_depth,
            key,
        )

    def job_on(self, radices: tuple[int, ...]) -> Job:
        """For any wires of these radices, and any target."""
        anywhere = replace(self, radices=radices, pairs=None)
        return anywhere.job(np.eye(math.prod(radices), dtype=complex), self.key)


def plan_for(circuit: Circuit, gateset: Any, coupling: Any, is_by_depth: bool, key: int) -> Plan:
    placed = [operation for operation in circuit if isinstance(operation.gate, Gate)]
    if gateset is None:
        own = [gate for gate, _ in Counter(cast(Gate, o.gate) for o in placed).most_common()]
        own = [gate.with_label(None) if gate.label is not None else gate for gate in own]
        local = [gate for gate in own if len(gate.radices) == 1]
        entanglers = [gate for gate in own if len(gate.radices) > 1 and _fits_a_window(gate)]
        del entanglers[_MAX_KINDS:]
    else:
        gates = as_gates(gateset)
        local = [gate for gate in gates if len(gate.radices) == 1]
        entanglers = [check_entangler(gate) for gate in gates if len(gate.radices) > 1]
    if isinstance(coupling, str) and coupling == "all":
        pairs = None
    elif coupling is None:
        pairs = _pairs_in({operation.wires for operation in placed}, binds=False)
    else:
        pairs = _pairs_in(as_edges(coupling, len(circuit.radices)), is_directed(coupling))
    like_cx = [gate for gate in entanglers if gate.radices == (2, 2) and is_like(gate, CX)]
    entanglers = [library_gate("CZ")] * bool(like_cx) + [g for g in entanglers if g not in like_cx]
    gates_of = tuple(local), tuple(entanglers), tuple(like_cx)
    return Plan(circuit.radices, *gates_of, gateset is None, pairs, is_by_depth, key)


def _fits_a_window(gate: Gate) -> bool:
    return len(gate.radices) <= 4 and math.prod(gate.radices) <= MAX_WINDOW


def _pairs_in(edges: Any, binds: bool) -> frozenset[Edge]:
    pairs_of = itertools.combinations if binds else itertools.permutations
    return frozenset(pair for edge in edges for pair in pairs_of(edge, 2))
