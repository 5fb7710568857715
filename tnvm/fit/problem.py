"""The cost, defined once, in compiled code, for any program that compares a value with a target.

With overlaps o_k = <T, K_k> and the unit vector c = o / |o|, the cost 1 - |o| / <T, T> equals
sum |K_k - c_k T|^2 / 2<T, T>. That form is used, since it has no floor at 1e-16.
"""

import math

import numpy as np

from tnvm.support.checks import Array
from tnvm.vm.executable import Loaded
from tnvm.vm.interpreter import planes_at, run
from tnvm.vm.jit import REALS, entry, inlined
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.machine import Machine
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, SINGLE_LANES, if_negative, number, sqrt
from tnvm.vm.pointers import (
    DOUBLE,
    DOUBLES,
    INT,
    INTS,
    VOID,
    Planes,
    Pointer,
    Struct,
    StructType,
    aligned_zeros,
    call,
    cast,
    shift,
)
from tnvm.vm.simd import broadcast, conjugate, fma, load, scale, store, total, width, zero
from tnvm.vm.words import MACHINE

# What an evaluation leaves, as numbers of the machine's kind: the cost, |o|, and then the real and
# imaginary parts of each branch's overlap.
COST, MAGNITUDE, OVERLAPS = range(3)
ORTHOGONAL = 1e-15  # below this |o|, any unit vector is nearest
_LEAST_COST = 2e-16  # of a cost that is a difference from 1
_NUMBERS = COMPLEX, COMPLEX_LANES, SINGLE_LANES

PROBLEM = StructType(
    "Problem",
    machine=MACHINE,
    measure=INT,  # the code below
    value=INT,  # ports, as offsets in the arena
    inputs=INT,
    target=INT,
    residual=INT,
    stack=INT,  # that of the derivatives
    tangents=INTS,  # where each parameter's is in a stack of the value's, or -1 for zeros
    branches=INT,
    size=INT,  # of the target, and of each branch
    num_inputs=INT,  # the entries of that port, if there is one
    has_adjoint=INT,  # whether it takes the target's adjoint, so that the value should come to I
    with_jacobian=INT,  # if so, `measure` may get the value from the Jacobian's section
    norm=DOUBLE,  # <T, T>
    measures=INT,
    align=INT,  # for a target with some freedom: code, and what it works on
    flatten=INT,
    alignment=INT,
    is_limited=INT,  # whether the rest is set
    low=DOUBLES,
    high=DOUBLES,
    forces=DOUBLES,
)


class Problem:
    """One thread's machine, with a target loaded."""

    def __init__(self, loaded: Loaded) -> None:
        shape, places, numbers = loaded.ports["value"].shape, loaded.places, loaded.numbers
        branches, self.machine = math.prod(shape[:-2]), Machine(loaded)
        self.measures = aligned_zeros((OVERLAPS + 2 * branches) * numbers.lanes, numbers.real)
        self.overlaps = self.measures[OVERLAPS:].view(numbers.dtype)  # without lanes, each branch's
        self._measure, address = measure[numbers]
        stacks = (places[name] for name in ("gradient", "jacobian", "tangents") if name in places)
        self.state = PROBLEM.new(
            machine=self.machine.state,
            measure=address,
            value=places["value"],
            inputs=places.get("inputs", 0),
            target=places["target"],
            residual=places["cotangent"],
            stack=next(stacks, 0),
            branches=branches,
            size=math.prod(shape[-2:]),
            num_inputs=math.prod(loaded.ports["inputs"].shape) if "inputs" in places else 0,
            norm=shape[-1],
            measures=self.measures,
        )

    def load(self, inputs: Array | None, outputs: Array) -> None:
        arrays = as_operands(inputs, outputs)
        _load[self.machine.loaded.numbers].call(self.state.address, *arrays, self.measures)

    def compare_density_matrices(self) -> None:
        """From now on. Such a program serves no other kind of target."""
        self._measure, self.state.measure = measure_mixed[COMPLEX]

    def cost(self, x: Array) -> float:
        """The cost at a checked `x`, or NaN."""
        self._measure(self.state.address, x)
        return self.measures.item(COST)


def as_operands(inputs: Array | None, outputs: Array) -> tuple[Array, Array]:
    """A target's arrays as `load_target` reads them."""
    outputs = np.ascontiguousarray(outputs, complex)
    return outputs if inputs is None else np.ascontiguousarray(inputs, complex), outputs


@entry(VOID, PROBLEM, DOUBLES, DOUBLES, REALS, numbers=_NUMBERS, for_python=True)
def _load(problem: Struct, inputs: Pointer, outputs: Pointer, like: Pointer) -> None:
    run(problem.machine, problem.machine.code.constant)
    load_target(problem, inputs, outputs, like)


@inlined
def load_target(problem: Struct, inputs: Pointer, outputs: Pointer, like: Pointer) -> None:
    """Put a target's arrays in their ports. `like` is any pointer of the machine's kind."""
    if problem.has_adjoint:
        write_adjoint(port(problem, problem.inputs, like), 1, outputs, int(problem.norm))
    else:
        _write(port(problem, problem.inputs, like), inputs, problem.num_inputs)
        _write(port(problem, problem.target, like), outputs, problem.size)


@inlined
def _write(planes: Planes, array: Pointer, size: int) -> None:
    for k in range(size):
        planes[0][k], planes[1][k] = array[2 * k], array[2 * k + 1]


@inlined
def write_adjoint(planes: Planes, spacing: int, matrix: Pointer, side: int) -> None:
    for i in range(side):
        for j in range(side):
            to, at = (i * side + j) * spacing, 2 * (j * side + i)
            planes[0][to], planes[1][to] = matrix[at], -matrix[at + 1]


@entry(VOID, PROBLEM, REALS, numbers=_NUMBERS, for_python=True)
def measure(problem: Struct, x: Pointer) -> None:
    """Run the value at `x`, and fill the measures and the residual."""
    machine, size, measures = problem.machine, problem.size, cast(problem.measures, x)
    machine.x = cast(x, INT)
    run(machine, machine.code.derivative if problem.with_jacobian else machine.code.value)
    if problem.align:
        call(problem.align, problem, x)
    value, target = port(problem, problem.value, x), port(problem, problem.target, x)
    residual, overlaps = port(problem, problem.residual, x), shift(measures, OVERLAPS)
    square = number(x, 0.0)
    for k in range(problem.branches):
        real, imag = inner_product(shift(value, k * size), target, size)
        overlaps[2 * k], overlaps[2 * k + 1] = real, imag
        square += real * real + imag * imag
    excess = sqrt(square) - ORTHOGONAL
    magnitude = if_negative(excess, ORTHOGONAL, sqrt(square))
    for k in range(2 * problem.branches):
        overlaps[k] = if_negative(excess, ORTHOGONAL if k == 0 else 0.0, overlaps[k])
    sums, share = zero(value), -1.0 / magnitude
    for k in range(problem.branches):
        weight = broadcast(value, overlaps[2 * k] * share, overlaps[2 * k + 1] * share)
        for j in range(0, size, width(x)):
            gap = fma(weight, load(target, j, size - j), load(value, k * size + j, size - j))
            store(residual, k * size + j, gap, size - j, False)
            sums = fma(gap, conjugate(gap), sums)
    measures[COST], measures[MAGNITUDE] = total(sums)[0] / (2.0 * problem.norm), magnitude


@entry(VOID, PROBLEM, REALS, for_python=True)
def measure_mixed(problem: Struct, x: Pointer) -> None:
    """As `measure`, for density matrices: the overlap of value and target is then |o|^2."""
    machine, size, measures = problem.machine, problem.size, cast(problem.measures, x)
    machine.x = cast(x, INT)
    run(machine, machine.code.value)
    target, residual = port(problem, problem.target, x), port(problem, problem.residual, x)
    share = inner_product(port(problem, problem.value, x), target, size)[0] / problem.norm
    root = sqrt(if_negative(share - ORTHOGONAL**2, ORTHOGONAL**2, share))
    for j in range(0, size, width(x)):
        store(residual, j, scale(load(target, j, size - j), -0.5 / root), size - j, False)
    measures[COST] = if_negative(1 - root - _LEAST_COST, _LEAST_COST, 1 - root)
    measures[MAGNITUDE] = root * problem.norm


@inlined
def port(problem: Struct, offset: int, x: Pointer) -> Planes:
    return planes_at(problem.machine, offset, x)


@inlined
def cost_at(problem: Struct, x: Pointer) -> float:
    call(problem.measure, problem, x)
    return cast(problem.measures, x)[COST]


@inlined
def cost_and_frame_at(problem: Struct, x: Pointer, is_wanted: bool) -> float:
    """The cost. If wanted, the same pass fills the Jacobian in the moving frame."""
    problem.with_jacobian = is_wanted
    cost = cost_at(problem, x)
    problem.with_jacobian = False
    return cost


@inlined
def gradient_here(problem: Struct, x: Pointer) -> Pointer:
    """Just after `cost_at`: the gradient of the cost, times <T, T>."""
    run(problem.machine, problem.machine.code.derivative)
    return port(problem, problem.stack, x)[0]


@inlined
def confine(problem: Struct, x: Pointer) -> None:
    for k in range(problem.machine.code.num_params if problem.is_limited else 0):
        x[k] = confined(problem, k, x[k])


@inlined
def confined(problem: Struct, parameter: int, value: float) -> float:
    low, high = problem.low[parameter], problem.high[parameter]
    return low if value < low else high if value > high else value


@inlined
def is_held(problem: Struct, parameter: int, value: float, push: float) -> bool:
    """Whether a bound keeps a parameter from moving in the direction of `push`."""
    is_low, is_high = value <= problem.low[parameter], value >= problem.high[parameter]
    return (is_low and push <= 0) or (is_high and push >= 0)
