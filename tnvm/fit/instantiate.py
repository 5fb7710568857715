"""`instantiate`: fit a circuit's free parameters to a target."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit, snapshot
from tnvm.circuit.contents import graph_of, is_template, output_radices, template_outline
from tnvm.fit.domain import Domain, Sides, domain_of
from tnvm.fit.freedom import freedom_of
from tnvm.fit.mixed import mixed_if_cheaper
from tnvm.fit.multistart.driver import Multistart
from tnvm.fit.multistart.first_call import IS_CHECKED, IS_LINKED, REFUSED, UNFINISHED
from tnvm.fit.multistart.restarts import HAS_PENALTY, HAS_SPANS, HAS_X0
from tnvm.fit.options import Options, as_options
from tnvm.fit.problem import as_operands
from tnvm.fit.result import Result
from tnvm.fit.scales import has_only_angles
from tnvm.fit.solvers.choice import Goal, narrow_pools, workspace_for
from tnvm.fit.solvers.workspace import Workspace
from tnvm.fit.targets import Target, TargetLike, as_target, is_small_matrix
from tnvm.fit.wide.multistart import WideFit, check_options
from tnvm.fit.wide.template import is_wide, wide_target
from tnvm.linking import GATES_FOR_A_PARAMETER
from tnvm.runtime.budget import as_key, check_callback
from tnvm.support.checks import Array, Seed, as_parameters
from tnvm.vm.blas import one_blas_thread

_UNTHREADED = 32  # the dimension up to which BLAS never thinks of threads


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
            An `MPS` or an `MPO` may have any width, and a circuit on over 12 qubits becomes an MPO.
            Those are fitted by L-BFGS on one thread, with no `penalty` or `up_to`, and need an `x0`
            near the target once they are wide.
        starts: the most local descents to make, restarts included. None is 256, and for a matrix
            product from 32 down to one, as it grows.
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
    if x0 is bounds is penalty is options.callback is None and options.is_usual:
        if result := _fit_template(circuit, given, options, key):
            return result
    graph = graph_of(require_circuit(circuit, "instantiate"))
    if x0 is not None:
        x0 = as_parameters(x0, graph.num_params, what="x0")
    if is_wide(circuit, given):
        check_options(options, penalty)
        form = wide_target(circuit, given, options.tol, options.deadline)
        return WideFit(circuit, form, options, x0, bounds).run(key)
    is_plain = bounds is penalty is None and (is_template(circuit) or has_only_angles(graph))
    if is_plain and options.up_to == "phase" and is_small_matrix(graph, given):
        goal = options.goal(Target(graph, None, given.copy()))
        if result := _fit(circuit, goal, options, key, x0, 0):
            return result
    domain = None if is_plain else domain_of(circuit, bounds, penalty, x0)
    with one_blas_thread() if max(graph.shape) > _UNTHREADED else contextlib.nullcontext():
        result = _fit(circuit, _goal(circuit, given, domain, options), options, key, x0, IS_CHECKED)
    assert result
    return result


def _fit_template(circuit: Any, given: Any, options: Options, key: int) -> Result | None:
    """Leave even the linking to the compiled call, if a workspace has met all of these gates.

    Each line of Python costs as much as a step of a small fit. None means that it takes `_fit`.
    """
    if type(circuit) is not Circuit or not (outline := template_outline(circuit)):
        return None
    radices, count, length, placements = outline
    pool = narrow_pools.get((radices, count, None, options.method, options.memory_limit))
    if pool is None or length > GATES_FOR_A_PARAMETER * count or type(given) is not np.ndarray:
        return None
    if (given.shape, given.strides, given.dtype) != pool.plain_target:
        return None
    workspace = pool.take()
    instance: Any = workspace.instance
    fit, call, record = workspace.first_call
    try:
        gates = b"".join(map(instance.linker.addresses.__getitem__, placements))
    except KeyError:
        size = REFUSED
    else:
        instance.source, starts, tol = None, options.starts, options.tol
        size = fit(call.address, gates, length, count, given, given, key, starts, tol, 0, 0)
    if size > 0:
        result = Result(record[:size].copy(), snapshot(circuit), pool.solver.name)
    elif size == UNFINISHED:
        goal = options.goal(Target(graph_of(circuit), None, given.copy()))
        workspace.adopt(goal.target)
        return _go_on(circuit, goal, options, workspace)
    pool.give_back(workspace)
    return result if size > 0 else None


def _fit(
    circuit: Circuit, goal: Goal, options: Options, key: int, x0: Array | None, flags: int
) -> Result | None:
    """The result, or None if the target was left to compiled code, and is not exactly unitary."""
    workspace, target = workspace_for(goal), goal.target
    domain, count, flags = target.domain, target.graph.num_params, flags | options.flags | IS_LINKED
    if domain:
        workspace.multistart.held["spans"][:count] = domain.spans
        flags |= HAS_SPANS | HAS_PENALTY * (domain.weights is not None and count > 0)
    if x0 is not None:
        workspace.best[:count], flags = x0 / domain.units if domain else x0, flags | HAS_X0
    (fit, call, record), arrays = workspace.first_call, as_operands(target.inputs, target.outputs)
    settings = key, options.starts, goal.tol, workspace.step_flops, flags
    size = fit(call.address, b"", 0, count, *arrays, *settings)
    is_plain = domain is target.freedom is target.unmixed is options.callback is None
    if size != REFUSED and not (size > 0 and is_plain and len(target.graph.shape) == 2):
        return _go_on(circuit, goal, options, workspace)
    method = workspace.pool.solver.name
    result = Result(record[:size].copy(), snapshot(circuit), method) if size > 0 else None
    workspace.release()
    return result


def _go_on(circuit: Circuit, goal: Goal, options: Options, workspace: Workspace) -> Result:
    """Finish a fit after its first call."""
    log = workspace.log[: workspace.first_call[1].used].copy()
    return Multistart(goal, snapshot(circuit), options, workspace, workspace.multistart).run(log)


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
    return options.goal(target)._replace(method=method)
