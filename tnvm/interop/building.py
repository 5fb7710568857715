"""What every importer needs to build a circuit: phases, controls, exponentials and conditions."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tnvm.circuit.barriers import Barrier, interleaved
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.gate import Gate
from tnvm.circuit.library import library_gate
from tnvm.circuit.parameters import Named, as_value
from tnvm.compiler.graph import Factor
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.support.checks import Array, as_items
from tnvm.support.recent import remembered

MAX_OPERATIONS = 1_000_000
MAX_DENSE = 1024  # the dimension up to which a foreign gate may be taken as one matrix
_MAX_COMBINATIONS = 4096

# A classical condition, as `when` mappings of which at most one holds.
Cases = list[dict[int, int]]


def check_length(count: int) -> None:
    if count > MAX_OPERATIONS:
        raise ResourceError(f"the circuit unrolls to over the limit of {MAX_OPERATIONS:,} steps")


def as_circuit(part: Gate | Circuit, params: Any = None) -> Circuit:
    circuit = Circuit(part.radices)
    circuit.append(part, range(len(part.radices)), params)
    return circuit


def order_parameters(circuit: Circuit, names: Iterable[str]) -> None:
    """Put `names` first in x. One that cancelled out stays, on an identity gate."""
    parameters = [Named(name) for name in names]
    for parameter in parameters:
        if parameter not in circuit._uses:
            circuit.append(_idle_gate(circuit.radices[0]), 0, [parameter])
    circuit._uses = dict.fromkeys(parameters, 0) | circuit._uses
    circuit._memo = {}


def _idle_gate(radix: int) -> Gate:
    return Gate._of("U0", (radix,), 1, ())


def _level_phases(name: str, radices: tuple[int, ...], positions: Mapping[int, int]) -> Gate:
    """The diagonal gate whose level k has the phase of parameter `positions[k]`."""
    tensor, wires = library_gate("P")._factors[0].tensor, tuple(range(len(radices)))
    factors = tuple(Factor(tensor, (k,), wires, (level,)) for level, k in positions.items())
    return Gate._of(name, radices, max(positions.values()) + 1, factors)


@remembered
def global_phase_gate(radix: int) -> Gate:
    """e^(i a) times the identity. It holds a phase that is symbolic or conditional."""
    return _level_phases("GPHASE", (radix,), dict.fromkeys(range(radix), 0))


def add_phase(circuit: Circuit, angle: Any) -> None:
    value = as_value(angle)
    if isinstance(value, float):
        circuit.global_phase += value
    else:
        circuit.append(global_phase_gate(circuit.radices[0]), 0, [value])


def exponential(generator: Array, radices: tuple[int, ...], angle: Any) -> Circuit:
    """exp(i angle generator), exactly, for a Hermitian matrix and a symbolic angle."""
    values, vectors = np.linalg.eigh(generator)
    basis, wires = Gate.from_matrix(vectors, radices, "basis"), range(len(radices))
    diagonal = _level_phases("diagonal", radices, {k: k for k in range(len(values))})
    circuit = as_circuit(basis.dagger())
    circuit.append(diagonal, wires, [value * angle for value in values.tolist()])
    circuit.append(basis, wires)
    return circuit


def rebuilt(
    circuit: Circuit,
    radices: Sequence[int],
    change: Callable[[Gate, tuple[int, ...]], tuple[Gate, Sequence[int]]],
) -> Circuit:
    """A unitary circuit with each gate and its wires changed, the global phase's gate included."""
    circuit._require_unitary("a control")
    result = Circuit(radices)
    if circuit.global_phase:
        result.append(*change(global_phase_gate(circuit.radices[0]), (0,)), [circuit.global_phase])
    for gate, wires, params, *_ in circuit:
        assert isinstance(gate, Gate)
        result.append(*change(gate, wires), params)
    result._uses = {parameter: result._uses[parameter] for parameter in circuit.parameters}
    return result


def controlled(circuit: Circuit, radices: Sequence[int], levels: Sequence[Any]) -> Circuit:
    """A circuit behind new control wires, which come first."""
    count = len(radices)

    def control(gate: Gate, wires: tuple[int, ...]) -> tuple[Gate, list[int]]:
        return gate.controlled(radices, levels), [*range(count), *(count + k for k in wires)]

    return rebuilt(circuit, (*radices, *circuit.radices), control)


def controlled_phase(angle: Any, radices: Sequence[int], levels: Sequence[Any]) -> Circuit:
    """A phase on the states where each wire is on its level, or on one of its levels."""
    *controls, radix = radices
    gate = _level_phases("phase", (radix,), dict.fromkeys(as_items(levels[-1]), 0))
    return as_circuit(gate.controlled(controls, levels[:-1]) if controls else gate, [angle])


def repeated(circuit: Circuit, times: int) -> Circuit:
    """An integer power of a circuit, with the same parameters."""
    check_length(abs(times) * max(len(circuit), 1))
    step, result = circuit.inverse() if times < 0 else circuit, Circuit(circuit.radices)
    for _ in range(abs(times)):
        result.append(step, range(len(step.radices)), step.parameters)
    for parameter in () if times else circuit.parameters:
        result.append(_idle_gate(circuit.radices[0]), 0, [parameter])
    return result


def cases_where(holds: Callable[[dict[int, int]], bool], radices: Mapping[int, int]) -> Cases:
    """The cases of any test on dits of these radices, found by trying every value."""
    if math.prod(radices.values()) > _MAX_COMBINATIONS:
        raise InvalidValueError(
            f"a condition reads {len(radices)} dits, with more than the limit of "
            f"{_MAX_COMBINATIONS:,} values; test fewer, or test them for equality with a number"
        )

    def split(known: dict[int, int], unknown: list[int]) -> Cases:
        if not unknown:
            return [{}] if holds(known) else []
        dit, *rest = unknown
        branches = [split(known | {dit: value}, rest) for value in range(radices[dit])]
        if all(branch == branches[0] for branch in branches):
            return branches[0]
        return [{dit: value} | case for value, branch in enumerate(branches) for case in branch]

    return split({}, list(radices))


def cases_equal(dits: Sequence[int], radices: Sequence[int], number: int) -> Cases:
    """Where some of the dits of `radices`, the least significant first, spell a number."""
    case = {}
    for dit in dits:
        number, case[dit] = divmod(number, radices[dit])
    return [] if number else [case]


def both(first: Cases, second: Cases) -> Cases:
    check_length(len(first) * len(second))
    pairs = itertools.product(first, second)
    return [a | b for a, b in pairs if all(a.get(dit, value) == value for dit, value in b.items())]


def otherwise(cases: Cases, radices: Sequence[int]) -> Cases:
    """Where none of the cases holds."""
    remaining: Cases = [{}]
    for case in cases:
        items = list(case.items())
        first_mismatches = [
            dict(items[:place]) | {dit: other}
            for place, (dit, value) in enumerate(items)
            for other in range(radices[dit])
            if other != value
        ]
        remaining = both(remaining, first_mismatches)
    return remaining


def append_branches(circuit: Circuit, branches: Sequence[tuple[Cases, Circuit]]) -> None:
    """Append bodies on the same wires and dits as `circuit`, each where its cases hold."""
    read = {dit for cases, _ in branches for case in cases for dit in case}
    overwritten = None
    for cases, body in branches:
        check_length(len(circuit) + len(cases) * len(body))
        for case in cases if body.global_phase else ():
            phase = global_phase_gate(circuit.radices[0])
            circuit.append(phase, 0, [body.global_phase], when=case)
    for cases, body in branches:
        for step in interleaved(body, body.barriers):
            if isinstance(step, Barrier):
                circuit.barrier(step.wires)
                continue
            gate, wires, params, own, dit = step
            for when in both(cases, [dict(own)]):
                if overwritten is not None:
                    raise InvalidValueError(
                        f"a branch measures into dit {overwritten}, which its condition reads, "
                        "and more follows; measure into another dit"
                    )
                circuit.append(gate, wires, params, when=when, dit=dit)
                overwritten = dit if dit in read else None
