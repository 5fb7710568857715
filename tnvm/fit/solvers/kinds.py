"""The solvers: for each, the code that it runs, and the memory that it works in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.bytecode.program import Program
from tnvm.compiler import fitting, fragments
from tnvm.compiler.fragments import LINE, Kind, Scheme, padded
from tnvm.compiler.graph import Factor, Graph, Placement, Structure
from tnvm.fit.problem import Problem
from tnvm.fit.solvers import gauss_newton as precise
from tnvm.fit.solvers import lbfgs, least_squares, lm, sweep
from tnvm.fit.solvers.conjugate_gradients import LEAST_ORDER, solve_roughly
from tnvm.support.recent import Cache
from tnvm.vm.blas import routine
from tnvm.vm.executable import Executable
from tnvm.vm.jit import Entry
from tnvm.vm.linker import SPARE_ROWS
from tnvm.vm.numbers import COMPLEX, SINGLE, Numbers
from tnvm.vm.pointers import Struct, aligned_zeros, ints, point

_LAPACK_BLOCK = 64  # rows of working memory


class Solver(ABC):
    """A method for values of one `shape`, with up to `max_params` parameters."""

    name: ClassVar[str]
    descend: ClassVar[Entry]
    max_steps: ClassVar[int]
    least_gain: ClassVar[float]  # a start is given up once `patience` steps each gain less
    patience: int
    kind: ClassVar[Kind]  # of the program, where it is linked,
    plan: ClassVar[Callable[[Graph, int | None], Program]]  # and where it is planned

    def __init__(self, shape: tuple[int, ...], max_params: int) -> None:
        self.shape, self.max_params = shape, max_params

    @property
    @abstractmethod
    def extra_bytes(self) -> int:
        """The bytes of its state."""

    @abstractmethod
    def extra_flops(self, rows: int) -> int:
        """The flops of a step, besides running the program."""

    @abstractmethod
    def new_state(self, problem: Problem) -> Struct:
        """The struct that the solver's code works on."""

    def scheme(self, radices: tuple[int, ...], columns: int | None) -> Scheme:
        return Scheme(self.kind, radices, columns)

    def allow_limits(self, state: Struct) -> None:  # noqa: B027
        """Load the code that only a problem with limits needs."""

    def prepare(self, problem: Problem, state: Struct, graph: Graph) -> None:  # noqa: B027
        """Adapt the state to a new circuit."""


class _LevenbergMarquardt(Solver):
    name, descend, max_steps, least_gain = "lm", lm.levenberg_marquardt, 1000, 4e-2
    reals: ClassVar[int]  # in the residual, for each entry of the value

    def __init__(self, shape: tuple[int, ...], max_params: int) -> None:
        super().__init__(shape, max_params)
        self.residuals = self.reals * math.prod(shape)
        # With parameters to spare there are few local minima, and a slow phase mostly passes.
        self.patience = 3 if max_params > self.residuals else 2

    @property
    def extra_bytes(self) -> int:
        return least_squares.system_bytes(self.max_params, self.residuals) + 4 * self._work

    @property
    def _work(self) -> int:
        """The floats that conjugate gradients work in."""
        return 3 * (self.max_params + 2 * LINE) + self.residuals + 8 * LINE

    def extra_flops(self, rows: int) -> int:
        order = min(rows, self.residuals)
        return order * order * (rows + self.residuals)

    def allow_limits(self, state: Struct) -> None:
        state.hold = lm.hold_at_bounds[COMPLEX].address

    def new_system(self, problem: Problem, numbers: Numbers = SINGLE) -> Struct:
        machine = problem.machine.state
        system = least_squares.new_system(machine, self.max_params, self.residuals, numbers)
        system.form_gram = least_squares.form_gram[numbers].address
        if self.max_params > self.residuals and not numbers.has_lanes:
            system.form_dual_gram = least_squares.form_dual_gram[numbers].address
        if min(self.max_params, self.residuals) > LEAST_ORDER and not numbers.has_lanes:
            system.solve_roughly = solve_roughly[COMPLEX].address
            point(system, work=aligned_zeros(self._work, np.float32))
        return system


class UnitaryLM(_LevenbergMarquardt):
    """Levenberg-Marquardt for a unitary target, with the Jacobian in the moving frame."""

    kind, reals = fragments.FRAME, 1

    def scheme(self, radices: tuple[int, ...], columns: int | None) -> Scheme:
        return Scheme(self.kind, radices, self.shape[-1])

    def new_state(self, problem: Problem) -> Struct:
        numbers, problem.state.has_adjoint = problem.machine.loaded.numbers, True
        return lm.LM.new(
            complete=lm.complete_frame[numbers].address,
            system=self.new_system(problem, numbers if numbers.has_lanes else SINGLE),
            trial=aligned_zeros(self.max_params * numbers.lanes, numbers.real),
        )


class _WithTangents(Solver):
    """A solver whose program gives all the derivatives of the value."""

    kind, plan = fragments.FORWARD, fitting.jacobian_program

    def scheme(self, radices: tuple[int, ...], columns: int | None) -> Scheme:
        return Scheme(self.kind if columns else fragments.FIT_PARTIALS, radices, columns)

    def find_tangents(self, problem: Problem) -> None:
        loaded, tangents = problem.machine.loaded, np.arange(self.max_params) * problem.state.size
        if isinstance(loaded, Executable):  # a plan has rows only for what the value depends on
            tangents = loaded.ports["tangents"].offsets
        point(problem.state, tangents=tangents)


class TangentLM(_WithTangents, _LevenbergMarquardt):
    """Levenberg-Marquardt for any target, with the Jacobian from the value's derivatives."""

    reals = 2

    @property
    def _entries(self) -> int:
        return (self.max_params + SPARE_ROWS) * padded(self.residuals)

    @property
    def extra_bytes(self) -> int:
        return super().extra_bytes + 4 * self._entries

    def new_state(self, problem: Problem) -> Struct:
        self.find_tangents(problem)
        system, complete = self.new_system(problem), lm.complete_tangents[COMPLEX].address
        point(system, jacobian=aligned_zeros(self._entries, np.float32))
        return lm.LM.new(complete=complete, system=system, trial=np.zeros(self.max_params))


class GaussNewton(_WithTangents):
    """Gauss-Newton in double precision, which finishes a descent that has come near."""

    name, descend, max_steps, least_gain, patience = "lm", precise.gauss_newton, 200, 0.1, 20

    def __init__(self, shape: tuple[int, ...], max_params: int) -> None:
        super().__init__(shape, max_params)
        residuals = 2 * math.prod(shape)
        self._length, self._order = max_params + residuals, min(max_params, residuals)

    @property
    def extra_bytes(self) -> int:
        return 8 * self._length * (self._order + 2) + 8 * _LAPACK_BLOCK * self._order

    def extra_flops(self, rows: int) -> int:
        """The flops that kernels would do in LAPACK's time. Thin shapes wait for memory."""
        waiting = 1000 if self._order == self.max_params else 4000
        return self._length * self._order * (8 * self._order + waiting)

    def new_state(self, problem: Problem) -> Struct:
        self.find_tangents(problem)
        numbers, work = np.zeros(precise.NUM_NUMBERS, np.int64), _LAPACK_BLOCK * (self._order + 1)
        numbers[[precise.TRANSPOSE, precise.ONE, precise.WORK_SIZE]] = ord("N"), 1, work
        return precise.GAUSS_NEWTON.new(
            gels=routine("dgels", "lapack"),
            numbers=numbers,
            matrix=np.empty(self._length * self._order),
            vector=np.empty(self._length),
            work=np.empty(work),
            trial=np.empty(self.max_params),
        )


class LimitedMemoryBFGS(Solver):
    name, descend, max_steps, least_gain, patience = "lbfgs", lbfgs.lbfgs, 10_000, 5e-4, 10
    kind, plan = fragments.REVERSE, fitting.gradient_program

    @property
    def extra_bytes(self) -> int:
        return 16 * lbfgs.MEMORY * self.max_params

    def extra_flops(self, rows: int) -> int:
        return 8 * lbfgs.MEMORY * rows

    def new_state(self, problem: Problem) -> Struct:
        count, memory = self.max_params, lbfgs.MEMORY
        sizes = {"trial": count, "gradient": count, "pseudo_gradient": count, "direction": count}
        sizes |= {"moves": memory * count, "changes": memory * count}
        sizes |= {"curvatures": memory, "weights": memory}
        return lbfgs.LBFGS.new(**{name: np.zeros(size) for name, size in sizes.items()})


class Sweep(Solver):
    name, descend, max_steps, least_gain, patience = "sweep", sweep.sweep, 10_000, 1e-3, 3
    kind, plan = fragments.SWEEP, fitting.sweep_program

    @property
    def extra_bytes(self) -> int:
        return 32 * self.max_params

    def extra_flops(self, rows: int) -> int:
        return 3000 * rows

    def new_state(self, problem: Problem) -> Struct:
        names = "trial", "swept", "saved", "slopes", "curvatures"
        return sweep.SWEEP.new(**{name: np.zeros(self.max_params) for name in names})

    def prepare(self, problem: Problem, state: Struct, graph: Graph) -> None:
        """Make the linear system large enough for the parameters of any one factor."""
        structure = graph.source
        assert isinstance(structure, Structure)
        most = max([1, *map(_most_parameters.__getitem__, structure.placements)])
        if "system" not in state.held or most > state.held["system"].columns:
            point(state, system=least_squares.new_system(problem.machine.state, most, most))
        state.has_shared = shares_within_gates(structure)
        if state.has_shared:
            reads = np.bincount(_reads(structure.chain().factors), minlength=graph.num_params)
            point(state, is_shared=ints(reads > 1))


def shares_within_gates(structure: Structure) -> bool:
    """Whether two factors of some gate read one parameter."""
    return any(map(_shares.__getitem__, structure.placements))


def _reads(factors: Iterable[Factor]) -> list[int]:
    return [parameter for factor in factors for parameter in parameters_of(factor.arguments)]


_shares = Cache(lambda key: len(read := _reads(Placement(*key).factors)) > len(set(read)))
_most_parameters = Cache(
    lambda key: max([0, *[len(parameters_of(f.arguments)) for f in Placement(*key).factors]])
)
