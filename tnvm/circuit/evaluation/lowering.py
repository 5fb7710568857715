"""From a circuit's operations to the compiler's graph.

A unitary circuit is a structure. With channels it is an einsum, in which each outcome is a
hyper-index that the channel, the gates it controls and the result all share.
"""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tnvm.bytecode.arguments import Affine, Argument, Mapped, as_affine, parameters_of
from tnvm.circuit.gates.channel import Channel, builtin_channel, ends_wires, starts_wires
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.operation import ALWAYS, Operation
from tnvm.circuit.parameters import Expression, Parameter, Value, affine_form
from tnvm.compiler.graph import Chain, Contraction, Factor, Graph, Leaf, Part, Structure, part_of
from tnvm.expr.tensor import ONE, PARAMETER, ZERO, AnyTensor, Constant, Symbolic
from tnvm.expr.waves import PHASE_FACTOR
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered

Indices = Mapping[Value, int]  # of the free parameters

PLACED = operator.attrgetter("gate._part", "wires")
_MAX_FREED = 8  # numbers in an expression; each costs a symbolic derivative
# The global phase, as a gate on no wires.
_PHASE = part_of((Factor(PHASE_FACTOR, (0,), (), None),), 1)


def placed_factors(
    gate: Gate, wires: Sequence[int], params: Sequence[Value], indices: Indices
) -> Iterator[Factor]:
    part, arguments = _part_and_arguments(gate, params, indices)
    return part.placed(wires, arguments)


def _part_and_arguments(
    gate: Gate, params: Sequence[Value], indices: Indices
) -> tuple[Part, Sequence[Any]]:
    arguments = [argument_of(value, indices) for value in params]
    if None not in arguments:
        return gate._part, arguments
    factors, arguments = [], []
    for factor in gate._part.placed(gate._all_wires(), params):
        tensor, leaf_arguments = leaf_of(factor.tensor, factor.arguments, indices)  # type: ignore[arg-type]
        positions = tuple(range(len(arguments), len(arguments) + len(leaf_arguments)))
        factors.append(factor._replace(tensor=tensor, arguments=positions))
        arguments += leaf_arguments
    return part_of(tuple(factors), len(arguments)), arguments


def leaf_of(
    tensor: AnyTensor, values: Sequence[Value], indices: Indices
) -> tuple[AnyTensor, tuple[Argument, ...]]:
    """A tensor and its arguments. Affine expressions are data. Any other joins the tensor, and
    its coefficients are data."""
    arguments = [argument_of(value, indices) for value in values]
    if None not in arguments:
        return tensor, tuple(arguments)  # type: ignore[arg-type]
    scalars: list[AnyTensor] = []
    flat: list[Argument] = []
    for value, argument in zip(values, arguments, strict=True):
        if argument is not None:
            scalars.append(PARAMETER)
            flat.append(argument)
        elif isinstance(value, Expression):
            free, numbers = _with_free_coefficients(value._scalar, _MAX_FREED)
            scalar, inner = leaf_of(free, (*value._operands, *numbers), indices)
            scalars.append(scalar)
            flat += inner
    return _substituted(tensor, *scalars), tuple(flat)


_with_free_coefficients = remembered(Symbolic.with_free_coefficients)


@remembered
def _substituted(tensor: Symbolic, *scalars: Symbolic) -> Symbolic:
    return tensor.substitute(scalars)


def argument_of(value: Value, indices: Indices) -> Argument | None:
    if isinstance(value, Parameter):
        return indices[value]
    if not isinstance(value, Expression):
        return Affine(value)
    form = affine_form(value._scalar)
    if form is None:
        return None
    constant, terms = form[0], list[tuple[int, float]]()
    for slope, operand in zip(form[1], value._operands, strict=True):
        argument = argument_of(operand, indices)
        if argument is None:
            return None
        inner = as_affine(argument)
        constant += slope * inner.constant
        terms += [(index, slope * inner_slope) for index, inner_slope in inner.terms]
    return Affine(constant, tuple(terms))


def unitary_graph(
    radices: tuple[int, ...], operations: Sequence[Operation], indices: Indices, phase: float
) -> Graph:
    placements: list[tuple[Any, ...]] = [(_PHASE, (), (Mapped(0),))] if phase else []
    parameters, constants = list[Any](), [phase] if phase else []
    for gate, wires, params, when, _ in operations:
        if not isinstance(gate, Gate) or (when is not ALWAYS and any(when.values())):
            continue  # no dit ever leaves 0
        places = [*map(indices.get, params)]
        if None not in places and len(set(places)) == len(places):
            placements.append((gate._part, wires))
            parameters += places
            continue
        part, arguments = _part_and_arguments(gate, params, indices)
        numbers = {place: number for number, place in enumerate(parameters_of(arguments))}
        mapped, first = list[int | Mapped](), len(constants)
        for argument in arguments:
            if isinstance(argument, Affine):
                read = tuple([numbers[place] for place in argument.parameters])
                mapped.append(Mapped(len(constants) - first, read))
                constants += argument.coefficients
            else:
                mapped.append(numbers[argument])
        placements.append((part, wires, tuple(mapped)))
        parameters += numbers
    structure = Structure(radices, tuple(placements), tuple(parameters), tuple(constants))
    return Graph(structure, (math.prod(radices),) * 2, len(indices))


def template_graph(radices: tuple[int, ...], operations: Sequence[Operation], count: int) -> Graph:
    """A fast `unitary_graph`, for gates whose parameters are all fresh and in order."""
    structure = Structure(radices, tuple(map(PLACED, operations)), None)
    return Graph(structure, (math.prod(radices),) * 2, count)


def branching_graph(
    radices: tuple[int, ...],
    operations: Sequence[Operation],
    indices: Indices,
    phase: float,
    from_zero: bool,
) -> Graph:
    """The (K, out, in) stack of a circuit with channels; if `from_zero`, applied to |0...0>."""
    network = _Network(radices, indices, from_zero)
    for operation in operations:
        network.add(operation)
    return network.finish(phase)


class _Table(NamedTuple):
    """A classical value, for each combination of some outcomes."""

    labels: tuple[int, ...]  # in increasing order
    values: Array


_UNWRITTEN = _Table((), np.array(0))


class _Network:
    def __init__(self, radices: tuple[int, ...], indices: Indices, from_zero: bool) -> None:
        self.radices, self.indices, self.from_zero = radices, indices, from_zero
        self.extents: list[int] = []
        self.operands: list[Leaf | tuple[tuple[int, ...], list[Factor]]] = []  # a leaf or a chain
        self.labels: list[tuple[int, ...]] = []
        self.outcomes: list[int] = []
        self.inputs: dict[int, int] = {}  # the label of each wire that has an input
        self.heads: dict[int, int | None] = {}  # of each wire's open end; None once it has ended
        self.open_chains: dict[int, tuple[tuple[int, ...], list[Factor]]] = {}  # last on a wire
        self.dits: dict[int, _Table] = {}

    def add(self, operation: Operation) -> None:
        gate, wires, params, when, _ = operation
        tests = [(self.dits.get(dit, _UNWRITTEN), value) for dit, value in when.items()]
        labels, columns = self._aligned([table for table, _ in tests])
        holds = np.array(True)
        for column, (_, value) in zip(columns, tests, strict=True):
            holds = holds & (column == value)
        condition = None if holds.all() else _Table(labels, holds)
        if isinstance(gate, Channel):
            self._add_channel(gate, operation, condition)
        elif condition is None:
            self._add_gate(gate, wires, params)
        elif holds.any():
            switch = self._switch(condition)
            factors = placed_factors(gate.controlled(), range(1 + len(wires)), params, self.indices)
            outs, ins = self._advance(wires)
            # The chain is block diagonal in the switch, so a sum over one copy leaves the blocks.
            self._attach(((2, *gate.radices), list(factors)), (switch, *outs, self._label(2), *ins))

    def finish(self, phase: float) -> Graph:
        for wire, radix in enumerate(self.radices):
            if wire not in self.heads:
                outs, ins = self._advance([wire])
                self._attach(((radix,), []), (*outs, *ins))
        if phase:
            self._attach(Leaf(Constant(np.exp(1j * phase))), ())
        outs = [head for _, head in sorted(self.heads.items()) if head is not None]
        groups = self.outcomes, outs, [label for _, label in sorted(self.inputs.items())]
        shape = tuple(math.prod(self.extents[label] for label in group) for group in groups)
        operands = tuple(
            o if isinstance(o, Leaf) else Chain(o[0], tuple(o[1])) for o in self.operands
        )
        output = tuple(label for group in groups for label in group)
        body = Contraction(operands, tuple(self.labels), output, tuple(self.extents))
        return Graph(body, shape, len(self.indices))

    def _add_gate(self, gate: Gate, wires: tuple[int, ...], params: Sequence[Value]) -> None:
        host = self.open_chains.get(wires[0])
        if host is None or any(self.open_chains.get(wire) is not host for wire in wires):
            host = wires, []
            outs, ins = self._advance(wires)
            self._attach((gate.radices, host[1]), (*outs, *ins))
            self.open_chains.update(dict.fromkeys(wires, host))
        host[1].extend(
            placed_factors(gate, [host[0].index(wire) for wire in wires], params, self.indices)
        )

    def _add_channel(
        self, channel: Channel, operation: Operation, condition: _Table | None
    ) -> None:
        tensor, arguments = leaf_of(channel._tensor, operation.params, self.indices)
        outcome = self._label(channel.num_operators)
        self.outcomes.append(outcome)
        outs, ins = self._advance(operation.wires, starts_wires(channel), ends_wires(channel))
        if condition is None:
            self._attach(Leaf(tensor, arguments), (outcome, *outs, *ins))
        else:
            labels = (self._switch(condition), outcome, *outs, *ins)
            self._attach(Leaf(_or_idle(tensor), arguments), labels)
        if operation.dit is not None:
            written = _Table((outcome,), np.arange(channel.num_operators))
            if condition is not None:
                earlier = self.dits.get(operation.dit, _UNWRITTEN)
                labels, columns = self._aligned([condition, written, earlier])
                written = _Table(labels, np.where(columns[0], columns[1], columns[2]))
            self.dits[operation.dit] = written

    def _switch(self, condition: _Table) -> int:
        """A new two-valued label that is 1 on the branches where `condition` holds."""
        switch = self._label(2)
        one_hot = np.stack([~condition.values, condition.values], axis=-1)
        self._attach(Leaf(Constant(one_hot)), (*self._varying(condition.labels), switch))
        return switch

    def _aligned(self, tables: Sequence[_Table]) -> tuple[tuple[int, ...], list[Array]]:
        """The labels of several tables, and their values with one axis for each of those."""
        labels = self._varying(sorted({label for table in tables for label in table.labels}))
        require_memory(16 * math.prod([self.extents[k] for k in labels]), "a condition's branches")
        shapes = [[self.extents[k] if k in table.labels else 1 for k in labels] for table in tables]
        return labels, [t.values.reshape(shape) for t, shape in zip(tables, shapes, strict=True)]

    def _varying(self, labels: Sequence[int]) -> tuple[int, ...]:
        return tuple(label for label in labels if self.extents[label] > 1)

    def _advance(
        self, wires: Sequence[int], starts: bool = False, ends: bool = False
    ) -> tuple[list[int], list[int]]:
        """The labels of some wires after an operation, and before it."""
        outs, ins = [], []
        for wire in wires:
            radix, head = self.radices[wire], self.heads.get(wire)
            self.open_chains.pop(wire, None)
            if head is None and not starts:
                head = self._label(radix)
                if self.from_zero:
                    self._attach(Leaf(builtin_channel("initialize", radix)._tensor), (head,))
                else:
                    self.inputs[wire] = head
            ins += [] if head is None else [head]
            outs += [] if ends else [self._label(radix)]
            self.heads[wire] = None if ends else outs[-1]
        return outs, ins

    def _label(self, extent: int) -> int:
        self.extents.append(extent)
        return len(self.extents) - 1

    def _attach(
        self, operand: Leaf | tuple[tuple[int, ...], list[Factor]], labels: Sequence[int]
    ) -> None:
        self.operands.append(operand)
        self.labels.append(tuple(labels))


def _or_idle(stack: AnyTensor) -> AnyTensor:
    """A stack of two channels: one that does nothing and reports outcome 0, and then this one."""
    idle = np.zeros(stack.shape, int)
    idle[0] = np.eye(stack.shape[1])
    if isinstance(stack, Constant):
        return Constant([idle, stack.array])
    entries = np.array([idle + len(stack.nodes), stack.entries])
    return Symbolic([*stack.nodes, ZERO, ONE], entries, stack.num_params)
