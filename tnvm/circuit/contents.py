"""What a circuit holds, and what is derived from that. `Circuit` adds the checked edits."""

import copy
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar, overload

from tnvm.circuit.directives import Directive, Instruction, interleaved, make_room, with_box_wires
from tnvm.circuit.evaluation import lowering
from tnvm.circuit.gates.channel import Channel
from tnvm.circuit.liveness import after_splice
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Parameter, Value, parameters_in, substitute
from tnvm.circuit.registers import as_registers, as_wire_registers
from tnvm.circuit.sequences import depth_of
from tnvm.compiler.graph import Graph
from tnvm.errors import InvalidTypeError, InvalidValueError, OutOfRangeError
from tnvm.support.checks import Integers, as_flag, as_float, as_int, as_radices, as_text, show

T = TypeVar("T")


class Barrier(NamedTuple):
    position: int
    wires: tuple[int, ...]


class Contents:
    """Operations and directives in order, and the free parameters that they use."""

    def __init__(
        self,
        radices: Integers,
        dits: Integers | None = None,
        registers: Mapping[str, Sequence[int]] | None = None,
        wire_registers: Mapping[str, Sequence[int]] | None = None,
        *,
        physical: bool = False,
        name: str | None = None,
        metadata: Mapping[Any, Any] | None = None,
    ) -> None:
        self._physical = physical is not False and as_flag(physical, "physical")
        self.name = name if name is None else as_text(name, "a circuit's name")
        self.metadata = {} if metadata is None else _as_metadata(metadata)
        self._radices = as_radices(radices)
        self._dits = () if dits is None else as_radices(dits, "dit", least=0)
        self._registers = {} if registers is None else as_registers(registers, len(self._dits))
        self._wire_registers = (
            {} if wire_registers is None else as_wire_registers(wire_registers, len(self._radices))
        )
        self._operations: list[Operation] = []
        self._directives: list[Directive] = []  # a box lacks the wires of its contents here
        self._uses: dict[Parameter, int] = {}  # in the order of x
        self._phase = 0.0
        self._is_template = True  # so far, only gates with fresh angles were appended
        self._live: dict[int, bool] | None = None  # followed once any wire starts or ends
        self._memo: dict[Hashable, Any] = {}  # what was derived since the last edit

    @property
    def radices(self) -> tuple[int, ...]:
        return self._radices

    @property
    def dits(self) -> tuple[int, ...]:
        """The radices of the classical dits."""
        return self._dits

    @property
    def registers(self) -> Mapping[str, tuple[int, ...]]:
        """Names for groups of dits. A register's first dit is its least significant."""
        return MappingProxyType(self._registers)

    @property
    def wire_registers(self) -> Mapping[str, tuple[int, ...]]:
        """Names for groups of wires. One register `q` over all wires counts as none."""
        return MappingProxyType(self._wire_registers)

    @property
    def physical(self) -> bool:
        """Whether wire k is qubit k of a machine, as OpenQASM's `$k` is."""
        return self._physical

    @property
    def directives(self) -> tuple[Directive, ...]:
        """The barriers, delays, ends of boxes and pragmas, in order."""
        parts = self._operations, self._directives
        return derived(self, "directives", lambda: with_box_wires(*parts))

    @property
    def barriers(self) -> tuple[Barrier, ...]:
        """Pairs (position, wires), in order. The position is the number of operations before it."""
        return tuple(
            [Barrier(d.position, d.wires) for d in self._directives if d.kind == "barrier"]
        )

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The free parameters in the order of `x`: the order in which they entered the circuit."""
        return tuple(self._uses)

    @property
    def num_params(self) -> int:
        return len(self._uses)

    @property
    def global_phase(self) -> float:
        """The angle of a phase that multiplies the whole circuit."""
        return self._phase

    @global_phase.setter
    def global_phase(self, angle: float) -> None:
        self._phase, self._memo = as_float(angle, "global_phase"), {}

    @property
    def depth(self) -> int:
        """The longest path of operations through wires and dits."""
        return depth_of(self._operations)

    def count_ops(self) -> Counter[str]:
        """How many operations there are of each name."""
        return Counter(operation.gate.name for operation in self._operations)

    def __len__(self) -> int:
        return len(self._operations)

    def __iter__(self) -> Iterator[Operation]:
        return iter(tuple(self._operations))

    @overload
    def __getitem__(self, position: int) -> Operation: ...
    @overload
    def __getitem__(self, position: slice) -> list[Operation]: ...
    def __getitem__(self, position: int | slice) -> Operation | list[Operation]:
        found = self._operations[self._slice(position)]
        return found if isinstance(position, slice) else found[0]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memo": {}}

    # The rest is private to the package.

    def _graph(self) -> Graph:
        return graph_of(self)

    def _slice(self, position: Any) -> slice:
        if isinstance(position, slice):
            parts = position.start, position.stop, position.step
            start, stop, step = (p if p is None else as_int(p, "a position") for p in parts)
            if step == 0:
                raise InvalidValueError("a slice's step cannot be zero")
            return slice(start, stop, step)
        index, count = as_int(position, "a position"), len(self._operations)
        if not -count <= index < count:
            raise OutOfRangeError(f"position {show(index)} is out of range for {count} operations")
        return slice(index % count, index % count + 1)

    def _splice(
        self,
        span: slice,
        operations: list[Operation],
        entering: tuple[Value, ...] = (),
        directives: Sequence[Directive] = (),
    ) -> None:
        """Put in checked operations. New parameters enter as in `entering`, then as used."""
        self._live = after_splice(self._live, self._operations, span.start, span.stop, operations)
        removed, self._operations[span] = self._operations[span], operations
        if directives or self._directives:
            make_room(self._directives, span, len(operations), directives)
        self._is_template = False
        uses = self._uses
        for parameter in parameters_in(entering):
            uses.setdefault(parameter, 0)
        free = [v for operation in operations for v in operation.params if type(v) is not float]
        for parameter in parameters_in(free):
            uses[parameter] = uses.get(parameter, 0) + 1
        self._release(removed)
        if self._memo:
            self._memo = {}

    def _release(self, removed: list[Operation]) -> None:
        for operation in removed:
            for parameter in parameters_in(operation.params):
                self._uses[parameter] -= 1
                if not self._uses[parameter]:
                    del self._uses[parameter]

    def _varying(self) -> list[int]:
        """The positions of the operations that have free parameters."""
        numbered = enumerate(self._operations)
        return derived(
            self, "varying", lambda: [k for k, o in numbered if {*map(type, o.params)} - {float}]
        )

    def _substituted(self, replacements: Mapping[Parameter, Value]) -> list[Operation]:
        operations = self._operations.copy()
        for position in self._varying():
            gate, wires, values, when, dit = operations[position]
            values = tuple([substitute(value, replacements) for value in values])
            operations[position] = Operation(gate, wires, values, when, dit)
        return operations


def _as_metadata(given: Any) -> dict[Any, Any]:
    if not isinstance(given, Mapping):
        raise InvalidTypeError(f"metadata must be a dict, not {show(given)}")
    return copy.deepcopy(dict(given))


def instructions_of(circuit: Contents) -> Iterator[Instruction]:
    """Its operations and directives, in order."""
    return interleaved(circuit._operations, circuit.directives)


def derived(circuit: Contents, key: Hashable, make: Callable[[], T]) -> T:
    """The result of `make`, cached until the circuit's next edit."""
    memo = circuit._memo
    if key not in memo:
        memo[key] = make()
    made: T = memo[key]
    return made


def indices_of(circuit: Contents) -> lowering.Indices:
    return dict(zip(circuit._uses, itertools.count()))


def graph_of(circuit: Contents, from_zero: bool = False) -> Graph:
    # As `derived`, without its closure: every small fit comes here twice.
    key = "graph from zero" if from_zero else "graph"
    graph: Graph | None = circuit._memo.get(key)
    if graph is None:
        graph = circuit._memo[key] = _lowered(circuit, from_zero)
    return graph


def _lowered(circuit: Contents, from_zero: bool) -> Graph:
    if circuit._is_template and not circuit._phase:
        return lowering.template_graph(circuit._radices, circuit._operations, len(circuit._uses))
    parts = circuit._radices, circuit._operations, indices_of(circuit), circuit._phase
    if channels_in(circuit):
        return lowering.branching_graph(*parts, from_zero)
    return lowering.unitary_graph(*parts)


def remaining_wires(circuit: Contents) -> list[int]:
    """The wires that are still live at the end of the circuit."""
    live = circuit._live or {}
    return [wire for wire in range(len(circuit._radices)) if live.get(wire, True)]


def output_radices(circuit: Contents) -> tuple[int, ...]:
    return tuple([circuit._radices[wire] for wire in remaining_wires(circuit)])


def channels_in(circuit: Contents) -> list[Operation]:
    return derived(
        circuit, "channels", lambda: [o for o in circuit._operations if type(o.gate) is Channel]
    )


def is_template(circuit: Contents) -> bool:
    return circuit._is_template


def template_outline(circuit: Contents) -> tuple[tuple[int, ...], int, int, Iterator[Any]] | None:
    """A template's radices, numbers of parameters and gates, and placements, with no graph made."""
    if not circuit._is_template or circuit._phase:
        return None
    gates = circuit._operations
    return circuit._radices, len(circuit._uses), len(gates), map(lowering.PLACED, gates)


def put_first(circuit: Contents, parameters: Iterable[Parameter]) -> None:
    """Move these parameters, which the circuit must use, to the front of x."""
    circuit._uses, circuit._memo = dict.fromkeys(parameters, 0) | circuit._uses, {}
