"""`Circuit`: operations on wires of any radices, with free parameters and classical dits."""

import contextlib
import copy
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tnvm.circuit.contents import Contents, channels_in, derived, put_first
from tnvm.circuit.directives import Directive, mirrored, without_positions
from tnvm.circuit.durations import as_duration
from tnvm.circuit.evaluation import probabilities
from tnvm.circuit.evaluation import states as evaluation
from tnvm.circuit.evaluation.network import Legs, network_with
from tnvm.circuit.gates.channel import Channel, builtin_channel, starts_wires
from tnvm.circuit.gates.gate import Gate, renamed
from tnvm.circuit.gates.library import global_phase_gate
from tnvm.circuit.liveness import after_deletion
from tnvm.circuit.operation import (
    ALWAYS,
    Operation,
    as_condition,
    as_places,
    as_record,
    nested,
    nested_condition,
)
from tnvm.circuit.parameters import Parameter, Params, Value, as_values, by_index, parameters_in
from tnvm.circuit.sequences import final_measurements
from tnvm.compiler.networks.network import Network
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.formats.drawing.svg import as_svg
from tnvm.formats.drawing.text import as_text
from tnvm.pipeline import compile
from tnvm.support.checks import (
    Array,
    Integers,
    as_flag,
    as_float,
    as_index,
    as_int,
    as_items,
    as_label,
    as_parameters,
    as_wires,
    show,
)
from tnvm.support.paths import FilePath, as_path, write_text
from tnvm.vm.vm import Level


class Circuit(Contents):
    """A quantum circuit. Wire 0 is the most significant digit, and gates act in the order appended.

    Args:
        radices: a number of qubits, or the number of levels of each wire.
        dits: the same for the classical dits, which start at 0.
        registers: names for groups of dits.
        wire_registers: names for groups of wires, for files and pictures.
        physical: whether wire k is qubit k of a machine, as OpenQASM's `$k` is.
        name, metadata: as in Qiskit. `==` ignores these last four, and directives and labels.

    An edit that is refused leaves the circuit as it was.

    >>> from tnvm import Circuit, gates
    >>> c = Circuit([2, 3])
    >>> c.append(gates.U3, 0, [0.3, None, "a"])  # fixed, fresh, shared by name
    >>> c.append(gates.shift(3).controlled(), (0, 1))
    >>> c.parameters, c.unitary([0.1, 0.2]).shape
    ((<free>, a), (6, 6))
    """

    def __eq__(self, other: object) -> bool:
        """Whether two circuits hold the same. Unnamed parameters are compared by position."""
        if not isinstance(other, Circuit):
            return NotImplemented
        ours, theirs = (
            (c._radices, c._dits, c._registers, c._phase, [p.name for p in c._uses])
            for c in (self, other)
        )
        return ours == theirs and self._operations == other._substituted(
            dict(zip(other._uses, self._uses, strict=True))
        )

    def __repr__(self) -> str:
        return (
            f"<Circuit: radices {show(self._radices)}, {len(self)} operations, "
            f"{self.num_params} parameters>"
        )

    def __str__(self) -> str:
        return as_text(self)

    def _repr_svg_(self) -> str:
        return as_svg(self)

    def draw(self, path: FilePath) -> None:
        """Write its picture to a file: as SVG for `.svg`, and as `print` shows it for `.txt`."""
        file = as_path(path)
        if (kind := file.suffix.lower()) not in (".svg", ".txt"):
            raise InvalidValueError(f"draw writes .svg or .txt, and {show(file.name)} is neither")
        write_text(file, (as_svg(self) if kind == ".svg" else as_text(self)) + "\n")

    # Editing

    def append(
        self,
        gate: "Gate | Channel | Circuit | Operation",
        wires: Integers | None = None,
        params: Params = None,
        *,
        when: Mapping[int, int] | None = None,
        dit: Integers | None = None,
    ) -> None:
        """Add a gate, a channel or another circuit's operations at the end.

        An `Operation`, such as `other[3]`, comes alone, and brings its very parameters.

        Args:
            wires: one wire, or one for each of the gate's, most significant first.
            params: for each of the gate's parameters: a number (fixed), None (a fresh free
                parameter), a name (shared), or a SymPy expression of names. By default a gate's are
                all fresh, and a circuit brings fresh unnamed parameters and shares its named ones.
            when: act only where these dits hold these values.
            dit: records which of a channel's operators acted. For a circuit, the dits that its own
                are mapped to; by default those of the same numbers.
        """
        if params is when is dit is self._live is None and type(gate) is Gate:
            # Synthesis builds circuits by the thousand, so the usual case takes the shortest way.
            fresh = tuple([Parameter() for _ in range(gate._num_params)])
            self._operations.append(Operation(gate, self._wires_for(gate, wires), fresh))
            for parameter in fresh:
                self._uses[parameter] = 1
            if not gate._part.takes_angles:
                self._is_template = False
            self._memo = {}
        else:
            self._add(slice(len(self), len(self)), gate, wires, params, when, dit)

    def insert(
        self,
        position: int,
        gate: "Gate | Channel | Circuit | Operation",
        wires: Integers | None = None,
        params: Params = None,
        *,
        when: Mapping[int, int] | None = None,
        dit: Integers | None = None,
    ) -> None:
        """Like `append`, before the operation at `position`. New parameters come last in x."""
        at_end = as_int(position, "a position") == len(self)
        start = len(self) if at_end else self._slice(position).start
        self._add(slice(start, start), gate, wires, params, when, dit)

    def __setitem__(self, position: int, operation: Operation) -> None:
        """Replace one operation. Parameters that stay keep their places in x."""
        span = self._slice(as_int(position, "the position to replace"))
        if not isinstance(operation, Operation):
            raise InvalidTypeError(
                f"only an Operation can replace one, not {show(operation)}; "
                "make one with tnvm.Operation(gate, wires, params)"
            )
        self._add(span, operation, None, None, None, None)

    def measure(
        self,
        wire: int,
        dit: int | None = None,
        *,
        discard: bool = False,
        when: Mapping[int, int] | None = None,
    ) -> None:
        """Measure a wire, into `dit` if one is given. `discard` also ends the wire."""
        ends = as_flag(discard, "discard")
        self._append_builtin("discard" if ends else "measure", wire, when, dit)

    def reset(self, wire: int, *, when: Mapping[int, int] | None = None) -> None:
        """Measure a wire and set it to |0>."""
        self._append_builtin("reset", wire, when, None)

    def initialize(self, wire: int) -> None:
        """Start a wire in |0>, with no input. It must be unused so far, or discarded."""
        self._append_builtin("initialize", wire, None, None)

    def discard(self, wire: int) -> None:
        """End a wire: measure it, keep no record, and leave it out of the output."""
        self._append_builtin("discard", wire, None, None)

    def barrier(self, wires: Integers | None = None, *, label: str | None = None) -> None:
        """Mark a place on some wires, or on all, that `optimize` moves no gate across.

        It is a directive, not an operation: `len`, iteration, `==` and every matrix ignore it.
        """
        marked = self._marked(wires, "a barrier")
        add_directive(self, Directive("barrier", 0, marked, label=as_label(label)))

    def delay(
        self,
        duration: float,
        wires: Integers | None = None,
        unit: str = "ns",
        *,
        when: Mapping[int, int] | None = None,
    ) -> None:
        """Let some wires, or all, idle for a time in "dt", "ns", "us", "ms" or "s".

        It is a directive, as a barrier is.
        """
        marked, condition = self._marked(wires, "a delay"), as_condition(when, self._dits)
        time = as_duration(duration, unit)
        add_directive(self, Directive("delay", 0, marked, time, when=condition))

    @contextlib.contextmanager
    def box(
        self,
        wires: Integers = (),
        *,
        duration: float | None = None,
        unit: str = "ns",
        label: str | None = None,
    ) -> Iterator[None]:
        """Put what a `with` block appends in a box, which no gate enters or leaves.

        The box is on the wires of its contents, and on any further `wires`. One with the label
        "verbatim" is Braket's verbatim box, and `optimize` leaves its contents as they are.

        >>> from tnvm import Circuit, gates
        >>> c = Circuit(3)
        >>> with c.box(duration=200):
        ...     c.append(gates.CZ, (2, 0))
        >>> [(d.kind, d.position, d.wires) for d in c.directives]
        [('box', 0, (0, 2)), ('end', 1, (0, 2))]
        """
        time = None if duration is None else as_duration(duration, unit)
        start = Directive("box", 0, as_wires(wires, len(self._radices)), time, as_label(label))
        # Until the box ends a barrier holds its place, so that a copy never has half a box.
        token = (object(),)
        add_directive(self, Directive("barrier", 0, start.wires or (0,), annotations=token))
        try:
            yield
        finally:
            held = self._directives
            index = next(k for k in reversed(range(len(held))) if held[k].annotations is token)
            held[index] = start.at(held[index].position)
            add_directive(self, Directive("end", 0, start.wires))

    def __delitem__(self, position: int | slice) -> None:
        span = self._slice(position)
        removed = self._operations[span]
        if self._live is not None:
            self._live = after_deletion(self._live, self._operations, span)
        if self._directives:
            self._directives = without_positions(self._directives, range(len(self))[span])
        del self._operations[span]
        self._is_template, self._memo = False, {}
        self._release(removed)

    # Making new circuits

    def copy(self) -> "Circuit":
        twin = object.__new__(type(self))
        twin.__dict__ = {
            **self.__dict__,
            "_operations": self._operations.copy(),
            "_uses": self._uses.copy(),
            "_directives": self._directives.copy(),
            "_live": None if self._live is None else self._live.copy(),
            "_memo": {},
            "metadata": copy.deepcopy(self.metadata) if self.metadata else {},
        }
        return twin

    __copy__ = copy

    def __add__(self, other: "Circuit") -> "Circuit":
        """This circuit and then `other`, on the same wires and dits, as `append` joins them."""
        if not isinstance(other, Circuit):
            return NotImplemented
        fewer, dits = sorted([self._dits, other._dits], key=len)
        registers = self._registers | other._registers
        if self._radices != other._radices or fewer != dits[: len(fewer)]:
            raise InvalidValueError(
                f"+ needs the same wires and dits, not radices {show(self._radices)} and "
                f"{show(other._radices)} with dits {show(self._dits)} and {show(other._dits)}; "
                "append can place one circuit on some of another's"
            )
        if not self._registers.items() <= registers.items():
            raise InvalidValueError("+ needs registers of one name to hold the same dits")
        joined = self.copy()
        joined._dits, joined._registers = dits, registers
        joined._wire_registers = self._wire_registers or other._wire_registers
        joined._physical |= other._physical
        joined.append(other, range(len(self._radices)))
        return joined

    def inverse(self) -> "Circuit":
        """The circuit that undoes this one, at the same x."""
        require_unitary(self, "inverse")
        daggers: dict[int, Gate] = {}
        operations = []
        for operation in reversed(self._operations):
            gate = operation.gate
            if id(gate) not in daggers and isinstance(gate, Gate):
                daggers[id(gate)] = gate.dagger()
            operations.append(operation._replace(gate=daggers[id(gate)]))
        inverse = with_operations(self, operations, mirrored(self._directives, len(self)))
        inverse._phase = 0.0 - self._phase
        return inverse

    def bind(self, x: ArrayLike | Mapping[Any, float]) -> "Circuit":
        """A copy with its free parameters fixed at `x`. A dict by name or index fixes those."""
        if not isinstance(x, Mapping):
            values = as_parameters(x, self.num_params).tolist()
            return replacing(self, dict(zip(self._uses, values, strict=True)))
        parameters = self.parameters
        return replacing(
            self,
            {
                parameters[index]: as_float(value, f"the value of parameter {show(key)}")
                for index, (key, value) in by_index(x, parameters).items()
            },
        )

    def unbind(self) -> tuple["Circuit", Array]:
        """A copy in which every fixed angle is a new free parameter, and the x that restores them.

        Parameters that were already free keep their places, and get 0 in that x.
        """
        x0, operations = [0.0] * self.num_params, []
        for operation in self._operations:
            x0 += [value for value in operation.params if isinstance(value, float)]
            freed = (
                Parameter() if isinstance(value, float) else value for value in operation.params
            )
            operations.append(operation._replace(params=tuple(freed)))
        return with_operations(self, operations), np.array(x0)

    def without_final_measurements(self) -> "Circuit":
        """A copy without the measurements whose wire and dit nothing later uses."""
        return split_final_measurements(self, conditional=True)[0]

    # Evaluating

    def unitary(self, x: ArrayLike = ()) -> Array:
        """The (D, D) matrix."""
        require_unitary(self, "unitary")
        return self.kraus(x)[..., 0, :, :]

    def state(self, x: ArrayLike = ()) -> Array:
        """The (D,) state that the circuit makes from |0...0>, if only one branch is possible."""
        return evaluation.state_of(self, x)

    def density_matrix(self, x: ArrayLike = ()) -> Array:
        """The (D, D) matrix that the circuit makes from |0...0>, averaged over all outcomes."""
        return evaluation.density_of(self, x)

    def kraus(self, x: ArrayLike = ()) -> Array:
        """The (K, out, in) branches: one for each combination of outcomes, the earliest slowest."""
        is_dynamic = bool(channels_in(self))  # else a plan would seldom repay its time
        vm = derived(self, "vm", lambda: compile(self, Level.FUNCTION, optimize=is_dynamic))
        value = vm.value(x)
        return value if is_dynamic else value[..., None, :, :]

    def network(self, inputs: Legs = None, outputs: Legs = None) -> Network:
        """The circuit as a tensor network with the same parameters, for `tnvm.compile`.

        `inputs` and `outputs` have an item for each wire: a digit closes that leg, and None leaves
        it open. They may also be text such as "0110", or a dict by wire. The value has an axis for
        each open output, and then for each open input.

        >>> import tnvm
        >>> c = tnvm.Circuit(100)
        >>> c.append(tnvm.gates.X, 99)
        >>> complex(tnvm.compile(c.network("0" * 100, "0" * 99 + "1")).value())
        (1+0j)
        """
        require_unitary(self, "network")
        return network_with(self, inputs, outputs)

    # The rest is private to the package.

    def _append_builtin(self, name: str, wire: Any, when: Any, dit: Any) -> None:
        radix = self._radices[as_index(wire, len(self._radices), "wire")]
        self.append(builtin_channel(name, radix), wire, when=when, dit=dit)

    def _wires_for(self, gate: "Gate | Channel | Circuit", given: Any) -> tuple[int, ...]:
        wires = as_wires(given, len(self._radices))
        radices = tuple([self._radices[wire] for wire in wires])
        if radices != gate._radices:
            raise InvalidValueError(
                f"{_name_of(gate)} acts on {len(gate._radices)} wires of radices "
                f"{show(gate._radices)}, but wires {show(wires)} have radices {show(radices)}"
                + "; pass several wires as one tuple"
                * (len(wires) == 1 < len(gate._radices))
            )
        return wires

    def _values_for(self, gate: "Gate | Channel | Circuit", given: Any) -> tuple[Value, ...]:
        if len(items := as_items(given)) != gate.num_params:
            raise InvalidValueError(
                f"{_name_of(gate)} takes {gate.num_params} parameters, not {len(items)}"
            )
        return as_values(items, self._uses)

    def _marked(self, given: Any, what: str) -> tuple[int, ...]:
        count = len(self._radices)
        if not (wires := as_wires(range(count) if given is None else given, count)):
            raise InvalidValueError(f"{what} needs at least one wire; None stands for all")
        return wires

    def _add(self, span: slice, gate: Any, wires: Any, params: Any, when: Any, dit: Any) -> None:
        if isinstance(gate, Operation):
            if not (wires is params is when is dit is None):
                raise InvalidTypeError(
                    "an Operation brings its own wires, params, when and dit; pass it alone, or "
                    "change them with its _replace"
                )
            gate, wires, params, when, dit = gate
            params = None if isinstance(params, tuple) and not params else params
        if not isinstance(gate, Gate | Channel | Circuit):
            raise InvalidTypeError(
                f"a circuit holds a Gate, a Channel or a Circuit, not {show(gate)}; "
                + (
                    "call it first"
                    if inspect.isfunction(gate)
                    else "see tnvm.gates and Gate.from_matrix"
                )
            )
        wires = self._wires_for(gate, wires)
        condition = ALWAYS if when is None else as_condition(when, self._dits)
        if isinstance(gate, Circuit):
            self._add_circuit(span, gate, wires, params, condition, dit)
            return
        if params is None:
            values: tuple[Value, ...] = tuple([Parameter() for _ in range(gate._num_params)])
        else:
            values = self._values_for(gate, params)
        record = None if dit is None else as_record(dit, gate, self._dits)
        operations = [Operation(gate, wires, values, condition, record)]
        if isinstance(gate, Channel):
            probabilities.check_fixed(operations)
        self._splice(span, operations)

    def _add_circuit(
        self,
        span: slice,
        other: "Circuit",
        wires: tuple[int, ...],
        params: Any,
        condition: Mapping[int, int],
        dits: Any,
    ) -> None:
        if params is None:
            values: tuple[Value, ...] = tuple(p if p.name else Parameter() for p in other._uses)
        else:
            values = self._values_for(other, params)
        replacements = dict(zip(other._uses, values, strict=True))
        places = as_places(dits, len(other._dits), len(self._dits))
        operations = [
            nested(o, wires, places, condition, self._dits)
            for o in other._substituted(replacements)
        ]
        probabilities.check_fixed(operations)
        phase = self._phase if condition else as_float(self._phase + other._phase, "global_phase")
        if condition and other._phase:
            turn = renamed(global_phase_gate(self._radices[wires[0]]).bind(other._phase), "phase")
            operations.insert(0, Operation(turn, wires[:1], (), condition))
        added = len(operations) - len(other)
        inner = [
            directive._replace(
                position=directive.position + added,
                wires=tuple([wires[wire] for wire in directive.wires]),
                when=nested_condition(directive.when, places, condition, self._dits)
                if directive.kind == "delay"
                else ALWAYS,
            )
            for directive in other.directives
        ]
        self._splice(span, operations, values, inner)
        self._phase = phase


def _name_of(gate: Gate | Channel | Circuit) -> str:
    return "the circuit" if isinstance(gate, Circuit) else gate.name


def split_final_measurements(
    circuit: Circuit, conditional: bool = False
) -> tuple[Circuit, list[Operation]]:
    final = final_measurements(circuit._operations, conditional)
    kept = [operation for k, operation in enumerate(circuit._operations) if k not in final]
    body = with_operations(circuit, kept, without_positions(circuit.directives, final))
    return body, [*final.values()]


def snapshot(circuit: Circuit) -> Circuit:
    """A copy to keep and never change. One serves until the circuit's next edit."""
    kept: Circuit | None = circuit._memo.get("snapshot")
    # A name and metadata can change with no edit.
    if kept is None or kept.name is not circuit.name or kept.metadata or circuit.metadata:
        kept = circuit._memo["snapshot"] = circuit.copy()
    return kept


def require_unitary(circuit: Circuit, method: str) -> None:
    for gate, wires, *_ in channels_in(circuit)[:1]:
        assert isinstance(gate, Channel)
        raise InvalidValueError(
            f"{method} needs a unitary circuit, and this one has '{gate.name}' on {wires}; use "
            "kraus() for its branches"
            + ", or without_final_measurements() to drop measurements"
            * (not starts_wires(gate))
        )


def replacing(circuit: Circuit, replacements: Mapping[Parameter, Value]) -> Circuit:
    """A copy with other values for some parameters. Those that remain keep their order."""
    other = circuit.copy()
    other._operations, other._is_template = circuit._substituted(replacements), False
    varying = [other._operations[position] for position in circuit._varying()]
    if channels_in(circuit):
        probabilities.check_fixed(varying)
    uses = Counter(dict.fromkeys(circuit._uses, 0))
    uses.update(parameters_in([v for o in varying for v in o.params if type(v) is not float]))
    other._uses = dict(+uses)
    return other


def with_operations(
    circuit: Circuit,
    operations: list[Operation],
    directives: Sequence[Directive] | None = None,
    physical: tuple[int, ...] | None = None,
) -> Circuit:
    """This circuit with other operations. Parameters that remain keep their order.

    With `physical`, it is on the wires of a machine, which have those radices.
    """
    other = Circuit(physical or circuit._radices, circuit._dits, circuit._registers)
    other._phase, other._wire_registers = (
        circuit._phase,
        {} if physical else circuit._wire_registers,
    )
    other._physical, other.name = bool(physical) or circuit._physical, circuit.name
    other.metadata = copy.deepcopy(circuit.metadata) if circuit.metadata else {}
    directives = circuit._directives if directives is None else directives
    other._splice(slice(0, 0), operations, circuit.parameters, directives)
    other._uses = {parameter: count for parameter, count in other._uses.items() if count}
    return other


def add_directive(circuit: Circuit, directive: Directive) -> None:
    """At the end. It is not checked."""
    circuit._directives.append(directive.at(len(circuit)))
    circuit._memo = {}


def require_circuit(circuit: object, taker: str) -> Circuit:
    if not isinstance(circuit, Circuit):
        raise InvalidTypeError(
            f"{taker} takes a tnvm.Circuit, not {show(circuit)}; see tnvm.interop"
        )
    return circuit


def order_parameters(circuit: Circuit, parameters: Sequence[Parameter]) -> None:
    """Put these first in x. One that the circuit does not use stays, on an identity gate."""
    for parameter in parameters:
        if parameter not in circuit._uses:
            circuit.append(Gate._of("U0", circuit.radices[:1], 1, ()), 0, [parameter])
    put_first(circuit, parameters)
