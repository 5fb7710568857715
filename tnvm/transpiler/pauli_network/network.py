"""A block as a Pauli network: Clifford entanglers, and rotations about Pauli operators.

Each axis is labelled with the Pauli operator that it is at the start of the block. Local Clifford
gates then drop out, and a rotation may go wherever its label shows on a wire. Nothing here reads an
angle but to write it back, so free ones need no care.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from tnvm.transpiler.ir import clifford
from tnvm.transpiler.ir.angles import QUARTER, Affine, Angle, snapped
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Rotation, Step, Swap
from tnvm.transpiler.pauli_network.tableau import Pauli, Tableau

# An entangler is two wires and their labels; a rotation is a wire, ~its number, its label and 0.
# The wires are numbered from 0.
Node = Sequence[int]


class PauliNetwork:
    """With `reduces`, the Clifford part of each angle goes into the tableau."""

    def __init__(self, block: Block, reduces: bool) -> None:
        self.wires, self.nodes = block.wires, list[Node]()
        self.rotations = list[tuple[Pauli, Angle]]()
        self.tableau = tableau = Tableau(block.wires)
        for step in block.steps:
            numbers = [*map(block.wires.index, step.wires)]
            match step:
                case Clifford((wire,), element):
                    tableau.apply_clifford(wire, element)
                case ControlledPauli((a, b) as wires, axes):
                    labels = tableau.images[a][axes[0]][0], tableau.images[b][axes[1]][0]
                    self.nodes.append((*numbers, *labels))
                    tableau.apply_controlled(wires, axes)
                case Rotation((wire,), axis, angle):
                    is_reduced = reduces and not isinstance(angle, Affine)
                    if quarters := is_reduced and round(float(angle) / QUARTER * (1 - 1e-9)):
                        tableau.apply_clifford(wire, clifford.ROTATION[axis][quarters])
                        angle = snapped(float(angle) - quarters * QUARTER)
                    pauli = tableau.images[wire][axis]
                    self.nodes.append((*numbers, ~len(self.rotations), pauli[0], 0))
                    self.rotations.append((pauli, angle))

    def steps(
        self, nodes: Iterable[Node], sources: Sequence[int] = (), has_axes: bool = False
    ) -> list[Step]:
        """The circuit of other nodes, with a `Swap` at either end where their labels need one.

        `sources` has, for each wire, the wire whose labels it starts with. If the nodes have axes
        in the place of labels, those have a bit for X and a bit for Z.
        """
        tableau, steps, wires = Tableau(self.wires), list[Step](), self.wires
        starts = tableau.images.copy()
        steps += _swaps(
            tableau, {w: starts[wires[k]] for w, k in zip(wires, sources, strict=False)}
        )
        axis_of = (lambda _, bits: " XZY"[bits]) if has_axes else tableau.axis_of
        for a, b, p, q in nodes:
            axis = axis_of(wires[a], p)
            if b < 0:
                pauli, angle = self.rotations[~b]
                sign = 1 if tableau.images[wires[a]][axis] == pauli else -1
                steps.append(Rotation((wires[a],), axis, sign * angle))
            else:
                step = ControlledPauli((wires[a], wires[b]), axis + axis_of(wires[b], q))
                tableau.apply_controlled(*step)
                steps.append(step)
        steps += _swaps(tableau, self.tableau.images)
        for wire, goal in self.tableau.images.items():
            axes = [(tableau.axis_of(wire, goal[name][0]), goal[name]) for name in "XZ"]
            images = tableau.images[wire]
            x, z = [(axis, 1 if images[axis] == pauli else -1) for axis, pauli in axes]
            if element := clifford.BY_PULLBACK[x, z]:
                steps.append(Clifford((wire,), element))
        return steps


def _swaps(tableau: Tableau, goals: Mapping[int, Mapping[str, Pauli]]) -> Iterator[Step]:
    """Swap the tableau's wires until each has the labels of its goal."""
    images = tableau.images
    for wire, goal in goals.items():
        label = goal["X"][0]
        holders = (
            w for w in (wire, *images) if label in [image[0] for image in images[w].values()]
        )
        if (holder := next(holders)) != wire:
            images[wire], images[holder] = images[holder], images[wire]
            yield Swap((wire, holder))
