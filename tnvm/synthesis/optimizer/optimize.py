"""`optimize`: the same circuit, with fewer entanglers."""

import contextlib
import math
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Coupling
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.sequences import entangling
from tnvm.errors import InvalidTypeError
from tnvm.runtime import clock
from tnvm.runtime.budget import Budget, as_budget, as_key, is_by_depth
from tnvm.runtime.pool import WorkerPool
from tnvm.runtime.progress import Progress
from tnvm.runtime.status import Status
from tnvm.support.checks import refuse_qiskit, show
from tnvm.synthesis.anytime import Anytime, Callback
from tnvm.synthesis.job import DEFAULT_ERROR, as_max_error
from tnvm.synthesis.optimizer.cancel import cancelled
from tnvm.synthesis.optimizer.finish import Finisher
from tnvm.synthesis.optimizer.plan import Plan, plan_for
from tnvm.synthesis.optimizer.rounds import Rounds, default_tries
from tnvm.synthesis.optimizer.translate import start_in_cz, translated
from tnvm.synthesis.optimizer.verbatim import verbatim
from tnvm.synthesis.result import Synthesis
from tnvm.vm.blas import one_blas_thread

_LEAST_PATIENCE = 1.0  # seconds for syntheses, so that timeout=0 still translates small qudits
_GRACE = 0.1  # seconds for an errand to hand in its work, or to set up a short circuit
_SHORT = 2000  # operations


def optimize(
    circuit: Circuit,
    *,
    gateset: Iterable[Gate | str] | None = None,
    coupling: Coupling | None = None,
    max_error: float | None = None,
    objective: Literal["count", "depth"] = "count",
    seed: int | np.random.Generator | None = None,
    tries: int | None = None,
    timeout: float | None = None,
    threads: int = 1,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callable[[Synthesis], Any] | None = None,
) -> Synthesis:
    """StructureSearch for a circuit that does the same with fewer entanglers.

    The result is never worse than the input, once that is in the gate set. Measurements, channels,
    conditions, directives and free parameters keep their meaning, and no wire changes its place.
    On Ctrl-C, the `KeyboardInterrupt` carries the best so far as `.result`.

    Args:
        gateset: gates, or names as Qiskit spells them. By default the circuit's own, and a general
            local gate only where they cannot serve.
        coupling: as for `synthesize`, and the circuit must already keep to it. By default the
            pairs of wires that the circuit joins.
        max_error: the spectral norm that the difference may have; by default 1e-8.
        tries: the budget in descents, or in as much other work. With no `timeout` either, a few
            seconds' worth for a hundred entanglers.

    The other arguments are those of `synthesize`.

    >>> import tnvm
    >>> toffoli = "ccx q[0], q[1], q[2];"
    >>> circuit = tnvm.qasm.loads(f"qreg q[4]; {toffoli} cx q[2], q[3]; {toffoli}")
    >>> tnvm.optimize(circuit, gateset=["u3", "cx"], seed=0).entanglers
    7
    """
    begun = clock.now()
    if not isinstance(circuit, Circuit):
        refuse_qiskit(circuit, "the circuit")
        raise InvalidTypeError(
            f"optimize takes a Circuit, not {show(circuit)}; see tnvm.qasm.load for a file, and "
            "tnvm.synthesize for a matrix"
        )
    budget = as_budget(tries, timeout, threads, executor, progress, callback)
    error = DEFAULT_ERROR if max_error is None else as_max_error(max_error)
    with one_blas_thread():
        plan = plan_for(circuit, gateset, coupling, is_by_depth(objective), as_key(seed))
        plan = replace(plan, deadline=begun + max(budget.timeout, _LEAST_PATIENCE))
        if budget.timeout == math.inf:
            optimization = _Optimization(plan, circuit, error, budget, begun, math.inf)
            return optimization.run(callback)
        quickest = verbatim(plan, circuit, min(error, DEFAULT_ERROR) / 2)
        count, seconds = entangling(quickest.circuit)[0], clock.now() - begun

        def unsearched(status: Status) -> Synthesis:
            taken = clock.now() - begun
            return Synthesis(count, status, 0, [(seconds, count)], error, taken, quickest)

        # The set-up overruns by one step at most, and none is slower than the whole translation.
        soonest = seconds + _GRACE * (len(quickest.circuit) <= _SHORT)
        ready_by = begun + max(budget.timeout - seconds, soonest)
        try:
            optimization = _Optimization(plan, circuit, error, budget, begun, ready_by)
        except TimeoutError:
            return unsearched(Status.TIMED_OUT)
        except KeyboardInterrupt as interrupt:
            interrupt.result = unsearched(Status.STOPPED)  # type: ignore[attr-defined]
            raise
        return optimization.run(callback)


class _Optimization(Anytime):
    """It raises `TimeoutError` if it cannot be set up by the time `ready_by`."""

    def __init__(
        self,
        plan: Plan,
        circuit: Circuit,
        max_error: float,
        budget: Budget,
        begun: float,
        ready_by: float,
    ) -> None:
        body = cancelled(plan, translated(plan, circuit, ready_by))
        super().__init__(budget.with_default(default_tries(plan, body)), max_error, begun)
        self._finisher = Finisher(plan, circuit, body, max_error, ready_by)
        self._rounds = Rounds(plan, body, max_error, self._budget, self._seconds_left)
        self._plan, self._circuit = plan, circuit
        self._note(self._rounds.entanglers)

    def _improve(self, pool: WorkerPool, bar: Progress, callback: Callback) -> Status:
        rounds = self._rounds
        with contextlib.closing(self._improvements(pool)) as improvements:
            for is_better in improvements:
                bar.update(
                    rounds.tries, "{:,} -> {:,} entanglers", self._history[0][1], rounds.entanglers
                )
                if is_better:
                    self._note(rounds.entanglers)
                    if callback and callback(self._result(Status.STOPPED)):
                        return Status.STOPPED
        if rounds.is_minimal:
            return Status.CONVERGED
        is_late = rounds.tries < self._budget.tries and not rounds.has_time()
        return Status.TIMED_OUT if is_late else Status.OUT_OF_STARTS

    def _improvements(self, pool: WorkerPool) -> Generator[bool, None, None]:
        rounds, halfway = self._rounds, self._seconds_left() / 2
        if not rounds.is_minimal and (
            body := start_in_cz(self._plan, self._circuit, rounds.entanglers, clock.now() + halfway)
        ):
            yield from rounds.by_way_of_cz(body, pool)
        yield from rounds.improvements(pool)

    def _seconds_left(self) -> float:
        return self._deadline - self._finisher.seconds - clock.now()

    def _seconds_for_workers(self) -> float:
        return self._seconds_left() + _GRACE

    def _note(self, entanglers: int) -> None:
        if not self._history or entanglers != self._history[-1][1]:
            super()._note(entanglers)

    def _result(self, status: Status) -> Synthesis:
        output = self._finisher.later(self._rounds.best, lambda: self._seconds_left() > 0)
        return self._synthesis(self._rounds.entanglers, status, self._rounds.tries, output)

    def _final(self, status: Status) -> Synthesis:
        self._note(self._rounds.entanglers)
        return self._result(status)._finished()
