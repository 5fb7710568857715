"""From a structure to linked code: the rule for when, and the fragments that are kept for it."""

import itertools
from collections.abc import Sequence
from typing import Any

from tnvm.bytecode.arguments import Mapped
from tnvm.compiler.fragments import Scheme, fragment_program, head_program
from tnvm.compiler.gauge import gauge_steps
from tnvm.compiler.graph import Factor, Graph, Placement, Structure, part_of
from tnvm.expr.codegen import serves_lanes
from tnvm.support.recent import Cache, remembered
from tnvm.vm.fragment import Fragment, Traits
from tnvm.vm.linker import Linker
from tnvm.vm.numbers import Numbers

_WIDEST_LINKED = 32  # above this dimension, fusing gates soon repays the time to plan
_WIDEST_LANES = 9  # above it, one matrix fills the vectors, and several overflow the cache
_LONGEST_LANES = 4096  # gates
GATES_FOR_A_PARAMETER = 2  # with more than this, a circuit may well have runs of fixed gates
_SHORTEST_RUN = 6
_FEW_GATES = 16


def is_linked(graph: Graph) -> bool:
    """Whether a graph is linked from fragments, rather than planned as a whole."""
    return isinstance(graph.source, Structure) and graph.shape[0] <= _WIDEST_LINKED


def repeats_its_gates(structure: Structure) -> bool:
    """Whether fragments will be used again. Many different matrices are quicker to plan."""
    parts = {part for part, *_ in structure.placements}
    return len(parts) <= max(len(structure.placements) // 2, _FEW_GATES)


def suits_lanes(graph: Graph) -> bool:
    """Whether many points of a graph are quicker with one in each lane."""
    source = graph.source
    if not isinstance(source, Structure) or len(source.placements) > _LONGEST_LANES:
        return False
    factors = (f for part in {part for part, *_ in source.placements} for f in part.factors)
    return graph.shape[0] <= _WIDEST_LANES and all(serves_lanes(f.tensor) for f in factors)


class Head(Fragment):
    """A scheme's own code. It stands for the scheme in the keys of its gates' fragments."""

    def __init__(self, scheme: Scheme) -> None:
        kind, numbers = scheme.kind, Numbers(scheme.dtype, scheme.has_lanes)
        flags = kind.is_backwards, kind.is_summed, kind.drops_repeats
        super().__init__(
            head_program(scheme), numbers, Traits(len(scheme.radices), kind.stack, *flags)
        )
        self.scheme = scheme


head_of = remembered(Head)


def _fragment(key: tuple[Head, Any]) -> Fragment:
    head, placement = key[0], Placement(*key[1])
    scheme = head.scheme
    steps = gauge_steps(placement.factors, scheme.radices) if scheme.kind.drops_repeats else ()
    program = fragment_program(scheme, placement)
    return Fragment(program, head.numbers, head.traits, head, [step._asdict() for step in steps])


_fragments = Cache(_fragment)


def fragments_of(head: Fragment, placements: Sequence[Any]) -> list[Fragment]:
    return [*map(_fragments.__getitem__, zip(itertools.repeat(head), placements))]


def link(linker: Linker, graph: Graph) -> bool:
    """Put a graph's code in a linker. Returns whether its machines now need more room."""
    source = graph.source
    assert isinstance(source, Structure)
    head = linker.head
    has_runs = 0 < GATES_FOR_A_PARAMETER * graph.num_params < len(source.placements)
    if has_runs:  # these can be too large for the shared cache
        fragments = graph.kept(head, lambda: fragments_of(head, _with_runs_joined(source)))
    else:
        fragments = fragments_of(head, source.placements)
    has_grown = linker.link(fragments, graph.num_params, source.parameters, source.constants)
    if source.parameters is None and not has_runs:
        linker.remember(source.placements)
    return has_grown


def _with_runs_joined(structure: Structure) -> tuple[Any, ...]:
    """Each long run of fixed gates as one gate, whose fragment multiplies them out just once."""
    joined, num_wires = list[Any](), len(structure.radices)
    for is_fixed, group in itertools.groupby(structure.placements, _is_fixed.__getitem__):
        run = tuple(group)
        joined += [_joined(run, num_wires)] if is_fixed and len(run) >= _SHORTEST_RUN else run
    return tuple(joined)


_is_fixed = Cache(lambda placement: Placement(*placement).num_params == 0)


@remembered
def _joined(run: tuple[Any, ...], num_wires: int) -> Placement:
    factors, count = list[Factor](), 0
    for part, wires, *_ in run:
        factors += part.placed(wires, range(count, count + part.num_arguments))
        count += part.num_arguments
    arguments = tuple(map(Mapped, range(count)))
    return Placement(part_of(tuple(factors), count), tuple(range(num_wires)), arguments)


def linked(graph: Graph, scheme: Scheme) -> Linker:
    """A graph's code in a linker of its own, which threads may then share."""
    linker = Linker(head_of(scheme), graph.num_params)
    link(linker, graph)
    return linker
