"""The circuit before it is routed: on the machine's gates, but with every pair of wires joined."""

from collections.abc import Iterator

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.library import library_gate
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.steps import Layouts
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import Hardware
from tnvm.transpiler.passes.push_cliffords import PUSH_CLIFFORDS
from tnvm.transpiler.pipeline import RACING_PASSES
from tnvm.transpiler.routing.routable import Routable
from tnvm.transpiler.scheduling.scheduler import Scheduler
from tnvm.transpiler.source import Source


def logical_cost(basis: Basis, radices: Edge) -> Cost:
    """It has RZZ if the local gates can make that, since rotations show best what commutes."""
    hardware = basis.hardware
    gates = [g for g in hardware.places if len(g.radices) < 3 and g not in hardware.bounds]
    if any(gate.radices == (2, 2) for gate in hardware.places):
        gates.insert(0, library_gate("CZ"))
        qubits = [wire for wire, radix in enumerate(basis.radices) if radix == 2]
        if any(basis.local(wire).is_complete for wire in qubits):
            gates.insert(1, library_gate("RZZ"))
    return Cost(Basis(Hardware(gates, "all", radices=radices)), "count")


def logical_scheduler(source: Source, fixed: Edge | None, timeout: float, key: int) -> Scheduler:
    wires = tuple(range(len(source.circuit.radices)))
    program = source.translated(timeout)._replace(layouts=Layouts(wires, wires, fixed is not None))
    return Scheduler(program, RACING_PASSES, source.cost, source.max_error, key)


def routables(scheduler: Scheduler, basis: Basis, fixed: Edge | None) -> Iterator[Routable]:
    """The scheduler's best program, and then any other that has lost swaps to its final layout."""
    logical = scheduler.cost.basis
    if logical.can_write_anything(scheduler.wires):
        scheduler.apply(PUSH_CLIFFORDS)
    yield (routable := Routable(scheduler.best, logical.radices, basis, fixed))
    if min(routable.forms.mirror_costs, default=0) < 0:
        wires = tuple(range(len(logical.radices)))
        program = routable.routed(wires, routable.in_order(mirrors=True), len(wires), lowers=False)
        (scheduler := scheduler.like(program)).run_cheap_passes()
        if logical.can_write_anything(scheduler.wires):
            scheduler.apply(PUSH_CLIFFORDS)
        yield Routable(scheduler.best, logical.radices, basis, fixed)
