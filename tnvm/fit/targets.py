"""What a circuit can be fitted to."""

import math
import operator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit, require_unitary
from tnvm.circuit.contents import channels_in, graph_of
from tnvm.circuit.gates.gate import Gate
from tnvm.compiler.graph import Graph
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.fit.domain import Domain, Limits
from tnvm.fit.freedom import Freedom
from tnvm.mps.products import MatrixProduct
from tnvm.support.checks import COMPLEX128, Array, as_array, show
from tnvm.support.isometry import EXACT, nearest_isometry, rounding_error, rounding_limit
from tnvm.vm.jit import inlined
from tnvm.vm.pointers import Pointer, shift

_SMALL = 16


class StateMap:
    """A target: take each column of `inputs` to that of `outputs`, with one common phase.

    >>> StateMap([[1], [0]], [[0], [1]])
    <StateMap: 1 states, of dimension 2 to 2>
    """

    def __init__(self, inputs: ArrayLike, outputs: ArrayLike) -> None:
        self._inputs, before = _as_states(inputs, "inputs")
        self._outputs, after = _as_states(outputs, "outputs")
        self._rounding = before + after
        if self._inputs.shape[1] != self._outputs.shape[1]:
            raise InvalidValueError(
                f"inputs and outputs need as many columns as each other, not shapes "
                f"{self._inputs.shape} and {self._outputs.shape}"
            )

    @property
    def inputs(self) -> Array:
        return self._inputs.copy()

    @property
    def outputs(self) -> Array:
        return self._outputs.copy()

    def __repr__(self) -> str:
        (before, count), after = self._inputs.shape, len(self._outputs)
        return f"<StateMap: {count} states, of dimension {before} to {after}>"


TargetLike = ArrayLike | Gate | Circuit | StateMap | MatrixProduct


class Target(NamedTuple):
    """Every branch of `graph`, times any `inputs`, should be a multiple of `outputs`."""

    graph: Graph
    inputs: Array | None
    outputs: Array
    freedom: Freedom | None = None
    domain: Domain | None = None
    rounding: float = 0.0  # the error, in spectral norm, that rounded entries may explain
    unmixed: "Target | None" = None  # if this is its form on doubled wires

    @property
    def columns(self) -> int | None:
        return None if self.inputs is None else self.inputs.shape[1]

    @property
    def limits(self) -> Limits | None:
        return self.domain.limits if self.domain else None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the value which is compared."""
        return (*self.graph.shape[:-1], self.outputs.shape[1])


def is_small_matrix(graph: Graph, given: Any) -> bool:
    """Whether `is_unitary` may check a target. NumPy would take as long as a small fit."""
    is_complex = type(given) is np.ndarray and given.dtype is COMPLEX128
    return is_complex and given.shape == graph.shape and 1 < len(given) == graph.shape[-1] <= _SMALL


def as_target(circuit: Circuit, given: Any) -> Target:
    graph = graph_of(require_circuit(circuit, "a fit"))
    shape = graph.shape[-2:]
    if isinstance(given, StateMap):
        if (len(given._outputs), len(given._inputs)) != shape:
            raise InvalidValueError(
                f"the circuit takes states of dimension {show(shape[1])} to {show(shape[0])}, and "
                f"the target is {given}; its states are columns"
            )
        return Target(graph, given._inputs, given._outputs, rounding=given._rounding)
    if isinstance(given, Gate):
        matrix = _matrix_of_gate(given, circuit)
    elif isinstance(given, Circuit):
        matrix = _matrix_of_circuit(given, circuit)
    else:
        matrix = as_array(given, "the target")
    if matrix.shape == shape and shape[1] > 1:
        exact = nearest_isometry(matrix, "the target is not unitary", rounding_limit(shape[0]))
        rounding = 0.0 if exact is matrix else rounding_error(matrix)
        return Target(
            graph, None, exact.copy() if len(exact) <= _SMALL else exact, rounding=rounding
        )
    if matrix.shape not in ((shape[0],), (shape[0], 1)):
        raise InvalidValueError(
            f"the target has shape {matrix.shape}, but this circuit needs a matrix of shape "
            f"{show(shape)} or a state of shape {show(shape[:1])}; see also tnvm.StateMap"
        )
    state, rounding = _as_states(matrix, "the target state")
    if len(graph.shape) == 3:
        return Target(graph_of(circuit, from_zero=True), None, state, rounding=rounding)
    return Target(graph, np.eye(shape[1], 1, dtype=complex), state, rounding=rounding)


@inlined
def is_unitary(matrix: Pointer, side: int) -> bool:
    """Whether a matrix is unitary to the last digits, so that `as_target` would not mend it."""
    gap = 0.0
    for i in range(side):
        for j in range(i + 1):
            real, imag = -1.0 if i == j else 0.0, 0.0
            for k in range(side):
                a, b = shift(matrix, 2 * (i * side + k)), shift(matrix, 2 * (j * side + k))
                real, imag = real + a[0] * b[0] + a[1] * b[1], imag + a[1] * b[0] - a[0] * b[1]
            gap += real * real + imag * imag
    return gap <= EXACT * EXACT


def _matrix_of_gate(target: Gate, circuit: Circuit) -> Array:
    if target.num_params:
        raise InvalidTypeError(
            f"the target gate {target.name} has {target.num_params} free parameters; bind them"
        )
    expected, given = circuit.radices, target.radices
    is_as_large = math.prod(expected) == math.prod(given) and not channels_in(circuit)
    if is_as_large and not _is_regrouping(expected, given):
        raise InvalidValueError(
            f"the target gate has radices {show(given)}, and the circuit {show(expected)}; put "
            "the wires in the same order, or pass the gate's matrix() to fit it as it is"
        )
    return target.matrix()


def _is_regrouping(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether both join neighbouring wires of one register, and are not just in another order."""
    if sorted(first) == sorted(second):
        return first == second
    cuts = sorted({*accumulate(first, operator.mul), *accumulate(second, operator.mul)})
    return all(later % earlier == 0 for earlier, later in pairwise(cuts))


def _matrix_of_circuit(target: Circuit, circuit: Circuit) -> Array:
    if target.num_params:
        raise InvalidValueError(
            f"the target circuit has {target.num_params} free parameters; bind them"
        )
    if not channels_in(circuit) and not channels_in(target) and target.radices != circuit.radices:
        raise InvalidValueError(
            f"the target has radices {show(target.radices)}, not {show(circuit.radices)}"
        )
    if channels_in(target) and graph_of(target).shape[0] > 1:
        require_unitary(target, "a target")
    return target.kraus()[0]


def _as_states(given: Any, what: str) -> tuple[Array, float]:
    """A new matrix of unit columns, and its `rounding_error`. More than rounding is refused."""
    array = as_array(given, what)
    if array.ndim not in (1, 2) or array.size == 0:
        raise InvalidValueError(
            f"{what} must be a state, or a matrix of column states, not {array.shape}"
        )
    columns = array.reshape(len(array), -1)
    with np.errstate(over="ignore", invalid="ignore"):
        norms = np.linalg.norm(columns, axis=0)
    worst = np.abs(norms - 1).argmax()
    if not abs(norms[worst] - 1) <= rounding_limit(len(columns)):
        raise InvalidValueError(
            f"{what} needs norm 1, and its column {worst} has {norms[worst]:.6g}; divide it by that"
        )
    return columns / norms, rounding_error(columns) if abs(norms[worst] - 1) > EXACT else 0.0
