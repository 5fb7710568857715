"""The solvers as values: each compiles its program, and sets up the memory that it works in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.bytecode.program import Program
from tnvm.compiler import fitting
from tnvm.compiler.gauge import repeated_parameters
from tnvm.compiler.graph import Chain, Graph, Leaf
from tnvm.errors import InvalidValueError
from tnvm.fit import lbfgs, least_squares, lm, restarts, sweep
from tnvm.fit.descent import DESCENT
from tnvm.fit.problem import Problem
from tnvm.fit.targets import Target
from tnvm.support.host import require_memory
from tnvm.vm.jit import Entry, Struct
from tnvm.vm.machine import Executable, Pool
from tnvm.vm.transfer import port_table

LOG_BUDGET = 4096  # costs that one compiled call may log before it returns
_FLOPS_PER_INSTRUCTION = 1000  # what starting one is worth
_SKETCH_SIZE = 8  # entries of the sketch for each parameter


class Solver(ABC):
    """A method, compiled for one structure and one kind of target, with a pool of workspaces."""

    name: ClassVar[str]
    code: ClassVar[Entry]
    max_steps: ClassVar[int]
    least_gain: ClassVar[float]  # a start is given up once `patience` steps each gain less
    patience: ClassVar[int]

    def _finish(
        self,
        graph: Graph,
        program: Program,
        extra_flops: int,
        extra_bytes: int,
        memory_limit: int | None,
    ) -> None:
        self.num_params = graph.num_params
        self.bytes = program.memory + extra_bytes + 16 * restarts.RING * graph.num_params
        require_memory(self.bytes, f"method '{self.name}' on this problem", memory_limit)
        self.executable = Executable(program)
        instructions = sum(map(len, program.sections.values()))
        self.step_flops = program.flops + extra_flops + _FLOPS_PER_INSTRUCTION * instructions
        self.footprint = self.executable.footprint + self.bytes + 8 * (LOG_BUDGET + self.max_steps)
        self.order = np.array([*dict.fromkeys([*uses(graph), *range(graph.num_params)])], np.int64)
        self.workspaces = Pool(lambda: Workspace(self))

    @abstractmethod
    def new_state(self, problem: Problem) -> Struct:
        """The struct that the solver's code works on."""

    def load(self, problem: Problem, target: Target) -> None:
        problem.load(target.inputs, target.outputs)


class Workspace:
    """All the memory of one thread's descents, and of the search if this thread leads it."""

    def __init__(self, solver: Solver) -> None:
        count, ring = solver.num_params, restarts.RING
        self.problem = Problem(solver.executable)
        self.log, self.best = np.empty(LOG_BUDGET + solver.max_steps + 2), np.zeros(count)
        self.descent = DESCENT.new(
            descend=solver.code.native.address,
            solver=solver.new_state(self.problem),
            problem=self.problem.state,
            max_steps=solver.max_steps,
            costs=self.log,
        )
        self.search = restarts.SEARCH.new(
            num_params=count,
            order=solver.order,
            best=self.best,
            ends=np.empty(ring * count),
            end_costs=np.zeros(ring),
            was_fresh=np.zeros(ring, np.int64),
            anchors=np.empty(ring * count),
            anchor_costs=np.zeros(ring),
            records=np.zeros(ring),
            fruitless=np.zeros(ring, np.int64),
        )


class LevenbergMarquardt(Solver):
    name, code, max_steps, least_gain, patience = "lm", lm.levenberg_marquardt, 1000, 4e-2, 3

    def __init__(
        self, graph: Graph, columns: int | None, model: int, memory_limit: int | None
    ) -> None:
        repeated = repeated_parameters(graph.body) if isinstance(graph.body, Chain) else ()
        self.moved = [p for p in range(graph.num_params) if p not in repeated]
        count, dim = len(self.moved), graph.shape[-1]
        self.model, self.columns = model, residual_count(graph, columns, model)
        self.is_dual = model != lm.SKETCH and self.columns < count
        system_bytes = least_squares.system_bytes(count, self.columns, self.is_dual)
        require_memory(system_bytes, "method 'lm' on this problem", memory_limit)
        if model == lm.FRAME:
            rows, pitch = least_squares.padded_rows(count), least_squares.padded(self.columns)
            program = fitting.frame_program(graph, self.moved, rows, pitch)
        elif model == lm.FORWARD:
            program = fitting.jacobian_program(graph, columns)
        else:
            program = fitting.gradient_program(graph, columns, sketch=self.columns // (2 * dim))
        small, large = sorted((count, self.columns))
        self._finish(graph, program, small**2 * large + small**3 // 3, system_bytes, memory_limit)

    def new_state(self, problem: Problem) -> Struct:
        machine, executable, unit = problem.machine, self.executable, problem.state.norm
        jacobian = machine.planes("jacobian")[0] if self.model == lm.FRAME else None
        if self.model == lm.FRAME:
            machine.write("target", np.eye(int(unit)))
        if self.model == lm.SKETCH:
            dim, unit = executable.program.ports["sketch"].shape
            states = np.random.default_rng(0).normal(size=(dim, 2 * unit)).view(complex)
            machine.write("sketch", np.linalg.qr(states)[0])
        return lm.LM.new(
            model=self.model,
            linearize=executable.sections["jacobian"],
            system=least_squares.new_system(len(self.moved), self.columns, self.is_dual, jacobian),
            moved=np.array(self.moved, np.int64),
            trial=np.zeros(self.num_params),
            base=0 if self.model == lm.FRAME else executable.offset_of("base"),
            tangents=0 if self.model == lm.FRAME else port_table(executable, "tangents"),
            unit=unit,
        )

    def load(self, problem: Problem, target: Target) -> None:
        if self.model == lm.FRAME:
            real, imag = problem.ports["inputs"]
            real[:] = target.outputs.real.T
            np.negative(target.outputs.imag.T, out=imag)
        else:
            super().load(problem, target)


class LimitedMemoryBFGS(Solver):
    name, code, max_steps, least_gain, patience = "lbfgs", lbfgs.lbfgs, 10_000, 5e-4, 10

    def __init__(self, graph: Graph, columns: int | None, memory_limit: int | None) -> None:
        history = 2 * lbfgs.MEMORY * graph.num_params
        program = fitting.gradient_program(graph, columns)
        self._finish(graph, program, 4 * history, 8 * history, memory_limit)

    def new_state(self, problem: Problem) -> Struct:
        count, memory = self.num_params, lbfgs.MEMORY
        sizes = {"trial": count, "gradient": count, "direction": count}
        sizes |= {"moves": memory * count, "changes": memory * count}
        sizes |= {"curvatures": memory, "weights": memory}
        return lbfgs.LBFGS.new(**{name: np.zeros(size) for name, size in sizes.items()})


class Sweep(Solver):
    name, code, max_steps, least_gain, patience = "sweep", sweep.sweep, 10_000, 1e-3, 3

    def __init__(self, graph: Graph, columns: int | None, memory_limit: int | None) -> None:
        if not can_sweep(graph):
            raise InvalidValueError(
                "method 'sweep' needs a unitary circuit in which no two gates share a parameter; "
                "use 'auto', 'lm' or 'lbfgs'"
            )
        program, self.gates = fitting.sweep_program(graph, columns)
        self._finish(graph, program, 10_000 * len(self.gates), 0, memory_limit)

    def new_state(self, problem: Problem) -> Struct:
        executable = self.executable
        gates = [
            sweep.GATE.new(
                approach=executable.sections[f"to {number}"],
                write=executable.sections[f"jet {number}"],
                environment=executable.offset_of(f"environment {number}"),
                jet=executable.offset_of(f"jet {number}"),
                dim=write.tensor.shape[0],
                span=span,
                num_params=len(write.parameters),
                params=np.array(write.parameters, np.int64),
            )
            for number, (write, span) in enumerate(self.gates)
        ]
        most = max((gate.num_params for gate in gates), default=1)
        state = sweep.SWEEP.new(
            num_gates=len(gates),
            gates=np.array([gate.address for gate in gates], np.int64),
            system=least_squares.new_system(most, 1, is_dual=False),
            trial=np.zeros(self.num_params),
            swept=np.zeros(self.num_params),
            saved=np.zeros(most),
        )
        state.listed = gates
        return state


def residual_count(graph: Graph, columns: int | None, model: int) -> int:
    """The number of real columns of the Jacobian that Levenberg-Marquardt works with."""
    dim = graph.shape[-1]
    if model == lm.FRAME:
        return dim * dim
    if model == lm.SKETCH:  # whole vectors of columns
        return 2 * dim * min(8 * math.ceil(_SKETCH_SIZE * graph.num_params / (8 * dim) + 1e-9), dim)
    return 2 * math.prod(graph.shape[:-1]) * (columns or dim)


def can_sweep(graph: Graph) -> bool:
    every_use = list(uses(graph))
    return isinstance(graph.body, Chain) and len(set(every_use)) == len(every_use)


def uses(graph: Graph) -> Iterator[int]:
    """The parameters of each gate or channel in turn."""
    body = graph.body
    for operand in (body,) if isinstance(body, Chain) else body.operands:
        for part in (operand,) if isinstance(operand, Leaf) else operand.factors:
            yield from parameters_of(part.arguments)
