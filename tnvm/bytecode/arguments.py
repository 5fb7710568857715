"""How a write function's arguments follow from the parameters."""

from collections.abc import Sequence
from typing import NamedTuple


class Affine(NamedTuple):
    """`constant + sum(slope * x[index] for index, slope in terms)`; with no terms, it is fixed."""

    constant: float
    terms: tuple[tuple[int, float], ...] = ()


Argument = int | Affine  # an int is the index of a parameter, passed as it is


def as_affine(argument: Argument) -> Affine:
    return argument if isinstance(argument, Affine) else Affine(0.0, ((argument, 1.0),))


def parameters_of(arguments: Sequence[Argument]) -> tuple[int, ...]:
    """The distinct parameters that some arguments read, in order of appearance."""
    indices: dict[int, None] = {}
    for argument in arguments:
        if isinstance(argument, Affine):
            indices.update((index, None) for index, _ in argument.terms)
        else:
            indices[argument] = None
    return tuple(indices)


def describe(argument: Argument) -> str:
    constant, terms = as_affine(argument)
    parts = [f"x{index}" if slope == 1 else f"{slope:g}*x{index}" for index, slope in terms]
    return " + ".join(parts + [f"{constant:g}"] * (constant != 0 or not parts))
