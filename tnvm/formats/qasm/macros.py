"""Gate definitions and modifiers in OpenQASM. Applying a definition gives the gates in it."""

import cmath
import enum
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.durations import Duration
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import TABLE, level_phases, library_gate
from tnvm.circuit.gates.recognition import library_name
from tnvm.errors import InvalidValueError
from tnvm.formats.qasm import formulas
from tnvm.formats.qasm.cost import Cost
from tnvm.formats.qasm.dialects import STANDARD
from tnvm.formats.qasm.formulas import Term
from tnvm.support.checks import Array, show
from tnvm.support.recent import remembered

MAX_POWERED = 6  # the qubits of a definition under a fractional power
_MAX_COMPARED = 2000  # terms; no real definition of a library gate has more
_NEW_GATE = 50  # making one takes as long as so many operations
_COMPARED = STANDARD | {row.name.lower(): row.name for row in TABLE if not row.qasm}
_INVERSE = (-1,)


class Marker(enum.Enum):
    BARRIER = enum.auto()
    PHASE = enum.auto()
    DELAY = enum.auto()  # Qiskit's opaque one in version 2, whose angle is a time in dt


class PhasedGate(NamedTuple):
    """A gate to which OpenQASM 3 gives another phase than Qiskit: a weighted sum of its angles."""

    gate: Gate
    weights: tuple[float, ...]

    def phase(self, angles: Sequence[Term]) -> Term:
        pairs = zip(self.weights, angles, strict=True)
        terms = [formulas.combine("*", weight, angle) for weight, angle in pairs if weight]
        return functools.reduce(functools.partial(formulas.combine, "+"), terms)


SPECIFIED_PHASES = {"U": (0.5, 0.0, 0.0), "u3": (0.0, -0.5, -0.5), "u2": (-0.5, -0.5)}


class Phases(enum.Enum):
    """Which phase a `PhasedGate` gate has."""

    QISKIT = enum.auto()
    SPECIFICATION = enum.auto()
    # The specification's under a control or a root, and in a definition with a gphase. Qiskit
    # exports none of those, and anywhere else the two differ only by a global phase.
    EITHER = enum.auto()


class Call(NamedTuple):
    callee: "Callee"
    wires: tuple[int, ...]  # in a definition, positions among its qubits
    angles: tuple[Term, ...]
    levels: tuple[int, ...] = ()  # on which its first wires, the controls, are active
    powers: tuple[Term, ...] = ()  # in the order taken

    def charge(self, cost: Cost, count: int = 1) -> None:
        callee, terms = self.callee, len(self.wires) + sum(map(formulas.size, self.angles))
        inner = callee.cost if isinstance(callee, Macro) and not callee.is_library_gate else _FREE
        terms += (
            inner.terms + len(self.levels) * inner.operations + sum(map(formulas.size, self.powers))
        )
        cost.add(count * (1 + inner.operations), count * terms)


_FREE = Cost()


@dataclass(eq=False, repr=False)
class Macro:
    name: str
    params: dict[str, int]  # the position of each
    qubits: dict[str, int]
    is_opaque: bool = False
    body: list[Call] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost)
    is_affine: bool = True
    equivalent: Gate | None = None  # the library gate that it equals, times e^(i * phase)
    phase: float = 0.0
    sets_phase: bool = False

    @property
    def is_library_gate(self) -> bool:
        return self.equivalent is not None and not self.phase

    def append(self, call: Call) -> None:
        call.charge(self.cost)
        self.sets_phase |= call.callee is Marker.PHASE and not call.levels
        self.is_affine &= all(map(formulas.is_affine, call.angles)) and call.powers in (
            (),
            _INVERSE,
        )
        if isinstance(call.callee, Macro):
            self.is_affine &= call.callee.is_affine
        self.body.append(call)

    def match_library_gate(self) -> None:
        """Record whether this equals the library gate of its name, as an exporter's `ecr` does.

        That gate then stays whole, so that a fit does not free the angles inside it. With affine
        angles both matrices are analytic, so they are equal if they agree at generic points.
        Definitions are written for either phase of `U`, and the name tells which was meant.
        """
        if self.name not in _COMPARED or not self.is_affine or self.cost.terms > _MAX_COMPARED:
            return
        gate = library_gate(_COMPARED[self.name])
        if signature(gate) != signature(self):
            return
        points = np.random.default_rng(0).uniform(-9, 9, (3, gate.num_params)).tolist()
        known = np.array([gate.matrix(point) for point in points])
        found = []
        for phases in Phases.EITHER, Phases.QISKIT, Phases.SPECIFICATION:
            try:
                defined = np.array([self.matrix(tuple(point), Cost(), phases) for point in points])
            except InvalidValueError:  # it is only an error to apply such a gate
                return
            phase = cmath.phase(np.vdot(known, defined))
            if np.abs(defined - cmath.exp(1j * phase) * known).max() < 1e-13:
                found += [0.0] if abs(phase) < 1e-13 else [phase] * (phases is Phases.EITHER)
            if 0.0 in found:
                break
        if found:
            self.equivalent, self.phase = gate, found[-1]

    def matrix(self, angles: tuple[Term, ...], cost: Cost, phases: Phases) -> Array:
        circuit, call = Circuit(len(self.qubits)), Call(self, (*self.qubits.values(),), angles)
        for callee, wires, gate_angles, *_ in expand(call, cost, phases=phases):
            if isinstance(callee, Gate):
                circuit.append(callee, wires, map(formulas.as_parameter, gate_angles))
            elif callee is Marker.PHASE:
                circuit.global_phase += formulas.real(*gate_angles)  # type: ignore[arg-type]
        return circuit.unitary()

    def calls(self, call: Call, keeps_whole: bool) -> Iterator[Call]:
        """The calls of the body, under the controls of `call`, whose power is 1 or -1."""
        _, wires, angles, levels, inverse = call
        controls, targets = wires[: len(levels)], wires[len(levels) :]
        if self.is_opaque:
            raise InvalidValueError(
                f"the gate {show(self.name)} is opaque, so it has no matrix; define it with 'gate'"
            )
        if self.equivalent and (not self.phase or (keeps_whole and not levels)):
            yield from [Call(Marker.PHASE, (), (self.phase,), (), inverse)] * bool(self.phase)
            yield Call(self.equivalent, wires, angles, levels, inverse)
            return
        named = dict(zip(self.params, angles, strict=True))
        for callee, positions, terms, inner, powers in self.body[::-1] if inverse else self.body:
            yield Call(
                callee,
                controls + tuple([targets[position] for position in positions]),
                terms and tuple([formulas.evaluate(angle, named) for angle in terms]),
                levels + inner,
                (*[formulas.evaluate(k, named) for k in powers], *inverse) if powers else inverse,
            )


Callee = Gate | Macro | Marker | PhasedGate | Duration  # the last is a delay


def signature(callee: Callee) -> tuple[int, int]:
    """The numbers of parameters and of qubits."""
    if isinstance(callee, Gate):
        return callee.num_params, len(callee.radices)
    if isinstance(callee, Macro):
        return len(callee.params), len(callee.qubits)
    return signature(callee.gate) if isinstance(callee, PhasedGate) else (1, 0)


def expand(
    call: Call, cost: Cost, keeps_whole: bool = True, phases: Phases = Phases.EITHER
) -> Iterator[Call]:
    """The gates, markers and delays that a call stands for, without modifiers.

    With `keeps_whole`, a definition that is a library gate up to a phase gives those two.
    """
    stack = [(iter([call]), phases)]
    while stack:
        calls, phases = stack[-1]
        for call in calls:
            callee, wires, angles, levels, powers = call
            if callee is Marker.BARRIER or callee is Marker.DELAY or type(callee) is Duration:
                yield Call(callee, wires[len(levels) :], angles)
            elif powers and powers != _INVERSE:
                stack.append((_powered(call, cost, phases), phases))
                break
            elif isinstance(callee, Macro):
                is_specified = phases is Phases.EITHER and callee.sets_phase
                inner = Phases.SPECIFICATION if is_specified else phases
                stack.append((callee.calls(call, keeps_whole and phases is Phases.EITHER), inner))
                break
            elif isinstance(callee, PhasedGate):
                yield _plain(call._replace(callee=callee.gate))
                is_seen = phases is Phases.SPECIFICATION or (phases is Phases.EITHER and levels)
                if is_seen and (phase := callee.phase(angles)) != 0:
                    yield _plain(Call(Marker.PHASE, wires[:-1], (phase,), levels, powers))
            else:
                yield _plain(call) if levels or powers else call
        else:
            stack.pop()


def _powered(call: Call, cost: Cost, phases: Phases) -> Iterator[Call]:
    """Expand a call with any powers into calls whose power is 1 or -1."""
    callee, _, angles, _, given = call
    powers = [formulas.real(k) for k in given if isinstance(k, float | int)]
    numbers = [formulas.real(a) for a in angles if isinstance(a, float | int)]
    is_whole, is_fixed = all(k.is_integer() for k in powers), len(numbers) == len(angles)
    if len(powers) < len(given) or not (is_whole or is_fixed):
        raise InvalidValueError(
            "a Circuit cannot hold a power that depends on an input, or a fractional power of a "
            "gate that does; scale the gate's angle instead"
        )
    if callee is Marker.PHASE:
        (angle,) = angles
        for k in powers:
            if not k.is_integer():  # the principal branch ends on pi, and not on -pi
                angle = math.remainder(angle, math.tau)  # type: ignore[arg-type]
                angle += math.tau * (angle < 1e-12 - math.pi)
            angle = formulas.combine("*", angle, k)
        yield call._replace(angles=(angle,), powers=())
    elif is_whole and (not isinstance(callee, Gate) or not is_fixed or abs(math.prod(powers)) <= 1):
        times = math.prod(map(int, powers))
        once = call._replace(powers=_INVERSE * (times < 0))
        once.charge(cost, max(abs(times) - 1, 0))
        yield from itertools.repeat(once, abs(times))
    else:
        gate = _as_gate(callee, numbers, cost, phases)
        for k in powers:
            cost.add(_NEW_GATE, 0)
            gate = gate.power(k)
        yield call._replace(callee=_by_library_name(gate), angles=(), powers=())


def _as_gate(callee: Callee, angles: list[float], cost: Cost, phases: Phases) -> Gate:
    if isinstance(callee, Gate):
        return callee.bind(angles) if angles else callee
    if isinstance(callee, PhasedGate):
        phase: Any = 0.0 if phases is Phases.QISKIT else callee.phase(angles)
        return Gate.from_matrix(cmath.exp(1j * phase) * callee.gate.matrix(angles))
    assert isinstance(callee, Macro)
    if not 0 < len(callee.qubits) <= MAX_POWERED:
        raise InvalidValueError(
            f"a fractional power needs {show(callee.name)} as a matrix, and the limit for that is "
            f"1 to {MAX_POWERED} qubits; take the power first, and then add controls"
        )
    cost.add(4 ** len(callee.qubits), 0)
    phases = Phases.SPECIFICATION if phases is Phases.EITHER else phases
    return Gate.from_matrix(callee.matrix(tuple(angles), cost, phases), name=callee.name)


def _plain(call: Call) -> Call:
    """A gate or a phase, with its controls and its inversion worked in."""
    callee, wires, angles, levels, inverse = call
    if isinstance(callee, Gate):
        return Call(_modified(callee, callee.name, levels, bool(inverse)), wires, angles)
    angles = (formulas.combine("-", 0.0, *angles),) if inverse else angles
    if not levels:
        return Call(callee, wires, angles)
    phase = library_gate("P") if levels[-1] else level_phases("P0", [2], [0])
    return _plain(Call(phase, wires, angles, levels[:-1]))


@remembered
def _modified(gate: Gate, name: str, levels: tuple[int, ...], is_inverse: bool) -> Gate:
    """A gate with controls and inversion. `name` is in the key since equal gates differ in it."""
    gate = gate.dagger() if is_inverse else gate
    return _by_library_name(gate.controlled([2] * len(levels), levels) if levels else gate)


def _by_library_name(gate: Gate) -> Gate:
    return library_gate(name) if (name := library_name(gate)) else gate
