"""A template's overlap with a matrix product, as a function of its parameters."""

import functools
import math
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit, require_unitary
from tnvm.circuit.contents import channels_in, derived, graph_of
from tnvm.compiler.graph import Chain
from tnvm.compiler.matrices import chain_rule_program, matrices_program
from tnvm.compiler.networks.blocks import blocks_of
from tnvm.errors import InvalidValueError
from tnvm.mps.canonical import CanonicalForm, Truncation
from tnvm.mps.evolution import cutoff_for, evolved, unitaries_of
from tnvm.mps.overlap import Layout, Overlap
from tnvm.mps.products import MPO, MatrixProduct, form_of
from tnvm.runtime import clock
from tnvm.support.checks import Array, show
from tnvm.vm.blas import one_blas_thread
from tnvm.vm.executable import Executable
from tnvm.vm.machine import Machine

_DENSE = 4096  # the dimension up to which a circuit, as a target, is multiplied out


def is_wide(circuit: Circuit, given: Any) -> bool:
    """Whether a target is a matrix product, or a circuit that is too wide for a matrix."""
    if isinstance(given, Circuit):
        return math.prod(given.radices) > _DENSE and not channels_in(circuit)
    return isinstance(given, MatrixProduct)


def wide_target(
    circuit: Circuit, given: Any, tol: float = 1e-10, deadline: float = math.inf
) -> CanonicalForm:
    """A circuit becomes an MPO that is fine enough for a cost of `tol`."""
    is_circuit = isinstance(given, Circuit)
    require_unitary(circuit, "a fit to an MPS or an MPO")
    if given.radices != circuit.radices:
        raise InvalidValueError(
            f"the target has {len(given.radices)} wires of radices {show(given.radices)}, and the "
            f"circuit {len(circuit.radices)} of {show(circuit.radices)}; they must agree"
        )
    is_operator = is_circuit or isinstance(given, MPO)
    plan_of(circuit, is_operator).layout.check(None, "use fewer layers, or gates on nearer wires")
    if not is_circuit:
        return form_of(given)
    parts = given.radices, True, [unitaries_of(given, "a target")]
    with one_blas_thread():
        (form,) = evolved(
            *parts, Truncation(cutoff_for(*parts, 2 * tol)), lambda: clock.now() < deadline
        )
    return form.as_estimate()


class Plan:
    """A template's blocks, and the programs between its parameters and their matrices."""

    def __init__(self, circuit: Circuit, is_operator: bool) -> None:
        graph = graph_of(circuit)
        assert isinstance(graph.body, Chain)
        blocks = blocks_of(graph.body)
        self.layout = Layout(circuit.radices, blocks, is_operator)
        self._parts = [block.fused() for block in blocks], circuit.radices, graph.num_params

    @functools.cached_property
    def matrices(self) -> tuple[Executable, Array]:
        """The code, and where its port holds each entry of the layout's."""
        program, starts = matrices_program(*self._parts)
        return Executable(program), self._places(starts, self.layout.dims)

    @functools.cached_property
    def chain_rule(self) -> tuple[Executable, Array]:
        """The code, and the entries that its port takes: those of the blocks that vary."""
        program, varying = chain_rule_program(*self._parts)
        starts, dims = self.layout.starts, self.layout.dims
        return Executable(program), self._places(
            [starts[k] for k in varying], [dims[k] for k in varying]
        )

    @staticmethod
    def _places(starts: list[int], dims: list[int]) -> Array:
        runs = [start + np.arange(dim * dim) for start, dim in zip(starts, dims, strict=True)]
        return np.concatenate([np.empty(0, int), *runs])


def plan_of(circuit: Circuit, is_operator: bool) -> Plan:
    return derived(circuit, ("wide", is_operator), lambda: Plan(circuit, is_operator))


class TemplateOverlap:
    """A `Landscape` for one thread. The weight that the target has lost counts as not matched."""

    def __init__(
        self,
        plan: Plan,
        target: CanonicalForm,
        bounds: Array | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._plan, self._overlap, self._bounds = (
            plan,
            Overlap(plan.layout, target, memory_limit),
            bounds,
        )
        self._matrices, self._loss = Machine(plan.matrices[0]), target.loss
        self.phase = 0.0  # of the last overlap

    @functools.cached_property
    def _chain_rule(self) -> Machine:
        return Machine(self._plan.chain_rule[0])

    def cost(self, x: Array) -> float:
        """-ln of the fidelity: infinite if that is 0, and NaN where a gate is undefined."""
        self._matrices.run("value", x)
        with np.errstate(invalid="ignore", over="ignore"):
            matrices = self._matrices.read("matrices")[self._plan.matrices[1]]
        if not np.isfinite(matrices).all():
            return math.nan
        logarithm = self._overlap.logarithm(matrices)
        self.phase = logarithm.imag
        return max(-2 * logarithm.real, 0.0) + self._loss

    def gradient(self, x: Array) -> Array:
        if not len(x):
            return np.zeros(0)
        self._chain_rule.write("environments", self._overlap.gradient()[self._plan.chain_rule[1]])
        self._chain_rule.run("reverse", x)
        gradient = self._chain_rule.planes("gradient")[0, :-1].copy()
        if self._bounds is not None:
            low, high = self._bounds
            gradient[np.where(gradient > 0, x <= low, x >= high)] = 0
        return gradient

    def moved(self, x: Array, step: Array) -> tuple[Array, Array]:
        moved = x + step if self._bounds is None else (x + step).clip(*self._bounds)
        return moved, moved - x
