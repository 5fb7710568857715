"""The VM of a general network. What does not fit in memory, it runs as a sum over slices."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tnvm.compiler.graph import Contraction, Graph
from tnvm.compiler.networks.slicing import one_slice, slicings, tensor_sizes
from tnvm.compiler.networks.trees import MAX_COST, cost_of
from tnvm.errors import ResourceError
from tnvm.runtime.pool import WorkerPool
from tnvm.support.checks import Array
from tnvm.support.host import available_memory, format_bytes
from tnvm.vm.executable import Loaded
from tnvm.vm.vm import METHODS, VM, Level, Routine

_UNASKED, _FOR_A_THREAD = 2 << 30, 64 << 20  # bytes: without a memory_limit; the least
_OPERAND = 200  # what one costs in every slice, in multiply-adds
_MOST_OVERHEAD, _QUICK = 1000, 10**10  # the cost over that without slices, unless it is this small
_TASK, _MOST_TASKS = 10**9, 1024  # the cost that repays sending a task

# The code of a graph within a memory limit, for an order of derivatives, and in lanes or not.
Load = Callable[[Graph, int | None, int | None, bool], Loaded | None]


class NetworkVM(VM):
    """For a graph whose path is chosen. Each method is sliced as far as it needs."""

    def __init__(
        self,
        load: Load,
        graph: Graph,
        may_reorder: bool,
        level: Level,
        memory_limit: int | None,
        threads: int,
        is_lazy: bool,
        executor: Any = None,
    ) -> None:
        self._saved = load, graph, may_reorder, level, memory_limit, threads, is_lazy
        self._executor = executor
        super().__init__(
            functools.partial(load, graph, memory_limit), level, memory_limit, threads, is_lazy
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return NetworkVM, self._saved

    @property
    def num_params(self) -> int:
        return self._saved[1].num_params

    def _new_routine(self, method: str) -> Routine:
        try:
            return super()._new_routine(method)
        except ResourceError as error:
            refusal = error
        load, graph, may_reorder, *_ = self._saved
        order, limit = METHODS[method][0], self._memory_limit
        result = 16 * math.prod(graph.shape) * max(graph.num_params, 1) ** (order or 0)
        room = min(limit or _UNASKED, available_memory() // 2) - result
        most = self._threads if self._executor is None else 1
        threads = max(min(most, room // (_FOR_A_THREAD + 8 * result)), 1)
        # A worker has a slice's result and their sum; beside others, also a sum that waits.
        room = room // threads - (2 + (threads > 1)) * result
        if room <= result:
            raise ResourceError(
                f"{refusal}. Slices cannot help, since they need room for several results of "
                f"{format_bytes(result)}",
                refusal.needed,
                refusal.limit,
            )
        find = functools.partial(_slice, graph, refusal, load, may_reorder, method, room)
        sliced = graph.kept((load, may_reorder, method, limit, threads), find)
        self._plain_x = None
        return _SlicedRoutine(sliced, load, method, threads, self._executor)

    def _run(self, routine: Routine, x: Array, first: Array, second: Array) -> None:
        if not isinstance(routine, _SlicedRoutine):
            super()._run(routine, x, first, second)
            return
        for item in np.ndindex(x.shape[:-1]):
            routine.add_slices(x[item], first[*item, ...], second[*item, ...])


class _Sliced(NamedTuple):
    graph: Graph  # of one slice
    extents: list[int]  # of the indices that its last parameters fix
    cost: int  # of all of them


def _slice(
    graph: Graph, refusal: ResourceError, load: Load, may_reorder: bool, method: str, room: int
) -> _Sliced:
    """The first slicing whose program fits in `room` bytes."""
    whole, order = graph.body, METHODS[method][0]
    assert isinstance(whole, Contraction) and whole.path is not None
    most = min(max(_MOST_OVERHEAD * cost_of(whole, whole.path), _QUICK), MAX_COST)
    for labels, network in slicings(whole, may_reorder):
        extents, sizes = [whole.extents[label] for label in labels], tensor_sizes(network)
        cost = math.prod(extents) * (cost_of(network, network.path or ()) + _OPERAND * len(sizes))
        if cost > most:
            raise ResourceError(
                f"{refusal}. Slices of {format_bytes(room)}, which must also hold the operands "
                f"and the result, would take over the limit of {most:.0e} multiplications. With a "
                "wide network, a cotengra optimiser as optimize may find a better path",
                refusal.needed,
                refusal.limit,
            ) from None
        # A product is live with its operand, and reverse mode keeps most of them.
        if labels and 16 * max(2 * max(sizes), sum(sizes) // 2 if order != 0 else 0) <= room:
            with contextlib.suppress(ResourceError):
                load(part := one_slice(graph, network, labels), room, order, False)
                return _Sliced(part, extents, cost)
    raise refusal


class _SlicedRoutine(Routine):
    def __init__(
        self, sliced: _Sliced, load: Load, method: str, threads: int, executor: Any
    ) -> None:
        graph, (order, *ports) = sliced.graph, METHODS[method]
        self._sliced, self._method, self._workers = sliced, method, (threads, executor)
        self._vm = VM(
            functools.partial(load, graph, None), Level(order or 0), None, 1, is_lazy=True
        )
        loaded = load(graph, None, order, False)
        assert loaded is not None
        self.loaded, count = loaded, graph.num_params - sum(sliced.extents)
        partials = {"gradient": (count,), "hessian": (count, count)}
        self.shapes = [
            partials.get(port, ()) + (() if (order, port) == (None, "gradient") else graph.shape)
            for port in ports
            if port
        ]
        self.bytes = sum(map(math.prod, self.shapes)) * loaded.numbers.dtype.itemsize

    def add_slices(self, x: Array, first: Array, second: Array) -> None:
        """The tasks, and so the order of the sum, are the same for any workers."""
        _, extents, cost = self._sliced
        count, (threads, executor) = math.prod(extents), self._workers
        shares = min(count, max(cost // _TASK, 2), _MOST_TASKS)
        is_reverse = self._method == "vjp"
        given = (x, first) if is_reverse else (x,)
        outs = [second] if is_reverse else [first, second][: len(self.shapes)]
        is_here = threads == 1 and executor is None
        tasks = [
            _Slices(self._vm, self._method, given, extents, range(start, stop), is_here)
            for start, stop in pairwise([count * k // shares for k in range(shares + 1)])
        ]
        for out in outs:
            out[...] = 0
        with contextlib.closing(WorkerPool(threads, executor)) as pool:
            with contextlib.closing(pool.outcomes(tasks, queued=0)) as outcomes:
                for _ in tasks:
                    _add(outs, next(outcomes))


class _Slices:
    """A worker's task: the sum of a method's results over some slices."""

    def __init__(
        self,
        vm: VM,
        method: str,
        given: tuple[Array, ...],
        extents: list[int],
        numbers: range,
        is_short: bool,
    ) -> None:
        self._vm, self._method, self._given = vm, method, given
        self._extents, self._numbers = extents, numbers
        self.is_short, self._is_halted = is_short, False

    def __call__(self) -> Sequence[Array]:
        sums = self._results(self._numbers[0])
        for number in self._numbers[1:]:
            if not self._is_halted:
                _add(sums, self._results(number))
        return sums

    def halt(self) -> None:
        self._is_halted = True

    def _results(self, number: int) -> Sequence[Array]:
        (x, *others), digits = self._given, np.unravel_index(number, self._extents)
        chosen = [np.arange(n) == digit for n, digit in zip(self._extents, digits, strict=True)]
        results = getattr(self._vm, self._method)(np.concatenate([x, *chosen]), *others)
        return results if isinstance(results, tuple) else (results,)


def _add(sums: Sequence[Array], more: Sequence[Array]) -> None:
    """In place, and without the derivatives by the parameters that choose a slice."""
    for total, term in zip(sums, more, strict=True):
        total += term[tuple(map(slice, total.shape))]
