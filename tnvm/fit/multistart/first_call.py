"""A fit in one compiled call: the target's check, linking, the first starts, and the result.

Nearly every small fit ends there. `driver.Multistart` goes on with one that does not.
"""

from tnvm.fit.multistart.restarts import BOTH, FIRST_PACKED, MULTISTART, reset, write_record
from tnvm.fit.problem import load_target
from tnvm.fit.solvers.descent import DESCENT
from tnvm.fit.targets import is_unitary
from tnvm.vm.interpreter import run
from tnvm.vm.jit import entry, inlined
from tnvm.vm.link import LINKED, LINKER
from tnvm.vm.numbers import least
from tnvm.vm.pointers import (
    DOUBLE,
    DOUBLES,
    INT,
    INTS,
    PACKED_INTS,
    Pointer,
    Struct,
    StructType,
    ask,
    cast,
)

FIRST_CALL = StructType(
    "FirstCall",
    multistart=MULTISTART,
    descent=DESCENT,
    linker=LINKER,
    link=INT,  # its code
    extra_flops=INT,  # the solver's
    max_steps=INT,
    least_gain=DOUBLE,
    record=DOUBLES,
    used=INT,  # words of the descent's log
)
IS_CHECKED, IS_LINKED = 32, 64  # flags, beside those of `reset`
UNFINISHED, REFUSED = 0, -1


@entry(
    *(INT, FIRST_CALL, PACKED_INTS, INT, INT, DOUBLES, DOUBLES, INT, INT, DOUBLE, INT, INT),
    for_python=True,
)
def fit(
    call: Struct,
    gates: Pointer,
    num_gates: int,
    num_params: int,
    inputs: Pointer,
    outputs: Pointer,
    seed: int,
    starts: int,
    tol: float,
    flops: int,
    flags: int,
) -> int:
    """Returns the length of a success's record, or UNFINISHED.

    It has REFUSED if the target is not unitary, or if the gates need Python to link them. Where
    Python has done so, it gives the `flops` of a step in place of the `gates`.
    """
    shared, descent, problem = call.multistart, call.descent, call.descent.problem
    if not (flags & IS_CHECKED or is_unitary(outputs, int(problem.norm))):
        return REFUSED
    if not flags & IS_LINKED:
        has_terms = problem.is_limited or problem.align  # those of an earlier fit
        if has_terms or not _has_linked(call, gates, num_gates, num_params):
            return REFUSED
        flops = call.linker.work + call.extra_flops
        descent.tol, descent.least_gain = tol, call.least_gain
        descent.max_steps, descent.is_capped = call.max_steps, False
    run(problem.machine, problem.machine.code.constant)
    load_target(problem, inputs, outputs, outputs)
    reset(shared, descent, seed, tol, starts, flops, flags)
    stop = least(starts, FIRST_PACKED if num_params else 1) if shared.budget else 0
    call.used = ask(shared.advance, shared, descent, 0, BOTH, 0, stop, shared.budget)
    if shared.best_cost > shared.enough:
        return UNFINISHED
    return write_record(call.record, shared, problem, descent.costs, call.used)


@inlined
def _has_linked(call: Struct, gates: Pointer, num_gates: int, num_params: int) -> bool:
    """Link gates that each have parameters of their own."""
    linker, code = call.linker, call.linker.code
    linker.fragments, linker.num_gates = cast(gates, INTS), num_gates
    code.parameters, code.num_params = linker.in_order, num_params
    linker.num_parameters, linker.num_constants = num_params, 0
    return ask(call.link, linker) == LINKED
