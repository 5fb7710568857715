"""Pauli operators as bits, and the global phase of a product of their quarter turns."""

from collections.abc import Sequence

import numpy as np

from tnvm.vm.jit import entry, inlined
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import INT, INTS, Pointer, ints, shift

WIDEST = 31  # wires. A label has a bit for X on each, and above those a bit for Z on each
_XS = (1 << WIDEST) - 1

Pauli = tuple[int, int]  # a label, and k: the operator is i^k times its Xs times its Zs


def times(left: Pauli, right: Pauli, quarters: int = 0) -> Pauli:
    """Their product, times i^quarters."""
    crossings = (left[0] >> WIDEST & right[0]).bit_count()
    return left[0] ^ right[0], (left[1] + right[1] + quarters + 2 * crossings) % 4


def swapped(label: int) -> int:
    """Another label anticommutes with this one if it shares an odd number of bits with that."""
    return label >> WIDEST | (label & _XS) << WIDEST


def eighths_of(turns: Sequence[Pauli], num_wires: int) -> int:
    """The phase, in eighths of a circle, of exp(i pi P / 4) for each P in turn: a scalar."""
    rows = np.empty(2 * num_wires, np.int64)
    return int(_eighths[COMPLEX].call(ints(turns), len(turns), rows, num_wires))


@inlined
def crosses(left: int, right: int) -> int:
    """1 if the Zs of one label and the Xs of the other share an odd number of wires."""
    bits = left >> WIDEST & right
    bits ^= bits >> 16
    bits ^= bits >> 8
    bits ^= bits >> 4
    return 0x6996 >> (bits & 15) & 1


@entry(INT, INTS, INT, INTS, INT, for_python=True)
def _eighths(turns: Pointer, count: int, rows: Pointer, num_wires: int) -> int:
    """Follow |0...0> by its stabilisers, with the phase of one basis state that it holds."""
    for wire in range(num_wires):
        rows[2 * wire], rows[2 * wire + 1] = 1 << WIDEST + wire, 0
    anchor = eighths = 0
    for turn in range(count):
        label, k = turns[2 * turn], turns[2 * turn + 1]
        diagonal, own = _reduced(rows, num_wires, label, k)
        if not diagonal & _XS:  # the turn multiplies the amplitude by 1 + i^(quarters + 1)
            quarters = own + 2 * crosses(diagonal, anchor) & 3
            if quarters == 1:
                eighths += 2 * (1 + k + 2 * crosses(label, anchor))
                anchor ^= label & _XS
            elif quarters != 3:
                eighths += 1 - quarters
        for wire in range(num_wires):
            row = shift(rows, 2 * wire)
            if crosses(label, row[0]) != crosses(row[0], label):
                row[1] += 1 + k + 2 * crosses(label, row[0])
                row[0] ^= label
    return eighths & 7


@inlined
def _reduced(rows: Pointer, count: int, label: int, k: int) -> tuple[int, int]:
    """A Pauli times the stabilisers that leave it no Xs, if any do. The rows go to echelon form."""
    for first in range(count):
        row = shift(rows, 2 * first)
        pivot = row[0] & -row[0] & _XS
        for later in range(first + 1, count):
            other = shift(rows, 2 * later)
            if other[0] & pivot:
                other[1] = other[1] + row[1] + 2 * crosses(other[0], row[0]) & 3
                other[0] ^= row[0]
        if label & pivot:
            label, k = label ^ row[0], k + row[1] + 2 * crosses(label, row[0])
    return label, k
