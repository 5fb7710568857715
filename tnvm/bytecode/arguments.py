"""How a write function's arguments follow from the parameters."""

from collections.abc import Sequence
from typing import NamedTuple

from tnvm.support.checks import Array


class Affine(NamedTuple):
    """`constant + sum(slope * x[index] for index, slope in terms)`; with no terms, it is fixed."""

    constant: float
    terms: tuple[tuple[int, float], ...] = ()

    @property
    def parameters(self) -> tuple[int, ...]:
        return tuple([index for index, _ in self.terms])

    @property
    def coefficients(self) -> list[float]:
        return [self.constant, *[slope for _, slope in self.terms]]


class Mapped(NamedTuple):
    """An `Affine` in bytecode. Its coefficients are data: the constants from `first` on."""

    first: int
    parameters: tuple[int, ...] = ()

    @property
    def end(self) -> int:
        return self.first + 1 + len(self.parameters)

    def renumbered(self, places: Sequence[int], constants: int = 0) -> "Mapped":
        return Mapped(constants + self.first, tuple([places[k] for k in self.parameters]))


class Point(NamedTuple):
    """The numbers that arguments are made from."""

    x: Array
    constants: Array


Argument = int | Affine | Mapped  # an int is the index of a parameter, passed as it is


def as_affine(argument: Argument, constants: Sequence[float] | Array = ()) -> Affine:
    if isinstance(argument, Mapped):
        constant, *slopes = constants[argument.first : argument.end]
        return Affine(constant, tuple(zip(argument.parameters, slopes, strict=True)))
    return argument if isinstance(argument, Affine) else Affine(0.0, ((argument, 1.0),))


def parameters_of(arguments: Sequence[Argument]) -> tuple[int, ...]:
    """The distinct parameters that some arguments read, in order of appearance."""
    indices: dict[int, None] = {}
    for argument in arguments:
        if isinstance(argument, int):
            indices[argument] = None
        else:
            indices.update(dict.fromkeys(argument.parameters))
    return tuple(indices)


def constants_read(arguments: Sequence[Argument]) -> int:
    """One more than the last constant that the arguments read."""
    return max([0, *[argument.end for argument in arguments if isinstance(argument, Mapped)]])


def describe(argument: int | Mapped) -> str:
    if isinstance(argument, int):
        return f"x{argument}"
    terms = enumerate(argument.parameters, argument.first + 1)
    return " + ".join([f"c{argument.first}", *(f"c{slope}*x{index}" for slope, index in terms)])
