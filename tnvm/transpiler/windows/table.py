"""A block as a table of rows in compiled code, and one window of it as an ansatz.

A row has a kind, a number of wires, their mask, the wires, and then angles. The first rows start
the wires. A window is some rows that lie together, and the general gates that lead into them.
"""

import math

from tnvm.vm.jit import compiled, inlined
from tnvm.vm.pointers import DOUBLES, INT, INTS, Pointer, Struct, StructType, shift

KIND, WIDTH, MASK, WIRES, ANGLES = 0, 1, 2, 3, 7
TABLE = StructType(
    "Table",
    rows=DOUBLES,
    spare=DOUBLES,  # where the next version is made
    stride=INT,
    length=INT,
    num_wires=INT,
    spans=INTS,  # the angles of each wire's general gate
    arguments=INTS,  # and the angles of each kind of entangler, after a 0 for START
    levels=INTS,
    first=INT,  # the rows of the window
    stop=INT,
    width=INT,
    wires=INTS,  # its wires, in the order of its ansatz's
)


@inlined
def row_at(table: Struct, rows: Pointer, place: int) -> Pointer:
    return shift(rows, place * table.stride)


@compiled
def copy(destination: Pointer, source: Pointer, count: int) -> None:
    for k in range(count):
        destination[k] = source[k]


@compiled
def read_window(table: Struct, ansatz: Struct, pieces: Pointer, num_pieces: int) -> None:
    """`pieces` are the ansatz's, as rows without angles."""
    count = 0
    for k in range(table.width):
        wire = table.wires[k]
        copy(shift(ansatz.x, count), _opening(table, table.rows, wire), table.spans[wire])
        count += table.spans[wire]
    for place in range(table.first, table.stop):
        row = row_at(table, table.rows, place)
        for number in range(1, num_pieces):
            piece = shift(pieces, number * ANGLES)
            is_same = piece[KIND] == row[KIND]
            for k in range(piece[WIDTH]):
                is_same &= table.wires[piece[WIRES + k]] == row[WIRES + k]
            if is_same:
                ansatz.pieces[1 + place - table.first] = number
        size = _offset(table, row, -1) - ANGLES
        copy(shift(ansatz.x, count), shift(row, ANGLES), size)
        count += size
    ansatz.length, ansatz.num_params = 1 + table.stop - table.first, count
    ansatz.cost, ansatz.is_fit = math.inf, False


@inlined
def write_spare(table: Struct, ansatz: Struct, pieces: Pointer) -> int:
    """The rows with the ansatz in the place of the window. Returns their number."""
    rows, stop, count = table.spare, table.first + ansatz.length - 1, 0
    later = table.length - table.stop
    copy(rows, table.rows, table.first * table.stride)
    copy(row_at(table, rows, stop), row_at(table, table.rows, table.stop), later * table.stride)
    for k in range(table.width):
        wire = table.wires[k]
        copy(_opening(table, rows, wire), shift(ansatz.x, count), table.spans[wire])
        count += table.spans[wire]
    for position in range(1, ansatz.length):
        piece = shift(pieces, ansatz.pieces[position] * ANGLES)
        row, mask = row_at(table, rows, table.first + position - 1), 0
        for k in range(piece[WIDTH]):
            wire = table.wires[piece[WIRES + k]]
            row[WIRES + k], mask = wire, mask | 1 << wire
        row[KIND], row[WIDTH], row[MASK] = piece[KIND], piece[WIDTH], mask
        size = _offset(table, row, -1) - ANGLES
        copy(shift(row, ANGLES), shift(ansatz.x, count), size)
        count += size
    return stop + later


@compiled
def depth_of(table: Struct, rows: Pointer, length: int) -> int:
    depth, levels = 0, table.levels
    for place in range(length):
        row, level = row_at(table, rows, place), 0
        for k in range(int(row[WIDTH]) if place >= table.num_wires else 0):
            reached = levels[int(row[WIRES + k])] + 1
            level = reached if reached > level else level
        for k in range(int(row[WIDTH])):
            levels[int(row[WIRES + k])] = level
        depth = level if level > depth else depth
    return depth


@compiled
def _opening(table: Struct, rows: Pointer, wire: int) -> Pointer:
    """The angles of the general gate that leads into the window."""
    place = table.first - 1
    while not int(row_at(table, rows, place)[MASK]) >> wire & 1:
        place -= 1
    row = row_at(table, rows, place)
    return shift(row, _offset(table, row, wire))


@compiled
def _offset(table: Struct, row: Pointer, wire: int) -> int:
    """Where a row's angles for a wire start; or where all end, if it is not on that wire."""
    offset = ANGLES + table.arguments[1 + int(row[KIND])]
    for k in range(int(row[WIDTH])):
        if row[WIRES + k] == wire:
            break
        offset += table.spans[int(row[WIRES + k])]
    return offset
