"""A Clifford tableau in Python's integers: what each axis is at the start of a block."""

from collections.abc import Sequence

from tnvm.transpiler.ir import clifford

WIDEST = 31  # wires, for labels that compiled code can hold

# A label has a bit for X on each wire, and above those a bit for Z on each. With k, the operator is
# i^k times its Xs times its Zs.
Pauli = tuple[int, int]
_OTHERS = {"X": "YZ", "Y": "XZ", "Z": "XY"}


class Tableau:
    """`images[wire][axis]` is C^H P C, for the Clifford gates C so far."""

    def __init__(self, wires: Sequence[int]) -> None:
        self._shift = shift = max(len(wires), WIDEST)
        self.images: dict[int, dict[str, Pauli]] = {
            wire: {"X": (1 << k, 0), "Y": (1 << k | 1 << shift + k, 1), "Z": (1 << shift + k, 0)}
            for k, wire in enumerate(wires)
        }

    def image(self, wires: Sequence[int], axes: str) -> Pauli:
        first = self.images[wires[0]][axes[0]]
        return self._times(first, self.images[wires[1]][axes[1]]) if axes[1:] else first

    def axis_of(self, wire: int, label: int) -> str:
        images = self.images[wire]
        return "X" if label == images["X"][0] else "Z" if label == images["Z"][0] else "Y"

    def apply_clifford(self, wire: int, element: int) -> None:
        images = self.images[wire]
        self.images[wire] = {
            axis: images[source] if sign > 0 else (images[source][0], images[source][1] ^ 2)
            for axis, (source, sign) in clifford.PULLBACK[element].items()
        }

    def apply_controlled(self, wires: Sequence[int], axes: str) -> None:
        first, second = self.images[wires[0]], self.images[wires[1]]
        for images, axis, factor in (
            (first, axes[0], second[axes[1]]),
            (second, axes[1], first[axes[0]]),
        ):
            for other in _OTHERS[axis]:
                images[other] = self._times(images[other], factor)

    def parts(self, label: int) -> tuple[int, int]:
        """Its Xs and its Zs."""
        return label & (1 << self._shift) - 1, label >> self._shift

    def dual(self, label: int) -> int:
        """Another label anticommutes with this one if it shares an odd number of bits with that."""
        return label >> self._shift | (label & (1 << self._shift) - 1) << self._shift

    def _times(self, left: Pauli, right: Pauli) -> Pauli:
        crossings = (left[0] >> self._shift & right[0]).bit_count()
        return left[0] ^ right[0], left[1] + right[1] + 2 * crossings & 3
