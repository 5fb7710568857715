"""Refuse parameter values that make a channel invalid, such as a probability outside [0, 1].

Its operators are NaN there, but a result need not depend on those entries, nor on that channel.
"""

from collections.abc import Iterable

import numpy as np

from tnvm.circuit.contents import Contents, channels_in, derived, indices_of
from tnvm.circuit.evaluation.lowering import leaf_of
from tnvm.circuit.gates.channel import Channel, is_bounded
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Value, substitute
from tnvm.compiler.graph import Chain, Factor, Graph
from tnvm.errors import UndefinedError
from tnvm.expr.tensor import ONE, ZERO, Symbolic
from tnvm.pipeline import compile_graph
from tnvm.support.checks import Array
from tnvm.vm.vm import VM, Level

_Use = tuple[Channel, tuple[Value, ...]]


def check_fixed(operations: Iterable[Operation]) -> None:
    for channel, params in _bounded(operations):
        if all(type(value) is float for value in params):
            channel.kraus(params)


def checked(circuit: Contents, x: Array) -> Array:
    """Return `x`, a point or a batch, or raise if one of the channels is undefined there."""
    if not channels_in(circuit) or not (vm := derived(circuit, "roots", lambda: _roots(circuit))):
        return x
    try:
        vm.value(x)
    except UndefinedError:
        for point in np.atleast_2d(x).tolist():  # to name the channel and its values
            values = dict(zip(circuit.parameters, point, strict=True))
            for channel, params in _bounded(channels_in(circuit)):
                channel.kraus([substitute(value, values) for value in params])
        raise
    return x


def _bounded(operations: Iterable[Operation]) -> list[_Use]:
    uses = {(o.gate, o.params): None for o in operations if isinstance(o.gate, Channel)}
    return [use for use in uses if is_bounded(use[0])]


def _roots(circuit: Contents) -> VM | None:
    """A program that is undefined wherever one of the channels takes a root of a negative."""
    indices = indices_of(circuit)
    factors = [
        Factor(*leaf_of(_radicands(channel), params, indices), (0,), None)
        for channel, params in _bounded(channels_in(circuit))
        if not all(type(value) is float for value in params)
    ]
    if not factors:
        return None
    chain = Chain((2,), tuple(factors), is_unitary=False)
    return compile_graph(Graph(chain, (2, 2), len(indices)), Level.FUNCTION)


def _radicands(channel: Channel) -> Symbolic:
    """diag(1, the cosine of their sum): NaN if one is negative, and no product of it overflows."""
    tensor = channel._tensor
    assert isinstance(tensor, Symbolic)
    places = [k for k, node in enumerate(tensor.nodes) if node[0] == "nonnegative"]
    n = len(tensor.nodes)
    nodes = [*tensor.nodes, ZERO, ONE, ("add", n, *places), ("cos", n + 2)]
    return Symbolic(nodes, np.array([[n + 1, n], [n, n + 3]]), tensor.num_params)
