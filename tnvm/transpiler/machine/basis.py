"""The gates of a `Hardware`, as the IR sees them: what each wire and each pair can do."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.gates.qudits import general_gate
from tnvm.decompose.generators import PauliRotation, template_of
from tnvm.errors import UndefinedError
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.synthesis import gateset
from tnvm.synthesis.job import LEAST_ERROR, Job, SynthesisTarget
from tnvm.transpiler.ir.angles import QUARTER, Affine
from tnvm.transpiler.ir.closed_forms import clifford_steps
from tnvm.transpiler.ir.matrices import matrices_of
from tnvm.transpiler.ir.steps import Clifford, ControlledPauli, Opaque, Rotation, Step
from tnvm.transpiler.machine.hardware import Hardware
from tnvm.transpiler.machine.local_basis import LocalBasis, local_basis

MAX_WINDOW = 32  # the dimension of a window
_MOST_LOCAL, _MOST_ENTANGLERS = 16, 8  # the gates that a search uses, the commonest first
_VIRTUAL = 0.125  # the weight of a local gate without error, such as RZ, where others have 1


class NativeControlled(NamedTuple):
    """A gate that is a controlled Pauli gate, followed by a Clifford gate on each wire."""

    gate: Gate
    angles: tuple[float, ...]
    axes: str
    after: tuple[int, int]
    direction: int = 1  # -1 if it goes on a pair's wires in the other order


class NativeRotation(NamedTuple):
    """A gate that rotates about two axes by `scale` times one parameter, with the others at 0."""

    gate: Gate
    parameter: int
    axes: str
    scale: float
    is_bounded: bool
    sign: int  # that the angle must have, or 0
    direction: int = 1


class Link(NamedTuple):
    """How a pair of wires runs the IR's entanglers. Only the gates of least error are listed."""

    controlled: list[NativeControlled]
    rotations: list[NativeRotation]
    controlled_error: float  # each with a local gate on both wires
    rotation_error: float


class Basis:
    """For hardware that has its radices."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware, self.radices = hardware, hardware.radices
        self.job_on = functools.cache(self._job_on)
        self.local_error = functools.cache(self._local_error)
        self.local, self.link = functools.cache(self._local), functools.cache(self._link)

    def __reduce__(self) -> tuple[Any, ...]:
        return Basis, (self.hardware,)

    def radices_of(self, wires: Iterable[int]) -> tuple[int, ...]:
        return tuple([self.radices[wire] for wire in wires])

    def is_universal(self, wires: Iterable[int]) -> bool:
        """Whether these wires can run any local gate."""
        return all(self.local(wire).is_universal for wire in wires)

    def can_write_anything(self, wires: Iterable[int]) -> bool:
        """The same, with any free parameters that they can take at all."""
        bases = map(self.local, wires)
        return all(b.is_complete or (b.is_universal and not b.has_rotations) for b in bases)

    def entangler_error(self, wires: Edge) -> float | None:
        """Of the best gate on a pair, with a local gate on each wire. None if it has no gate."""
        hardware, places = self.hardware, (wires, wires[::-1])
        errors = [hardware.error_of(gate, on) for on in places for gate in hardware.gates_on(on)]
        return min(errors) + sum(map(self.local_error, wires)) if errors else None

    def runs(self, step: Step) -> bool:
        """Whether a step's wires have a gate for it. Steps on one wire are left to the emitter."""
        if len(step.wires) == 1 or not isinstance(step, ControlledPauli | Rotation):
            return True
        link = self.link(step.wires)
        if isinstance(step, Rotation) and link.rotations:
            return not (type(step.angle) is Affine and link.rotations[0].is_bounded)
        return isinstance(step, ControlledPauli) and bool(link.controlled)

    def _local_error(self, wire: int) -> float:
        """That of a typical local gate. A virtual one has none."""
        errors = [self.hardware.error_of(gate, (wire,)) for gate in self.hardware.gates_on((wire,))]
        return min(filter(None, errors), default=0.0)

    def is_native(self, gate: Gate, wires: Edge, is_free: bool = False) -> bool:
        """Whether a gate that is allowed there is one entangler of the IR."""
        if gate.radices != (2, 2) or gate.num_params > 1:
            return False
        if not gate.num_params:
            return bool(_as_controlled(gate) and self.link(wires).controlled)
        if not (rotations := self.link(wires).rotations) or (is_free and rotations[0].is_bounded):
            return False
        return bool(_as_rotation(gate, None))

    def _local(self, wire: int) -> LocalBasis:
        hardware, on = self.hardware, (wire,)
        gates = tuple([g for g in hardware.gates_on(on) if g not in hardware.bounds][:_MOST_LOCAL])
        are_virtual = [hardware.errors and not hardware.error_of(gate, on) for gate in gates]
        weights = tuple([_VIRTUAL if is_virtual else 1.0 for is_virtual in are_virtual])
        names = tuple([gate.name for gate in gates])
        return local_basis(gates, weights, names, self.radices[wire])

    def _link(self, wires: Edge) -> Link:
        hardware, controlled, rotations = self.hardware, [], []
        for direction in (1, -1) if self.radices_of(wires) == (2, 2) else ():
            for gate in hardware.gates_on(on := wires[::direction]):
                error = hardware.error_of(gate, on)
                natives = [n for n in _as_controlled(gate) if hardware.allows(gate, on, n.angles)]
                if natives and self._is_searched(gate):
                    native = natives[0]._replace(gate=gate, direction=direction)
                    controlled.append(((error, bool(native.angles)), native))
                for rotation in _as_rotation(gate, hardware.bounds.get(gate)):
                    rotations.append((error, rotation._replace(gate=gate, direction=direction)))
        local = sum(map(self.local_error, wires))
        controlled_error = local + min([error for (error, _), _ in controlled], default=0.0)
        rotation_error = local + min([error for error, _ in rotations], default=0.0)
        return Link(_least(controlled), _least(rotations), controlled_error, rotation_error)

    def _is_searched(self, gate: Gate) -> bool:
        """Whether it is one of `entanglers`, or CZ or RZZ stands for it there."""
        if gate in self.entanglers or not gate.num_params:
            return True
        return bool(_as_rotation(gate, self.hardware.bounds.get(gate)))

    @functools.cached_property
    def entanglers(self) -> tuple[Gate, ...]:
        """Those of a numerical search. CZ stands for all that are like it, and so does RZZ."""
        hardware, found = self.hardware, dict[Gate, None]()
        for gate in hardware.places:
            if not fits_a_window(gate) or not gate.radices[1:]:
                continue
            if gate.radices == (2, 2) and _as_rotation(gate, hardware.bounds.get(gate)):
                found[library_gate("RZZ")] = None
                if gate.num_params == 1:
                    continue
            if gate.radices == (2, 2) and not gate.num_params and _as_controlled(gate):
                found[library_gate("CZ")] = None
            elif gate not in hardware.bounds and len(found) < _MOST_ENTANGLERS:
                found[gate] = None
        return tuple(found)

    @property
    def has_cx(self) -> bool:
        """Whether it has a constant gate that local gates make into CX."""
        return library_gate("CZ") in self.entanglers

    @property
    def has_rzz(self) -> bool:
        """Whether it has a rotation about two axes, by any angle."""
        return library_gate("RZZ") in self.entanglers

    def allows(self, entangler: Gate, wires: Edge) -> bool:
        """For one of `entanglers`."""
        if entangler == library_gate("CZ"):
            return bool(self.link(wires).controlled)
        if entangler == library_gate("RZZ"):
            return bool(self.link(wires).rotations)
        fits = self.radices_of(wires) == entangler.radices
        return fits and self.hardware.allows(entangler, wires)

    def job(
        self,
        wires: Edge,
        target: Array,
        key: int,
        is_by_depth: bool = False,
        max_error: float = LEAST_ERROR,
    ) -> Job:
        """To synthesize a matrix on a few wires, which it numbers from 0."""
        job = self.job_on(radices := self.radices_of(wires))
        blocks = [b for b in job.blocks if self.allows(b.gate, tuple([wires[k] for k in b.wires]))]
        goal = SynthesisTarget(radices, None, target, None, max_error)
        return Job(goal, job.gates._replace(blocks=tuple(blocks)), is_by_depth, key)

    def _job_on(self, radices: tuple[int, ...]) -> Job:
        """With general local gates, and each entangler wherever its radices fit."""
        large = [g for g in self.hardware.places if g.radices[1:] and not fits_a_window(g)]
        blocks = [
            gateset.EntanglerBlock(gate, wires)
            for gate in (*self.entanglers, *large)
            for wires in itertools.permutations(range(len(radices)), len(gate.radices))
            if tuple([radices[wire] for wire in wires]) == gate.radices
        ]
        gates = gateset.GateSet({r: (general_gate((r,)),) for r in radices}, tuple(blocks))
        identity = np.eye(math.prod(radices), dtype=complex)
        return Job(SynthesisTarget(radices, None, identity, None, LEAST_ERROR), gates, False, 0)


def fits_a_window(gate: Gate) -> bool:
    return len(gate.radices) <= 4 and math.prod(gate.radices) <= MAX_WINDOW


def _least(options: list[tuple[Any, Any]]) -> list[Any]:
    least = min([preference for preference, _ in options], default=None)
    return [option for preference, option in options if preference == least]


@remembered
def _as_controlled(gate: Gate) -> list[NativeControlled]:
    """A gate with parameters may be one at a simple angle."""
    count, found = gate.num_params, list[NativeControlled]()
    points = [x * np.eye(count)[k] for x in (QUARTER, -QUARTER, math.pi) for k in range(count)]
    for angles in [tuple((x + 0.0).tolist()) for x in points] or [()]:
        with contextlib.suppress(UndefinedError):
            match clifford_steps(matrices_of([Opaque((0, 1), gate, angles)])[0]):
                case [ControlledPauli(_, axes), *local] if all(type(s) is Clifford for s in local):
                    elements = {s.wires[0]: s.element for s in local if type(s) is Clifford}
                    after = elements.get(0, 0), elements.get(1, 0)
                    found.append(NativeControlled(gate, angles, axes, after))
    return found


@remembered
def _as_rotation(gate: Gate, bounds: Any) -> list[NativeRotation]:
    """One or none. Bounds must hold 0, and all angles up to pi/2 of at least one sign."""
    template = gate.num_params and template_of(gate)
    rotations = [part for part in template or () if isinstance(part, PauliRotation)]
    for wires, axes, parameter, scale in rotations if rotations == template else ():
        if wires != (0, 1) or sum([other.parameter == parameter for other in rotations]) > 1:
            continue
        ranges = bounds or [(-math.inf, math.inf)] * gate.num_params
        least, most = ranges[parameter]
        signs = [sign for sign in (1, -1) if least <= sign * QUARTER / scale <= most]
        if signs and all(low <= 0 <= high for low, high in ranges):
            return [NativeRotation(gate, parameter, axes, scale, bool(bounds), sum(signs))]
    return []
