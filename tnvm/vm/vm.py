"""`VM`: the public face of a compiled circuit or network."""

import enum
import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike

from tnvm.bytecode.program import Program
from tnvm.errors import InvalidTypeError, InvalidValueError, UndefinedError
from tnvm.runtime.free_list import FreeList
from tnvm.runtime.pool import parallel_for
from tnvm.support.checks import COMPLEX128, FLOAT64, Array, as_array, as_output, as_parameters
from tnvm.support.host import require_memory
from tnvm.vm.executable import Loaded
from tnvm.vm.machine import Machine
from tnvm.vm.pointers import aligned_zeros, point
from tnvm.vm.transfer import (
    BAD_PARAMETER,
    CALL,
    LEAST_BATCH_IN_LANES,
    WORK_FOR_A_THREAD,
    evaluate,
    evaluate_in_lanes,
    port_table,
)


class Level(enum.IntEnum):
    """How many derivatives a VM can give by forward mode."""

    FUNCTION = 0
    GRADIENT = 1
    HESSIAN = 2


# For each method: the order of its program (None is reverse mode), and its two ports.
METHODS = {
    "value": (0, "value", None),
    "value_and_grad": (1, "value", "gradient"),
    "hessian": (2, "hessian", None),
    "vjp": (None, "cotangent", "gradient"),
}


class Routine:
    """One method's code, and the shapes and the bytes of the two arrays that it takes or fills."""

    loaded: Loaded
    shapes: list[tuple[int, ...]]
    bytes: int


class _Routine(Routine):
    """With a free list of calls, each with a machine to run it."""

    def __init__(self, loaded: Loaded, first: str, second: str | None) -> None:
        self.loaded, numbers, ports = loaded, loaded.numbers, loaded.ports
        self.shapes = [ports[name].full_shape for name in (first, second) if name]
        self.bytes = sum(map(math.prod, self.shapes)) * numbers.dtype.itemsize
        self.evaluate = (evaluate_in_lanes if numbers.has_lanes else evaluate)[numbers].call
        tables = {"first": port_table(loaded, first), "second": port_table(loaded, second)}

        def make() -> Any:
            machine = Machine(loaded)
            call = CALL.new(machine=machine.state, is_reverse=first == "cotangent", **tables)
            if numbers.has_lanes:
                point(call, points=aligned_zeros(loaded.code.num_params * numbers.lanes, float))
            return call

        self.calls = FreeList(make)

    def run(self, x: Array, first: Array, second: Array, start: int, stop: int) -> None:
        call = self.calls.take()
        status = self.evaluate(call.address, x, first, second, start, stop)
        self.calls.give_back(call)
        if status:
            _refuse(status)


def _refuse(status: int) -> NoReturn:
    if status == BAD_PARAMETER:
        raise InvalidValueError(
            "x, the vector of parameters, must be finite, but has NaN or infinity"
        )
    refuse_undefined()


def refuse_undefined() -> NoReturn:
    raise UndefinedError(
        "the result is NaN or infinite at these parameters: an expression, or its derivative, is "
        "undefined, complex or too large there (as 1/a or sqrt(a) are at 0), or a channel's "
        "probability is outside [0, 1], or at an end where a root has no derivative"
    )


class VM:
    """Evaluates a circuit or network, and its derivatives. Make one with `tnvm.compile`.

    `x` has shape (P,), or (B, P) for a batch, which gives every result a leading B. Results are new
    arrays unless `out` is given. Several threads may use one VM at once.
    """

    def __init__(
        self,
        load: Callable[[int | None, bool], Loaded | None],
        level: Level,
        memory_limit: int | None,
        threads: int,
        is_lazy: bool = False,
    ) -> None:
        """A lazy VM plans its derivatives only when they are asked for."""
        self._load, self._level, self._is_lazy = load, level, is_lazy
        self._memory_limit, self._threads = memory_limit, threads
        self._routines: dict[str, Any] = {}
        self._plain_x: tuple[Any, ...] | None = ()  # None once a routine has no compiled call
        self._loaded = self._routine(list(METHODS)[0 if is_lazy else level]).loaded
        self._dtype = self._loaded.numbers.dtype
        if self._plain_x is not None:
            self._plain_x = (self.num_params,), (8,), FLOAT64  # compiled code looks for NaN itself
        self._shape = self._loaded.ports["value"].shape

    def __reduce__(self) -> tuple[Any, ...]:
        return VM, (self._load, self._level, self._memory_limit, self._threads, self._is_lazy)

    @functools.cached_property
    def program(self) -> Program:
        """The bytecode of this VM's level. `str()` of it is the listing."""
        return self._routine(list(METHODS)[self._level]).loaded.program

    @property
    def level(self) -> Level:
        return self._level

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape S of the value."""
        return self._shape

    @property
    def num_params(self) -> int:
        return int(self._loaded.code.num_params)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def value(self, x: ArrayLike = (), out: Array | None = None) -> Array:
        """The value, of shape S."""
        routine = self._routines.get("value") or self._routine("value")
        # The usual call is inlined here, since each Python call costs as much as a gate.
        if out is None and type(x) is ndarray and (x.shape, x.strides, x.dtype) == self._plain_x:
            out, call = empty(self._shape, self._dtype), routine.calls.take()
            status = routine.evaluate(call.address, x, out, out, 0, 1)
            routine.calls.give_back(call)
            return _refuse(status) if status else out
        return self._evaluate(routine, x, None if out is None else [out])[0]

    def value_and_grad(
        self, x: ArrayLike = (), out: tuple[Array, Array] | None = None
    ) -> tuple[Array, Array]:
        """The value and its partial derivatives, of shapes S and (P, *S)."""
        routine = self._routines.get("value_and_grad") or self._routine("value_and_grad")
        if out is None and type(x) is ndarray and (x.shape, x.strides, x.dtype) == self._plain_x:
            value, gradient = empty(self._shape, self._dtype), empty(routine.shapes[1], self._dtype)
            call = routine.calls.take()
            status = routine.evaluate(call.address, x, value, gradient, 0, 1)
            routine.calls.give_back(call)
            return _refuse(status) if status else (value, gradient)
        if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
            raise InvalidTypeError("out must be a pair of arrays: for the value and the gradient")
        value, gradient = self._evaluate(routine, x, out)
        return value, gradient

    def hessian(self, x: ArrayLike = (), out: Array | None = None) -> Array:
        """The second derivatives, of shape (P, P, *S)."""
        return self._evaluate(self._routine("hessian"), x, None if out is None else [out])[0]

    def vjp(self, x: ArrayLike, cotangent: ArrayLike, out: Array | None = None) -> Array:
        """The gradient of `Re vdot(cotangent, value)`, of shape (P,), by reverse mode.

        It serves at every level. With a batch, `cotangent` has shape S or (B, *S).
        """
        routine = self._routine("vjp")
        x = as_parameters(x, self.num_params, batch=True)
        batch = x.shape[:-1]
        cotangent = as_array(cotangent, "the cotangent", self._dtype)
        if cotangent.shape not in (self._shape, batch + self._shape):
            raise InvalidValueError(
                f"the cotangent must have the value's shape {batch + self._shape}, "
                f"not {cotangent.shape}"
            )
        if out is not None:
            as_output(out, x.shape, self._dtype.type().real.dtype)
        require_memory(math.prod(batch) * routine.bytes, "this batch", self._memory_limit)
        if cotangent.shape != batch + self._shape:
            cotangent = np.broadcast_to(cotangent, batch + self._shape).copy()
        overlaps = np.empty(batch + routine.shapes[1], self._dtype)
        self._run(routine, x, cotangent, overlaps)
        return np.positive(overlaps.real, out=out)

    def __repr__(self) -> str:
        return f"<VM: {self._level.name}, shape {self._shape}, {self.num_params} parameters>"

    def _routine(self, method: str) -> Any:
        if method not in self._routines:
            order = METHODS[method][0]
            if order is not None and order > self._level:
                raise InvalidValueError(
                    f"{method} needs a VM of level {Level(order).name}, and this one has level "
                    f"{self._level.name}; pass level=tnvm.{Level(order).name} to tnvm.compile"
                )
            self._routines[method] = self._new_routine(method)
        return self._routines[method]

    def _new_routine(self, method: str) -> Routine:
        order, first, second = METHODS[method]
        loaded = self._load(order, False)
        assert loaded is not None
        results = sum(math.prod(loaded.ports[n].full_shape) for n in (first, second) if n)
        needed = loaded.memory + results * loaded.numbers.dtype.itemsize
        require_memory(needed, f"{method} of this program", self._memory_limit)
        return _Routine(loaded, first, second)

    @functools.cached_property
    def _values_in_lanes(self) -> _Routine | None:
        # In single precision, lanes would round x too.
        is_wanted = self._dtype == COMPLEX128 and self._memory_limit is None
        loaded = self._load(0, True) if is_wanted else None
        return _Routine(loaded, "value", None) if loaded else None

    def _evaluate(self, routine: Routine, x: Any, out: Any) -> list[Array]:
        x = as_parameters(x, self.num_params, batch=True)
        shapes = [x.shape[:-1] + shape for shape in routine.shapes]
        if out is None:
            require_memory(
                math.prod(x.shape[:-1]) * routine.bytes, "the result", self._memory_limit
            )
            out = [np.empty(shape, self._dtype) for shape in shapes]
        else:
            out = [as_output(a, shape, self._dtype) for a, shape in zip(out, shapes, strict=True)]
            if len(out) == 2 and np.may_share_memory(*out):
                raise InvalidValueError("the two arrays of out overlap; give each its own memory")
            if any(np.may_share_memory(x, array) for array in out):
                x = x.copy()
        self._run(routine, x, out[0], out[-1])
        return list(out)

    def _run(self, routine: Any, x: Array, first: Array, second: Array) -> None:
        count = len(x) if x.ndim == 2 else 1
        if count >= LEAST_BATCH_IN_LANES and routine is self._routines.get("value"):
            routine = self._values_in_lanes or routine
        threads = min(self._threads, count)
        if threads > 1:
            threads = min(threads, count * routine.loaded.work // WORK_FOR_A_THREAD)
            if self._memory_limit is not None:
                room = self._memory_limit - count * routine.bytes
                threads = min(threads, room // routine.loaded.memory)
        parallel_for(lambda start, stop: routine.run(x, first, second, start, stop), count, threads)
