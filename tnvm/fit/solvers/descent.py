"""What all solvers share: a local descent is `descend(a Descent)`, in machine code."""

import math

from tnvm.fit.problem import PROBLEM
from tnvm.vm.denormals import flush_denormals, restore_mode
from tnvm.vm.jit import compiled, entry, inlined
from tnvm.vm.pointers import DOUBLE, DOUBLES, INT, Pointer, Struct, StructType, call
from tnvm.vm.simd import broadcast, fma, load, store, total, width, zero

_FIRST_DAMPING = 0.1

DESCENT = StructType(
    "Descent",
    descend=INT,  # the solver's code
    solver=INT,  # the solver's state
    problem=PROBLEM,
    x=DOUBLES,  # the start, and then the best point so far
    cost=DOUBLE,  # at x
    tol=DOUBLE,
    least_gain=DOUBLE,  # the share of the cost that a step must remove, to count as progress
    to_beat=DOUBLE,  # below this cost a descent is promising,
    lenience=DOUBLE,  # and this share of that counts as progress
    patience=INT,  # how many steps in a row may make none
    max_steps=INT,
    is_capped=INT,  # whether one that takes all of them is made again, on a worker thread
    stalled=INT,
    damping=DOUBLE,  # for solvers that have one,
    rejections=INT,  # with the steps in a row that it was too little for
    steps=INT,  # taken so far, or -1 before the first cost is known
    costs=DOUBLES,  # at the start, and after each step
)


@inlined
def begin(descent: Struct) -> None:
    descent.cost, descent.steps, descent.damping = math.inf, -1, _FIRST_DAMPING
    descent.stalled = descent.rejections = 0


@inlined
def descend(descent: Struct) -> None:
    call(descent.descend, descent)


@inlined
def descend_from(descent: Struct, x: Pointer) -> None:
    """A new descent, outside any search."""
    descent.x, mode = x, flush_denormals()
    begin(descent)
    descend(descent)
    restore_mode(mode)


@entry(INT, DESCENT, DOUBLES, for_python=True)
def resume(descent: Struct, x: Pointer) -> int:
    """`descend_from`, for Python. Returns the number of costs recorded."""
    descent.to_beat = 0.0
    descend_from(descent, x)
    return descent.steps + 1


@inlined
def record(descent: Struct, cost: float) -> bool:
    """Note the cost at `descent.x`, and tell whether to go on."""
    if descent.problem.machine.halted:
        return False
    # Near a cost of 1 it is the overlap, 1 - cost, that shows progress.
    room = descent.cost if descent.cost < 1 - cost else 1 - cost
    wanted = descent.least_gain * (descent.lenience if cost < descent.to_beat else 1.0)
    is_slow = descent.steps >= 0 and descent.cost - cost <= wanted * room
    descent.stalled = descent.stalled + 1 if is_slow else 0
    descent.steps += 1
    descent.cost = descent.costs[descent.steps] = cost
    return (
        cost > descent.tol
        and descent.stalled < descent.patience
        and descent.steps < descent.max_steps
    )


@inlined
def copy(destination: Pointer, source: Pointer, count: int) -> None:
    for j in range(0, count, width(source)):
        store(destination, j, load(source, j, count - j), count - j, False)


@inlined
def clear(memory: Pointer, count: int) -> None:
    for j in range(0, count, width(memory)):
        store(memory, j, zero(memory), count - j, False)


@inlined
def dot(a: Pointer, b: Pointer, count: int) -> float:
    sums = zero(a)
    for j in range(0, count, width(a)):
        sums = fma(load(a, j, count - j), load(b, j, count - j), sums)
    return total(sums)


@compiled
def add_multiple(sums: Pointer, factor: float, vector: Pointer, count: int) -> None:
    weight = broadcast(sums, factor, 0.0)
    for j in range(0, count, width(sums)):
        value = fma(weight, load(vector, j, count - j), load(sums, j, count - j))
        store(sums, j, value, count - j, False)
