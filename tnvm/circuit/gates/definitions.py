"""The three ways to define a gate or a channel, and the checks that they share."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import AnyTensor, Constant, Symbolic
from tnvm.support.checks import Integers, as_array, as_items, as_label, as_radices, show
from tnvm.support.isometry import ROUNDED, isometry_error, nearest_isometry, rounding_limit
from tnvm.support.recent import footprint, remembered

if TYPE_CHECKING:
    from sympy import Symbol

_SYMBOLIC_TOLERANCE = 1e-9
_SAMPLE_POINTS = 6
_BRANCHING = {"log", "asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh", "abs", "sign"}


class Definition:
    """What gates and channels have in common. They are immutable, and equal by structure."""

    __slots__ = ("_content", "_hash", "_label", "_name", "_num_params", "_radices")

    def _define(self, name: str, radices: tuple[int, ...], num_params: int, content: Any) -> Self:
        self._name, self._radices, self._num_params = name, radices, num_params
        self._content = content
        self._label: str | None = None
        self._hash = hash((radices, num_params, content))
        return self

    @classmethod
    def _of(cls, name: str, radices: tuple[int, ...], num_params: int, content: Any) -> Self:
        return object.__new__(cls)._define(name, radices, num_params, content)

    def __init__(self, *arguments: object, **options: object) -> None:
        kind = type(self).__name__
        raise InvalidTypeError(f"make a {kind} with {kind}.from_qgl, from_sympy or from_matrix")

    @classmethod
    def from_qgl(cls, text: str) -> Self:
        """Read QGL: `Name<radices>(params) { matrix }`, or a stack of matrices for a channel."""
        from tnvm.expr import qgl

        name, radices, tensor = qgl.parse(text)
        return cls._from_tensor(tensor, radices, name)

    @classmethod
    def from_sympy(
        cls,
        matrix: ArrayLike,
        params: Iterable["str | Symbol"],
        radices: Integers | None = None,
        name: str | None = None,
    ) -> Self:
        """From SymPy expressions in `params`, which are real. Their order is that of the values."""
        from tnvm.expr import symbolic

        expressions = symbolic.as_expressions(matrix, "the matrix")
        cls._check_shape(expressions.shape)
        return cls._from_tensor(
            symbolic.tensor_of(expressions, symbolic.as_names(params)), radices, name
        )

    @classmethod
    def from_matrix(
        cls, array: ArrayLike, radices: Integers | None = None, name: str | None = None
    ) -> Self:
        """From numbers. If they were rounded, the nearest exact matrix is used."""
        return cls._from_tensor(Constant(as_array(array, "the matrix")), radices, name)

    @classmethod
    @abstractmethod
    def _check_shape(cls, shape: tuple[int, ...]) -> None: ...

    @classmethod
    @abstractmethod
    def _from_tensor(cls, tensor: AnyTensor, radices: Any, name: str | None) -> Self: ...

    @property
    def name(self) -> str:
        return self._name

    @property
    def label(self) -> str | None:
        """Qiskit's label, or Cirq's tag. `==` ignores it, and `optimize` keeps a labelled gate."""
        return self._label

    def with_label(self, label: str | None) -> Self:
        """A copy with this label, or with none."""
        labelled = self._of(self._name, self._radices, self._num_params, self._content)
        labelled._label = as_label(label)
        return labelled

    @property
    def radices(self) -> tuple[int, ...]:
        """The number of levels of each wire. The first wire is the most significant digit."""
        return self._radices

    @property
    def num_params(self) -> int:
        return self._num_params

    @property
    def _nbytes(self) -> int:
        return footprint(self._content)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Definition)
            and (self._hash, self._radices, self._num_params, self._content)
            == (other._hash, other._radices, other._num_params, other._content)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self._name, self._radices, self._num_params, self._content
        return self._of, fields, (None, {"_label": self._label})

    def __repr__(self) -> str:
        kind = type(self).__name__
        return f"<{kind} {self._name}: radices {self._radices}, {self._num_params} parameters>"


def as_name(name: Any, default: str) -> str:
    if name is not None and not (isinstance(name, str) and name):
        raise InvalidTypeError(f"a name must be text that is not empty, not {show(name)}")
    return str(name or default)


def radices_for(dim: int, radices: Any) -> tuple[int, ...]:
    """The checked radices. By default a power of two is qubits, and any other dim one qudit."""
    if radices is None:
        return as_radices(dim.bit_length() - 1 if dim & (dim - 1) == 0 else [dim])
    checked = as_radices(as_items(radices))
    if math.prod(checked) != dim:
        raise InvalidValueError(
            f"radices {show(checked)} give dimension {show(math.prod(checked))}, and the matrix "
            f"has dimension {dim}"
        )
    return checked


def as_isometry(tensor: AnyTensor, complaint: str) -> AnyTensor:
    """The tensor, checked to be an isometry. A symbolic one is tested at a few fixed points."""
    if isinstance(tensor, Constant):
        columns = tensor.shape[-1]
        # A weak channel that lacks its sqrt(1 - p) is off by no more than a rounded one.
        limit = rounding_limit(columns) if len(tensor.shape) == 2 else ROUNDED
        nearest = nearest_isometry(tensor.array.reshape(-1, columns), complaint, limit)
        return Constant(nearest.reshape(tensor.shape))
    if (fault := _fault_anywhere(tensor)) and (len(tensor.shape) == 2 or _fails_at_roots(tensor)):
        raise InvalidValueError(
            f"{complaint}: {fault}; it must hold for all real values"
            + " at which its roots are real" * (len(tensor.shape) == 3)
            + ", so write constants such as 1/sqrt(2) exactly"
        )
    return tensor


@remembered
def guarded(stack: AnyTensor) -> AnyTensor:
    """A channel's operators, made NaN wherever a root of a negative would spoil their trace."""
    if isinstance(stack, Constant) or (rooted := stack.with_real_roots()) == stack:
        return stack
    return rooted if _fault_anywhere(stack) else stack


def _fails_at_roots(stack: Symbolic) -> bool:
    """Whether the stack has no roots, or is not trace-preserving where its roots are real."""
    if (rooted := stack.with_real_roots()) == stack:
        return True
    count = stack.num_params
    points = np.random.default_rng(0).uniform(0, 1, (_SAMPLE_POINTS, count))
    scales = [sign * size for size in (1e-6, 1e-3, 1 / count, 1, 3, 30, 1e3) for sign in (1, -1)]
    values = (rooted.evaluate((scale * point).tolist()) for scale in scales for point in points)
    errors = [isometry_error(v.reshape(-1, v.shape[-1])) for v in values if np.isfinite(v).all()]
    return not max(errors, default=math.inf) <= _SYMBOLIC_TOLERANCE


def _fault_anywhere(tensor: Symbolic) -> str | None:
    columns = tensor.shape[-1]
    points = np.random.default_rng(0).uniform(-np.pi, np.pi, (_SAMPLE_POINTS, tensor.num_params))
    # What is analytic and unitary near the origin is so everywhere. A root or a corner may not be.
    is_analytic = all(
        kind not in _BRANCHING and (kind != "pow" or tensor.nodes[fields[1]][::2] == ("ratio", 1))
        for kind, *fields in tensor.nodes
    )
    reaches = (np.pi,) if is_analytic else (np.pi, 30, 1e3, 1e5)
    far = [side * (reach + np.abs(points[side])) for reach in reaches for side in (1, -1)]
    for point in (*points, *far):
        error = isometry_error(tensor.evaluate(point.tolist()).reshape(-1, columns))
        # Far out, rounding grows; and an overflow is refused when the gate is evaluated.
        is_far = np.abs(point).max(initial=0) > 2 * np.pi
        if (error > ROUNDED) if is_far else not error <= _SYMBOLIC_TOLERANCE:
            return f"it is off by {error:.2g} at {show(point.round(3).tolist())}"
    return None
