"""All the small cones of a circuit in one program, which a compiled loop runs over a batch."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.compiler.means import Reading, means_program
from tnvm.expr.codegen import serves_lanes
from tnvm.runtime.free_list import FreeList
from tnvm.runtime.pool import parallel_for
from tnvm.support.checks import COMPLEX128, Array
from tnvm.vm.executable import Executable
from tnvm.vm.interpreter import planes_at, run
from tnvm.vm.jit import REALS, entry
from tnvm.vm.machine import Machine
from tnvm.vm.numbers import COMPLEX, SINGLE, Numbers, least
from tnvm.vm.pointers import (
    DOUBLES,
    INT,
    VOID,
    Pointer,
    Struct,
    StructType,
    aligned_zeros,
    cast,
    shift,
)
from tnvm.vm.transfer import WORK_FOR_A_THREAD, WORK_IN_A_CALL, to_lanes
from tnvm.vm.words import MACHINE

_LEAST_IN_LANES, _MOST_BYTES_IN_LANES = 8, 1 << 25  # points; of the arena

MEANS = StructType(
    "Means",
    machine=MACHINE,
    lanes=INT,
    points=DOUBLES,  # room for x
    count=INT,  # of observables
    means=INT,  # ports
    weights=INT,
    gradient=INT,
)


class Joint:
    """Evaluates all the small light cones together."""

    def __init__(
        self,
        readings: Sequence[Reading],
        count: int,
        num_params: int,
        dtype: np.dtype[Any],
        threads: int,
    ) -> None:
        plan = functools.partial(means_program, readings, count, num_params, dtype)
        tensors = {factor.tensor for chain, _ in readings for factor in chain.factors}
        self._suits_lanes = dtype == COMPLEX128 and all(map(serves_lanes, tensors))
        self._program, self._threads = functools.cache(plan), threads
        self._runners: dict[tuple[bool, bool], _Runner] = {}

    def add(self, x: Array, weights: Array, means: Array, gradients: Array) -> None:
        key = weights.shape[1] > 0, self._suits_lanes and len(x) >= _LEAST_IN_LANES
        runner = self._runners.get(key) or self._runner(*key)
        if len(x) == 1:
            return runner.run((x, weights, means, gradients), 0, 1)
        work = runner.work * (weights.shape[1] or 1)
        step = max(WORK_IN_A_CALL // work, 1) * runner.lanes * self._threads
        for start in range(0, len(x), step):
            chunk = [array[start : start + step] for array in (x, weights, means, gradients)]
            threads = min(self._threads, len(chunk[0]) * work // (runner.lanes * WORK_FOR_A_THREAD))
            parallel_for(functools.partial(runner.run, chunk), len(chunk[0]), threads)

    def _runner(self, has_reverse: bool, wants_lanes: bool) -> "_Runner":
        program = self._program(has_reverse)
        is_small = program.memory * Numbers(program.dtype, True).lanes <= _MOST_BYTES_IN_LANES
        runner = _Runner(Executable(program, has_lanes=wants_lanes and is_small))
        return self._runners.setdefault((has_reverse, wants_lanes), runner)


class _Runner:
    def __init__(self, code: Executable) -> None:
        self.work, self.lanes, count = code.work, code.numbers.lanes, code.ports["means"].shape[0]
        self._evaluate = _evaluate[Numbers(code.numbers.dtype)].call

        def make() -> Struct:
            points = aligned_zeros(code.code.num_params * self.lanes, float)
            sizes = {"lanes": self.lanes, "count": count}
            return MEANS.new(machine=Machine(code).state, points=points, **sizes, **code.places)

        self._states = FreeList(make)

    def run(self, arrays: Sequence[Array], start: int, stop: int) -> None:
        state = self._states.take()
        self._evaluate(state.address, arrays[0], *arrays, arrays[1].shape[1], start, stop)
        self._states.give_back(state)


@entry(
    *(VOID, MEANS, REALS, DOUBLES, DOUBLES, DOUBLES, DOUBLES, INT, INT, INT),
    numbers=(COMPLEX, SINGLE),
    for_python=True,
)
def _evaluate(
    state: Struct,
    like: Pointer,
    x: Pointer,
    weights: Pointer,
    means: Pointer,
    gradients: Pointer,
    rounds: int,
    start: int,
    stop: int,
) -> None:
    """Reverse mode uses up the states, so each row of weights runs both sections.

    `like` is never read. It gives the type of the ports.
    """
    machine, lanes, count = state.machine, state.lanes, state.count
    num_params, found = machine.code.num_params, planes_at(machine, state.means, like)[0]
    given = planes_at(machine, state.weights, like)[0]
    slopes = planes_at(machine, state.gradient, like)[0]
    machine.x = cast(state.points, INT)
    for item in range(start, stop, lanes):
        used = least(lanes, stop - item)
        to_lanes(state.points, shift(x, item * num_params), num_params, lanes, used)
        run(machine, machine.code.value)
        for lane in range(used):
            for k in range(count):
                means[(item + lane) * count + k] += found[k * lanes + lane]
        for turn in range(rounds):
            if turn:
                run(machine, machine.code.value)
            for lane in range(used):
                for k in range(count):
                    given[k * lanes + lane] = weights[((item + lane) * rounds + turn) * count + k]
            run(machine, machine.code.derivative)
            for lane in range(used):
                row = shift(gradients, ((item + lane) * rounds + turn) * num_params)
                for k in range(num_params):
                    row[k] += slopes[k * lanes + lane]
