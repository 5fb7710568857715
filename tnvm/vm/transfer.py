"""One compiled call for an evaluation or a batch: parameters in, sections run, results out."""

import math
from typing import Any

import numpy as np

from tnvm.vm.executable import Loaded
from tnvm.vm.interpreter import planes_at, run
from tnvm.vm.jit import REALS, entry, inlined
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, SINGLE, least
from tnvm.vm.pointers import DOUBLES, INT, INTS, Planes, Pointer, Struct, StructType, cast, shift
from tnvm.vm.simd import (
    add,
    load,
    load_interleaved,
    scale,
    store,
    store_interleaved,
    total,
    width,
    zero,
)
from tnvm.vm.words import MACHINE

OK, BAD_PARAMETER, BAD_RESULT = range(3)
WORK_FOR_A_THREAD = 4_000_000  # less work than this is done before a thread has woken
WORK_IN_A_CALL = 1 << 30  # so that Ctrl-C gets through during a long batch
LEAST_BATCH_IN_LANES = 32  # points; fewer would not repay linking the code again

PORT = StructType("Port", start=INT, count=INT, size=INT, offsets=INTS)  # of rows; -1 is zeros
CALL = StructType(
    "Call",
    machine=MACHINE,
    first=PORT,  # those of the two arrays
    second=PORT,
    is_reverse=INT,  # if so, the first array goes in, before the second section runs
    points=INT,  # with lanes: room for x
)


def port_table(loaded: Loaded, name: str | None) -> Struct:
    if name is None:
        return PORT.new()
    port = loaded.ports[name]
    offsets = np.ascontiguousarray(port.offsets)
    start, size = loaded.places[name], math.prod(port.shape)
    return PORT.new(start=start, count=len(offsets), size=size, offsets=offsets)


@entry(INT, CALL, DOUBLES, REALS, REALS, INT, INT, numbers=(COMPLEX, SINGLE), for_python=True)
def evaluate(
    job: Struct, x: Pointer, first: Pointer, second: Pointer, start: int, stop: int
) -> int:
    machine, code = job.machine, job.machine.code
    for item in range(start, stop):
        point = shift(x, item * code.num_params)
        if not all_finite(point, code.num_params):
            return BAD_PARAMETER
        machine.x = cast(point, INT)
        run(machine, code.value)
        array = shift(first, 2 * item * job.first.count * job.first.size)
        if job.is_reverse:
            _import(planes_at(machine, job.first.start, array), array, job.first.size)
        elif not _export(machine, job.first, array):
            return BAD_RESULT
        if job.second.count:
            run(machine, code.derivative)
            array = shift(second, 2 * item * job.second.count * job.second.size)
            if not _export(machine, job.second, array):
                return BAD_RESULT
    return OK


@entry(INT, CALL, DOUBLES, DOUBLES, REALS, INT, INT, numbers=(COMPLEX_LANES,), for_python=True)
def evaluate_in_lanes(
    job: Struct, x: Pointer, values: Pointer, _: Pointer, start: int, stop: int
) -> int:
    """`evaluate` for the value alone, with a point in each lane."""
    machine, count, size, lanes = job.machine, job.machine.code.num_params, job.first.size, width(x)
    if not all_finite(shift(x, start * count), (stop - start) * count):
        return BAD_PARAMETER
    machine.x, (real, imag) = job.points, planes_at(machine, job.first.start, x)
    for item in range(start, stop, lanes):
        used, array = least(lanes, stop - item), shift(values, 2 * item * size)
        to_lanes(cast(job.points, DOUBLES), shift(x, item * count), count, lanes, used)
        run(machine, machine.code.value)
        for lane in range(used):
            for k in range(size):
                at = 2 * (lane * size + k)
                array[at], array[at + 1] = real[k * lanes + lane], imag[k * lanes + lane]
        if not all_finite(array, 2 * used * size):
            return BAD_RESULT
    return OK


@inlined
def to_lanes(bundles: Pointer, points: Pointer, count: int, lanes: int, used: int) -> None:
    """Put each of some points of `count` numbers in a lane. Other lanes keep what they held."""
    for lane in range(used):
        for k in range(count):
            bundles[k * lanes + lane] = points[lane * count + k]


@inlined
def all_finite(values: Any, count: int) -> bool:
    residue = zero(values)
    for j in range(0, count, width(values)):
        residue = add(residue, scale(load(values, j, count - j), 0))  # NaN unless all are finite
    return total(residue) == 0


@inlined
def _import(planes: Planes, array: Pointer, size: int) -> None:
    for j in range(0, size, width(array)):
        store(planes, j, load_interleaved(array, j, size - j), size - j, False)


@inlined
def _export(machine: Struct, port: Struct, array: Pointer) -> bool:
    """Copy a port to an array of complex numbers, and tell whether they are all finite."""
    size, rows = port.size, planes_at(machine, port.start, array)
    residue = zero(rows)
    for row in range(port.count):
        offset = port.offsets[row]
        for j in range(0, size, width(array)):
            value = load(rows, offset + j, size - j) if offset >= 0 else zero(rows)
            residue = add(residue, scale(value, 0))
            store_interleaved(array, row * size + j, value, size - j)
    real, imag = total(residue)
    return real + imag == 0
