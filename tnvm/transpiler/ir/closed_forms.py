"""Stacks of matrices on one or two qubits as steps: by Euler angles, Clifford classes or KAK."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tnvm.circuit.coupling import Edge
from tnvm.decompose.euler import PAULIS, nearest_euler
from tnvm.decompose.kak import Kak, factorize
from tnvm.support.checks import Array
from tnvm.support.recent import remembered
from tnvm.transpiler.ir import clifford
from tnvm.transpiler.ir.angles import NOISE
from tnvm.transpiler.ir.matrices import clifford_matrices, products
from tnvm.transpiler.ir.steps import Block, Clifford, ControlledPauli, Step, moved, rotation_steps

_OTHERS = np.array([[1, 2], [2, 0], [0, 1]])
_NEAR = 1e-7


def one_qubit_steps(matrices: Array, wires: Sequence[Edge], tolerance: float) -> list[list[Step]]:
    """Three rotations at most, about the axes that leave the most angles exact."""
    firsts, lasts = _best_axes(matrices)
    before = np.array([clifford.TAKING[axis, "Z"] for axis in clifford.AXES])[firsts]
    after = np.array([clifford.TAKING["Z", axis] for axis in clifford.AXES])[lasts]
    inverses = clifford_matrices().conj().mT
    found = list[list[Step]]()
    cores = inverses[after] @ matrices @ inverses[before]
    for on, matrix, early, late in zip(wires, cores, before.tolist(), after.tolist(), strict=True):
        steps: list[Step] = [Clifford(on, early)] if early else []
        for axis, angle in zip("ZYZ", nearest_euler(matrix, tolerance)[2], strict=True):
            steps += rotation_steps(on, axis, angle, tolerance)
        found.append(fused_cliffords([*steps, Clifford(on, late)]))
    return found


def fused_cliffords(steps: list[Step]) -> list[Step]:
    """For steps on one wire: with each run of Clifford gates as one, or as none."""
    fused = list[Step]()
    for step in steps:
        if type(step) is Clifford and fused and type(last := fused[-1]) is Clifford:
            step = Clifford(fused.pop().wires, clifford.PRODUCT[step.element][last.element])
        if type(step) is not Clifford or step.element:
            fused.append(step)
    return fused


def _best_axes(matrices: Array) -> tuple[Array, Array]:
    """The first and the last axis, from the rotation of the Bloch sphere. Z wins a tie."""
    turned = matrices[:, None] @ PAULIS @ matrices.conj().mT[:, None]
    bloch = np.einsum("lab,kfba->klf", PAULIS, turned).real / 2
    rows, columns = bloch[:, :, _OTHERS], bloch.mT[:, :, _OTHERS].swapaxes(1, 2)
    tilts = np.arctan2(np.linalg.norm(rows, axis=3), bloch)
    angles = np.array([tilts, *[np.arctan2(*np.moveaxis(xy, 3, 0)) for xy in (rows, columns)]])
    costs = sum((np.abs(np.sin(multiple * angles)) > _NEAR).sum(0) for multiple in (2, 4))
    return np.divmod(8 - np.reshape(costs, (-1, 9))[:, ::-1].argmin(1), 3)[::-1]


def clifford_steps(matrix: Array) -> list[Step] | None:
    """A Clifford gate on the qubits 0 and 1, as the fewest entanglers and then local gates."""
    may_be_one = {*(np.abs(matrix) ** 2).round(12).ravel().tolist()} <= {0, 0.25, 0.5, 1}
    return _clifford_steps(matrix.round(15).tobytes()) if may_be_one else None


@remembered
def _clifford_steps(data: bytes) -> list[Step] | None:
    matrix = np.frombuffer(data, complex).reshape(4, 4)
    classes, inverses = _clifford_classes()
    rests = matrix @ inverses
    first, second = factorize(rests)
    rests = rests.reshape(-1, 2, 2, 2, 2)
    overlaps = np.abs(np.einsum("kab,kcd,kacbd->k", first.conj(), second.conj(), rests))
    steps = [*classes[best := overlaps.argmax()]]
    for wire_steps in one_qubit_steps(np.array([first[best], second[best]]), [(0,), (1,)], NOISE):
        steps += wire_steps
    made = products([Block((0, 1), steps)], (2, 2))[0]
    is_equal = np.abs(made * np.vdot(made, matrix) / 4 - matrix).max() < NOISE
    is_clifford = all(type(step) in (Clifford, ControlledPauli) for step in steps)
    return steps if is_equal and is_clifford else None


@functools.cache
def _clifford_classes() -> tuple[list[tuple[Step, ...]], Array]:
    """The 20 classes of two-qubit Clifford gates that differ by more than local gates after them.

    Each has its shortest circuit, of CX gates if that can be, and that circuit's inverse.
    """
    axes = dict.fromkeys(["ZX", "XZ", *map("".join, itertools.product("ZXY", repeat=2))])
    gates: list[Step] = [ControlledPauli((0, 1), pair) for pair in axes]
    words = [word for n in range(3) for word in itertools.product(gates, repeat=n)]
    words.append((gates[0], gates[1], gates[0]))  # SWAP
    inverses = products([Block((0, 1), [*word]) for word in words], (2, 2)).conj().mT
    # The class shows in what becomes of the first qubit's Pauli operators, taken together.
    images = inverses[:, None] @ np.kron(PAULIS, np.eye(2)) @ inverses.conj().mT[:, None]
    keys = np.einsum("kpab,kpcd->kabcd", images, images.conj()).round() + 0.0
    rows = sorted({key.tobytes(): row for row, key in reversed([*enumerate(keys)])}.values())
    return [words[row] for row in rows], inverses[rows]


def structured_steps(matrix: Array, wires: Edge, tolerance: float) -> list[Step] | None:
    """For a Clifford or a controlled gate on two qubits, whose exact angles KAK would lose.

    It may hold a rotation on both wires.
    """
    if (steps := clifford_steps(matrix)) is not None:
        return moved(steps, wires)
    for order, (control, target) in ([0, 1, 2, 3], wires), ([0, 2, 1, 3], wires[::-1]):
        blocks = matrix[np.ix_(order, order)].reshape(2, 2, 2, 2)
        if not blocks[0, :, 1].any() and not blocks[1, :, 0].any():
            return _multiplexor(blocks[0, :, 0], blocks[1, :, 1], control, target, tolerance)
    return None


def _multiplexor(
    zero: Array, one: Array, control: int, target: int, tolerance: float
) -> list[Step]:
    """One matrix or the other on the target: the first, and then a controlled rotation."""
    relative = one @ zero.conj().T
    root = np.sqrt(np.linalg.det(relative))
    x, y, z = axis = np.einsum("pab,ba->p", PAULIS, 0.5j * relative / root).real
    angle = 2 * math.atan2(np.linalg.norm(axis), np.trace(relative / root).real / 2)
    tilts = [
        ("Z", math.atan2(y, x) if math.hypot(x, y) > NOISE else 0.0),
        ("Y", math.atan2(math.hypot(x, y), z)),
    ]
    rotations = [
        *[((target,), name, -tilt) for name, tilt in tilts],
        ((control,), "Z", float(np.angle(root))),
        ((target,), "Z", angle / 2),
        ((control, target), "ZZ", -angle / 2),
        *[((target,), name, tilt) for name, tilt in tilts[::-1]],
    ]
    is_controlled = zero.tolist() == [[1, 0], [0, 1]]
    (steps,) = [[]] if is_controlled else one_qubit_steps(zero[None], [(target,)], tolerance)
    return steps + [step for rotation in rotations for step in rotation_steps(*rotation, tolerance)]


def kak_steps(
    found: Kak, rows: Array, wires: Sequence[Edge], by_rotations: bool, tolerance: float
) -> dict[int, list[Step]]:
    """Some rows of a KAK decomposition, with CX gates or with rotations on both wires."""
    steps = {row: list[Step]() for row in rows.tolist()}

    def add_layer(chosen: list[int], layer: Sequence[Array]) -> None:
        for k, matrices in enumerate(layer):
            stack = np.broadcast_to(matrices, (len(chosen), 2, 2))
            on = [wires[row][k : k + 1] for row in chosen]
            for row, local in zip(chosen, one_qubit_steps(stack, on, tolerance), strict=True):
                steps[row] += local

    if by_rotations and steps:
        add_layer([*steps], [*found.before[:, rows]])
        for row, weights in zip(steps, found.weights[rows].tolist(), strict=True):
            for axes, weight in zip(("XX", "YY", "ZZ"), weights, strict=True):
                steps[row] += rotation_steps(wires[row], axes, -2 * weight, 2 * tolerance)
        add_layer([*steps], [*found.after[:, rows]])
        return steps
    for count in set(found.cx_counts[rows].tolist()):
        alike = rows[found.cx_counts[rows] == count]
        for number, layer in enumerate(found.layers(alike)):
            for row in alike.tolist() if number else ():
                steps[row].append(ControlledPauli(wires[row], "ZX"))
            add_layer(alike.tolist(), layer)
    return steps
