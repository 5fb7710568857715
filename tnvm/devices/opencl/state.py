"""A state that stays on an OpenCL device. Only small matrices and sums cross to the host."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.compiler.graph import Graph
from tnvm.compiler.observables import Hermitian
from tnvm.devices.opencl import plans
from tnvm.devices.opencl.driver import driver_calls
from tnvm.devices.opencl.plans import ChainPlan, ChainRule, ObservablePlan, PlacedStep
from tnvm.devices.opencl.runtime import TILE, Buffer, require_room, runtime_for
from tnvm.devices.state import State
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.vm.kernels.tables import table_of

_REGISTER_DIMS = (2, 4, 16)  # gates.cl has a kernel for matrices up to each of these sides
_BATCH = 1 << 20  # the most amplitudes copied aside, or probabilities summed, at once
_RUN = 64  # terms that one work-item adds up...
_SHORT_RUN = 4  # ...or as few as this, where that would leave part of the device idle
_QUEUED_WORK = 1 << 26  # amplitudes; the host waits after this many, so Ctrl-C gets through
_QUEUED_STEPS = 256


class OpenClState(State):
    @driver_calls()
    def __init__(self, device: Any, radices: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        super().__init__(radices, dtype)
        self._nbytes = self.size * dtype.itemsize
        self._runtime = runtime_for(device, dtype)
        self._amplitudes = self._runtime.allocate(self._nbytes, f"a state of {len(radices)} wires")
        self._workspace = self._runtime.allocate(dtype.itemsize, "a workspace")
        self._steps_between_waits = min(max(_QUEUED_WORK // self.size, 1), _QUEUED_STEPS)
        self.reset()

    @driver_calls()
    def reset(self, amplitudes: Array | None = None) -> None:
        if amplitudes is None:
            self._runtime.launch("prepare_zero", self.size, self._amplitudes)
            self._runtime.finish()
        else:
            self._runtime.write(self._amplitudes, np.ascontiguousarray(amplitudes, self.dtype))

    @driver_calls()
    def read(self) -> Array:
        require_memory(self._nbytes, "a copy of the state")
        return self._runtime.read(self._amplitudes, self.size, self.dtype)

    @driver_calls()
    def evolve(self, graph: Graph, x: Array) -> None:
        plan = self._plan(graph)
        matrices = plan.matrices(x)
        for position, step in enumerate(plan.steps):
            self._apply(self._amplitudes, plan, step, matrices, adjoint=False)
            self._pace(position)
        self._runtime.finish()

    @driver_calls()
    def probabilities(self, wires: tuple[int, ...]) -> Array:
        count = math.prod([self.radices[wire] for wire in wires])
        require_memory(8 * count, "this table of probabilities")
        return self._marginal(wires, 0, count)

    @driver_calls()
    def weights(self, start: int, stop: int) -> Array:
        return self._marginal(tuple(range(len(self.radices))), start, stop)

    @driver_calls()
    def collapse(self, wires: tuple[int, ...], digits: tuple[int, ...]) -> None:
        kept = 0
        for wire, digit in zip(wires, digits, strict=True):
            kept = kept * self.radices[wire] + int(digit)
        scale = 1 / math.sqrt(self._marginal(wires, kept, kept + 1)[0])
        outcomes = self._runtime.constant(table_of(plans.outcome_walk(self.radices, wires)))
        self._runtime.launch("collapse", self.size, self._amplitudes, outcomes, kept, scale)
        self._runtime.finish()

    @driver_calls()
    def expectation(self, observable: Hermitian) -> float:
        return self._observe(self._observable_plan(observable), None)

    @driver_calls()
    def adjoint_gradient(
        self, graph: Graph, x: Array, weighted: Sequence[tuple[float, Hermitian]]
    ) -> tuple[list[float], Array]:
        """Each observable takes a separate pass on this device."""
        energies, total = list[float](), np.zeros(graph.num_params)
        for weight, observable in weighted:
            if energies:
                self.reset()
                self.evolve(graph, x)
            energy, gradient = self._gradient_of(graph, x, observable)
            energies.append(energy)
            total += weight * gradient
        return energies, total

    def _gradient_of(self, graph: Graph, x: Array, observable: Hermitian) -> tuple[float, Array]:
        runtime, state = self._runtime, self._amplitudes
        what = f"the gradient of a state of {len(self.radices)} wires"
        require_room(runtime.device, self._nbytes, what, copies=2)
        cotangent = runtime.allocate(self._nbytes, what)
        terms = self._observable_plan(observable)
        energy = self._observe(terms, cotangent)

        plan = self._plan(graph)
        rule = graph.compiled(ChainRule, lambda: ChainRule(graph, self.radices))
        matrices = plan.matrices(x)
        environments = runtime.allocate(rule.size * self.dtype.itemsize, what)
        for position in reversed(range(min(rule.starts, default=len(plan.steps)), len(plan.steps))):
            step = plan.steps[position]
            self._apply(state, plan, step, matrices, adjoint=True)
            if position in rule.starts:
                self._environment(cotangent, plan, step, environments, rule.starts[position])
            self._apply(cotangent, plan, step, matrices, adjoint=True)
            self._pace(position)
        gradient = rule.gradient(x, runtime.read(environments, rule.size, self.dtype))
        return energy, 2 * terms.scale * gradient

    def _plan(self, graph: Graph) -> ChainPlan:
        return graph.compiled(self._runtime, lambda: ChainPlan(self._runtime, graph, self.radices))

    def _observable_plan(self, observable: Hermitian) -> ObservablePlan:
        return observable.compiled(self._runtime, lambda: ObservablePlan(self._runtime, observable))

    def _pace(self, position: int) -> None:
        if (position + 1) % self._steps_between_waits == 0:
            self._runtime.finish()

    def _scratch(self, nbytes: int) -> Buffer:
        if self._workspace.size < nbytes:
            self._workspace = self._runtime.allocate(nbytes, "a workspace beside the state")
        return self._workspace

    def _apply(
        self, vector: Buffer, plan: ChainPlan, step: PlacedStep, matrices: Buffer, adjoint: bool
    ) -> None:
        launch = self._runtime.launch
        site, matrix = (vector, plan.tables, step.site_start), (matrices, step.matrix_start)
        for most in _REGISTER_DIMS:
            if step.dim <= most:
                return launch(f"apply_{most}", step.num_columns, *site, *matrix, adjoint)
        batch = min(max(_BATCH // step.dim, 1), step.num_columns)
        copies = self._scratch(batch * step.dim * self.dtype.itemsize)
        for first in range(0, step.num_columns, batch):
            items = min(batch, step.num_columns - first) * step.dim
            launch("copy_columns", items, *site, adjoint, first, copies)
            launch("apply_to_copies", items, *site, *matrix, adjoint, first, copies)

    def _environment(
        self, cotangent: Buffer, plan: ChainPlan, step: PlacedStep, out: Buffer, start: int
    ) -> None:
        self._sum(
            "environment",
            (cotangent, self._amplitudes, plan.tables, step.site_start),
            (out, 2 * start),
            length=step.num_columns,
            width=2 * step.dim**2,
            workers=math.ceil(step.dim / TILE) ** 2,
            run=max(_RUN, 16 * step.dim),  # so the slices take a sixteenth of the state's memory
        )

    def _marginal(self, wires: tuple[int, ...], start: int, stop: int) -> Array:
        """The probabilities of a range of the outcomes of `wires`."""
        runtime, result = self._runtime, np.empty(stop - start)
        walks = runtime.constant(table_of(plans.marginal_walks(self.radices, wires)))
        length = self.size // math.prod([self.radices[wire] for wire in wires])
        sums = runtime.allocate(min(len(result), _BATCH) * runtime.real.itemsize, "a marginal")
        for first in range(0, len(result), _BATCH):
            count = min(_BATCH, len(result) - first)
            arguments = self._amplitudes, walks, start + first, count
            self._sum("marginal", arguments, (sums, 0), length=length, width=count, workers=count)
            result[first : first + count] = runtime.read(sums, count, runtime.real)
        return result

    def _observe(self, terms: ObservablePlan, product: Buffer | None) -> float:
        """The expectation. `product`, if given, gets the scaled observable times the state."""
        runtime, total = self._runtime, 0.0
        part = runtime.allocate(runtime.real.itemsize, "an expectation")
        for number, batch in enumerate(terms.batches):
            tables = terms.tables, *batch, terms.entries, terms.moves
            arguments = self._amplitudes, *tables, product, number > 0
            self._sum("observe", arguments, (part, 0), length=self.size)
            total += float(runtime.read(part, 1, runtime.real)[0])
        return terms.scale * total

    def _sum(
        self,
        kernel: str,
        arguments: tuple[Any, ...],
        out: tuple[Buffer, int],
        *,
        length: int,
        width: int = 1,
        workers: int = 1,
        run: int = _RUN,
    ) -> None:
        """Put `width` real sums, of `length` terms each, at a place in a buffer.

        The kernel makes a row of partial sums from up to `run` terms, with `workers` work-items.
        """
        run = min(run, max(length * workers // self._runtime.items_to_fill, _SHORT_RUN))
        launch, rows, start = self._runtime.launch, math.ceil(length / run), 0
        slices = self._scratch((rows + rows // 16) * width * self._runtime.real.itemsize)
        launch(kernel, rows * workers, slices, length, run, *arguments)
        while rows > _RUN:  # each level of the tree lies after the one before
            fewer, end = math.ceil(rows / _RUN), start + rows * width
            launch("fold", fewer * width, slices, start, rows, _RUN, width, slices, end)
            rows, start = fewer, end
        launch("fold", width, slices, start, rows, _RUN, width, *out)
