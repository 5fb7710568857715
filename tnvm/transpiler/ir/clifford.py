"""The 24 Clifford gates on one qubit, up to phase, as numbers with tables. The identity is 0."""

import itertools

AXES = "XYZ"
SignedAxis = tuple[str, int]
_Pullback = dict[str, SignedAxis]
_Elements = dict[tuple[SignedAxis, SignedAxis], tuple[_Pullback, tuple[SignedAxis, ...]]]


def _after(axis: str, quarters: int, earlier: _Pullback) -> _Pullback:
    """The pullback of a gate that is followed by a rotation."""
    following, last = AXES[AXES.index(axis) - 2], AXES[AXES.index(axis) - 1]
    for _ in range(quarters % 4):
        name, sign = earlier[last]
        earlier = {axis: earlier[axis], following: (name, -sign), last: earlier[following]}
    return earlier


def _enumerated() -> _Elements:
    rotations, found = [*itertools.product("ZXY", (1, -1, 2))], _Elements()
    for word in itertools.chain(*[itertools.product(rotations, repeat=n) for n in range(3)]):
        pullback = {axis: (axis, 1) for axis in AXES}
        for axis, quarters in word:
            pullback = _after(axis, quarters, pullback)
        found.setdefault((pullback["X"], pullback["Z"]), (pullback, word))
    return found


_FOUND = _enumerated()
ELEMENTS = range(len(_FOUND))
# For the gate C and the Pauli operator P, C^H P C.
PULLBACK = [pullback for pullback, _ in _FOUND.values()]
# Each gate is defined, with its phase, as at most two rotations: an axis and a multiple of pi/2.
ROTATIONS = [word for _, word in _FOUND.values()]
# The gate that pulls X and Z back to these.
BY_PULLBACK = dict(zip(_FOUND, ELEMENTS, strict=True))
# PRODUCT[later][earlier]
PRODUCT = [
    [
        BY_PULLBACK[(first[x][0], first[x][1] * x_sign), (first[z][0], first[z][1] * z_sign)]
        for first in PULLBACK
    ]
    for (x, x_sign), (z, z_sign) in _FOUND
]
INVERSE = [row.index(0) for row in PRODUCT]
# ROTATION[axis][k] is the rotation by k pi/2, so k = 2 gives the Pauli gate.
ROTATION = {
    axis: [0, *[ROTATIONS.index(((axis, quarters),)) for quarters in (1, 2, -1)]] for axis in AXES
}
# TAKING[a, b] is a gate C for which C a C^H = b.
TAKING = {
    (a, b): next(k for k in ELEMENTS if PULLBACK[k][b] == (a, 1))
    for a, b in itertools.product(AXES, repeat=2)
}
