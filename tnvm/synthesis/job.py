"""A synthesis job: its target and its gates, checked, and the sizes that follow from them."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.contents import graph_of, output_radices
from tnvm.circuit.gates.definitions import radices_for
from tnvm.circuit.gates.gate import Gate, part_in
from tnvm.circuit.gates.qudits import general_gate
from tnvm.circuit.sequences import count_and_depth
from tnvm.compiler.graph import Graph
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.fit.editing import Ansatz, Piece
from tnvm.fit.freedom import Freedom, freedom_of
from tnvm.fit.targets import StateMap, Target, as_target
from tnvm.support.checks import Array, as_array, as_float, as_radices, show
from tnvm.support.recent import remembered
from tnvm.synthesis.entanglement import likely_orders, looks_random
from tnvm.synthesis.gateset import EntanglerBlock, GateSet
from tnvm.synthesis.parametrization import parametrization_of
from tnvm.synthesis.search.relaxed_gates import mirrored_blocks, relaxed_blocks

MAX_ROWS, MAX_ENTRIES, MAX_RADIX, MAX_PARAMS = 1024, 4096, 16, 2048
DEFAULT_ERROR, LEAST_ERROR = 1e-8, 1e-12
_LONGEST = 96  # entanglers that are always allowed for, since weak ones exceed the counting bound


class SynthesisTarget(NamedTuple):
    """A circuit on `radices`, times any `inputs`, should give `outputs`."""

    radices: tuple[int, ...]
    inputs: Array | None
    outputs: Array
    freedom: Freedom | None = None
    max_error: float = DEFAULT_ERROR

    @property
    def is_state(self) -> bool:
        """Whether it is one state, to make from |0...0>."""
        return (
            self.inputs is not None and self.inputs.shape[1] == 1 and bool(self.inputs[0, 0] == 1)
        )

    def for_fit(self) -> Target:
        return Target(_no_gates(self.radices), self.inputs, self.outputs, self.freedom)

    def reordered(self, order: tuple[int, ...]) -> "SynthesisTarget":
        """The target with output wire `order[k]` moved to k."""
        tensor = self.outputs.reshape(*self.radices, -1).transpose(*order, len(order))
        return self._replace(outputs=np.ascontiguousarray(tensor).reshape(self.outputs.shape))

    def microseconds(self, num_params: int) -> float:
        """An estimate of one descent's time. Schedules use no clock, so that a seed repeats."""
        size = self.outputs.size * (1 if self.inputs is self.freedom is None else 2)
        return 10 + num_params * size * (0.008 + 6e-5 * num_params)


@remembered
def _no_gates(radices: tuple[int, ...]) -> Graph:
    return graph_of(Circuit(radices))


def as_synthesis_target(given: Any, radices: Any, up_to: str, max_error: Any) -> SynthesisTarget:
    if not isinstance(given, Gate | Circuit | StateMap):
        given = as_array(given, "the target")
    radices = radices_of(given, radices)
    _, inputs, outputs, *_ = target = as_target(Circuit(radices), given)
    if max_error is None:
        max_error = max(DEFAULT_ERROR, target.rounding)
        moved = given.reshape(outputs.shape) - outputs if isinstance(given, np.ndarray) else 0
        if 3 * np.linalg.norm(moved) > max_error:  # the Frobenius norm is the quicker
            max_error = max(max_error, 3 * np.linalg.norm(moved, 2))
    max_error = as_max_error(max_error)
    freedom = None if up_to == "phase" else freedom_of(up_to, radices, target.shape)
    return SynthesisTarget(radices, inputs, outputs, freedom, max_error)


def radices_of(target: Gate | Circuit | StateMap | Array, radices: Any) -> tuple[int, ...]:
    """The radices of the result. A target that is too large is refused."""
    radices, columns = _shape_of(target, radices)
    _check_size(radices, columns)
    return radices


def _shape_of(
    given: Gate | Circuit | StateMap | Array, radices: Any
) -> tuple[tuple[int, ...], int]:
    """The radices, and the number of columns."""
    if isinstance(given, Gate | Circuit):
        native = output_radices(given) if isinstance(given, Circuit) else given.radices
        is_state = isinstance(given, Circuit) and graph_of(given).shape[-1] == 1
        columns = 1 if is_state else math.prod(native)
        return as_radices(native if radices is None else radices), columns
    shape = given._outputs.shape if isinstance(given, StateMap) else given.shape
    if len(shape) not in (1, 2) or shape[0] < 2:
        raise InvalidValueError(
            f"the target has shape {shape}; give a unitary, a state, or a Gate, Circuit or StateMap"
        )
    columns = shape[1] if len(shape) == 2 else 1
    return radices_for(shape[0], None if radices is None else as_radices(radices)), columns


def _check_size(radices: tuple[int, ...], columns: int) -> None:
    rows = math.prod(radices)
    if rows > MAX_ROWS or rows * columns > MAX_ENTRIES:
        raise InvalidValueError(
            f"synthesis takes a target of up to {MAX_ROWS:,} rows and {MAX_ENTRIES:,} entries (a "
            f"unitary on 6 qubits, a state on 10), and this one is {show(rows)} by "
            f"{show(columns)}; synthesize its parts, or fit a template with tnvm.instantiate"
        )
    if max(radices) > MAX_RADIX:
        raise InvalidValueError(
            f"synthesis takes wires of up to {MAX_RADIX} levels, not {max(radices)}; if the target "
            "is on several wires, give their radices"
        )


@dataclass(frozen=True, eq=False)
class Job:
    """A target and a gate set. An ansatz is piece 0, a general gate on each wire, and then blocks.

    Piece k + 1 is block k of `all_blocks`: the native ones, then the mirrored, then the relaxed.
    """

    target: SynthesisTarget
    gates: GateSet
    is_by_depth: bool
    key: int

    @property
    def blocks(self) -> tuple[EntanglerBlock, ...]:
        return self.gates.blocks

    @functools.cached_property
    def _search_only_blocks(self) -> tuple[list[EntanglerBlock], list[EntanglerBlock]]:
        target = self.target
        if len(target.radices) < 3:  # there is no structure to find
            return [], []
        is_plain = target.inputs is None and target.freedom is None
        mirrored = mirrored_blocks(self.blocks, target.radices) if is_plain else []
        return mirrored, relaxed_blocks(mirrored or self.blocks)

    @functools.cached_property
    def all_blocks(self) -> list[EntanglerBlock]:
        return [*self.blocks, *self._search_only_blocks[0], *self._search_only_blocks[1]]

    @property
    def native(self) -> range:
        return range(1, 1 + len(self.blocks))

    @property
    def mirrored(self) -> range:
        return range(self.native.stop, self.native.stop + len(self._search_only_blocks[0]))

    @property
    def relaxed(self) -> range:
        return range(self.mirrored.stop, 1 + len(self.all_blocks))

    @functools.cached_property
    def has_rigid_entanglers(self) -> bool:
        """Whether there are structures to choose from, in constant gates that are not like CX."""
        is_like_cx = bool(self.relaxed) and not self.mirrored
        is_constant = not any(block.gate.num_params for block in self.blocks)
        return len(self.target.radices) > 2 and is_constant and not is_like_cx

    @functools.cached_property
    def orders(self) -> list[tuple[int, ...]]:
        """The wire permutations that a circuit of mirror gates may leave, the likeliest first."""
        return likely_orders(self.target.outputs, self.target.radices)

    @functools.cached_property
    def looks_random(self) -> bool:
        radices, inputs, outputs, *_ = self.target
        return looks_random(outputs if inputs is None else outputs[:, :1], radices)

    @property
    def empty_ansatz(self) -> Ansatz:
        """The ansatz without entanglers."""
        return Ansatz([0], [0.0] * self.sizes[0])

    @functools.cached_property
    def general(self) -> list[Gate]:
        """The general gate of each wire."""
        return [general_gate((radix,)) for radix in self.target.radices]

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        local = [(part_in(gate), (wire,)) for wire, gate in enumerate(self.general)]
        return [tuple(local)] + [
            ((part_in(parametrization_of(gate).gate), wires), *[local[wire] for wire in wires])
            for gate, wires in self.all_blocks
        ]

    @functools.cached_property
    def sizes(self) -> list[int]:
        return [sum([part.num_arguments for part, _ in piece]) for piece in self.pieces]

    def num_params(self, count: int) -> int:
        """The most parameters of an ansatz with this many entanglers."""
        return self.sizes[0] + count * max(self.sizes[1 : self.native.stop], default=0)

    @functools.cached_property
    def counting_bound(self) -> int:
        """The parameter-counting bound: the fewest entanglers that a generic target can take.

        For CX on n qubits it is (4^n - 3n - 1) / 4 (Shende, Markov and Bullock, quant-ph/0308033).
        """
        radices, (rows, columns) = self.target.radices, self.target.outputs.shape
        columns, freedom = min(columns, rows), self.target.freedom
        needed = columns * (2 * rows - columns) - (rows if freedom and freedom.is_diagonal else 1)
        if columns == 1:
            needed -= sum([2 * (radix - 1) for radix in radices])
        else:
            needed -= self.sizes[0]
        return max(math.ceil(needed / self.gain), 0) if self.gain else 0

    @functools.cached_property
    def gain(self) -> int:
        """The most independent parameters that a block adds."""
        return max([block.gain for block in self.blocks], default=0)

    @functools.cached_property
    def longest(self) -> int:
        """The most entanglers in an ansatz."""
        if not self.blocks:
            return 0
        room = (MAX_PARAMS - self.sizes[0]) // max(self.sizes[1 : self.native.stop])
        return min(max(4 * self.counting_bound, _LONGEST), room)

    @functools.cached_property
    def width(self) -> int:
        """An upper bound on the entanglers that can act at once."""
        return len(self.target.radices) // min([len(b.wires) for b in self.blocks], default=1)

    def depth(self, pieces: list[int]) -> int:
        """The depth of the entanglers among these pieces."""
        return count_and_depth([self.all_blocks[piece - 1].wires for piece in pieces[1:]])[1]


def as_max_error(given: float) -> float:
    if isinstance(given, bool | np.bool_):  # True would allow an error of 1
        raise InvalidTypeError(f"max_error must be a number such as 1e-6, not {given}")
    return as_float(given, "max_error", LEAST_ERROR)
