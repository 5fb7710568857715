"""From a circuit to its matrix product: blocks of gates, applied one by one."""

import cmath
import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit, require_unitary
from tnvm.circuit.evaluation.lowering import placed_factors
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.parameters import Value
from tnvm.compiler.graph import Chain, Factor
from tnvm.compiler.matrices import matrices_program
from tnvm.compiler.networks.blocks import dense_blocks
from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import Constant
from tnvm.mps.canonical import NOISE, CanonicalForm, Truncation
from tnvm.support.checks import Array
from tnvm.support.host import no_collection
from tnvm.vm.executable import Executable
from tnvm.vm.machine import Machine
from tnvm.vm.vm import refuse_undefined

SHARE = 0.025
_DEFAULT, _FINEST = 1e-8, 1e-10  # cutoffs
_HASTY = 24  # the largest bond once the time is up
_EXACT = 1 << 16  # entries, up to which only rounding is cut


class Unitary(NamedTuple):
    wires: tuple[int, ...]  # in increasing order
    matrix: Array


Stages = Sequence[Sequence[Unitary]]


class _Step(NamedTuple):
    """A matrix on neighbouring sites; or without one, their swap."""

    sites: range
    matrix: Array | None
    stage: int


@no_collection()
def unitaries_of(circuit: Circuit, taker: str) -> list[Unitary]:
    """The circuit as few matrices, with its global phase."""
    require_unitary(circuit, taker)
    if circuit.num_params:
        raise InvalidValueError(
            f"{taker} needs numbers, and the circuit has {circuit.num_params} free parameters; "
            "bind them"
        )
    chain = _chain_of(circuit)
    blocks = dense_blocks(chain)
    program, starts = matrices_program([block.fused() for block in blocks], chain.radices, 0)
    machine = Machine(Executable(program))
    machine.run("value")
    if not np.isfinite(entries := machine.read("matrices")).all():
        refuse_undefined()
    dims = [math.prod([chain.radices[wire] for wire in block.wires]) for block in blocks]
    return [
        Unitary(block.wires, entries[start : start + dim * dim].reshape(dim, dim))
        for block, start, dim in zip(blocks, starts, dims, strict=True)
    ]


def _chain_of(circuit: Circuit) -> Chain:
    """A deep circuit repeats its gates and angles, so each distinct call is lowered only once."""

    @functools.cache
    def lowered(gate: Gate, params: tuple[Value, ...]) -> list[Factor]:
        return [*placed_factors(gate, range(len(gate.radices)), params, {})]

    phase = Factor(Constant([[cmath.exp(1j * circuit.global_phase)]]), (), (), None)
    factors = [phase] if circuit.global_phase else []
    for gate, wires, params, when, _ in circuit:
        if not any(when.values()):  # no dit ever leaves 0
            for tensor, arguments, local, levels in lowered(gate, params):
                factors.append(Factor(tensor, arguments, tuple([wires[k] for k in local]), levels))
    return Chain(circuit.radices, tuple(factors))


def default_cutoff(radices: Sequence[int], is_operator: bool, cutoff: float = _DEFAULT) -> float:
    """A small matrix product is kept exact."""
    return NOISE if math.prod(radices) ** (1 + is_operator) <= _EXACT else cutoff


def cutoff_for(
    radices: Sequence[int], is_operator: bool, stages: Stages, infidelity: float
) -> float:
    """One that loses about `SHARE` of an infidelity, if all cuts at a bond add in amplitude."""
    cuts = Counter(site for step in _steps(stages) for site in step.sites[1:])
    cutoff = math.sqrt(SHARE * min(infidelity, 1) / max(sum([n * n for n in cuts.values()]), 1))
    return default_cutoff(radices, is_operator, max(cutoff, _FINEST))


def evolved(
    radices: Sequence[int],
    is_operator: bool,
    stages: Stages,
    truncation: Truncation,
    has_time: Callable[[], bool] = lambda: True,
) -> list[CanonicalForm]:
    """The state or the operator after each stage. Only the last is normalised, and has losses.

    Once the time is up, the rest of the gates are applied with small bonds.
    """
    form = CanonicalForm.start(radices, is_operator)
    tensors, values, forms = form.sites.copy(), form.values.copy(), []
    changes = [dict[int, tuple[Array, Array]]() for _ in stages]
    hasty = truncation._replace(max_bond=min(truncation.max_bond or _HASTY, _HASTY))
    for sites, matrix, stage in _depth_first(_steps(stages), len(radices)):
        rule = truncation if has_time() else hasty
        if matrix is None:
            form.swap(sites.start, rule)
        else:
            form.apply(sites.start, len(sites), matrix, rule)
        for site in sites:
            changes[stage][site] = form.sites[site], form.values[site]
    for change in changes[:-1]:
        for site, changed in change.items():
            tensors[site], values[site] = changed
        forms.append(CanonicalForm(tensors.copy(), values.copy()))
    form.normalize()
    return [*forms, form][: len(stages)]


def _steps(stages: Stages) -> Iterator[_Step]:
    """Swaps bring distant wires to the first one, and take them back."""
    for stage, unitaries in enumerate(stages):
        for wires, matrix in unitaries:
            sites = range(wires[0], wires[0] + len(wires))
            moves = (reversed(range(site, wire)) for site, wire in zip(sites, wires, strict=True))
            swaps = [_Step(range(k, k + 2), None, stage) for k in itertools.chain(*moves)]
            yield from (*swaps, _Step(sites, matrix, stage), *reversed(swaps))


def _depth_first(steps: Iterator[_Step], count: int) -> list[_Step]:
    """By the last site in each one's light cone. A bond that grows too far then does so early."""
    reaches, keyed = [*range(count)], []
    for step in steps:
        start, stop = step.sites.start, step.sites.stop
        reaches[start:stop] = [reach := max(reaches[start:stop])] * (stop - start)
        keyed.append((reach, step))
    return [step for _, step in sorted(keyed, key=lambda pair: pair[0])]
