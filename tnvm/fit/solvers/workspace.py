"""A workspace: all the memory of one thread's descents. It serves any problem that fits in it."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tnvm.compiler.fragments import Scheme
from tnvm.compiler.graph import Structure
from tnvm.fit.domain import Limits
from tnvm.fit.multistart import first_call, restarts
from tnvm.fit.multistart.packs import PACKED, new_pack
from tnvm.fit.multistart.restarts import LOG_BUDGET
from tnvm.fit.problem import Problem
from tnvm.fit.result import HEAD
from tnvm.fit.solvers.descent import DESCENT, resume
from tnvm.fit.solvers.kinds import Solver, UnitaryLM
from tnvm.fit.targets import Target
from tnvm.linking import head_of, link, suits_lanes
from tnvm.runtime.free_list import FreeList
from tnvm.support.checks import COMPLEX64, COMPLEX128, Array
from tnvm.support.host import require_memory
from tnvm.vm.executable import Executable
from tnvm.vm.link import link as link_code
from tnvm.vm.linker import SPARE_ROWS, Linker
from tnvm.vm.numbers import COMPLEX, FLOAT_LANES
from tnvm.vm.pointers import Struct, point

_ROOMY = 64 << 20  # bytes: enough for any lanes, and for room to spare
_LARGEST_IN_LANES = 1e3  # of the constants; single precision would change a larger angle


def is_tight(memory_limit: int | None) -> bool:
    return memory_limit is not None and memory_limit < _ROOMY


class WorkspacePool(FreeList["Workspace"]):
    """The workspaces of one solver, for either a scheme to link or one planned program."""

    def __init__(self, solver: Solver, code: Scheme | Executable, memory_limit: int | None) -> None:
        self.solver, self.code, self.memory_limit = solver, code, memory_limit
        self.extra_flops = solver.extra_flops(solver.max_params) + 1
        strides = 16 * solver.shape[-1], 16
        self.plain_target = solver.shape, strides, COMPLEX128  # what compiled code reads as it is
        count, self.what = solver.max_params, f"method '{solver.name}' on this problem"
        is_small = count <= min(restarts.MOST_PACKED, 2 * math.prod(solver.shape))
        self.takes_packs = is_small and isinstance(solver, UnitaryLM) and not is_tight(memory_limit)
        arena = code.memory if isinstance(code, Executable) else code.memory(count + SPARE_ROWS)
        self.extra_bytes = solver.extra_bytes + 16 * restarts.ring_size(self.takes_packs) * count
        require_memory(arena + self.extra_bytes, self.what, memory_limit)
        gates = code.nbytes - arena if isinstance(code, Executable) else 1024 * solver.max_params
        self.nbytes = arena + self.extra_bytes + gates + 8 * (LOG_BUDGET + solver.max_steps)
        self.nbytes += self.takes_packs * FLOAT_LANES // 2 * self.nbytes
        super().__init__(lambda: Workspace(self), is_lazy=True)

    def suits_lanes(self, target: Target) -> bool:
        """Whether descents towards a target can run side by side, in single precision."""
        source = target.graph.source
        if not self.takes_packs or target.limits or not isinstance(source, Structure):
            return False
        largest = max(map(abs, source.constants), default=0)
        return largest <= _LARGEST_IN_LANES and suits_lanes(target.graph)


class SolverInstance:
    """A machine with a solver's state, for one kind of numbers."""

    def __init__(self, pool: WorkspacePool, code: Scheme | Executable) -> None:
        self.pool, self.linker, self.is_overgrown, self._has_no_terms = pool, None, False, True
        if isinstance(code, Scheme):
            self.linker = Linker(head_of(code), pool.solver.max_params, SPARE_ROWS)
            self.linker.link((), 0)
        self.problem = Problem(self.linker or code)  # type: ignore[arg-type]
        self.state = pool.solver.new_state(self.problem)
        self.source: object = None  # of the graph that it is prepared for

    def prepare(self, target: Target) -> None:
        """Link the circuit, unless it is that of the last fit."""
        pool, graph = self.pool, target.graph
        if not (self._has_no_terms and target.freedom is target.domain is target.unmixed is None):
            self._load_terms(target)
        if graph.source is self.source:
            return
        if self.linker and link(self.linker, graph):
            require_memory(self.linker.memory + pool.extra_bytes, pool.what, pool.memory_limit)
            self.problem.machine.make_room()
            self.is_overgrown = self.linker.nbytes > 4 * pool.nbytes
        pool.solver.prepare(self.problem, self.state, graph)
        self.source = graph.source

    def take_over_linker(self) -> None:
        """Let compiled code link other circuits, until the next `prepare`."""
        assert self.linker
        self.linker.take_over()
        self.source = None

    def limit(self, limits: Limits | None) -> None:
        self.problem.state.is_limited = limits is not None
        if limits is not None:
            self.pool.solver.allow_limits(self.state)
            point(self.problem.state, **limits._asdict())
        if self.linker:  # a parameter with limits cannot absorb another
            self.linker.state.drops_repeats = self.linker.head.traits.drops_repeats and not limits
        self._has_no_terms &= limits is None

    def _load_terms(self, target: Target) -> None:
        """Set the freedom and the limits, or take away those of an earlier fit."""
        state, freedom, limits = self.problem.state, target.freedom, target.limits
        state.align, state.flatten = freedom.addresses() if freedom else (0, 0)
        point(state, alignment=freedom.new_alignment(target.outputs) if freedom else 0)
        self.limit(limits)
        if target.unmixed:
            self.problem.compare_density_matrices()
        self._has_no_terms, self.source = freedom is limits is None, None


class Workspace:
    """One thread's solver, and the state of a multistart if that thread is the caller's."""

    def __init__(self, pool: WorkspacePool) -> None:
        self.pool, solver = pool, pool.solver
        self.instance = SolverInstance(pool, pool.code)
        self.problem, self.loaded = self.instance.problem, self.instance.problem.machine.loaded
        self.multistart = self.new_multistart()
        self.best = self.multistart.held["best"]
        self.log = np.empty(LOG_BUDGET + PACKED * (solver.max_steps + 2))
        self.descent = DESCENT.new(
            descend=solver.descend[COMPLEX].address,
            solver=self.instance.state,
            problem=self.problem.state,
            patience=solver.patience,
            costs=self.log,
        )
        self.target: Target | None = None
        self._pack_address = 0

    @functools.cached_property
    def first_call(self) -> tuple[Callable[..., int], Struct, Array]:
        """The code of `first_call.fit`, its state, and where it writes its record."""
        solver, linker = self.pool.solver, self.instance.linker
        record = np.empty(HEAD + solver.max_params + len(self.log))
        state = first_call.FIRST_CALL.new(
            multistart=self.multistart,
            descent=self.descent,
            linker=linker.state if linker else 0,
            link=link_code[COMPLEX].address if linker else 0,
            extra_flops=self.pool.extra_flops,
            max_steps=solver.max_steps,
            least_gain=solver.least_gain,
            record=record,
        )
        return first_call.fit[COMPLEX].call, state, record

    def new_multistart(self) -> Struct:
        best = np.zeros(self.pool.solver.max_params)
        return restarts.new_multistart(self.loaded.code, best, self.pool.takes_packs)

    def prepare(self, target: Target, tol: float) -> "Workspace":
        """Get ready for `target`, all but for its arrays. Returns itself."""
        self.instance.prepare(target)
        descent, solver = self.descent, self.pool.solver
        descent.tol, descent.least_gain = tol, solver.least_gain
        descent.max_steps, descent.is_capped = solver.max_steps, False
        self.target, self._pack_address = target, 0
        return self

    def adopt(self, target: Target) -> None:
        """Note the target that the first call has linked and loaded by itself."""
        self.target, self._pack_address = target, 0

    def load(self) -> "Workspace":
        """Load the arrays of the target, to be ready to descend. Returns itself."""
        assert self.target
        self.problem.load(self.target.inputs, self.target.outputs)
        return self

    def release(self) -> None:
        """Return to the pool, unless a large circuit has made it grow too much to keep."""
        if not self.instance.is_overgrown:
            self.target = None
            self.pool.give_back(self)

    def load_pack(self) -> Struct | None:
        """Get ready for starts in lanes. Returns their state, or None if they do not serve."""
        target = self.target
        if not (target and self.pool.suits_lanes(target)):
            return None
        instance, pack = self._lanes
        if not self._pack_address:
            instance.prepare(target)
            instance.problem.load(None, target.outputs)
            self._pack_address = pack.address
            self.instance.is_overgrown |= instance.is_overgrown
        return pack

    def advance(self, multistart: Struct, action: int, start: int, stop: int, budget: int) -> Array:
        """See `restarts.advance`. Returns a copy of the log."""
        addresses = multistart.address, self.descent.address, self._pack_address
        used = restarts.advance[COMPLEX].call(*addresses, action, start, stop, budget)
        return self.log[:used].copy()

    def resume(self, x: Array, limits: Limits | None = None) -> Array:
        """Descend from `x`, in place, and under other limits if any. Returns the costs."""
        assert self.target
        self.instance.limit(limits or self.target.limits)
        count = resume[COMPLEX].call(self.descent.address, x)
        self.instance.limit(self.target.limits)
        return self.log[:count].copy()

    def halt(self, is_halted: bool) -> None:
        """Make a descent on another thread end at once. A pack is short, and is left to finish."""
        self.problem.machine.state.halted = is_halted

    @property
    def step_flops(self) -> int:
        flops = self.loaded.work + self.pool.extra_flops
        freedom = self.target and self.target.freedom
        return flops + freedom.flops(self.problem.state.size) if freedom else flops

    @functools.cached_property
    def lane_multistarts(self) -> list[Struct]:
        """One for each lane, where each has a problem of its own."""
        return [self.new_multistart() for _ in range(FLOAT_LANES)]

    @functools.cached_property
    def _lanes(self) -> tuple[SolverInstance, Struct]:
        pool = self.pool
        assert isinstance(pool.code, Scheme)
        instance = SolverInstance(pool, pool.code._replace(dtype=COMPLEX64, has_lanes=True))
        begin = restarts.begin_in_pack[COMPLEX].address
        return instance, new_pack(begin, instance.problem, instance.state, pool.solver.max_params)
