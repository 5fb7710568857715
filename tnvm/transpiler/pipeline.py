"""The pipeline: translate, run the cheap passes, search, and emit the best that was seen."""

import contextlib
import functools
import math
from collections.abc import Generator, Iterator

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.library import library_gate
from tnvm.errors import OutOfReachError
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.support.host import no_collection
from tnvm.synthesis.anytime import Anytime, Callback
from tnvm.synthesis.output import FinalCircuit
from tnvm.synthesis.result import Synthesis
from tnvm.transpiler.basis import Basis
from tnvm.transpiler.cost import Cost, Score
from tnvm.transpiler.hardware import with_entangler
from tnvm.transpiler.ir.angles import NOISE
from tnvm.transpiler.ir.conversion import output_of, program_of, without_inverse_pairs
from tnvm.transpiler.ir.steps import Opaque, Pinned, Program
from tnvm.transpiler.passes.anneal import ANNEAL
from tnvm.transpiler.passes.approximate import REMOVE_SMALL_ENTANGLERS
from tnvm.transpiler.passes.base import QUBIT_TRY, SearchPass
from tnvm.transpiler.passes.cancel import CANCEL_ENTANGLERS
from tnvm.transpiler.passes.consolidate import (
    COLLECT_ROTATIONS,
    CONSOLIDATE_ONE_QUBIT,
    CONSOLIDATE_TWO_QUBITS,
)
from tnvm.transpiler.passes.finish import (
    emitted,
    name_what_is_not_exact,
    with_conditions_translated,
)
from tnvm.transpiler.passes.merge_rotations import MERGE_ROTATIONS
from tnvm.transpiler.passes.resynthesize import (
    fitting_passes,
    fitting_rule,
    microseconds,
    simplify_angles,
)
from tnvm.transpiler.passes.translate import Translator
from tnvm.transpiler.scheduler import Scheduler

# Each takes linear time, and runs once over the whole circuit before the search.
CHEAP_PASSES = [
    MERGE_ROTATIONS,
    CANCEL_ENTANGLERS,
    CONSOLIDATE_ONE_QUBIT,
    CONSOLIDATE_TWO_QUBITS,
    REMOVE_SMALL_ENTANGLERS,
]

_LEAST_PATIENCE = 1.0  # seconds for syntheses, so that timeout=0 still translates small qudits
_GRACE = 0.1  # seconds for a worker to hand in its work
_MOST_SNAPPED = 1e-7  # the distance from an exact angle
_MOST_SIMPLIFIED, _SIMPLIFYING = 1000, 0.15  # entanglers; the share of a timeout that it gets


def run_pipeline(
    circuit: Circuit, cost: Cost, max_error: float, key: int, budget: Budget, callback: Callback
) -> Synthesis:
    optimization = _Optimization(circuit, cost, max_error, key, budget)  # translates it
    with optimization.keeping_the_result():
        optimization.run_cheap_passes()
    return optimization.run(callback)  # searches, and emits the best


def search_passes(basis: Basis, number: int, has_stalled: bool) -> Iterator[SearchPass]:
    """Those of one round. A refit gives up all structure, so it waits until the others stall."""
    yield ANNEAL
    yield from fitting_passes(basis, (4 + (number > 3)) * has_stalled)


@no_collection()
def translated(source: Program, cost: Cost, max_error: float, deadline: float) -> Program:
    """Angles that were rounded from exact ones become exact, if `max_error` allows."""
    source = without_inverse_pairs(source)
    for tolerance in min(max_error / (4 * len(source.steps) + 1), _MOST_SNAPPED), 0.0:
        translator = Translator(cost.basis, max(tolerance, NOISE), deadline)
        program = with_conditions_translated(translator.translate(source), translator, cost)
        if program.error <= max_error / 4 or tolerance <= NOISE:
            break
    return program


@no_collection()
def run_cheap_passes(scheduler: Scheduler, basis: Basis) -> None:
    for rule in CHEAP_PASSES + [COLLECT_ROTATIONS, MERGE_ROTATIONS] * (
        library_gate("RZZ") in basis.entanglers
    ):
        scheduler.apply(rule)


class _Optimization(Anytime):
    def __init__(
        self, circuit: Circuit, cost: Cost, max_error: float, key: int, budget: Budget
    ) -> None:
        super().__init__(budget, max_error, clock.now())
        self._circuit, self._cost, self._key = circuit, cost, key
        self._source = program_of(circuit, cost.basis.hardware)
        deadline = self._begun + max(budget.timeout, _LEAST_PATIENCE)
        self._start = translated(self._source, cost, max_error, deadline)
        self._scheduler = Scheduler(self._start, cost, max_error, key)
        self._fallbacks: list[tuple[Score, FinalCircuit]] = []
        self._note(self._scheduler.score.entanglers)
        self._kept_back = 0.0
        steps, allows = self._source.steps, cost.basis.hardware.allows
        gates = (
            {step for step in steps if type(step) is Opaque}
            if cost.basis.hardware.bounds
            else {Opaque(*step[:2]) for step in steps if type(step) is Opaque}
        )
        conditioned = [
            step.instruction[:3] for step in steps if type(step) is Pinned and step.may_translate
        ]
        if all(allows(g, wires, x) for wires, g, x in gates) and all(
            allows(*held) for held in conditioned
        ):
            self._fallbacks.append((cost.score(steps), FinalCircuit(circuit.copy(), 0.0, None)))

    def run_cheap_passes(self) -> None:
        basis, scheduler = self._cost.basis, self._scheduler
        run_cheap_passes(scheduler, basis)
        self._start = scheduler.best
        if not basis.can_write_anything(
            {wire for step in self._start.steps for wire in step.wires}
        ):
            self._output(self._start)  # a refusal must not wait for the search
        count = scheduler.score.entanglers
        tries = (24 * count + min(1000 + 30 * count**2, 60_000)) * QUBIT_TRY / microseconds(basis)
        self._budget = self._budget.with_default(math.ceil(tries))
        self._deadline = clock.now() + self._budget.timeout  # it bounds the search alone
        if self._needs_simplifying() and self._budget.timeout < math.inf:
            self._kept_back = _SIMPLIFYING * self._budget.timeout

    def _improve(self, pool: WorkerPool, bar: Progress, callback: Callback) -> Status:
        scheduler = self._scheduler
        with contextlib.closing(self._improvements(pool)) as improvements:
            for is_better in improvements:
                counts = self._history[0][1], scheduler.score.entanglers
                bar.update(scheduler.tries, "{:,} -> {:,} entanglers", *counts)
                if is_better:
                    self._note(scheduler.score.entanglers)
                    if callback and callback(self._result(Status.STOPPED)):
                        return Status.STOPPED
        if scheduler.is_minimal:
            return Status.CONVERGED
        is_late = scheduler.tries < self._budget.tries and scheduler.is_out_of_time
        return Status.TIMED_OUT if is_late else Status.OUT_OF_STARTS

    def _improvements(self, pool: WorkerPool) -> Generator[bool, None, None]:
        scheduler, basis = self._scheduler, self._cost.basis
        yield scheduler.score.entanglers < self._history[0][1]
        is_on_qubits = {gate.radices for gate in basis.entanglers} == {(2, 2)}
        if (
            is_on_qubits
            and not basis.has_cx
            and self._seconds_left() > 0
            and not scheduler.is_minimal
        ):
            with contextlib.suppress(OutOfReachError):
                yield from self._search_with_cz(pool)
        passes = functools.partial(search_passes, basis)
        yield from scheduler.search(passes, self._budget, self._seconds_left, pool)

    def _search_with_cz(self, pool: WorkerPool) -> Generator[bool, None, None]:
        """The annealer needs a gate like CX, so half of the budget goes to the circuit in CZ."""
        scheduler, max_error = self._scheduler, self._max_error / 2
        basis = Basis(with_entangler(self._cost.basis.hardware, library_gate("CZ")))
        cost = Cost(basis, "depth" if self._cost.objective == "depth" else "count")
        other = Scheduler(
            translated(self._source, cost, max_error, math.inf), cost, max_error, self._key
        )
        if other.score.entanglers > self._history[0][1]:
            return
        run_cheap_passes(other, basis)
        kept = self._seconds_left() / 2 if self._budget.timeout < math.inf else 0
        budget = self._budget._replace(tries=self._budget.tries / 2)
        search = other.search(
            functools.partial(search_passes, basis),
            budget,
            lambda: self._seconds_left() - kept,
            pool,
        )
        try:
            with contextlib.closing(search):
                for _ in search:
                    scheduler.tries = other.tries
                    yield False
        finally:  # Ctrl-C keeps it too
            program = translated(
                emitted(other.best, self._circuit, cost), self._cost, self._max_error, math.inf
            )
            run_cheap_passes(
                back := Scheduler(program, self._cost, self._max_error, self._key), self._cost.basis
            )
            is_better = scheduler.offer(back.best)
        yield is_better

    def _needs_simplifying(self) -> bool:
        """Without a gate like CX, the windows leave their angles as they were fitted."""
        return not self._cost.basis.has_cx and self._scheduler.score.entanglers <= _MOST_SIMPLIFIED

    def _seconds_left(self) -> float:
        return self._deadline - self._kept_back - clock.now()

    def _seconds_for_workers(self) -> float:
        return self._seconds_left() + _GRACE

    def _note(self, entanglers: int) -> None:
        if not self._history or entanglers != self._history[-1][1]:
            super()._note(entanglers)

    def _result(self, status: Status) -> Synthesis:
        scheduler = self._scheduler
        output = functools.cache(functools.partial(self._output, scheduler.best))
        return self._synthesis(scheduler.score.entanglers, status, scheduler.tries, output)

    def _final(self, status: Status) -> Synthesis:
        if self._needs_simplifying() and self._scheduler.best is not self._start:
            self._scheduler.apply(fitting_rule(self._cost.basis, simplify_angles), self._deadline)
        self._note(self._scheduler.score.entanglers)
        return self._result(status)._finished()

    @no_collection()
    def _output(self, best: Program) -> FinalCircuit:
        """The best by the cost of the emitted gates. The input itself is always a candidate."""
        cost, candidates = self._cost, self._fallbacks.copy()
        is_tied = (
            best is not self._start
            and cost.score(best.steps)[0] == cost.score(self._start.steps)[0]
        )
        for program in [self._start] * (is_tied or best.error > self._max_error / 2) + [best]:
            try:
                program = emitted(program, self._circuit, cost)
            except OutOfReachError:
                if not candidates:
                    name_what_is_not_exact(self._source, Translator(cost.basis), cost)
                    raise
                continue
            candidates.append(
                (cost.score(program.steps), output_of(program, self._circuit, self._max_error))
            )
        return min(candidates, key=lambda pair: (pair[1].error > self._max_error, pair[0]))[1]
