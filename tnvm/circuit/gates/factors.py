"""What gate algebra does to one factor of a gate."""

import math
from collections.abc import Mapping

import numpy as np

from tnvm.bytecode.arguments import parameters_of
from tnvm.compiler.graph import Factor
from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import Constant, Symbolic
from tnvm.support.checks import Array, as_array

EXCHANGE = Constant([[0, 1], [1, 0]])  # of two levels
_LARGEST_POWERED = 1024  # the side of a matrix; Schur's form of it takes seconds
_MULTIPLIED_OUT = 64  # whole powers up to this are products, which keep zeros and ones exact


def trimmed(factor: Factor) -> tuple[Factor, ...]:
    """A factor without the levels on which it is the identity; none if that is all of them."""
    tensor = factor.tensor
    support = tensor.support()
    is_idle = tensor.ones().diagonal() & (support.sum(axis=0) + support.sum(axis=1) == 2)
    if is_idle.all() or not is_idle.any():
        return () if is_idle.all() else (factor,)
    active, levels = np.flatnonzero(~is_idle), np.array(factor.levels or range(len(is_idle)))
    tensor = tensor.take(np.ix_(active, active))
    return (factor._replace(tensor=tensor, levels=tuple(levels[active].tolist())),)


def bound(
    factor: Factor, values: Mapping[int, float], places: Mapping[int, int]
) -> tuple[Factor, ...]:
    """The factor with `values` bound, and its other parameters renumbered by `places`."""
    tensor, read = factor.tensor, [k for a in factor.arguments for k in parameters_of([a])]
    arguments = tuple([places[k] for k in read if k in places])
    if len(arguments) == len(read):
        return (factor._replace(arguments=arguments),)
    assert isinstance(tensor, Symbolic)
    if arguments:
        from tnvm.expr import symbolic

        tensor = symbolic.with_values(tensor, [values.get(k) for k in read])
    else:
        tensor = Constant(as_array(tensor.evaluate([values[k] for k in read]), "the bound matrix"))
    return trimmed(factor._replace(tensor=tensor, arguments=arguments))


def principal_power(unitary: Array, exponent: float) -> Array:
    """A power of a unitary, with each eigenvalue's angle taken in (-pi, pi]."""
    if exponent.is_integer() and abs(exponent) <= _MULTIPLIED_OUT:
        base = unitary if exponent > 0 else unitary.conj().T
        return np.linalg.matrix_power(base, abs(int(exponent)))
    from scipy.linalg import schur

    diagonal, basis = schur(unitary, "complex")
    angles = np.angle(diagonal.diagonal())
    angles[angles < 1e-12 - math.pi] += 2 * math.pi  # rounding puts -1 on either side of the cut
    return np.asarray(basis * np.exp(1j * exponent * angles) @ basis.conj().T)


def check_powered_size(side: int) -> None:
    if side > _LARGEST_POWERED:
        raise InvalidValueError(
            f"a fractional power needs the gate as one matrix, and its side is above the limit of "
            f"{_LARGEST_POWERED:,}; take the power first, and then add controls or other wires"
        )


def digits_of(level: int, radices: Mapping[int, int]) -> dict[int, int]:
    """The level of each of these wires in their joint index, the last wire first."""
    digits = {}
    for wire, radix in reversed([*radices.items()]):
        level, digits[wire] = divmod(level, radix)
    return digits
