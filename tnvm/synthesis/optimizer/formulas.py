"""A gate that recurs at many angles, translated once: as gates whose angles are linear in its own.

Such a formula is guessed from a few translations, and used only where the VM finds it right.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tnvm.circuit.circuit import Circuit, with_operations
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gate import Gate, part_in
from tnvm.circuit.library import library_gate
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Parameter, Value
from tnvm.circuit.sequences import entangling
from tnvm.pipeline import compile
from tnvm.support.checks import Array
from tnvm.synthesis.knobs import knobs_of
from tnvm.synthesis.optimizer.local import is_odd
from tnvm.synthesis.optimizer.output import operations_of
from tnvm.synthesis.optimizer.plan import Plan
from tnvm.synthesis.optimizer.steps import Builder, is_plain
from tnvm.synthesis.optimizer.translate import translated
from tnvm.synthesis.output import ROUNDING
from tnvm.synthesis.snapping import wrapped
from tnvm.vm.vm import Level

_LEAST_USES = 64  # at distinct angles; fewer are quicker one by one
_MAX_DIM, _STEP, _LEAST_TOLERANCE = 4, 1 / 64, 1e-14

Parts = Sequence[Operation]


def pattern_of(params: Sequence[Value]) -> tuple[Value | None, ...]:
    """With None for each odd angle. The simple ones may make a translation shorter."""
    return tuple([None if type(value) is float and is_odd(value) else value for value in params])


def by_formula(
    plan: Plan, uses: dict[int, Operation], tolerance: float, charges: Builder
) -> dict[int, Parts]:
    """Those that a formula serves. All have one gate and pattern, on wires joined alike."""
    first, found = next(iter(uses.values())), dict[int, Parts]()
    if len({use.params for use in uses.values()}) < _LEAST_USES or not _may_have_one(plan, first):
        return found
    positions, pattern = np.array([*uses]), pattern_of(first.params)
    x = np.array([use.params for use in uses.values()])[:, [value is None for value in pattern]]
    source = Circuit(first.gate.radices)
    source.append(first.gate, range(len(first.wires)), pattern)
    wanted = _values(source, x)
    for formula in _guesses(plan.within(first.wires), source):
        template, y = formula.template, formula.angles(x)
        phases, errors = _compared(_values(template, y), wanted)
        is_right = errors <= max(tolerance, _LEAST_TOLERANCE)
        for phase, error in zip(phases[is_right].tolist(), errors[is_right].tolist(), strict=True):
            charges.charge(phase, error + ROUNDING * (1 + len(template)))
        served = positions[is_right].tolist()
        parts = _filled(template, [uses[position].wires for position in served], y[is_right])
        found.update(zip(served, parts, strict=False))
        if is_right.all():
            break
        x, wanted, positions = x[~is_right], wanted[~is_right], positions[~is_right]
    return found


def _may_have_one(plan: Plan, use: Operation) -> bool:
    """Wires that are not joined are left to the translator, whose refusal names them."""
    gate, (first, *others) = use.gate, use.wires
    if not isinstance(gate, Gate) or not is_plain(use) or math.prod(gate.radices) > _MAX_DIM:
        return False
    return part_in(gate).takes_angles and all(plan.joins(first, other) for other in others)


class _Formula:
    """From translations at `start`, and at one step from there along each angle."""

    def __init__(self, radices: tuple[int, ...], start: Array, samples: list[Parts]) -> None:
        freed = [
            part._replace(params=tuple([Parameter() for _ in part.params])) for part in samples[0]
        ]
        self.template = with_operations(Circuit(radices), freed)
        knobs = [knobs_of(part.gate) for part in freed]
        periods = [period for own in knobs for period in np.multiply(own.periods, own.units)]
        self._periods = np.array(periods)
        y = np.array([[angle for part in parts for angle in part.params] for parts in samples])
        self._slopes = np.round(8 * self._nearest(y[1:] - y[0]) / _STEP) / 8
        offsets = y[0] - start @ self._slopes
        self._offsets = np.array([*map(wrapped, offsets, periods, itertools.repeat(math.tau))])

    def angles(self, x: Array) -> Array:
        """The template's, for each row of the gate's."""
        return self._nearest(self._offsets + x @ self._slopes)

    def _nearest(self, y: Array) -> Array:
        """Within half a period of zero. A period may be infinite."""
        return np.asarray(y - np.round(y / self._periods) * np.nan_to_num(self._periods))


def _guesses(plan: Plan, source: Circuit) -> Iterator[_Formula]:
    """None has more entanglers than the gate needs."""
    count, fewest = source.num_params, math.inf
    start = 0.4 + 0.13 * np.arange(count)
    for translation in _translations(plan, source):
        samples = [translation(point) for point in start + _STEP * np.eye(count + 1, count, -1)]
        layout, *others = {tuple([part[:2] for part in parts]) for parts in samples}
        fewest = min(fewest, entanglers := entangling(samples[0])[0])
        if entanglers == fewest and not others and all(itertools.starmap(plan.holds, layout)):
            yield _Formula(source.radices, start, samples)


def _translations(plan: Plan, source: Circuit) -> Iterator[Callable[[Array], Parts]]:
    """Up to a phase. Each may have more local gates than the last, and is likelier to be linear."""
    yield lambda x: _written(plan, source.bind(x))
    local = _, _, phase = tuple(map(library_gate, ("RZ", "SX", "P")))
    exact = _written(replace(plan.with_cz(), local=local, is_own=False, pairs=None), source)
    # Beside RZ, a free P makes only global phases, which the plan's gates may be unable to.
    turns = with_operations(source, [o for o in exact if o.gate != phase or is_plain(o)])
    if turns.parameters == source.parameters:
        yield lambda x: _written(plan, turns.bind(x))
        unmerged = with_operations(source, _written(plan, turns))
        yield lambda x: [*unmerged.bind(x)]


def _written(plan: Plan, circuit: Circuit) -> list[Operation]:
    return [step.value for step in operations_of(plan, translated(plan, circuit), 0.0).steps]


def _values(circuit: Circuit, x: Array) -> Array:
    return compile(circuit, Level.FUNCTION, threads=1).value(x)


def _compared(made: Array, wanted: Array) -> tuple[Array, Array]:
    """As `matrices.compared`, for stacks."""
    phases = np.angle(np.einsum("kij,kij->k", made.conj(), wanted))
    return phases, np.linalg.norm(np.exp(1j * phases)[:, None, None] * made - wanted, axis=(1, 2))


def _filled(template: Circuit, wires: list[Edge], y: Array) -> Iterator[Parts]:
    """On each of these wires, with its row of angles. It goes by columns, for speed."""
    angles, columns = iter(y.T.tolist()), list[Iterator[Operation]]()
    for gate, places, params, *_ in template:
        on = {own: tuple([own[k] for k in places]) for own in set(wires)}
        rows = zip(*[next(angles) for _ in params], strict=True) if params else itertools.repeat(())
        columns.append(map(Operation, itertools.repeat(gate), map(on.__getitem__, wires), rows))
    return zip(*columns, strict=True) if columns else itertools.repeat(())
