"""`instantiate`: fit a circuit's free parameters to a target."""

import contextlib
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidTypeError
from tnvm.fit.choice import METHODS, workspaces_for
from tnvm.fit.progress import Progress
from tnvm.fit.result import Result, Status
from tnvm.fit.search import Search
from tnvm.fit.targets import as_circuit, as_target
from tnvm.support.checks import (
    Seed,
    as_choice,
    as_float,
    as_int,
    as_memory_limit,
    as_parameters,
    as_threads,
    show,
)
from tnvm.vm.blas import one_blas_thread

DEFAULT_STARTS = 256
_MAX_STARTS = 1 << 62
_SMALL = 32  # the dimension up to which BLAS never thinks of threads


def instantiate(
    circuit: Circuit,
    target: Any,
    starts: int | None = None,
    seed: Seed = None,
    tol: float = 1e-12,
    x0: Any = None,
    method: str = "auto",
    threads: int | None = 1,
    timeout: float | None = None,
    progress: bool | None = None,
    callback: Callable[[Result], Any] | None = None,
    *,
    memory_limit: int | None = None,
) -> Result:
    """Find parameters that bring `circuit` to `target`, up to a global phase.

    The cost is `1 - |<T, U>| / <T, T>`. The search stops at the first start that reaches `tol`, and
    otherwise returns its best point. The circuit is not changed.

    Args:
        target: a unitary, a state (to be prepared from |0...0>), a `StateMap`, or a circuit without
            free parameters. One rounded by up to 1e-4 is fitted as its nearest exact one.
        starts: the most local descents to make, restarts included; None is 256.
        seed: the same seed gives the same result, whatever `threads` is.
        x0: where the first start begins.
        method: "auto", "lm" (Levenberg-Marquardt), "lbfgs" or "sweep".
        threads: how many starts may run at once; None is every core.
        timeout: in seconds. After it, the best point so far is returned.
        progress: whether to show a bar; None shows one on long runs at a terminal.
        callback: called with the best result so far after each start. A true value stops the fit.
        memory_limit: in bytes. "auto" picks a method that keeps within it.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.U3, 0)
    >>> tnvm.instantiate(circuit, tnvm.gates.H.matrix(), seed=0).success
    True
    """
    options = Options.checked(starts, tol, method, threads, timeout, callback, memory_limit)
    key, bar = as_key(seed), Progress(progress, options.starts, "start")
    if x0 is not None:
        x0 = as_parameters(x0, as_circuit(circuit).num_params, what="x0")
    shape = as_circuit(circuit)._graph().shape
    with one_blas_thread() if max(shape) > _SMALL else _AS_IT_IS:
        goal = as_target(circuit, target)
        workspaces = workspaces_for(goal, options.method, options.memory_limit)
        search = Search(
            workspaces, goal, circuit._derived("snapshot", circuit.copy), options.tol, key, x0
        )

        def observe() -> bool:
            bar.update(len(search.history), "cost {:.2g}", search.shared.best_cost)
            return callback is not None and bool(callback(search.result(Status.STOPPED)))

        try:
            count = options.starts if circuit.num_params else 1
            return search.run(
                count, options.threads, options.timeout, observe, callback is not None
            )
        finally:
            bar.close()


_AS_IT_IS = contextlib.nullcontext()


class Options(NamedTuple):
    starts: int
    tol: float
    method: str
    threads: int
    timeout: float
    memory_limit: int | None

    @classmethod
    def checked(
        cls,
        starts: Any = None,
        tol: Any = 0.0,
        method: Any = "auto",
        threads: Any = 1,
        timeout: Any = None,
        callback: Any = None,
        memory_limit: Any = None,
    ) -> "Options":
        if callback is not None and not callable(callback):
            raise InvalidTypeError(
                f"callback must be a function of one result, not {show(callback)}"
            )
        is_endless = timeout is None or (isinstance(timeout, float) and timeout == math.inf)
        return cls(
            DEFAULT_STARTS if starts is None else min(as_int(starts, "starts", 1), _MAX_STARTS),
            as_float(tol, "tol", 0),
            as_choice(method, "method", METHODS),
            as_threads(threads),
            math.inf if is_endless else as_float(timeout, "timeout", 0),
            as_memory_limit(memory_limit),
        )


def as_key(seed: Any) -> int:
    """The 63 bits from which every start's random numbers follow."""
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 63))
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    return as_int(seed, "seed", 0) % ((1 << 63) - 25)  # a prime, so that every bit counts
