"""A fit of a circuit with many channels, through its density matrix and not its branches.

The cost needs only the sum over branches of |<T, K>|^2, which is the overlap of the doubled target
with the doubled circuit.
"""

import math

import numpy as np

from tnvm.bytecode.sites import Site
from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import indices_of, remaining_wires
from tnvm.circuit.evaluation.density import (
    density_graph,
    has_free_probabilities,
    places_in,
    widest_doubled,
)
from tnvm.circuit.evaluation.states import one_branch
from tnvm.circuit.liveness import input_wires
from tnvm.compiler.graph import Graph
from tnvm.fit.targets import Target
from tnvm.support.checks import Array
from tnvm.support.host import require_memory

_MANY, _GAIN = 1 << 14, 4  # entries of all the branches; and those over the doubled ones
_AFFORDABLE, _FINEST = 1 << 24, 1e-14  # entries; the least cost that a density matrix resolves


def mixed_if_cheaper(circuit: Circuit, target: Target, tol: float = 1.0) -> Target:
    """The target in density-matrix form if that is cheaper, and else unchanged.

    Free probabilities prefer that form, since only it has a gradient where one is 0.
    """
    if len(target.graph.shape) < 3 or target.freedom:
        return target
    entries, doubled = math.prod(target.shape), (math.prod(circuit.radices) * target.shape[-1]) ** 2
    doubled = max(doubled, widest_doubled(circuit))
    if tol < _FINEST and entries <= _AFFORDABLE:
        return target
    is_preferred = has_free_probabilities(circuit) and doubled <= _AFFORDABLE
    if entries <= max(_MANY, _GAIN * doubled) and not is_preferred:
        return target
    require_memory(64 * doubled, "a fit of this circuit's channels")
    graph = density_graph(circuit.radices, circuit.dits, circuit[:], indices_of(circuit))
    if graph.shape[0] * target.shape[-1] ** 2 > entries and not is_preferred:
        return target  # its conditions read too many dits
    columns = target.graph.shape[-1]
    inputs = np.eye(columns) if target.inputs is None else target.inputs
    starting = input_wires(circuit, len(circuit.radices)) if columns > 1 else []
    return target._replace(
        graph=graph,
        inputs=_doubled(graph, starting, inputs),
        outputs=_doubled(graph, remaining_wires(circuit), target.outputs),
        unmixed=target,
    )


def likeliest_overlap(circuit: Circuit, target: Target, x: Array) -> complex:
    """The overlap with the target's first column, on the branch of the likeliest outcomes."""
    wires = input_wires(circuit, len(circuit.radices)) if target.graph.shape[-1] > 1 else []
    first = np.eye(target.graph.shape[-1], 1) if target.inputs is None else target.inputs[:, 0]
    start = np.zeros(math.prod(circuit.radices), complex)
    start[Site(circuit.radices, tuple(wires)).positions()[:, 0]] = first.ravel()
    state = one_branch(circuit, x, lambda weights: int(weights.round(9).argmax()), start)
    return complex(np.vdot(target.outputs[:, 0], state))


def _doubled(graph: Graph, wires: list[int], states: Array) -> Array:
    """Column (j, k) is |j><k| on these wires."""
    (rows, columns), count = places_in(graph, wires), states.shape[1]
    require_memory(32 * graph.shape[0] * count**2, "a fit of this circuit's channels")
    doubled = np.zeros((graph.shape[0], count**2), complex)
    doubled[np.add.outer(rows, columns).ravel()] = np.kron(states, states.conj())
    return doubled
