"""The simulating backend: it gathers gates into unitary segments, and runs each on a device."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import graph_of
from tnvm.circuit.gates.gate import Gate, factors_of
from tnvm.circuit.gates.qudits import givens
from tnvm.compiler.graph import Graph
from tnvm.devices.state import State
from tnvm.errors import InvalidValueError
from tnvm.lang.derived import controlled
from tnvm.lang.running.interpreter import NOT_ZERO, Backend, Digits, Wire
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.support.recent import recent

NewState = Callable[[tuple[int, ...]], State]
Choose = Callable[[State, Digits], Digits]  # picks what some axes of a state show
_PendingGate = tuple[Gate, Digits, Digits]  # its axes, and the levels of the leading controls

_LONGEST_SEGMENT = 2048  # gates; a longer run is cut, which bounds the memory of a plan
_BYTES_PER_SEGMENT, _BYTES_PER_FACTOR = 1 << 16, 2048  # roughly, of a graph with its programs
_STRAY_PROBABILITY = 1e-9


class _Segment(NamedTuple):
    graph: Graph
    nbytes: int


class Snapshot(NamedTuple):
    wires: tuple[Wire, ...]  # in ascending order; the others are in |0>
    amplitudes: Array


class Simulation(Backend):
    """A wire gets an axis of the state when a gate first acts on it, and gives it back on reset.

    `choose` picks the outcomes of measurements, and `choose_unseen` those that nothing records.
    """

    def __init__(self, new_state: NewState, choose: Choose, choose_unseen: Choose) -> None:
        self.axes: dict[Wire, int] = {}
        self._new_state, self._choose, self._choose_unseen = new_state, choose, choose_unseen
        self._state: State | None = None
        self._shown: tuple[Digits, Digits] | None = None  # a collapse that nothing has needed yet
        self._radices: list[int] = []
        self._idle: list[int] = []  # axes in |0> that no wire has
        self._discarded: list[int] = []  # axes that are measured and cleared once one is needed
        self._steps: list[_PendingGate] = []
        self._angles: list[float] = []

    def apply(self, gate: Gate, wires: list[Wire], angles: list[float], levels: Digits) -> None:
        axes = tuple([self._axis(wire) for wire in wires])  # which may end the segment
        self._steps.append((gate, axes, levels))
        self._angles += angles
        if len(self._steps) >= _LONGEST_SEGMENT:
            self.state()

    def measure(self, wires: list[Wire]) -> Digits:
        axes = self.axes_of(wires)
        if not axes:
            return (0,) * len(wires)
        digits = self._choose(self.state(), axes)
        self._shown = axes, digits
        shown = iter(digits)
        return tuple([next(shown) if wire in self.axes else 0 for wire in wires])

    def reset(self, wires: list[Wire]) -> None:
        self._discarded += [self.axes.pop(wire) for wire in wires if wire in self.axes]

    def release(self, wires: list[Wire], verify: bool) -> None:
        if not verify:
            self.reset(wires)
            return
        for axis in [self.axes.pop(wire) for wire in wires if wire in self.axes]:
            if self.state().probabilities((axis,))[1:].sum() > _STRAY_PROBABILITY:
                raise InvalidValueError(NOT_ZERO)
            self._idle.append(axis)

    def axes_of(self, wires: list[Wire]) -> Digits:
        """The axes of those wires that have one. The rest are in |0>."""
        return tuple([self.axes[wire] for wire in wires if wire in self.axes])

    def state(self) -> State:
        """The state after everything so far."""
        radices = tuple(self._radices)
        if self._state and self._shown:
            self._state.collapse(*self._shown)
            self._shown = None
        if self._state is None or self._state.radices != radices:
            self._state = self._widened(radices)
        if self._steps:
            steps = tuple(self._steps)
            segment = recent.fetch((_Segment, radices, steps), lambda: _segment(radices, steps))
            self._state.evolve(segment.graph, np.array(self._angles, float))
            self._steps, self._angles = [], []
        return self._state

    @property
    def size(self) -> int:
        return math.prod(self._radices)

    def snapshot(self) -> Snapshot:
        """The state, in a form that does not depend on which wire has which axis."""
        if not self.axes:
            return Snapshot((), np.ones(1, complex))
        if self._discarded:
            self._clear_discarded()
        wires = tuple(sorted(self.axes))
        amplitudes = self.state().read().reshape(self._radices)
        ordered = amplitudes.transpose([*self._idle, *[self.axes[wire] for wire in wires]])
        kept = ordered[(0,) * len(self._idle)].ravel()
        return Snapshot(wires, kept / np.linalg.norm(kept))

    def restore(self, snapshot: Snapshot) -> None:
        """Start from a snapshot, before anything else."""
        self.axes = {wire: axis for axis, wire in enumerate(snapshot.wires)}
        self._radices = [radix for radix, _ in snapshot.wires]
        if self.axes:
            self.state().reset(snapshot.amplitudes)

    def _axis(self, wire: Wire) -> int:
        if wire not in self.axes:
            if self._discarded:
                self._clear_discarded()
            fitting = [axis for axis in self._idle if self._radices[axis] == wire[0]]
            self.axes[wire] = min(fitting, default=len(self._radices))
            if fitting:
                self._idle.remove(self.axes[wire])
            else:
                self._radices.append(wire[0])
        return self.axes[wire]

    def _clear_discarded(self) -> None:
        axes, self._discarded = tuple(sorted(self._discarded)), []
        digits = self._choose_unseen(self.state(), axes)
        self._shown = axes, digits
        for axis, digit in zip(axes, digits, strict=True):
            # For a qubit, the outcome is only an angle: both share one compiled segment.
            self._steps.append((givens(self._radices[axis], 0, digit or 1), (axis,), ()))
            self._angles += [math.pi * bool(digit), 0.0]
        self._idle += axes

    def _widened(self, radices: tuple[int, ...]) -> State:
        state = self._new_state(radices)
        if self._state is not None:
            require_memory(16 * state.size, f"widening a state to {len(radices)} wires")
            amplitudes = np.zeros((self._state.size, state.size // self._state.size), complex)
            amplitudes[:, 0] = self._state.read()
            state.reset(amplitudes.ravel())
        return state


def _segment(radices: tuple[int, ...], steps: tuple[_PendingGate, ...]) -> _Segment:
    """The graph of a segment. Every angle is a free parameter, so new values compile nothing."""
    circuit, num_factors = Circuit(radices), 0
    for gate, axes, levels in steps:
        controls = tuple([radices[axis] for axis in axes[: len(levels)]])
        circuit.append(controlled(gate, controls, levels), axes)
        num_factors += len(factors_of(gate))
    return _Segment(graph_of(circuit), _BYTES_PER_SEGMENT + _BYTES_PER_FACTOR * num_factors)
