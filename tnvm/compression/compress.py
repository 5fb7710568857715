"""`compress`: from a deep circuit or a matrix product to a shallow circuit on a line."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.sequences import count_and_depth
from tnvm.compression import continuation
from tnvm.compression.ansatz import Ansatz, brickworks
from tnvm.compression.output import as_line_gates
from tnvm.compression.request import Request
from tnvm.compression.result import Compression
from tnvm.compression.search import Search
from tnvm.compression.target import CircuitTarget, Route, Target
from tnvm.errors import InvalidTypeError, InvalidValueError, ResourceError
from tnvm.mps.canonical import NOISE, CanonicalForm, Truncation
from tnvm.mps.evolution import Unitary, evolved, unitaries_of
from tnvm.mps.overlap import MAX_WORK
from tnvm.mps.products import MPO, MPS, form_of, origin_of
from tnvm.runtime.budget import as_budget, as_key
from tnvm.support.checks import as_flag, as_float, as_int, refuse_qiskit, show
from tnvm.vm.blas import one_blas_thread

_MAX_RADIX = 5


def compress(
    source: Circuit | MPS | MPO,
    depth: int,
    *,
    state: bool = False,
    gateset: Iterable[Gate | str] | None = None,
    max_infidelity: float | None = None,
    seed: int | np.random.Generator | None = None,
    timeout: float | None = None,
    threads: int = 1,
    progress: bool | None = None,
    callback: Callable[[Compression], Any] | None = None,
) -> Compression:
    """Find a shallow circuit on a line that does nearly what a circuit, an MPS or an MPO does.

    Time and memory are linear in the width, and exponential in `depth`. The search ends at
    `max_infidelity`, at `timeout`, or when it stops gaining. On Ctrl-C, the `KeyboardInterrupt`
    carries the best so far as `.result`, once the target is built.

    Args:
        depth: the most layers of two-wire blocks. On qubits, a block takes up to three CX.
        state: whether a circuit stands only for the state that it makes from |0...0>. That is much
            easier than its unitary.
        gateset: as for `synthesize`.
        timeout: in seconds. Finishing the target, with small bonds, and the output come on top.
        threads: the most for the metric of Gauss-Newton, which only a unitary has.
        callback: gets each better result. A true value stops the search.

    >>> import tnvm
    >>> deep = tnvm.Circuit(30)
    >>> for wire in [*range(29)] * 10:
    ...     deep.append(tnvm.gates.RXX, (wire, wire + 1), [0.05])
    >>> tnvm.compress(deep, 2, max_infidelity=1e-9, seed=0).success
    True
    """
    budget = as_budget(None, timeout, threads, None, progress, callback)
    depth, key = as_int(depth, "depth", 1), as_key(seed)
    goal = None if max_infidelity is None else as_float(max_infidelity, "max_infidelity", 0)
    is_operator = _is_operator(source, as_flag(state, "state"))
    with one_blas_thread():
        gates = as_line_gates(gateset, source.radices)
        request = Request(source.radices, is_operator, depth, goal, gates, budget, callback)
        with contextlib.closing(request.bar):
            if isinstance(source, Circuit):
                result = _of_gates(request, unitaries_of(source, "compress"), key)
            else:
                result = _of_tensors(request, form_of(source), origin_of(source), key)
    try:
        result.circuit  # noqa: B018
    except KeyboardInterrupt as interrupt:
        interrupt.result = result  # type: ignore[attr-defined]
        raise
    return result


def _of_gates(request: Request, unitaries: list[Unitary], key: int) -> Compression:
    radices, wide = request.radices, [wires for wires, _ in unitaries if wires[1:]]
    if all(on[-1] - on[0] == 1 for on in wide) and count_and_depth(wide)[1] <= request.depth:
        return request.result(unitaries, 0.0, 0.0, [(request.seconds, 0.0)], None)
    try:
        ansatz = _brickwork(request, unitaries, None)
    except ResourceError:
        if request.has_staircases:  # they suit a state of small bonds, such as GHZ
            (form,) = evolved(radices, False, [unitaries], Truncation(NOISE, max(radices) ** 2))
            if form.truncation <= NOISE:
                return Search(request, Target(form), None, key).run()
        raise
    route, has_time = Route.of(unitaries, radices, ansatz.wires), _while_building(request)
    target = CircuitTarget(radices, request.is_operator, route, request.goal, has_time)
    if not has_time():
        _check_truncation(target.form, request.goal, "give it a longer timeout")
    _check_reach(request, ansatz.layout.work(target.form), target.form)
    return Search(request, target, ansatz, key).run()


def _of_tensors(
    request: Request, form: CanonicalForm, origin: list[Unitary] | None, key: int
) -> Compression:
    _check_truncation(form, request.goal, "build it with a larger max_bond or a smaller cutoff")
    try:
        ansatz = _brickwork(request, origin or [], form)
    except ResourceError:
        if not request.has_staircases:
            raise
        return Search(request, Target(form), None, key).run()
    target = Target(form)
    if origin:
        route = Route.of(origin, request.radices, ansatz.wires)
        target = Target.along(form, route, _while_building(request))
    return Search(request, target, ansatz, key).run()


def _while_building(request: Request) -> Callable[[], bool]:
    return functools.partial(request.has_time, "building the target")


def _is_operator(source: Any, is_state: bool) -> bool:
    if not isinstance(source, Circuit | MPS | MPO):
        refuse_qiskit(source, "the source")
        raise InvalidTypeError(
            f"compress takes a Circuit, an MPS or an MPO, not {show(source)}; see tnvm.qasm.load "
            "for a file, tnvm.MPS for tensors, and tnvm.synthesize for a matrix"
        )
    if is_state and isinstance(source, MPO):
        raise InvalidValueError("state=True is for a circuit; for a state, pass an MPS")
    if max(source.radices) > _MAX_RADIX:
        raise ResourceError(
            f"compress takes radices of up to {_MAX_RADIX}, not {max(source.radices)}, since a "
            "block would need too many gates; fit a template with tnvm.instantiate instead"
        )
    return not (is_state or isinstance(source, MPS))


def _check_truncation(form: CanonicalForm, goal: float | None, remedy: str) -> None:
    if goal is not None and form.truncation > max(goal, NOISE):
        wire = int(form.losses.argmax())
        raise InvalidValueError(
            f"the source has lost a weight of {form.truncation:.2g}, more than max_infidelity="
            f"{goal:g}, and the most at the bond of {len(form.sites[wire])} between wires "
            f"{wire - 1} and {wire}; {remedy}"
        )


def _brickwork(request: Request, unitaries: list[Unitary], form: CanonicalForm | None) -> Ansatz:
    """Of the two, the one that takes more of a circuit's gates."""
    radices, layers = request.radices, request.layers
    dense = math.prod(radices) ** (1 + request.is_operator) * len(radices) * layers
    _check_reach(request, min(dense, min(radices) ** min(layers, 1000)), None)  # before planning
    both = brickworks(len(radices), layers)
    wires = max(both, key=lambda slots: len(continuation.placed(unitaries, slots)[0]))
    ansatz = Ansatz(radices, wires, request.is_operator)
    _check_reach(request, ansatz.layout.work(form), form)
    return ansatz


def _check_reach(request: Request, work: int, form: CanonicalForm | None) -> None:
    if work <= MAX_WORK:
        return
    count, remedy = len(request.radices), "use a smaller depth"
    if not request.is_operator:
        remedy += f", or one of at least {(count + 1) // 2} for an MPS, to prepare it by staircases"
    bond = f" and a target of bond {max(map(len, form.sites)):,}" if form else ""
    raise ResourceError(
        f"with depth {show(request.depth)}{bond}, one overlap on {count:,} wires takes at least "
        f"{show(work)} multiplications, and the limit is {MAX_WORK:.0e}. Each layer multiplies "
        f"that by {min(request.radices)} or more; {remedy}"
    )
