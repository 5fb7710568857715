"""The trace that is being recorded in this thread, and its stack of unfinished blocks."""

import contextlib
import contextvars
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tnvm.errors import InvalidValueError
from tnvm.lang.program import Block, Instruction, Number, QuantumControl, Release, Slot, WireSpan

MAX_NESTING = 64
MAX_INSTRUCTIONS = 1_000_000


@dataclass(eq=False)
class Lifetime:
    """The life of some values: a whole function, one round of a loop or one side of a branch."""

    trace: "ProgramTrace"
    name: str
    is_open: bool = True
    variables: dict[Slot, WireSpan] = field(default_factory=dict)  # made here, and not yet deleted

    def require_open(self, what: str) -> None:
        if self.trace.is_finished:
            raise InvalidValueError(
                f"this {what} belongs to a traced function that has returned; "
                "return what you need from the function, and do not keep it elsewhere"
            )
        if self.trace is not _current.get():
            raise InvalidValueError(
                f"this {what} belongs to a function that another thread is tracing; use it there"
            )
        if not self.is_open:
            raise InvalidValueError(
                f"this {what} was made inside {self.name}, and does not outlive it; to pass "
                "numbers on, use q_fori_loop, q_while_loop or q_cond, and make variables beforehand"
            )


@dataclass(eq=False)
class Frame:
    """A block that is being recorded, and what holds for everything in it."""

    scope: Lifetime
    first_slot: Slot = 0
    controls: tuple[QuantumControl, ...] = ()
    off_limits: tuple[Any, ...] = ()  # the registers that control this block or one around it
    unitary_within: str | None = None  # the construct that rules out measuring
    instructions: list[Instruction] = field(default_factory=list)
    computed: dict[tuple[str, tuple[Slot, ...]], Any] = field(default_factory=dict)

    @property
    def block(self) -> Block:
        return tuple(self.instructions)


class ProgramTrace:
    def __init__(self) -> None:
        self.frames = [Frame(Lifetime(self, "its function"))]
        self.constants: list[Number] = []
        self.num_slots = 0
        self.is_finished = False
        self.is_repeating = False  # while the body of a loop is traced for the second time
        self._constant_slots: dict[str, Slot] = {}
        self._num_instructions = 0
        self._was_left_early = False

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def new_slot(self) -> Slot:
        self.num_slots += 1
        return self.num_slots - 1

    def constant(self, value: Number) -> Slot:
        slot = self._constant_slots.setdefault(repr(value), ~len(self.constants))
        if slot == ~len(self.constants):
            self.constants.append(value)
        return slot

    def emit(self, *instructions: Instruction) -> None:
        self.count(len(instructions))
        self.frames[-1].instructions += instructions

    def count(self, num_instructions: int) -> None:
        self._num_instructions += num_instructions
        if self._num_instructions > MAX_INSTRUCTIONS:
            raise InvalidValueError(
                f"this function traces to more than the limit of {MAX_INSTRUCTIONS:,} "
                "instructions; write its long loops with jrange, which is not unrolled"
            )

    @contextlib.contextmanager
    def nested(self, scope: str | None = None, **changes: Any) -> Iterator[Frame]:
        """Record a block. With the name of a `scope`, what is made in it ends with it."""
        outer, depth = self.frame, len(self.frames)
        if depth > MAX_NESTING:
            raise InvalidValueError(
                f"blocks are nested more than the limit of {MAX_NESTING} deep; "
                "if a function calls itself, write it as a loop"
            )
        inherited = {key: getattr(outer, key) for key in _INHERITED} | changes
        frame = Frame(Lifetime(self, scope) if scope else outer.scope, self.num_slots, **inherited)
        self.frames.append(frame)
        try:
            yield frame
            self.require_innermost(frame)
            if scope:
                self.release(list(frame.scope.variables.values()))
        except GeneratorExit:
            self._was_left_early = True
            raise
        finally:
            if frame in self.frames:
                del self.frames[depth:]
            if scope:
                frame.scope.is_open = False

    def release(self, variables: list[WireSpan]) -> None:
        verify = self.frame.unitary_within is not None
        self.emit(*[Release(span, verify) for span in reversed(variables)])

    def require_innermost(self, frame: Frame) -> None:
        if self._was_left_early or self.frame is not frame:
            raise InvalidValueError(
                "a jrange loop was left before its end; break and return cannot be traced, "
                "so use q_while_loop to stop early"
            )


_INHERITED = "controls", "off_limits", "unitary_within"
_current = contextvars.ContextVar[ProgramTrace | None]("trace", default=None)


def is_tracing() -> bool:
    return _current.get() is not None


def current_trace(what: str = "this") -> ProgramTrace:
    trace = _current.get()
    if trace is None:
        raise InvalidValueError(f"{what} works only inside a function decorated with @qjit")
    return trace


@contextlib.contextmanager
def new_trace() -> Iterator[ProgramTrace]:
    trace = ProgramTrace()
    outermost, token = trace.frame, _current.set(trace)
    try:
        yield trace
        trace.require_innermost(outermost)
    finally:
        trace.is_finished = True
        _current.reset(token)
