"""`optimize`: the same circuit, with fewer entanglers."""

import contextlib
import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gate import Gate
from tnvm.errors import InvalidTypeError
from tnvm.fit.options import as_key
from tnvm.fit.progress import Progress
from tnvm.fit.result import Status
from tnvm.support import clock
from tnvm.support.checks import as_float, refuse_qiskit, show
from tnvm.synthesis.budget import Budget, as_budget, is_by_depth
from tnvm.synthesis.crew import Crew
from tnvm.synthesis.job import DEFAULT_ERROR, LEAST_ERROR
from tnvm.synthesis.optimizer.cancel import cancelled
from tnvm.synthesis.optimizer.finish import Finisher
from tnvm.synthesis.optimizer.plan import Plan, plan_for
from tnvm.synthesis.optimizer.rounds import Rounds, default_tries
from tnvm.synthesis.optimizer.translate import translated
from tnvm.synthesis.result import Synthesis
from tnvm.vm.blas import one_blas_thread

_GRACE = 0.1  # seconds for an errand to hand in its work


def optimize(
    circuit: Circuit,
    *,
    gateset: Iterable[Gate | str] | None = None,
    coupling: Any = None,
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
    """Search for a circuit that does the same with fewer entanglers.

    The result is never worse than the input, once that is in the gate set. Measurements, channels,
    conditions, barriers and free parameters keep their meaning, and no wire changes its place.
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
    error = DEFAULT_ERROR if max_error is None else as_float(max_error, "max_error", LEAST_ERROR)
    with one_blas_thread():
        plan = plan_for(circuit, gateset, coupling, is_by_depth(objective), as_key(seed))
        return _Optimization(plan, circuit, error, budget, begun).run(callback)


class _Optimization:
    def __init__(
        self, plan: Plan, circuit: Circuit, max_error: float, budget: Budget, begun: float
    ) -> None:
        body = cancelled(plan, translated(plan, circuit))
        self._budget = budget.with_default(default_tries(plan, body))
        self._finisher = Finisher(plan, circuit, body, max_error)
        self._rounds = Rounds(plan, body, max_error, self._budget, self._seconds_left)
        self._begun, self._deadline, self._max_error = begun, begun + budget.timeout, max_error
        self._history = [(clock.now() - begun, self._rounds.entanglers)]

    def run(self, callback: Callable[[Synthesis], Any] | None) -> Synthesis:
        tries, _, threads, executor, progress = self._budget
        bar = Progress(progress, int(tries) if tries < math.inf else None, "try")
        crew = Crew(threads, executor, lambda: self._seconds_left() + _GRACE)
        try:
            with contextlib.closing(bar), contextlib.closing(crew):
                status = self._improve(crew, bar, callback)
            return self._final(status)
        except KeyboardInterrupt as interrupt:
            self._deadline = min(self._deadline, clock.now() + 0.5)
            interrupt.result = self._final(Status.STOPPED)  # type: ignore[attr-defined]
            raise

    def _improve(
        self, crew: Crew, bar: Progress, callback: Callable[[Synthesis], Any] | None
    ) -> Status:
        rounds = self._rounds
        with contextlib.closing(rounds.improvements(crew)) as improvements:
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

    def _seconds_left(self) -> float:
        return self._deadline - self._finisher.seconds - clock.now()

    def _note(self, entanglers: int) -> None:
        if entanglers != self._history[-1][1]:
            self._history.append((clock.now() - self._begun, entanglers))

    def _result(self, status: Status) -> Synthesis:
        rounds, seconds = self._rounds, clock.now() - self._begun
        output = self._finisher.later(rounds.best, lambda: clock.now() < self._deadline)
        return Synthesis(
            rounds.entanglers,
            status,
            rounds.tries,
            self._history.copy(),
            self._max_error,
            seconds,
            output,
        )

    def _final(self, status: Status) -> Synthesis:
        self._note(self._rounds.entanglers)
        return self._result(status)._finished()
