"""`qjit`: trace a function once for each signature, and run its program on a device."""

import functools
import inspect
import sys
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Union, overload

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.devices.registry import Device, find_device, new_state
from tnvm.devices.state import State
from tnvm.errors import DeviceError, InvalidValueError
from tnvm.lang.listing import listing
from tnvm.lang.program import Number, TracedProgram
from tnvm.lang.running import branches
from tnvm.lang.running.analysis import CountingBackend, StaticAnalysis
from tnvm.lang.running.chain import Results
from tnvm.lang.running.interpreter import Backend, Interpreter
from tnvm.lang.running.pennylane import PennyLaneState, is_pennylane_device
from tnvm.lang.running.simulation import Simulation
from tnvm.lang.running.unrolling import circuit_of
from tnvm.lang.tracing.loops import require_callable
from tnvm.lang.tracing.recording import record
from tnvm.lang.tracing.trace import is_tracing
from tnvm.lang.tracing.trees import (
    Fixed,
    FixedByValue,
    Structure,
    as_key,
    flatten,
    numeric_array,
    unflatten,
)
from tnvm.support.checks import COMPLEX128, Seed, as_generator, as_int, as_threads

if TYPE_CHECKING:
    from pennylane.devices import Device as PennyLaneDevice

Target = Union[str, Device, "PennyLaneDevice"]
MAX_SIGNATURES = 64  # the programs that one function keeps
MAX_REPEATS = 100_000


class _Invocation(NamedTuple):
    program: TracedProgram
    arguments: list[Number]
    returns: Structure


class QJit:
    """A function that `qjit` has decorated. Calling it runs it once, and returns what it measured.

    Every method takes the function's own arguments.
    """

    def __init__(
        self, function: Callable[..., Any], device: Target, seed: Seed, max_repeats: int
    ) -> None:
        require_callable(function, "what qjit decorates")
        functools.update_wrapper(self, function, updated=())
        self._function, self._device, self._generator = function, device, as_generator(seed)
        self._max_repeats = as_int(max_repeats, "max_repeats", 0, 1 << 62)
        self._is_qir = isinstance(device, str) and device.lower() == "qir"
        self._is_pennylane = is_pennylane_device(device)
        if not (self._is_qir or self._is_pennylane):
            find_device(device, COMPLEX128)  # refuse a wrong device now, and not at the first gate
        self._record = functools.lru_cache(MAX_SIGNATURES)(functools.partial(record, function))
        self._instance: tuple[Fixed, ...] = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return self._function(*[fixed.value for fixed in self._instance], *args, **kwargs)
        call = self._prepare(args, kwargs)
        if self._is_qir:
            (results,) = self._results(call, 1)
        else:
            results = self._run(call, self._simulation())
        return unflatten(call.returns, results, numeric_array)

    def sample(self, /, *args: Any, shots: int, **kwargs: Any) -> Counter[Any]:
        """How often each result comes in `shots` runs.

        In the keys, lists and arrays become tuples, and dicts become tuples of their items.
        """
        call = self._prepare(args, kwargs)
        found = self._results(call, as_int(shots, "shots", 0, 1 << 62))
        return Counter({as_key(call.returns, results): n for results, n in found.most_common()})

    def expectation(self, /, *args: Any, shots: int | None = None, **kwargs: Any) -> Any:
        """The mean of each number in the result: exact, or else estimated from `shots` runs."""
        call = self._prepare(args, kwargs)
        found = self._results(call, shots if shots is None else as_int(shots, "shots", 1, 1 << 62))
        weights = np.array(list(found.values()), float)
        means = (weights / weights.sum()) @ np.array(list(found), float)
        return unflatten(call.returns, means.tolist(), numeric_array)

    def count_ops(self, /, *args: Any, **kwargs: Any) -> Counter[str]:
        """How many operations of each name a run has, as in `Circuit.count_ops`.

        Nothing is simulated unless the operations depend on measurements; then one run is counted.
        """
        call = self._prepare(args, kwargs)
        analysis = StaticAnalysis(call.program.slots(call.arguments), self._max_repeats)
        analysis.run(call.program.body)
        if not analysis.has_feedback:
            return analysis.usage.counts
        usage = CountingBackend(self._simulation())
        self._run(call, usage)
        return usage.counts

    def circuit(self, /, *args: Any, **kwargs: Any) -> Circuit:
        """The program with its loops unrolled. Wires and dits come in the order of their making."""
        program, arguments, _ = self._prepare(args, kwargs)
        return circuit_of(program, arguments, self._max_repeats)

    def to_qir(self, /, *args: Any, **kwargs: Any) -> str:
        """The text of a QIR module in the adaptive profile. The arguments are built into it."""
        from tnvm.lang.qir.emitter import emit

        program, arguments, _ = self._prepare(args, kwargs)
        return emit(program, arguments, self._max_repeats)[0].text

    def listing(self, /, *args: Any, **kwargs: Any) -> str:
        """The traced program as text. It serves all arguments of these types and shapes."""
        return listing(self._prepare(args, kwargs).program)

    def __get__(self, instance: Any, owner: type | None = None) -> "QJit":
        """Bind to an instance. A method is traced separately for each instance."""
        if instance is None or not inspect.isfunction(self._function):
            return self
        bound = object.__new__(QJit)
        bound.__dict__ = self.__dict__ | {"_instance": (Fixed(instance),)}
        return bound

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        if self._instance:
            return getattr, (self._instance[0].value, self._function.__name__)
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return QJit, (self._function, self._device, self._generator, self._max_repeats)

    def __repr__(self) -> str:
        return f"<qjit {getattr(self, '__qualname__', 'function')}, on device {self._device}>"

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Invocation:
        if is_tracing():
            raise InvalidValueError(
                "the methods of a qjit function cannot be traced; call the function itself here"
            )
        structure, numbers = flatten((*self._instance, *args, kwargs), "an argument", FixedByValue)
        program, returns = self._record(structure, tuple(map(type, numbers)))
        return _Invocation(program, numbers, returns)

    def _new_state(self, radices: tuple[int, ...]) -> State:
        if self._is_pennylane:
            return PennyLaneState(self._device, radices)
        device = "cpu" if self._is_qir else self._device  # for count_ops
        return new_state(device, radices, COMPLEX128, as_threads(None))

    def _simulation(self) -> Simulation:
        draw = functools.partial(branches.draw, self._generator)
        return Simulation(self._new_state, draw, draw)

    def _run(self, call: _Invocation, backend: Backend) -> tuple[Number, ...]:
        interpreter = Interpreter(call.program.slots(call.arguments), backend, self._max_repeats)
        interpreter.run(call.program.body)
        return tuple(interpreter.read(call.program.results))

    def _results(self, call: _Invocation, shots: int | None) -> Results:
        """The count of each result, or without `shots` its probability."""
        program, arguments, _ = call
        if shots == 0:
            return Counter()
        if not self._is_qir:
            return branches.distribution(
                program, arguments, self._new_state, shots, self._generator, self._max_repeats
            )
        if shots is None:
            raise DeviceError("the device 'qir' gives only samples; pass shots= for an estimate")
        from tnvm.lang.qir.runner import sample

        return sample(program, arguments, shots, self._generator, self._max_repeats)


@overload
def qjit(
    function: Callable[..., Any], *, device: Target = ..., seed: Seed = ..., max_repeats: int = ...
) -> QJit: ...
@overload
def qjit(
    *, device: Target = ..., seed: Seed = ..., max_repeats: int = ...
) -> Callable[[Callable[..., Any]], QJit]: ...
def qjit(
    function: Callable[..., Any] | None = None,
    *,
    device: Target = "cpu",
    seed: Seed = None,
    max_repeats: int = MAX_REPEATS,
) -> Any:
    """Compile a quantum function. It is traced once for each signature, and reads globals then.

    Args:
        device: "cpu", "opencl", one of `tnvm.devices()`, "qir", or a PennyLane device.
        seed: fixes the whole sequence of calls, not each call.
        max_repeats: a run whose while loops repeat more often than this is stopped.

    >>> from tnvm.lang import QuantumFloat, cx, h, measure
    >>> @qjit(seed=0)
    ... def ends(n):
    ...     number = QuantumFloat(n)
    ...     h(number[0])
    ...     cx(number[0], number[n - 1])
    ...     return measure(number)
    >>> sorted(ends.sample(3, shots=100)), sorted(ends.sample(4, shots=100))
    ([0.0, 5.0], [0.0, 9.0])
    """
    decorate = functools.partial(QJit, device=device, seed=seed, max_repeats=max_repeats)
    return decorate if function is None else decorate(function)
