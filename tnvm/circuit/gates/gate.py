"""`Gate`: a unitary matrix of real parameters, and the algebra of gates."""

import itertools
import math
from collections.abc import Iterable, Sequence, Set
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tnvm.bytecode.arguments import parameters_of
from tnvm.circuit.gates.definitions import Definition, as_isometry, as_name, radices_for
from tnvm.circuit.gates.factors import bound, check_powered_size, principal_power, trimmed
from tnvm.circuit.parameters import Value
from tnvm.compiler.graph import Factor, Graph, Part, part_of
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.cache import adjoint
from tnvm.expr.tensor import AnyTensor, Constant
from tnvm.pipeline import compile
from tnvm.support.checks import (
    Array,
    Integers,
    as_float,
    as_index,
    as_items,
    as_parameters,
    as_radices,
    show,
)
from tnvm.support.host import require_memory
from tnvm.vm.vm import Level

_MAX_MULTIPLIED_OUT = 64  # the dimension up to which algebra on constant gates gives one matrix
_MAX_FACTORS = 1_000_000
_MAX_POWER = 1_000_000  # it multiplies the rounding of the matrix
_LONGEST_NAME = 40


class Gate(Definition):
    """A unitary on wires of given radices. Make one with `from_qgl`, `from_sympy` or `from_matrix`.

    Gates are equal when their radices and expressions are, with parameters compared by position.
    Gate algebra concatenates the operands' parameters, left first.

    >>> from tnvm import Gate, gates
    >>> Gate.from_qgl("Phase(a) { [[1, 0], [0, e^(i*a)]] }") == gates.P
    True
    >>> gates.X.controlled() == gates.CX
    True
    """

    # The content is a tuple of factors, whose arguments are positions among the gate's parameters.
    # Rows where a matrix is the identity are cut away, so a controlled gate runs the code of its
    # base gate, on fewer levels.
    __slots__ = ("_factors", "_part")

    def _define(self, name: str, radices: tuple[int, ...], num_params: int, content: Any) -> Self:
        self._factors: tuple[Factor, ...] = content
        self._part = part_of(content, num_params)
        return super()._define(name, radices, num_params, content)

    @classmethod
    def _check_shape(cls, shape: tuple[int, ...]) -> None:
        check_square(shape)

    @classmethod
    def _from_tensor(cls, tensor: AnyTensor, radices: Any, name: str | None) -> Self:
        cls._check_shape(tensor.shape)
        name, radices = as_name(name, "gate"), radices_for(tensor.shape[0], radices)
        tensor = as_isometry(tensor, f"the matrix of {show(name)} is not unitary")
        factor = Factor(tensor, tuple(range(tensor.num_params)), tuple(range(len(radices))), None)
        return cls._of(name, radices, tensor.num_params, trimmed(factor))

    def _graph(self) -> Graph:
        return Graph.of_chain(self._radices, self._factors, self._num_params)

    def matrix(self, *values: ArrayLike | Sequence[Value]) -> Array:
        """The unitary at these parameter values."""
        given = as_items(values[0]) if len(values) == 1 else values
        x = as_parameters(given, self._num_params, what=f"the values of {self._name}")
        match self._factors:
            case [Factor(Constant() as constant, _, wires, levels)] if wires == self._all_wires():
                dim = math.prod(self._radices)
                require_memory(16 * dim * dim, f"the matrix of {self._name}")
                matrix = np.eye(dim, dtype=complex)
                matrix[np.ix_(levels or range(dim), levels or range(dim))] = constant.array
                return matrix
        return compile(self, Level.FUNCTION, optimize=False).value(x)

    def dagger(self) -> "Gate":
        """The inverse, with the same parameters."""
        factors = tuple(f._replace(tensor=adjoint(f.tensor)) for f in reversed(self._factors))
        if factors == self._factors:
            return self
        name = self._name.removesuffix("†") if self._name.endswith("†") else f"{self._name}†"
        return Gate._of(name, self._radices, self._num_params, factors)

    def bind(self, *values: float | Iterable[float | None] | None) -> "Gate":
        """This gate with some parameters fixed. There is a value for each, and None leaves it free.

        >>> from tnvm import gates
        >>> gates.FSIM.bind(None, 0)
        <Gate FSIM(_,0): radices (2, 2), 1 parameters>
        """
        given = as_items(values[0]) if len(values) == 1 else values
        if len(given) != self._num_params:
            raise InvalidValueError(
                f"{self._name} has {self._num_params} parameters, and bind got {len(given)} "
                "values; give one for each, with None for those that stay free"
            )
        fixed = {k: as_float(v, "a value to bind") for k, v in enumerate(given) if v is not None}
        if not fixed:
            return self
        places = dict(zip([k for k in range(len(given)) if k not in fixed], itertools.count()))
        shown = ",".join([f"{fixed[k]:.4g}" if k in fixed else "_" for k in range(len(given))])
        name = f"{self._name}({shown if len(shown) <= _LONGEST_NAME else '...'})"
        factors = tuple([part for factor in self._factors for part in bound(factor, fixed, places)])
        return Gate._of(name, self._radices, len(places), factors)._multiplied_out()

    def power(self, k: float) -> "Gate":
        """This gate `k` times over. A constant one takes any real `k`, on the principal branch.

        >>> from tnvm import gates
        >>> np.allclose(gates.X.power(0.5).matrix(), gates.SX.matrix())
        True
        """
        exponent = as_float(k, "the power k")
        if abs(exponent) > _MAX_POWER:
            raise InvalidValueError(f"the power {show(k)} is beyond the limit of {_MAX_POWER:,}")
        if exponent in (1, -1):
            return self if exponent == 1 else self.dagger()
        name, factors, dim = f"{self._name}^{exponent:g}", self._factors, math.prod(self._radices)
        is_repeated = exponent.is_integer() and len(factors) > 1 and dim > _MAX_MULTIPLIED_OUT
        if self._num_params or is_repeated:
            if not exponent.is_integer():
                raise InvalidValueError(
                    f"{self._name} has parameters, so its power must be an integer, not {k}; "
                    "bind them first, or scale its angle"
                )
            _check_size(len(factors) * abs(int(exponent)))
            factors = (self if exponent > 0 else self.dagger())._factors * abs(int(exponent))
        elif factors:
            check_powered_size(factors[0].tensor.shape[0] if len(factors) == 1 else dim)
            if len(factors) > 1:
                factors = (Factor(Constant(self.matrix()), (), self._all_wires(), None),)
            matrix = principal_power(factors[0].tensor.evaluate(()), exponent)
            factors = trimmed(factors[0]._replace(tensor=Constant(matrix)))
        return Gate._of(name, self._radices, self._num_params, factors)

    def kron(self, other: "Gate") -> "Gate":
        """This gate on the first wires, and `other` on the rest."""
        _check_is_gate(other, "kron")
        factors = self._factors + other._moved(self._num_params, len(self._radices))
        return self._joined(other, "⊗", as_radices(self._radices + other._radices), factors)

    def __matmul__(self, other: "Gate") -> "Gate":
        """The matrix product: `other` acts first."""
        _check_is_gate(other, "@")
        if self._radices != other._radices:
            raise InvalidValueError(
                f"@ needs gates of the same radices, not {self._radices} and {other._radices}"
            )
        factors = other._moved(self._num_params, 0) + self._factors
        return self._joined(other, "·", self._radices, factors)

    def controlled(
        self, radices: Integers = (2,), levels: int | Iterable[Integers] | None = None
    ) -> "Gate":
        """This gate behind new control wires, which come first.

        A control is active on its highest level, unless `levels` gives it a level or several.
        """
        controls = as_radices(as_items(radices), "control")
        active = _active_levels(controls, levels)
        combinations = math.prod(map(len, active))
        _check_size(combinations * max(len(self._factors), 1))
        rows_in_all = combinations * sum(factor.tensor.shape[0] for factor in self._factors)
        require_memory(50 * rows_in_all, "the table of this gate's levels")
        joint = [0]
        for radix, chosen in zip(controls, active, strict=True):
            joint = [index * radix + level for index, level in itertools.product(joint, chosen)]
        control_wires = tuple(range(len(controls)))
        factors = []
        for factor in self._moved(0, len(controls)):
            span = math.prod(self._radices[wire - len(controls)] for wire in factor.wires)
            for index in joint:
                rows = tuple(index * span + level for level in factor.levels or range(span))
                factors.append(factor._replace(wires=control_wires + factor.wires, levels=rows))
        name = ("C" * len(controls) if len(controls) < 4 else f"C{len(controls)}") + self._name
        radices = as_radices(controls + self._radices)
        return Gate._of(name, radices, self._num_params, tuple(factors))._multiplied_out()

    def _multiplied_out(self) -> "Gate":
        """The gate as a single matrix, if it is constant and small; otherwise unchanged."""
        is_small = not self._num_params and math.prod(self._radices) <= _MAX_MULTIPLIED_OUT
        if is_small and len(self._factors) > 1:
            return Gate.from_matrix(self.matrix(), self._radices, self._name)
        return self

    def _all_wires(self) -> tuple[int, ...]:
        return tuple(range(len(self._radices)))

    def _moved(self, params: int, wires: int) -> tuple[Factor, ...]:
        return tuple(
            factor._replace(
                arguments=tuple(params + k for k in parameters_of(factor.arguments)),
                wires=tuple(wire + wires for wire in factor.wires),
            )
            for factor in self._factors
        )

    def _joined(
        self, other: "Gate", sign: str, radices: tuple[int, ...], factors: tuple[Factor, ...]
    ) -> "Gate":
        _check_size(len(factors))
        name = f"{self._name}{sign}{other._name}"
        name = name if len(name) <= _LONGEST_NAME else "product"
        num_params = self._num_params + other._num_params
        if num_params or math.prod(radices) > _MAX_MULTIPLIED_OUT:
            return Gate._of(name, radices, num_params, factors)
        combine = np.kron if sign == "⊗" else np.matmul
        return Gate.from_matrix(combine(self.matrix(), other.matrix()), radices, name)


def check_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 2:
        hint = "; a stack of matrices defines a tnvm.Channel" if len(shape) == 3 else ""
        raise InvalidValueError(f"a gate needs a square matrix, 2x2 or larger, not {shape}{hint}")


def _check_is_gate(value: Any, operation: str) -> None:
    if not isinstance(value, Gate):
        raise InvalidTypeError(f"{operation} takes a Gate, not {show(value)}; see Gate.from_matrix")


def _check_size(num_factors: int) -> None:
    if num_factors > _MAX_FACTORS:
        raise InvalidValueError(f"this gate has more than the limit of {_MAX_FACTORS:,} factors")


def _active_levels(radices: Sequence[int], levels: Any) -> list[list[int]]:
    if levels is None:
        return [[radix - 1] for radix in radices]
    given = as_items(levels)
    if len(given) != len(radices):
        raise InvalidValueError(
            f"levels needs one entry for each of the {len(radices)} controls, not {len(given)}; "
            "an entry is a level or a list of levels"
        )
    active = []
    for entry, radix in zip(given, radices, strict=True):
        items = entry if isinstance(entry, Set) else as_items(entry)
        if not items:
            raise InvalidValueError("each control needs at least one level on which it is active")
        active.append(sorted({as_index(level, radix, "level") for level in items}))
    return active


def renamed(gate: Gate, name: str) -> Gate:
    return Gate._of(name, gate._radices, gate._num_params, gate._factors)


gate_of = Gate._of  # from a name, radices, a number of parameters and factors, all unchecked


def factors_of(gate: Gate) -> tuple[Factor, ...]:
    return gate._factors


def part_in(gate: Gate) -> Part:
    return gate._part
