"""`up_to`: a target whose rows may each take a phase, or whose output wires may change places.

Each evaluation first aligns the target: it replaces it by the allowed one that is nearest to the
value. The cost is then the least of them all, and its gradient is that for the aligned target.
"""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.fit.problem import PROBLEM, port
from tnvm.support.checks import Array, show
from tnvm.support.host import require_memory
from tnvm.vm.jit import entry, inlined
from tnvm.vm.kernels.environment import inner_product
from tnvm.vm.numbers import COMPLEX, sqrt
from tnvm.vm.pointers import (
    DOUBLES,
    INT,
    INTS,
    VOID,
    Planes,
    Pointer,
    Struct,
    StructType,
    cast,
    shift,
)

FREEDOMS = ("phase", "diagonal", "permutation")
_MAX_ORDERS, _MAX_TABLE = 5040, 1 << 22

# Row r of the aligned target is row `sources[r]` of the given one, times `phases[r]`.
ALIGNMENT = StructType(
    "Alignment",
    rows=INT,
    columns=INT,
    real=DOUBLES,  # of the target as it was given
    imag=DOUBLES,
    num_orders=INT,
    orders=INTS,  # the sources, for each order of the wires
    chosen=INT,
    phases=DOUBLES,  # real and imaginary parts in turn
    has_table=INT,
    table=DOUBLES,  # the same for the overlap of each pair of rows
)


class Correction(NamedTuple):
    """The inverse of an alignment."""

    sources: Array
    phases: Array

    def matrix(self) -> Array:
        matrix = np.zeros((len(self.sources),) * 2, complex)
        matrix[self.sources, np.arange(len(matrix))] = self.phases.conj()
        return matrix


class Freedom(NamedTuple):
    is_diagonal: bool
    orders: Array

    @property
    def has_table(self) -> bool:
        """Whether to tabulate the overlaps of rows: with more orders than rows, each recurs."""
        return len(self.orders) > self.orders.shape[1]

    def flops(self, size: int) -> int:
        return 8 * size * min(self.orders.shape) + 40 * self.orders.size

    def new_alignment(self, outputs: Array) -> Struct:
        rows, columns = outputs.shape
        return ALIGNMENT.new(
            rows=rows,
            columns=columns,
            real=outputs.real.copy(),
            imag=outputs.imag.copy(),
            num_orders=len(self.orders),
            orders=self.orders,
            phases=np.ones(rows, complex),
            has_table=self.has_table,
            table=np.empty(rows * rows * self.has_table, complex),
        )

    def addresses(self) -> tuple[int, int]:
        """The addresses of the code for a problem's `align` and `flatten`."""
        if self.is_diagonal:
            return _align_phases[COMPLEX].address, _flatten[COMPLEX].address
        return _align_wires[COMPLEX].address, 0

    def correction(self, alignment: Struct) -> Correction:
        return Correction(self.orders[alignment.chosen], alignment.held["phases"].copy())


def freedom_of(up_to: str, radices: tuple[int, ...], shape: tuple[int, ...]) -> Freedom:
    """What `up_to` allows, for a value of this shape whose rows are over wires of these radices."""
    if math.prod(shape[:-2]) > 1:
        raise InvalidValueError(
            f"up_to={up_to!r} needs a circuit with one branch, and this one has {shape[0]}; "
            "append the corrections that you allow as gates"
        )
    require_memory(48 * math.prod(shape), "this fit")
    if up_to == "diagonal":
        return Freedom(True, np.arange(shape[-2])[None])
    count = math.prod(math.factorial(min(n, 20)) for n in Counter(radices).values())
    if count > _MAX_ORDERS or count * shape[-2] > _MAX_TABLE:
        raise InvalidValueError(
            f"up_to='permutation' tries at most {_MAX_ORDERS:,} orders of the wires, and "
            f"{_MAX_TABLE:,} orders times rows; radices {show(radices)} have more, so fit the "
            "orders that you need one by one"
        )
    groups = [[w for w, other in enumerate(radices) if other == radix] for radix in set(radices)]
    places, rows = np.argsort([*itertools.chain(*groups)]), np.arange(shape[-2]).reshape(radices)
    orders = (
        np.array([*itertools.chain(*wires)], int)[places]
        for wires in itertools.product(*map(itertools.permutations, groups))
    )
    return Freedom(False, np.array([rows.transpose(order).ravel() for order in orders]))


@entry(VOID, PROBLEM, DOUBLES)
def _align_phases(problem: Struct, x: Pointer) -> None:
    alignment, value = cast(problem.alignment, ALIGNMENT), port(problem, problem.value, x)
    for row in range(alignment.rows):
        real, imag = _overlap(alignment, value, row, row)
        size = sqrt(real * real + imag * imag)
        alignment.phases[2 * row] = real / size if size > 1e-100 else 1.0
        alignment.phases[2 * row + 1] = imag / size if size > 1e-100 else 0.0
    _write_target(alignment, port(problem, problem.target, x))


@entry(VOID, PROBLEM, DOUBLES)
def _align_wires(problem: Struct, x: Pointer) -> None:
    alignment, value = cast(problem.alignment, ALIGNMENT), port(problem, problem.value, x)
    rows, table, largest = alignment.rows, alignment.table, -1.0
    for k in range(rows * rows if alignment.has_table else 0):
        table[2 * k], table[2 * k + 1] = _overlap(alignment, value, k // rows, k % rows)
    for order in range(alignment.num_orders):
        real = imag = 0.0
        for row in range(rows):
            source = alignment.orders[order * rows + row]
            if alignment.has_table:
                a, b = table[2 * (row * rows + source)], table[2 * (row * rows + source) + 1]
            else:
                a, b = _overlap(alignment, value, row, source)
            real, imag = real + a, imag + b
        if real * real + imag * imag > largest:
            alignment.chosen, largest = order, real * real + imag * imag
    _write_target(alignment, port(problem, problem.target, x))


@entry(VOID, PROBLEM, INT, DOUBLES)
def _flatten(problem: Struct, offset: int, x: Pointer) -> None:
    """Take from the tangent at `offset` what only turns the phases of rows."""
    columns = cast(problem.alignment, ALIGNMENT).columns
    for first in range(0, problem.size, columns):
        tangent, row = port(problem, offset + first, x), port(problem, problem.target + first, x)
        turn = inner_product(tangent, row, columns)[1]
        turn /= inner_product(row, row, columns)[0] + 1e-300
        for j in range(columns):
            tangent[0][j] += turn * row[1][j]
            tangent[1][j] -= turn * row[0][j]


@inlined
def _overlap(alignment: Struct, value: Planes, row: int, source: int) -> tuple[float, float]:
    given = shift((alignment.real, alignment.imag), source * alignment.columns)
    return inner_product(shift(value, row * alignment.columns), given, alignment.columns)


@inlined
def _write_target(alignment: Struct, target: Planes) -> None:
    for row in range(alignment.rows):
        real, imag = shift(
            (alignment.real, alignment.imag),
            alignment.orders[alignment.chosen * alignment.rows + row] * alignment.columns,
        )
        out = shift(target, row * alignment.columns)
        a, b = alignment.phases[2 * row], alignment.phases[2 * row + 1]
        for j in range(alignment.columns):
            out[0][j], out[1][j] = a * real[j] - b * imag[j], a * imag[j] + b * real[j]
