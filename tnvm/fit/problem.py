"""The cost and its gradient, in compiled code, for any of the programs in `compiler.fitting`.

With overlaps o_k = <T, K_k> and the unit vector c = o / |o|, the cost 1 - |o| / <T, T> equals
sum |K_k - c_k T|^2 / 2<T, T>. That form is used, since it has no floor at 1e-16.
"""

import math
from typing import Any

import numpy as np

from tnvm.support.checks import Array
from tnvm.vm.interpreter import MACHINE, planes_at, run
from tnvm.vm.jit import (
    ARRAY,
    DOUBLE,
    DOUBLES,
    INT,
    Planes,
    Pointer,
    Struct,
    StructType,
    cast,
    compiled,
    entry,
    inlined,
    shift,
)
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.machine import Executable, Machine
from tnvm.vm.simd import broadcast, conjugate, fma, lanes, load, store, total, zero

PROBLEM = StructType(
    "Problem",
    machine=MACHINE,
    num_params=INT,
    forward=INT,  # sections
    reverse=INT,
    value=INT,  # ports, as offsets in the arena
    target=INT,
    residual=INT,
    gradient=INT,
    branches=INT,
    size=INT,  # of the target, and of each branch
    norm=DOUBLE,  # <T, T>
    overlaps=DOUBLES,  # from the latest evaluation: each branch's real and imaginary parts
    magnitude=DOUBLE,  # and |o|
)


class Problem:
    """One thread's machine, with a target loaded."""

    def __init__(self, executable: Executable) -> None:
        ports = executable.program.ports
        shape = ports["value"].shape
        self.machine = Machine(executable)
        self.overlaps = np.zeros(math.prod(shape[:-2]), complex)
        self.state = PROBLEM.new(
            machine=self.machine.state,
            num_params=executable.program.num_params,
            forward=executable.sections["value"],
            reverse=executable.sections.get("reverse", 0),
            value=executable.offset_of("value"),
            target=executable.offset_of("target"),
            residual=executable.offset_of("cotangent"),
            gradient=executable.offset_of("gradient") if "gradient" in ports else 0,
            branches=len(self.overlaps),
            size=math.prod(shape[-2:]),
            norm=shape[-1],
            overlaps=self.overlaps,
        )
        self.ports: dict[str, tuple[Array, ...]] = {
            name: tuple(self.machine.planes(name).reshape(2, *ports[name].shape))
            for name in ("inputs", "target")
            if name in ports
        }
        self._evaluate = _evaluate.native.call

    def load(self, inputs: Array | None, outputs: Array) -> None:
        for name, values in (("target", outputs), ("inputs", inputs)):
            if values is not None:
                real, imag = self.ports[name]
                real[:], imag[:] = values.real, values.imag

    def cost(self, x: Array, gradient: Array | None = None) -> float:
        """The cost at a checked `x`, or NaN. It fills `gradient`, if one is given."""
        return self._evaluate(
            self.state.address, x, x if gradient is None else gradient, gradient is not None
        )


@inlined
def port(problem: Struct, offset: int) -> Planes:
    return planes_at(problem.machine, offset, DOUBLES)


@compiled
def cost_at(problem: Struct, x: Pointer) -> float:
    problem.machine.x = x
    run(problem.machine, problem.forward)
    value, target = port(problem, problem.value), port(problem, problem.target)
    residual, size, overlaps = port(problem, problem.residual), problem.size, problem.overlaps
    square = 0.0
    for k in range(problem.branches):
        real, imag = inner_product(shift(value, k * size), target, size)
        overlaps[2 * k], overlaps[2 * k + 1] = real, imag
        square += real * real + imag * imag
    if square < 1e-200:  # any unit vector is nearest
        overlaps[0], square = 1e-100, 1e-200
    problem.magnitude = math.sqrt(square)
    sums, scale = zero(value), -1 / problem.magnitude
    for k in range(problem.branches):
        weight = broadcast(value, overlaps[2 * k] * scale, overlaps[2 * k + 1] * scale)
        for j in range(0, size, lanes(value)):
            gap = fma(weight, load(target, j, size - j), load(value, k * size + j, size - j))
            store(residual, k * size + j, gap, size - j, False)
            sums = fma(gap, conjugate(gap), sums)
    return total(sums)[0] / (2 * problem.norm)


@inlined
def gradient_here(problem: Struct) -> Pointer:
    """Just after `cost_at`: the gradient of the cost, times <T, T>."""
    run(problem.machine, problem.reverse)
    return port(problem, problem.gradient)[0]


@entry(DOUBLE(INT, ARRAY, ARRAY, INT))
def _evaluate(address: int, x: Any, out: Any, with_gradient: int) -> float:
    problem = cast(address, PROBLEM)
    cost = cost_at(problem, cast(x, DOUBLES))
    if with_gradient:
        gradient, residue = gradient_here(problem), 0.0
        for p in range(problem.num_params):
            cast(out, DOUBLES)[p] = gradient[p] / problem.norm
            residue += gradient[p] * 0.0  # NaN unless all are finite
        cost += residue
    return cost
