"""A stabiliser state with its global phase, which a tableau lacks, in compiled code.

It is the CH form of Bravyi, Browne, Calpin, Campbell, Gosset and Howard, arXiv:1808.00128: a phase,
times a gate U that fixes |0...0>, times H on some wires, times a basis state.
"""

import numpy as np

from tnvm.transpiler.validate.tableau import (
    TABLEAU,
    conjugate_by_controlled,
    conjugate_by_rotation,
    new_tableau,
    parity,
    pull_back,
    row_of,
)
from tnvm.vm.jit import compiled, inlined
from tnvm.vm.pointers import INT, INTS, Struct, StructType

CH_FORM = StructType(
    "ChForm",
    eighths=INT,  # the phase, as a multiple of pi/4
    tableau=TABLEAU,  # of U
    hadamards=INTS,
    basis=INTS,
    flips=INTS,  # where a Pauli operator changes the basis state,
    active=INTS,  # and the words in which it does
    num_active=INT,
)
_X, _Z, _Y = 1, 2, 3


def new_ch_form(num_wires: int) -> Struct:
    """The state |0...0>."""
    tableau = new_tableau(num_wires)
    names = "hadamards", "basis", "flips", "active"
    return CH_FORM.new(tableau=tableau, **{n: np.zeros(tableau.words, np.int64) for n in names})


@inlined
def apply_controlled(state: Struct, a: int, p: int, b: int, q: int) -> None:
    if (p == _Z and q != _Y) or (p == _X and q == _Z):  # CX and CZ fix |0...0>
        conjugate_by_controlled(state.tableau, a, p, b, q)
    else:
        state.eighths += 1
        apply_rotation(state, a, p, a, 0, 1)
        apply_rotation(state, b, q, b, 0, 1)
        apply_rotation(state, a, p, b, q, -1)


@compiled
def apply_rotation(state: Struct, a: int, p: int, b: int, q: int, quarters: int) -> None:
    """By a multiple of pi/2, about the axis p on wire a and q on wire b."""
    state.eighths += quarters & 4
    if quarters & 2:  # it is -i P
        state.eighths += 2 * (_act(state, a, p, b, q) - 1)
        for k in range(state.tableau.words):
            state.basis[k] ^= state.flips[k]
    if quarters & 1 and not (p | q) & _X:
        state.eighths -= 1
        conjugate_by_rotation(state.tableau, a, p, b, q, 1)
    elif quarters & 1:  # it is (1 - i P) / sqrt(2)
        _superpose(state, _act(state, a, p, b, q) - 1 & 3)


@compiled
def _act(state: Struct, a: int, p: int, b: int, q: int) -> int:
    """A Pauli operator, moved to the basis state, sets `flips`. Returns the power of i with it."""
    image, words, signs = pull_back(state.tableau, a, p, b, q), state.tableau.words, 0
    state.num_active = 0
    for k in range(words):
        x, z, h = image[k], image[words + k], state.hadamards[k]
        signs ^= x & z & h ^ (z & ~h | x & h) & state.basis[k]
        state.flips[k], state.active[state.num_active] = x & ~h | z & h, k
        state.num_active += state.flips[k] != 0
    return image[2 * words] + 2 * parity(signs)


@inlined
def _superpose(state: Struct, power: int) -> None:
    """From the basis state plus i^power times the flipped one, back to the CH form."""
    if not state.num_active:
        state.eighths += 2 - power
        return
    word, candidates = state.active[0], state.flips[state.active[0]]
    for j in range(state.num_active):
        k = state.active[j]
        if state.flips[k] & ~state.hadamards[k]:
            word, candidates = k, state.flips[k] & ~state.hadamards[k]
    pivot = candidates & -candidates  # the only wire on which the two states are left to differ
    state.flips[word] ^= pivot
    if state.basis[word] & pivot:
        state.eighths, power = state.eighths + 2 * power, -power & 3
        for k in range(state.tableau.words):
            state.basis[k] ^= state.flips[k]
    had_hadamard, is_odd, bit = state.hadamards[word] & pivot != 0, power & 1, power >> 1
    _absorb(state, word, pivot, had_hadamard, is_odd)
    if had_hadamard and is_odd:
        state.eighths, bit = state.eighths + 1 - 2 * bit, 1 - bit
    else:
        state.hadamards[word] ^= pivot
    state.basis[word] = state.basis[word] & ~pivot | pivot * bit


@inlined
def _absorb(state: Struct, word: int, pivot: int, has_hadamard: bool, with_s: int) -> None:
    """U takes in the CX and CZ gates between the pivot and the other flips, and perhaps an S."""
    tableau, words = state.tableau, state.tableau.words
    for number in range(2 * tableau.num_wires):
        row = row_of(tableau, tableau.rows, number)
        spreads = -int(row[word + words * has_hadamard] & pivot != 0)
        xs = zs = 0
        for j in range(state.num_active):
            k = state.active[j]
            rotated, plain = (
                state.flips[k] & state.hadamards[k],
                state.flips[k] & ~state.hadamards[k],
            )
            xs, zs = xs ^ row[k] & rotated, zs ^ row[words + k] & plain
            row[k] ^= plain & spreads
            row[words + k] ^= rotated & spreads
        if has_hadamard:
            row[word] ^= pivot * parity(xs)
        else:
            row[words + word] ^= pivot * parity(xs ^ zs)
            row[2 * words] ^= 2 * parity(xs & spreads)
        turns = with_s & (row[word] & pivot != 0)
        row[words + word] ^= pivot * turns
        row[2 * words] = row[2 * words] - turns & 3
