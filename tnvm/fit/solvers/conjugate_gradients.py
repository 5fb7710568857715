"""The damped least-squares step by conjugate gradients (CGLS), with no Gram matrix.

Far from a solution the damping is large and a rough step serves, so a few products with the
Jacobian replace the factorisation: an inexact Levenberg-Marquardt method (Wright and Holt, 1985).
"""

from tnvm.compiler.fragments import LINE
from tnvm.fit.solvers.descent import add_multiple, clear, copy, dot
from tnvm.fit.solvers.least_squares import SYSTEM, TILE, dots
from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import FLOAT_LANES
from tnvm.vm.pointers import FLOATS, INT, Pointer, Struct, cast, shift
from tnvm.vm.simd import add_products, load_rows, splat, store, width, zero, zeros

LEAST_ORDER = 24  # of a system that they solve sooner
_ACCURACY = 0.07  # the share of the gradient that a step may leave
_ORDER_FOR_AN_ITERATION = 3  # a factorisation costs about as much as order / 3 of them
_VECTORS = min(64 // FLOAT_LANES, 8)  # of sums, in a product with the transposed Jacobian


@entry(INT, SYSTEM, FLOATS)
def solve_roughly(system: Struct, damping: Pointer) -> int:
    """Fill `system.step`, always downhill. False if a factorisation would have been quicker."""
    step, residual = cast(system.step, damping), cast(system.work, damping)
    count = (system.rows + width(step) - 1) & -width(step)  # whole vectors are the quicker
    direction, product = shift(residual, count + LINE), shift(residual, 2 * (count + LINE))
    image, jacobian = shift(product, count + LINE), cast(system.jacobian, damping)
    _times_jacobian(residual, system, shift(jacobian, system.rows * system.pitch))
    copy(direction, residual, count)
    clear(step, count)
    square = dot(residual, residual, count)
    enough = _ACCURACY * _ACCURACY * square
    for _ in range(system.order // _ORDER_FOR_AN_ITERATION):
        if system.machine.halted or not square > enough:
            return True
        _times_transpose(image, system, direction)
        _times_jacobian(product, system, image)
        add_multiple(product, damping[0], direction, count)
        length = square / dot(direction, product, count)
        add_multiple(step, length, direction, count)
        add_multiple(residual, -length, product, count)
        before, square = square, dot(residual, residual, count)
        add_multiple(direction, square / before - 1, direction, count)
        add_multiple(direction, 1.0, residual, count)
    return False


@inlined
def _times_jacobian(out: Pointer, system: Struct, vector: Pointer) -> None:
    columns = (system.columns + width(out) - 1) & -width(out)  # rows are padded with zeros
    for first in range(0, system.rows, TILE):
        rows = shift(cast(system.jacobian, out), first * system.pitch)
        dots(shift(out, first), rows, system.pitch, vector, 0, columns)
    store(out, system.rows, zero(out), width(out), False)


@inlined
def _times_transpose(out: Pointer, system: Struct, vector: Pointer) -> None:
    jacobian, pitch, wide = cast(system.jacobian, out), system.pitch, width(out)
    for j in range(0, system.columns, _VECTORS * wide):
        sums = zeros(out, _VECTORS)
        for i in range(system.rows):
            part = load_rows(jacobian, i * pitch + j, wide, _VECTORS, wide)
            sums = add_products(sums, (splat(vector, i),), part)
        for k in range(_VECTORS):
            store(out, j + k * wide, sums[k], wide, False)
