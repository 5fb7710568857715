"""`instantiate`: fit a circuit's free parameters to a target."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.circuit.contents import derived, graph_of, is_template, output_radices
from tnvm.fit.domain import Domain, Sides, domain_of
from tnvm.fit.freedom import freedom_of
from tnvm.fit.mixed import mixed_if_cheaper
from tnvm.fit.multistart.first_call import fit
from tnvm.fit.options import Options, as_options
from tnvm.fit.result import Result
from tnvm.fit.scales import has_only_angles
from tnvm.fit.solvers.choice import Goal
from tnvm.fit.targets import Target, TargetLike, as_target, is_small_matrix
from tnvm.runtime.budget import as_key, check_callback
from tnvm.support.checks import Seed, as_parameters
from tnvm.vm.blas import one_blas_thread

_SMALL = 32  # the dimension up to which BLAS never thinks of threads


def instantiate(
    circuit: Circuit,
    target: TargetLike,
    starts: int | None = None,
    seed: Seed = None,
    tol: float = 1e-12,
    x0: ArrayLike | None = None,
    method: str = "auto",
    threads: int | None = 1,
    timeout: float | None = None,
    progress: bool | None = None,
    callback: Callable[[Result], Any] | None = None,
    *,
    memory_limit: int | None = None,
    bounds: Sides | Sequence[Sides] | Mapping[Any, Sides] | None = None,
    penalty: ArrayLike | Mapping[Any, float] | None = None,
    up_to: str = "phase",
) -> Result:
    """Find parameters that bring `circuit` to `target`, up to a global phase.

    The cost is `1 - |<T, U>| / <T, T>`. The search stops at the first start that reaches `tol`, and
    otherwise returns its best point, with an `explanation`. The circuit is not changed. On Ctrl-C,
    the `KeyboardInterrupt` carries the best of the finished starts as `.result`.

    Args:
        target: a unitary, a state (to be prepared from |0...0>), a `StateMap`, or a circuit without
            free parameters. One rounded to 3 decimals or more is fitted as its nearest exact one.
        starts: the most local descents to make, restarts included; None is 256.
        seed: the same seed gives the same result, whatever `threads` is.
        x0: where the first start begins.
        method: "auto", "lm" (Levenberg-Marquardt), "lbfgs" or "sweep".
        threads: how many starts may run at once; None is every core.
        timeout: in seconds. After it, the best point so far is returned.
        progress: whether to show a bar; None shows one on long runs at a terminal.
        callback: called with the best result so far after each start. A true value stops the fit.
        memory_limit: in bytes. "auto" picks a method that keeps within it.
        bounds: one `(low, high)` for all parameters, a pair for each, or a dict of pairs by name or
            index. None is an open side.
        penalty: a weight w for each parameter, or such a dict. All the starts are then made, and
            of the fits the one with the least `sum(w * abs(x))` is returned.
        up_to: "phase"; "diagonal", so that any diagonal unitary may follow the circuit; or
            "permutation", so that its output wires may come in any order. See `Result.correction`.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.U3, 0)
    >>> tnvm.instantiate(circuit, tnvm.gates.H.matrix(), seed=0).success
    True
    """
    options = as_options(starts, tol, method, threads, timeout, progress, memory_limit, up_to)
    if not (timeout is callback is None):
        check_callback(callback)
        options = options._replace(callback=callback).begun_now()
    return fit_problem(circuit, target, options, as_key(seed), x0, bounds, penalty)


def fit_problem(
    circuit: Any, given: Any, options: Options, key: int, x0: Any, bounds: Any, penalty: Any
) -> Result:
    """`instantiate`, once the options that do not depend on the circuit are checked."""
    graph = graph_of(require_circuit(circuit, "instantiate"))
    if x0 is not None:
        x0 = as_parameters(x0, graph.num_params, what="x0")
    is_plain = bounds is penalty is None and (is_template(circuit) or has_only_angles(graph))
    if is_plain and options.up_to == "phase" and is_small_matrix(graph, given):
        goal = Goal(
            Target(graph, None, given.copy()), options.method, options.tol, options.memory_limit
        )
        if result := fit(goal, snapshot(circuit), options, key, x0, False):
            return result
    domain = None if is_plain else domain_of(circuit, bounds, penalty, x0)
    with one_blas_thread() if max(graph.shape) > _SMALL else contextlib.nullcontext():
        result = fit(
            _goal(circuit, given, domain, options), snapshot(circuit), options, key, x0, True
        )
    assert result
    return result


def snapshot(circuit: Circuit) -> Circuit:
    """A copy that no edit reaches, from which a result makes its circuit."""
    return derived(circuit, "snapshot", circuit.copy)


def _goal(circuit: Circuit, given: Any, domain: Domain | None, options: Options) -> Goal:
    if domain:
        target = as_target(domain.circuit, given)._replace(domain=domain)
    else:
        target = as_target(circuit, given)
    if options.up_to != "phase":
        freedom = freedom_of(options.up_to, output_radices(circuit), target.shape)
        target = target._replace(freedom=freedom)
    method = options.method
    if method in ("auto", "lbfgs") and len(target.graph.shape) == 3:
        target = mixed_if_cheaper(domain.circuit if domain else circuit, target, options.tol)
        method = "lbfgs" if target.unmixed else method
    return Goal(target, method, options.tol, options.memory_limit)
