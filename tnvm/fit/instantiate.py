"""`instantiate`: fit a circuit's free parameters to a target."""

from collections.abc import Callable
from typing import Any

from tnvm.circuit.circuit import Circuit
from tnvm.fit.choice import workspace_for
from tnvm.fit.options import Options, as_key, as_options
from tnvm.fit.result import Result
from tnvm.fit.search import Search
from tnvm.fit.targets import as_circuit, as_target
from tnvm.support.checks import Seed, as_parameters
from tnvm.vm.blas import one_blas_thread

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
    options = as_options(starts, tol, method, threads, timeout, progress, callback, memory_limit)
    key, graph = as_key(seed), as_circuit(circuit)._graph()
    if x0 is not None:
        x0 = as_parameters(x0, graph.num_params, what="x0")
    if max(graph.shape) <= _SMALL:
        return _search(circuit, target, options).run(key, x0, callback)
    with one_blas_thread():
        return _search(circuit, target, options).run(key, x0, callback)


def _search(circuit: Circuit, target: Any, options: Options) -> Search:
    goal = as_target(circuit, target)
    lead = workspace_for(goal, options.method, options.tol, options.memory_limit)
    return Search(lead, goal, circuit._derived("snapshot", circuit.copy), options)
