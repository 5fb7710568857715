"""A workspace: all the memory of one thread's descents. It serves any problem that fits in it."""

import math

import numpy as np

from tnvm.bytecode.program import CONSTANT
from tnvm.compiler.fragments import Scheme
from tnvm.fit import restarts
from tnvm.fit.descent import DESCENT
from tnvm.fit.problem import Problem
from tnvm.fit.solvers import Solver
from tnvm.fit.targets import Target
from tnvm.linking import head_of, link
from tnvm.support.host import require_memory
from tnvm.vm.executable import Executable
from tnvm.vm.linker import SPARE_ROWS, Linker
from tnvm.vm.numbers import COMPLEX

LOG_BUDGET = 4096  # costs that one compiled call may log before it returns


class Workspaces:
    """A pool of them, for a solver and either a scheme to link or one planned program."""

    def __init__(self, solver: Solver, code: Scheme | Executable, memory_limit: int | None) -> None:
        self.solver, self.code, self.memory_limit = solver, code, memory_limit
        if isinstance(code, Scheme):
            rows = (
                (solver.max_params + SPARE_ROWS) * math.prod(code.row_shape) * bool(code.kind.stack)
            )
            arena = 16 * ((2 + len(code.kind.ports)) * math.prod(code.shape) + rows)
        else:
            arena = code.memory
        self.extra_bytes = solver.extra_bytes + 16 * restarts.RING * solver.max_params
        require_memory(arena + self.extra_bytes, self.what, memory_limit)
        gates = code.nbytes - arena if isinstance(code, Executable) else 1024 * solver.max_params
        self.nbytes = arena + self.extra_bytes + gates + 8 * (LOG_BUDGET + solver.max_steps)
        self._idle: list[Workspace] = []
        self.give_back = self._idle.append

    @property
    def what(self) -> str:
        return f"method '{self.solver.name}' on this problem"

    def take(self, target: Target) -> "Workspace":
        """One that is ready to descend towards `target`."""
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = Workspace(self)
        workspace.load(target)
        return workspace


class Workspace:
    """It also holds the search, if its thread leads one."""

    def __init__(self, pool: Workspaces) -> None:
        self.pool, solver, code = pool, pool.solver, pool.code
        count, ring = solver.max_params, restarts.RING
        self.linker = None
        if isinstance(code, Scheme):
            self.linker = Linker(head_of(code, False), count, SPARE_ROWS)
            self.linker.link((), 0)
        self.problem = Problem(self.linker or code)  # type: ignore[arg-type]
        self.state = solver.new_state(self.problem)
        self.log, self.best = np.empty(LOG_BUDGET + solver.max_steps + 2), np.zeros(count)
        self.descent = DESCENT.new(
            descend=solver.descend[COMPLEX].address,
            solver=self.state,
            problem=self.problem.state,
            max_steps=solver.max_steps,
            costs=self.log,
        )
        self.search = restarts.SEARCH.new(
            code=self.problem.machine.loaded.code,
            best=self.best,
            ends=np.empty(ring * count),
            end_costs=np.zeros(ring),
            was_fresh=np.zeros(ring, np.int64),
            anchors=np.empty(ring * count),
            anchor_costs=np.zeros(ring),
            records=np.zeros(ring),
            fruitless=np.zeros(ring, np.int64),
        )

    def load(self, target: Target) -> None:
        pool, machine = self.pool, self.problem.machine
        if self.linker:
            if link(self.linker, target.graph):
                require_memory(self.linker.memory + pool.extra_bytes, pool.what, pool.memory_limit)
                machine.make_room()
            machine.run(CONSTANT)
        pool.solver.load(self.problem, self.state, target)

    @property
    def step_flops(self) -> int:
        loaded = self.problem.machine.loaded
        return loaded.work + self.pool.solver.extra_flops(loaded.code.num_rows) + 1
