"""One compiled call for an evaluation or a batch: parameters in, sections run, results out."""

import math
from typing import Any

import numpy as np

from tnvm.support.checks import Array
from tnvm.vm.interpreter import MACHINE, REALS, planes_at, run
from tnvm.vm.jit import (
    ARRAY,
    DOUBLES,
    INT,
    INTS,
    Entry,
    Pointer,
    Struct,
    StructType,
    cast,
    entry,
    inlined,
    shift,
)
from tnvm.vm.kernels.tables import table_of
from tnvm.vm.machine import Executable
from tnvm.vm.simd import (
    add,
    lanes,
    load,
    load_interleaved,
    scale,
    store,
    store_interleaved,
    total,
    zero,
)

OK, BAD_PARAMETER, BAD_RESULT = range(3)

CALL = StructType(
    "Call",
    machine=MACHINE,
    num_params=INT,
    forward=INT,  # a section
    reverse=INT,  # a section, or 0. With one, the first array is its input and not a result.
    first=INTS,  # the port of each array: a number of rows, their size, and the offset of each
    second=INTS,
)


def port_table(executable: Executable, name: str | None) -> Array:
    if name is None:
        return np.zeros(2, np.int64)
    port = executable.program.ports[name]
    start = executable.offset_of(name)
    rows = [start] if port.rows is None else np.where(port.rows < 0, -1, port.rows + start).ravel()
    return table_of([len(rows), math.prod(port.shape)], rows)


def _evaluator(reals: Any) -> Entry:
    @entry(INT(INT, ARRAY, ARRAY, ARRAY, INT, INT), variant=str(reals))
    def evaluate(address: int, x: Any, first: Any, second: Any, start: int, stop: int) -> int:
        job = cast(address, CALL)
        machine = job.machine
        for item in range(start, stop):
            machine.x = shift(cast(x, DOUBLES), item * job.num_params)
            if not all_finite(machine.x, job.num_params):
                return BAD_PARAMETER
            run(machine, job.forward)
            array = shift(cast(first, reals), 2 * item * job.first[0] * job.first[1])
            if job.reverse:
                _import(planes_at(machine, job.first[2], reals), array, job.first[1])
                run(machine, job.reverse)
            elif not _export(machine, job.first, array, reals):
                return BAD_RESULT
            array = shift(cast(second, reals), 2 * item * job.second[0] * job.second[1])
            if not _export(machine, job.second, array, reals):
                return BAD_RESULT
        return OK

    return evaluate


@inlined
def all_finite(values: Any, count: int) -> bool:
    residue = zero(values)
    for j in range(0, count, lanes(values)):
        residue = add(residue, scale(load(values, j, count - j), 0))  # NaN unless all are finite
    return total(residue) == 0


@inlined
def _import(planes: Any, array: Pointer, size: int) -> None:
    for j in range(0, size, lanes(array)):
        store(planes, j, load_interleaved(array, j, size - j), size - j, False)


@inlined
def _export(machine: Struct, port: Pointer, array: Pointer, reals: Any) -> bool:
    """Copy a port to an array of complex numbers, and tell whether they are all finite."""
    size, arena = port[1], planes_at(machine, 0, reals)
    residue = zero(arena)
    for row in range(port[0]):
        offset = port[2 + row]
        for j in range(0, size, lanes(array)):
            value = load(arena, offset + j, size - j) if offset >= 0 else zero(arena)
            residue = add(residue, scale(value, 0))
            store_interleaved(array, row * size + j, value, size - j)
    real, imag = total(residue)
    return real + imag == 0


EVALUATORS = {dtype: _evaluator(reals) for dtype, reals in REALS.items()}
