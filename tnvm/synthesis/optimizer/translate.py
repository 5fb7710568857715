"""From a circuit to steps whose entanglers are those of the plan."""

import functools
import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import instructions_of
from tnvm.circuit.coupling import Edge
from tnvm.circuit.directives import VERBATIM, Directive
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import library_gate
from tnvm.circuit.operation import Operation
from tnvm.decompose.euler import unitarity_defect
from tnvm.decompose.multi_qubit import Splitter
from tnvm.errors import InvalidValueError, OutOfReachError, ResourceError
from tnvm.runtime import clock
from tnvm.support.checks import Array, show
from tnvm.synthesis.job import MAX_RADIX
from tnvm.synthesis.optimizer.forms import as_cz
from tnvm.synthesis.optimizer.free import as_rotations, controlled_rotations
from tnvm.synthesis.optimizer.matrices import is_symmetric, matrix_of
from tnvm.synthesis.optimizer.output import Writer
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.recipes import recipe_for
from tnvm.synthesis.optimizer.steps import (
    FENCE,
    LOCAL,
    Body,
    Builder,
    Pinned,
    Step,
    count_of,
    sizes_of,
)
from tnvm.synthesis.output import ROUNDING

MAX_STEPS = 5_000_000


def with_pins(plan: Plan, circuit: Circuit) -> Iterator[Operation | Pinned]:
    """Directives stay, and so do the gates in a verbatim box, and labelled ones that may."""
    everything, are_verbatim = tuple(range(len(circuit.radices))), [False]
    for step in instructions_of(circuit):
        if not isinstance(step, Directive):
            is_labelled = step.gate.label is not None and plan.holds(step.gate, step.wires)
            yield Pinned(step, step.wires) if are_verbatim[-1] or is_labelled else step
            continue
        if step.kind == "box":
            are_verbatim.append(are_verbatim[-1] or step.label == VERBATIM)
        elif step.kind == "end":
            are_verbatim.pop()
        # A gate on another wire would join a box, if it came to stand between its ends.
        yield Pinned(step, everything if step.kind in ("box", "end") else step.wires)


def translated(plan: Plan, circuit: Circuit, deadline: float = math.inf) -> Body:
    translator = Translator(plan, deadline)
    for step in clock.until(deadline, with_pins(plan, circuit)):
        translator.add(step)
    return translator.body()


def start_in_cz(plan: Plan, circuit: Circuit, count: int, deadline: float) -> Body | None:
    """For a plan with nothing like CX: the input in CZ, unless it would come back above `count`."""
    if plan.like_cx or plan.is_own or {gate.radices for gate in plan.entanglers} != {(2, 2)}:
        return None
    try:
        body = translated(plan.with_cz(), circuit, deadline)
        is_short = count_of(body.steps) <= count  # or else CZ need not be synthesized to tell
        return body if is_short and sizes_of(from_cz(plan, body).steps)[0] <= count else None
    except (OutOfReachError, TimeoutError):
        return None


def from_cz(plan: Plan, body: Body) -> Body:
    """From the steps of `plan.with_cz()`."""
    translator, cz = Translator(plan), library_gate("CZ")
    for step in body.steps:
        if step.kind == LOCAL:
            translator.steps.append(step)
        else:
            translator.add(step.value if step.kind == FENCE else Operation(cz, step.wires))
    return body.via(translator.body())


class Translator(Builder):
    """Within a wide gate, it raises `TimeoutError` once the deadline has passed."""

    def __init__(self, plan: Plan, deadline: float = math.inf) -> None:
        super().__init__()
        self._plan, self._deadline = plan, deadline
        self._local = functools.lru_cache(1024)(_with_defect)
        self._recipes: dict[tuple[Gate, Sequence[float], object], Body] = {}

    def add(self, step: Operation | Pinned) -> None:
        if isinstance(step, Pinned) or not isinstance(gate := step.gate, Gate):
            self.steps.append(Step(FENCE, step.wires, step))
            return
        is_fixed = all(type(value) is float for value in step.params)
        is_searched = len(step.wires) == 1 or gate in self._plan.asked
        is_open = is_fixed and not step.when and is_searched and max(gate.radices) <= MAX_RADIX
        if not is_open and self._plan.holds(gate, step.wires):
            self.steps.append(Step(FENCE, step.wires, step))
        elif step.when:
            self._add_conditioned(step)
        elif is_fixed:
            self._add_fixed(gate, step.wires, step.params)  # type: ignore[arg-type]
        else:
            self._add_free(gate, step)
        check_size(len(self.steps))

    @functools.cached_property
    def _writer(self) -> Writer:
        """One for all conditioned gates, since its tables take longer to fill than to use."""
        return Writer(self._plan, 0.0)

    def _add_conditioned(self, operation: Operation) -> None:
        """Its phase is dropped: no measurement can show the phase of a branch."""
        inner = Translator(self._plan, self._deadline)
        inner.add(operation._replace(when={}))
        written = self._writer.written(inner.body(), self._deadline)
        self.error += written.error
        for step in written.steps:
            self.steps.append(step._replace(value=step.value._replace(when=operation.when)))

    def _add_free(self, gate: Gate, operation: Operation) -> None:
        self._check_joined(gate, operation.wires)
        parts = as_rotations(self._plan, operation) or controlled_rotations(operation)
        if parts is None:
            raise OutOfReachError(
                f"{show(gate.name)} has free parameters that do not pass into the gate set and the "
                "coupling's direction; bind them first, or add it to the gate set"
            )
        for part in parts:
            if isinstance(part, Operation):
                self.add(part)
            else:
                self._add_part(*part, operation.wires)
            self.error += 4 * ROUNDING

    def _add_fixed(self, gate: Gate, wires: Edge, angles: tuple[float, ...]) -> None:
        plan = self._plan
        if max(gate.radices) > MAX_RADIX:
            raise OutOfReachError(
                f"{show(gate.name)} is on a wire of over {MAX_RADIX} levels, the limit for "
                "translation; add it to the gate set, and its wires to the coupling"
            )
        if len(wires) == 1:
            matrix, defect = self._local(gate, angles)
            self.steps.append(Step(LOCAL, wires, matrix))
            self.error += defect
        elif gate in plan.like_cx and plan.joins(*wires):
            self.extend(as_cz(gate), wires)
        elif gate in plan.kinds and plan.allows(wires):
            self.steps.append(Step(plan.kinds[gate], wires, angles))
        elif gate in plan.kinds and plan.allows(wires[::-1]) and _can_turn_round(gate, angles):
            self.steps.append(Step(plan.kinds[gate], wires[::-1], angles))
        else:
            self._check_joined(gate, wires)
            own = plan.within(wires)
            if (key := (gate, angles, own.pairs)) not in self._recipes:
                try:
                    self._recipes[key] = Translator(own, self._deadline)._whole(gate, angles)
                except OutOfReachError as error:
                    raise OutOfReachError(
                        f"{show(gate.name)} cannot be translated: {error}"
                    ) from None
            self.extend(self._recipes[key], wires)

    def _whole(self, gate: Gate, angles: tuple[float, ...]) -> Body:
        """A gate on all the wires."""
        wires, splitter = tuple(range(len(gate.radices))), Splitter(gate.radices)
        is_pair = len(wires) == 2
        pieces = [(wires, matrix_of(gate, angles))] if is_pair else splitter.pieces(gate, angles)
        for on, matrix in clock.until(self._deadline, pieces):
            self._add_part(on, matrix, wires)
        self.error += splitter.error
        return self.body()

    def _add_part(self, wires: Edge, matrix: Array, among: Edge) -> None:
        """Two wires that are not joined meet by swaps among the gate's own, which are undone."""
        self.error += 2 * ROUNDING
        if len(wires) == 1:
            self.steps.append(Step(LOCAL, wires, matrix))
            return
        *path, last = self._path(wires[0], wires[1], among)
        swaps = [(pair, self._swap(pair)) for pair in itertools.pairwise(path)]
        for on, own in [*swaps, ((path[-1], last), matrix), *swaps[::-1]]:
            self.extend(recipe_for(self._plan.within(on), own), on)

    def _swap(self, pair: Edge) -> Array:
        first, second = self._plan.radices_of(pair)
        if first != second:
            raise OutOfReachError(
                "its wires differ in radix, and the coupling does not join them all"
            )
        return np.eye(first**2, dtype=complex)[np.arange(first**2).reshape(first, -1).T.ravel()]

    def _path(self, start: int, end: int, among: Edge) -> list[int]:
        """A shortest one, or none."""
        paths, waiting = {start: [start]}, deque([start])
        while waiting and not self._plan.joins(waiting[0], end):
            wire = waiting.popleft()
            waiting += (new := [w for w in among if w not in paths and self._plan.joins(wire, w)])
            paths |= {other: [*paths[wire], other] for other in new}
        return [*paths[waiting[0]], end] if waiting else []

    def _check_joined(self, gate: Gate, wires: Edge) -> None:
        for wire in wires[1:]:
            if not self._path(wires[0], wire, wires):
                raise InvalidValueError(
                    f"the circuit has {show(gate.name)} on wires {show(wires)}, which the coupling "
                    "does not join; optimize does not route, so route it, or widen the coupling"
                )


def _can_turn_round(gate: Gate, angles: tuple[float, ...]) -> bool:
    radix = gate.radices[0]
    return gate.radices == (radix, radix) and bool(is_symmetric(matrix_of(gate, angles), radix))


def _with_defect(gate: Gate, angles: tuple[float, ...]) -> tuple[Array, float]:
    return (matrix := matrix_of(gate, angles)), unitarity_defect(matrix)


def check_size(count: int) -> None:
    if count >= MAX_STEPS:
        raise ResourceError(
            f"in this gate set the circuit passes the limit of {MAX_STEPS:,} gates; optimize it in "
            "parts, or add its widest gates to the gate set"
        )
