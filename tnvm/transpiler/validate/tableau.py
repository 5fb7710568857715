"""The validator's own Clifford tableau, of any width, in compiled code.

For a Clifford gate C it holds C^H X C and C^H Z C of each wire. A row is i^k times some Xs times
some Zs: the words of the Xs, the words of the Zs, and k. An axis has a bit for X and a bit for Z.
"""

import numpy as np

from tnvm.vm.jit import compiled, inlined
from tnvm.vm.pointers import INT, INTS, Pointer, Struct, StructType, shift

TABLEAU = StructType("Tableau", num_wires=INT, words=INT, rows=INTS, scratch=INTS)


def new_tableau(num_wires: int) -> Struct:
    """The identity."""
    wires, words = np.arange(num_wires), (num_wires + 63) // 64
    rows = np.zeros((2 * num_wires, 2 * words + 1), np.int64)
    rows[2 * wires, wires // 64] = rows[2 * wires + 1, words + wires // 64] = 1 << wires % 64
    return TABLEAU.new(num_wires=num_wires, words=words, rows=rows, scratch=rows[0].copy())


@inlined
def row_of(tableau: Struct, rows: Pointer, number: int) -> Pointer:
    return shift(rows, number * (2 * tableau.words + 1))


@compiled
def pull_back(tableau: Struct, a: int, p: int, b: int, q: int) -> Pointer:
    """C^H P C, for the axis p on wire a and q on wire b. It lasts until the next call."""
    image, size = tableau.scratch, 2 * tableau.words
    for k in range(size):
        image[k] = 0
    image[size] = (p == 3) + (q == 3)  # Y = i X Z
    for k in range(4):
        if (q if k & 2 else p) >> (~k & 1) & 1:  # Z comes first, as factors go on the left
            row = row_of(tableau, tableau.rows, 2 * (b if k & 2 else a) + (~k & 1))
            _multiply(tableau, row, image, 0)
    return image


@compiled
def conjugate_by_rotation(tableau: Struct, a: int, p: int, b: int, q: int, sign: int) -> None:
    """Follow C by a rotation of plus or minus pi/2."""
    image = pull_back(tableau, a, p, b, q)
    _multiply_anticommuting(tableau, a, p, image, sign)
    _multiply_anticommuting(tableau, b, q, image, sign)


@compiled
def conjugate_by_controlled(tableau: Struct, a: int, p: int, b: int, q: int) -> None:
    """Follow C by a controlled Pauli gate."""
    _multiply_anticommuting(tableau, a, p, pull_back(tableau, b, q, b, 0), 0)
    _multiply_anticommuting(tableau, b, q, pull_back(tableau, a, p, a, 0), 0)


@inlined
def anticommute(tableau: Struct, first: Pointer, second: Pointer) -> int:
    words, bits = tableau.words, 0
    for k in range(words):
        bits ^= first[k] & second[words + k] ^ first[words + k] & second[k]
    return parity(bits)


@inlined
def assign(tableau: Struct, row: Pointer, source: Pointer) -> None:
    for k in range(2 * tableau.words + 1):
        row[k] = source[k]


@inlined
def parity(bits: int) -> int:
    bits ^= bits >> 32
    bits ^= bits >> 16
    bits ^= bits >> 8
    bits ^= bits >> 4
    return 0x6996 >> (bits & 15) & 1


@inlined
def _multiply_anticommuting(
    tableau: Struct, wire: int, axis: int, factor: Pointer, quarters: int
) -> None:
    for k in range(2):
        if axis >> (1 - k) & 1:
            _multiply(tableau, factor, row_of(tableau, tableau.rows, 2 * wire + k), quarters)


@compiled
def _multiply(tableau: Struct, factor: Pointer, row: Pointer, quarters: int) -> None:
    """The row becomes i^quarters times the factor times the row."""
    words, crossings = tableau.words, 0
    for k in range(words):
        crossings ^= factor[words + k] & row[k]
        row[k] ^= factor[k]
        row[words + k] ^= factor[words + k]
    row[2 * words] = row[2 * words] + factor[2 * words] + quarters + 2 * parity(crossings) & 3
