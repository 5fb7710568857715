"""`transpile`: layout, routing and optimisation for a machine, as one search."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge
from tnvm.circuit.directives import VERBATIM
from tnvm.circuit.gates.channel import Channel, ends_wires, starts_wires
from tnvm.errors import InvalidValueError, ResourceError
from tnvm.runtime import clock
from tnvm.runtime.budget import as_budget, as_key
from tnvm.support.checks import as_index, as_items, show
from tnvm.synthesis.job import DEFAULT_ERROR, as_max_error
from tnvm.transpiler.cost import Cost, Objective
from tnvm.transpiler.ir.steps import Program
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import Hardware, as_hardware, sized_for
from tnvm.transpiler.optimize import as_circuit, as_objective
from tnvm.transpiler.result import Transpilation
from tnvm.transpiler.routing.graph import MAX_WIRES, largest_part, without_broken_parts
from tnvm.transpiler.routing.logical import logical_cost, logical_scheduler
from tnvm.transpiler.routing.mapper import Mapper
from tnvm.transpiler.routing.race import Race
from tnvm.transpiler.source import Source
from tnvm.vm.blas import one_blas_thread


def transpile(
    circuit: Circuit,
    hardware: Hardware,
    *,
    initial_layout: Sequence[int] | None = None,
    max_error: float | None = None,
    objective: Objective | None = None,
    seed: int | np.random.Generator | None = None,
    tries: int | None = None,
    timeout: float | None = None,
    threads: int = 1,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callable[[Transpilation], Any] | None = None,
) -> Transpilation:
    """Search for the best circuit on a machine that does the same, up to a layout at either end.

    It assumes nothing about the input state. On Ctrl-C, the `KeyboardInterrupt` carries the best so
    far as `.result`.

    Args:
        initial_layout: the machine's wire on which each of the circuit's must start. By default the
            search chooses, unless the circuit's wires are physical.

    The other arguments are those of `optimize`.

    >>> import tnvm
    >>> toffoli = tnvm.qasm.loads("qreg q[3]; ccx q[0], q[1], q[2];")
    >>> tnvm.transpile(toffoli, tnvm.Hardware(["u3", "cx"], "line"), seed=0).entanglers
    7
    """
    begun, circuit = clock.now(), as_circuit(circuit, "transpile")
    budget = as_budget(tries, timeout, threads, executor, progress, callback)
    error = DEFAULT_ERROR if max_error is None else as_max_error(max_error)
    hardware = sized_for(as_hardware(hardware), circuit)
    _check_movable(circuit)
    fixed = _as_layout(initial_layout, circuit, hardware)
    usable = without_broken_parts(hardware, circuit, fixed)
    cost = Cost(Basis(usable), as_objective(objective, hardware))
    with one_blas_thread(), hardware.explaining_bounds():
        source = Source(circuit, logical_cost(cost.basis, circuit.radices), error)
        logical = logical_scheduler(source, fixed, budget.timeout, as_key(seed))
        logical.run_cheap_passes()  # on any pair of wires
        result = functools.partial(_result, source, mapper := Mapper(cost, fixed), hardware)
        race = Race(logical, mapper, result, budget, begun)  # routes it once
        return race.run(callback)


def _result(
    source: Source, mapper: Mapper, hardware: Hardware, program: Program, **fields: Any
) -> Transpilation:
    assert program.layouts
    return Transpilation(
        **fields,
        _made=functools.cache(lambda: source.output_on(mapper.cost, mapper.translated(program))),
        hardware=hardware,
        _layouts=program.layouts,
        _width=len(source.circuit.radices),
    )


def _check_movable(circuit: Circuit) -> None:
    if any(mark.kind == "box" and mark.label == VERBATIM for mark in circuit.directives):
        raise InvalidValueError(
            "a verbatim box is already compiled for its wires, so use optimize(hardware=...)"
        )
    for channel in {gate for gate, *_ in circuit if isinstance(gate, Channel)}:
        if starts_wires(channel) or ends_wires(channel):
            raise InvalidValueError(
                f"the circuit has {show(channel.name)}, but the wires of a machine neither begin "
                "nor end; use reset and measure in the place of initialize and discard"
            )


def _as_layout(given: Any, circuit: Circuit, hardware: Hardware) -> Edge | None:
    """It also refuses a circuit that no layout can hold."""
    radices, size = circuit.radices, len(hardware.radices)
    if size > MAX_WIRES:
        raise ResourceError(f"the machine has {size:,} wires, and the limit is {MAX_WIRES:,}")
    if len(radices) > size:
        raise InvalidValueError(
            f"the circuit has {len(radices):,} wires, and the machine has only {size:,}"
        )
    if given is None and not circuit.physical:
        _check_room(circuit, hardware)
        return None
    items = range(len(radices)) if given is None else as_items(given)
    layout = tuple([as_index(item, size, "wire") for item in items])
    if len(layout) != len(radices) or len({*layout}) < len(layout):
        raise InvalidValueError(
            f"initial_layout must list {len(radices)} different wires of the machine, one for each "
            f"wire of the circuit, not {show(given)}"
        )
    for wire, place in enumerate(layout):
        if radices[wire] != hardware.radices[place]:
            raise InvalidValueError(
                f"initial_layout puts wire {wire}, of radix {radices[wire]}, on the machine's "
                f"wire {place}, which has radix {hardware.radices[place]}"
            )
    return layout


def _check_room(circuit: Circuit, hardware: Hardware) -> None:
    if lacking := Counter(circuit.radices) - Counter(hardware.radices):
        radix, count = lacking.popitem()
        raise InvalidValueError(
            f"the circuit has {count} more wires of radix {radix} than the machine; use another, "
            "or give the Hardware its radices"
        )
    if (room := largest_part(hardware)) < len(circuit.radices):
        raise InvalidValueError(
            f"the circuit has {len(circuit.radices):,} wires, and the largest connected part of "
            f"the machine only {room:,}; add edges to its coupling, or give an initial_layout"
        )
