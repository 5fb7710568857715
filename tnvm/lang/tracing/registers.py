"""`Register`: neighbouring wires of a variable, and the gates that are recorded on single ones."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.lang.program import Apply, WireSpan
from tnvm.lang.tracing.loops import rounds
from tnvm.lang.tracing.trace import Lifetime, current_trace
from tnvm.lang.tracing.values import (
    Integer,
    Traced,
    Value,
    as_integer,
    check,
    compute,
    compute_later,
    slot_of,
)
from tnvm.support.checks import as_int, show


@dataclass(frozen=True, eq=False)
class Allocation:
    """The wires of a whole variable."""

    span: WireSpan
    scope: Lifetime

    def require_live(self) -> None:
        self.scope.require_open("quantum variable")
        if self.span.variable not in self.scope.variables:
            raise InvalidValueError("this quantum variable has been deleted; make a new one")


class Register:
    """Some wires of a quantum variable. Indices, slices and loops over it may all be traced."""

    def __init__(self, allocation: Allocation, offset: Integer, size: Integer) -> None:
        self._allocation = allocation
        self._offset: Value = offset
        self._size: Value = size

    @property
    def size(self) -> Any:
        """The number of wires: an int, or a traced one."""
        return self._size

    @property
    def radix(self) -> int:
        return self._allocation.span.radix

    def __len__(self) -> int:
        if isinstance(self._size, Traced):
            raise InvalidTypeError("this size is known only at run time; use .size and jrange")
        return max(int(self._size), 0)

    def __iter__(self) -> Iterator["Qubit"]:
        if isinstance(self._size, Traced):
            return rounds(0, self._size, self._at)
        return map(self._at, range(self._size))

    def __reversed__(self) -> Iterator["Qubit"]:
        if isinstance(self._size, Traced):
            return rounds(0, self._size, lambda k: self._at(self._size - 1 - k))
        return map(self._at, reversed(range(self._size)))

    def __getitem__(self, key: Integer | slice) -> Any:
        self._allocation.require_live()
        if isinstance(key, slice):
            return self._slice(key)
        position, size = as_integer(key, "an index"), self._size
        if type(position) is type(size) is int and -size <= position < size:
            return self._at(position % size)
        # Even a known index is refused only by a run that gets here.
        return self._at(compute_later("index", [position, size], int))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: size {self._size!r}, radix {self.radix}>"

    def _refuse(self, *_: Any) -> NoReturn:
        raise InvalidTypeError(
            "a quantum variable has no value to test or to compute with; measure it first, "
            "or act on it with gates and `with control(variable, ctrl_state=...):`"
        )

    def _refuse_addition(self, _: Any) -> NoReturn:
        raise InvalidTypeError(
            "there is no quantum arithmetic; to add k steps to qubits q, modulo 2^size, write "
            "`with conjugate(QFT)(q):` around "
            "`for j in jrange(q.size): p(2 * math.pi * k * 2.0 ** (j - q.size), q[j])`; "
            "to set a fresh variable, write q[:] = value"
        )

    __iadd__ = __isub__ = _refuse_addition
    __bool__ = __index__ = __float__ = __invert__ = __neg__ = __pos__ = __abs__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = _refuse
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = __matmul__ = __rmatmul__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _refuse
    __hash__ = object.__hash__

    def _at(self, position: Value) -> "Qubit":
        return Qubit(self._allocation, self._offset + position, 1)

    def _slice(self, key: slice) -> "Register | list[Qubit]":
        if key.step is not None and as_int(key.step, "the step of a slice") != 1:
            bounds = [
                b if b is None else as_int(b, "a slice's bound") for b in (key.start, key.stop)
            ]
            if key.step == 0:
                raise InvalidValueError("a slice's step cannot be zero")
            return list(map(self._at, range(len(self))[bounds[0] : bounds[1] : key.step]))
        start = 0 if key.start is None else self._clamped(key.start)
        stop = self._size if key.stop is None else self._clamped(key.stop)
        return Register(self._allocation, self._offset + start, compute("max", stop - start, 0))

    def _clamped(self, bound: Any) -> Value:
        bound = as_integer(bound, "a slice's bound")
        is_from_end = bound < 0
        if is_from_end is not False:
            bound = compute("max", bound + is_from_end * self._size, 0)
        return compute("min", bound, self._size)

    def _span(self) -> WireSpan:
        self._allocation.require_live()
        return self._allocation.span._replace(
            offset=slot_of(self._offset), size=slot_of(self._size)
        )

    def _decode(self, outcome: Value) -> Value:
        """The value that a measured integer stands for."""
        return outcome


class Qubit(Register):
    """One wire of a quantum variable. It is a qudit if the variable's radix is above 2."""

    def _decode(self, outcome: Value) -> Value:
        return compute("bool", outcome) if self.radix == 2 else outcome


Qubits = Register | Sequence[Register]


def as_registers(value: Any, what: str) -> list[Register]:
    """A register, or a list of them."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    for item in items:
        if not isinstance(item, Register):
            raise InvalidTypeError(
                f"{what} takes a qubit, a quantum variable or a list of them, not {show(item)}"
            )
        item._allocation.require_live()
    return items


def require_apart(first: Register, second: Register, message: str) -> None:
    if first._allocation is not second._allocation:
        return
    if isinstance(first, Qubit) and isinstance(second, Qubit):
        check(first._offset != second._offset, message, first._offset)
        return
    start = compute("max", first._offset, second._offset)
    stop = compute("min", first._offset + first.size, second._offset + second.size)
    check(stop <= start, message, start)


def place_gate(gate: Gate, wires: Sequence[Register], angles: Sequence[Value] = ()) -> None:
    """Record a gate on single wires, under the controls that are in force."""
    trace = current_trace()
    radices = tuple(wire.radix for wire in wires)
    if radices != gate.radices:
        raise InvalidValueError(
            f"{gate.name} acts on wires of radices {show(gate.radices)}, not {show(radices)}; "
            "tnvm.gates has families for any radix, which apply() takes"
        )
    for first, second in itertools.combinations(wires, 2):
        require_apart(first, second, "a gate is given wire {} of a variable twice")
    for wire, control in itertools.product(wires, trace.frame.off_limits):
        require_apart(wire, control, "wire {} of a variable is a control, so no gate may act on it")
    targets = tuple(wire._span() for wire in wires)
    trace.emit(Apply(gate, targets, tuple(map(slot_of, angles)), trace.frame.controls))
