"""What the compiler takes: a tensor network as plain, hashable values."""

import functools
import itertools
import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from tnvm.bytecode.arguments import Argument, Mapped, as_affine, constants_read, parameters_of
from tnvm.expr.tensor import AnyTensor
from tnvm.expr.waves import takes_angles
from tnvm.support.recent import footprint, recent

T = TypeVar("T")


class Leaf(NamedTuple):
    """A tensor, with an argument for each of its parameters."""

    tensor: AnyTensor
    arguments: tuple[Argument, ...] = ()


class Entries(NamedTuple):
    """A tensor whose entries are a run of parameters; if it is complex, two for each."""

    first: int
    size: int
    is_complex: bool


class Factor(NamedTuple):
    """A matrix on some `levels` of the joint index of `wires`, or on all of them."""

    tensor: AnyTensor
    arguments: tuple[Argument, ...]
    wires: tuple[int, ...]
    levels: tuple[int, ...] | None

    def without_controls(
        self, radices: Sequence[int], among: Sequence[int] | None = None
    ) -> tuple["Factor", dict[int, int]]:
        """Split off the wires on which all of the levels agree, with that level of each."""
        if self.levels is None:
            return self, {}
        rest, levels = list(self.levels), [0] * len(self.levels)
        wires, controls, dim = [], {}, 1
        for wire in reversed(self.wires):
            digits = [level % radices[wire] for level in rest]
            rest = [level // radices[wire] for level in rest]
            if len(set(digits)) == 1 and (among is None or wire in among):
                controls[wire] = digits[0]
            else:
                levels = [level + dim * digit for level, digit in zip(levels, digits, strict=True)]
                wires.append(wire)
                dim *= radices[wire]
        is_whole = len(levels) == dim > 1 and levels == sorted(levels)
        inner = self._replace(wires=tuple(wires[::-1]), levels=None if is_whole else tuple(levels))
        return inner, dict(reversed(controls.items()))


class Chain(NamedTuple):
    """A matrix on wires of these radices: a product of factors, the first applied first."""

    radices: tuple[int, ...]
    factors: tuple[Factor, ...]
    is_unitary: bool = True  # or else reverse mode cannot undo its factors

    @property
    def dim(self) -> int:
        return math.prod(self.radices)


class Conjugate(NamedTuple):
    """A chain's complex conjugate. Through it, reverse mode gives only real gradients."""

    chain: Chain


Operand = Leaf | Entries | Chain | Conjugate
# Operands are numbered from 0, and the result of each pair takes the next number.
Path = tuple[tuple[int, int], ...]


class Contraction(NamedTuple):
    """An einsum. A chain's labels are those of its output wires, then of its input wires."""

    operands: tuple[Operand, ...]
    labels: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]
    extents: tuple[int, ...]  # of each label
    path: Path | None = None  # if it has been chosen
    num_selectors: int = 0  # the last parameters choose a slice, and have no derivatives


class Part:
    """A gate as the compiler sees it: factors with gate-local numbers for arguments and wires.

    `part_of` gives one object for equal parts, so they are hashed and compared by identity.
    """

    __slots__ = ("__weakref__", "factors", "num_arguments", "takes_angles")

    def __init__(self, factors: tuple[Factor, ...], num_arguments: int) -> None:
        self.factors, self.num_arguments = factors, num_arguments
        self.takes_angles = all(map(takes_angles, {f.tensor for f in factors if f.arguments}))

    def __reduce__(self) -> tuple[Any, ...]:
        return part_of, (self.factors, self.num_arguments)

    @property
    def nbytes(self) -> int:
        return footprint(self.factors)

    def placed(self, wires: Sequence[int], arguments: Sequence[Any]) -> Iterator[Factor]:
        for tensor, positions, local_wires, levels in self.factors:
            placed_arguments = tuple([arguments[k] for k in parameters_of(positions)])
            yield Factor(tensor, placed_arguments, tuple([wires[k] for k in local_wires]), levels)


_parts = weakref.WeakValueDictionary[Hashable, Part]()


def part_of(factors: tuple[Factor, ...], num_arguments: int) -> Part:
    return _parts.setdefault((factors, num_arguments), Part(factors, num_arguments))


class Placement(NamedTuple):
    """A part on some wires. Its arguments count its own parameters and constants from 0.

    Without `arguments`, each is a parameter of its own, and a plain pair stands for this tuple.
    """

    part: Part
    wires: tuple[int, ...]
    arguments: tuple[int | Mapped, ...] | None = None

    @property
    def local_arguments(self) -> Sequence[int | Mapped]:
        return range(self.part.num_arguments) if self.arguments is None else self.arguments

    @property
    def num_params(self) -> int:
        return len(parameters_of(self.local_arguments))

    @property
    def num_constants(self) -> int:
        return constants_read(self.arguments or ())

    @property
    def factors(self) -> list[Factor]:
        return [*self.part.placed(self.wires, self.local_arguments)]


class Structure(NamedTuple):
    """A unitary circuit as the linker takes it. Each placement takes its numbers in turn."""

    radices: tuple[int, ...]
    placements: tuple[Any, ...]
    parameters: tuple[int, ...] | None  # their places in x; None is 0, 1, 2...
    constants: tuple[float, ...] = ()

    def chain(self) -> Chain:
        factors: list[Factor] = []
        first = constant = 0
        for placement in itertools.starmap(Placement, self.placements):
            last, end = first + placement.num_params, constant + placement.num_constants
            places = range(first, last) if self.parameters is None else self.parameters[first:last]
            arguments = [
                places[argument]
                if isinstance(argument, int)
                else as_affine(argument.renumbered(places), self.constants[constant:end])
                for argument in placement.local_arguments
            ]
            factors += placement.part.placed(placement.wires, arguments)
            first, constant = last, end
        return Chain(self.radices, tuple(factors))


class Graph:
    """A tensor of `shape` that depends on `num_params` real parameters."""

    def __init__(
        self, source: Structure | Chain | Contraction, shape: tuple[int, ...], num_params: int
    ) -> None:
        self.source, self.shape, self.num_params = source, shape, num_params
        self._kept: dict[Hashable, Any] = {}

    @classmethod
    def of_chain(cls, radices: tuple[int, ...], factors: Iterable[Factor], num_params: int) -> Self:
        chain = Chain(radices, tuple(factors))
        return cls(chain, (chain.dim,) * 2, num_params)

    @functools.cached_property
    def body(self) -> Chain | Contraction:
        """The network in the form that the planning passes take."""
        return self.source.chain() if isinstance(self.source, Structure) else self.source

    @property
    def has_entries(self) -> bool:
        source = self.source
        return isinstance(source, Contraction) and Entries in map(type, source.operands)

    def compiled(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, cached and shared among recent graphs of the same content."""
        return self.kept(
            key, lambda: recent.fetch((self.source, self.shape, self.num_params, key), make)
        )

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """The result of `make`, cached for as long as this graph lives."""
        if key not in self._kept:
            self._kept[key] = make()
        made: T = self._kept[key]
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.source, self.shape, self.num_params)
