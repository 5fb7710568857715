"""The circuit before it is routed: on the machine's gates, but with every pair of wires joined."""

from collections.abc import Iterator

from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.library import library_gate
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.steps import Layouts, Program
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import Hardware
from tnvm.transpiler.passes.push_cliffords import PUSH_CLIFFORDS
from tnvm.transpiler.pipeline import RACING_PASSES
from tnvm.transpiler.routing.routable import Routable
from tnvm.transpiler.scheduling.scheduler import Scheduler
from tnvm.transpiler.source import Source

_WORTH_PASSES = 0.03  # the share of the entanglers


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
    radices = scheduler.cost.basis.radices
    yield (routable := Routable(_pushed(scheduler), radices, basis, fixed))
    if saved := -sum([min(cost, 0) for cost in routable.forms.mirror_costs]):
        wires = tuple(range(len(radices)))
        program = routable.routed(wires, routable.in_order(mirrors=True), len(wires), lowers=False)
        if saved > _WORTH_PASSES * scheduler.score.entanglers:
            (scheduler := scheduler.like(program)).run_cheap_passes()
            program = _pushed(scheduler)
        yield Routable(program, radices, basis, fixed)


def _pushed(scheduler: Scheduler) -> Program:
    """Without all Clifford gates, the emitter needs them where the input had them."""
    if scheduler.cost.basis.can_write_anything(scheduler.wires):
        scheduler.apply(PUSH_CLIFFORDS)
    return scheduler.best
