"""Convert any BQSKit gate or sequence of operations to tnvm, with its parameters left free."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from bqskit.ir import gates as bq
from bqskit.qis.unitary import UnitaryMatrix

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gates.gate import Gate, factors_of, gate_of, renamed
from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.circuit.gates.qudits import unitary
from tnvm.errors import InvalidValueError
from tnvm.interop import building
from tnvm.interop.bqskit.gates import FACTORIES, NAMES, TnvmGate, constant_gate, short_name
from tnvm.interop.bqskit.general import parameters_for
from tnvm.support.checks import Array
from tnvm.support.recent import Cache, footprint

_GENERAL = (bq.PauliGate, bq.VariableUnitaryGate)
_PLACEHOLDERS = (bq.MeasurementPlaceholder, bq.Reset)
# The attributes, beside its radices, that decide the matrix of a gate of each class.
_SETTINGS: dict[Any, tuple[str, ...]] = {
    **dict.fromkeys((*NAMES, *FACTORIES, *_GENERAL, bq.BarrierPlaceholder), ()),
    **dict.fromkeys((bq.MPRYGate, bq.MPRZGate), ("target_qubit",)),
    bq.RSU3Gate: ("index",),
    bq.ControlledGate: ("control_levels",),
    bq.DaggerGate: (),
    bq.EmbeddedGate: ("level_maps",),
    bq.FrozenParameterGate: ("frozen_params",),
    bq.PowerGate: ("power",),
    bq.TaggedGate: (),
}
_ALL_ALIKE = frozenset(NAMES) - {bq.HGate, bq.IdentityGate, bq.SwapGate} | {bq.U8Gate}
_BYTES_PER_ITEM = 200  # an operation or a parameter


def _same(values: Array) -> Array:
    return values


class Conversion(NamedTuple):
    """`encode` turns BQSKit's parameters into those of `body`, and `decode` turns them back."""

    body: Gate | Circuit
    encode: Callable[[Array], Array] = _same
    decode: Callable[[Array], Array] = _same

    @property
    def keeps_parameters(self) -> bool:
        return self.encode is _same

    @property
    def nbytes(self) -> int:
        steps = [op.gate for op in self.body] if isinstance(self.body, Circuit) else [self.body]
        return footprint(steps) + _BYTES_PER_ITEM * (len(steps) + self.body.num_params)


class _TemplateConversion(Conversion):
    """A conversion whose size counts the plans that a wide circuit holds once it is fitted."""

    @property
    def nbytes(self) -> int:
        return super().nbytes + 64 * math.prod(self.body.radices) ** 2


_conversions: Cache[Conversion] = Cache()
_templates: Cache[Conversion] = Cache()


def key_of(gate: Any) -> Hashable:
    """A gate's cache key. BQSKit's own equality is approximate, so it cannot serve."""
    kind: Any = type(gate)
    if kind in _ALL_ALIKE:
        return kind
    if kind in _SETTINGS:
        settings = [repr(getattr(gate, name)) for name in _SETTINGS[kind]]
        inner = key_of(gate.gate) if isinstance(gate, bq.ComposedGate) else None
        return kind, tuple(gate.radixes), inner, *settings
    if kind is bq.CircuitGate:
        return _sequence_key(gate.radixes, list(gate._circuit))
    if kind is TnvmGate:
        return gate.tnvm_gate, gate.name
    if gate.num_params or isinstance(gate, _PLACEHOLDERS):
        reason = "has no closed form that tnvm knows" if gate.num_params else "is not unitary"
        raise InvalidValueError(f"the gate {gate.name} {reason}")
    return kind, tuple(gate.radixes), np.asarray(gate.get_unitary()).tobytes()


def _sequence_key(radices: Sequence[int], operations: Sequence[Any]) -> Hashable:
    return tuple(radices), *[(key_of(op._gate), op._location._location) for op in operations]


def convert_gate(gate: Any, exact: bool) -> Conversion:
    """A gate's conversion. Unless `exact`, a general gate's may differ by a global phase."""
    return _conversions.fetch((key_of(gate), exact), lambda: _convert_gate(gate, exact))


def _convert_gate(gate: Any, exact: bool) -> Conversion:
    kind = type(gate)
    if kind in _GENERAL:
        return _convert_general(gate, exact)
    if kind is bq.CircuitGate:
        return _convert_sequence(gate.radixes, list(gate._circuit), exact)
    if kind is bq.BarrierPlaceholder:
        (marked := Circuit(gate.radixes)).barrier()
        return Conversion(marked)
    if kind is TnvmGate:
        return Conversion(gate.tnvm_gate)
    if kind in FACTORIES:
        return Conversion(renamed(FACTORIES[kind](gate), short_name(gate)))
    if kind in _SETTINGS and isinstance(gate, bq.ComposedGate):
        return _convert_composed(gate, exact)
    return Conversion(library_gate(NAMES[kind]) if gate.num_params else constant_gate(gate))


def convert_template(radices: Sequence[int], operations: Sequence[Any]) -> Conversion:
    """The conversion to fit. Operations of one structure share one circuit and its plans."""
    key = _sequence_key(radices, operations)
    return _templates.fetch(
        key, lambda: _TemplateConversion(*_convert_sequence(radices, operations, False))
    )


def _convert_sequence(radices: Sequence[int], operations: Sequence[Any], exact: bool) -> Conversion:
    circuit, conversions = Circuit(radices), [convert_gate(op.gate, exact) for op in operations]
    for conversion, operation in zip(conversions, operations, strict=True):
        circuit.append(conversion.body, tuple(operation.location))
    if all(conversion.keeps_parameters for conversion in conversions):
        return Conversion(circuit)
    encode = _piecewise(
        [conversion.encode for conversion in conversions], [op.num_params for op in operations]
    )
    decode = _piecewise(
        [conversion.decode for conversion in conversions],
        [conversion.body.num_params for conversion in conversions],
    )
    return Conversion(circuit, encode, decode)


def _piecewise(maps: list[Callable[[Array], Array]], sizes: list[int]) -> Callable[[Array], Array]:
    spans = list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))
    return lambda x: np.concatenate([f(x[a:b]) for f, (a, b) in zip(maps, spans, strict=True)])


def _convert_general(gate: Any, exact: bool) -> Conversion:
    body = building.as_circuit(unitary(gate.radixes))
    if exact:
        body.append(global_phase_gate(gate.radixes[0]), 0)

    def encode(params: Array) -> Array:
        angles, phase = parameters_for(np.asarray(gate.get_unitary(params)))
        return np.append(angles, phase) if exact else angles

    def decode(x: Array) -> Array:
        matrix = UnitaryMatrix(body.unitary(x), gate.radixes, check_arguments=False)
        return np.array(gate.calc_params(matrix))

    return Conversion(body, encode, decode)


def _convert_composed(gate: Any, exact: bool) -> Conversion:
    kind = type(gate)
    inner = convert_gate(gate.gate, exact or kind in (bq.ControlledGate, bq.EmbeddedGate))
    body = building.as_circuit(inner.body)
    if kind is bq.ControlledGate:
        body = building.controlled(body, gate.control_radixes, gate.control_levels)
    elif kind is bq.EmbeddedGate:
        body = building.rebuilt(body, gate.radixes, functools.partial(_embedded, gate))
    elif kind is bq.DaggerGate:
        body = body.inverse()
    elif kind is bq.PowerGate:
        body = building.repeated(body, gate.power)
    elif kind is bq.FrozenParameterGate and inner.keeps_parameters:
        body = body.bind({body.parameters[k]: value for k, value in gate.frozen_params.items()})
    elif kind is bq.FrozenParameterGate:
        if gate.num_params:
            raise InvalidValueError(f"the gate {gate.name} has no closed form that tnvm knows")
        return Conversion(constant_gate(gate))
    return inner._replace(body=body)


def _embedded(host: Any, gate: Gate, wires: tuple[int, ...]) -> tuple[Gate, range]:
    """A gate inside an EmbeddedGate. It acts only where every wire is on a mapped level."""
    places = np.arange(host.dim).reshape(host.radixes)[np.ix_(*host.level_maps)]
    everywhere, factors = range(host.num_qudits), []
    for factor in factors_of(gate):
        axes = [wires[wire] for wire in factor.wires]
        moved = np.moveaxis(places, axes, range(-len(axes), 0))
        for row in moved.reshape(-1, np.prod(moved.shape[-len(axes) :])):
            levels = row if factor.levels is None else row[list(factor.levels)]
            factors.append(factor._replace(wires=tuple(everywhere), levels=tuple(levels.tolist())))
    name = f"embedded {gate.name}"
    return gate_of(name, tuple(host.radixes), gate.num_params, tuple(factors)), everywhere
