"""`MPS` and `MPO`: states and operators on many wires, as a chain of small tensors."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit, require_circuit
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.mps.canonical import NOISE, CanonicalForm, Truncation
from tnvm.mps.evolution import Unitary, default_cutoff, evolved, unitaries_of
from tnvm.support.checks import Array, as_array, as_float, as_int, as_items, as_radices, show
from tnvm.vm.blas import one_blas_thread


class MatrixProduct:
    """What `MPS` and `MPO` share. As a target, one stands for itself divided by its norm."""

    _AXES: ClassVar[tuple[str, ...]]
    _unitaries: list[Unitary] | None

    def __init__(self, tensors: Iterable[ArrayLike]) -> None:
        name, axes = type(self).__name__, self._AXES
        if isinstance(tensors, Circuit):
            raise InvalidTypeError(f"{name} takes tensors; for a circuit, use {name}.from_circuit")
        arrays = [as_array(t, f"tensor {k}").copy() for k, t in enumerate(as_items(tensors))]
        for wire, array in enumerate(arrays):
            if array.ndim != len(axes) or not array.size or len({*array.shape[1:-1]}) > 1:
                raise InvalidValueError(
                    f"an {name} takes a list of arrays ({', '.join(axes)}), with bonds of 1 at "
                    f"its ends{' and equal sides' * (len(axes) > 3)}, and tensor {wire} has shape "
                    f"{array.shape}"
                )
        as_radices([array.shape[1] for array in arrays])
        _check_bonds(arrays)
        with one_blas_thread():
            form = CanonicalForm.of([a.reshape(*a.shape[:2], -1, a.shape[-1]) for a in arrays])
        self._tensors, self._form, self._unitaries = arrays, form, None

    @classmethod
    def from_circuit(
        cls, circuit: Circuit, *, max_bond: int | None = None, cutoff: float | None = None
    ) -> Self:
        """For an MPS, the state that a circuit makes from |0...0>; for an MPO, its unitary.

        Gates may join any wires, but distant ones cost a swap for each wire between them.

        Args:
            max_bond: the most Schmidt values to keep at a bond. Without it, a bond that outgrows
                the limit is an error.
            cutoff: Schmidt values up to this are dropped. By default that is 1e-8, and on up to
                65,536 entries only rounding is dropped.
        """
        taker, is_operator = f"{cls.__name__}.from_circuit", len(cls._AXES) > 3
        radices = require_circuit(circuit, taker).radices
        cutoff = default_cutoff(radices, is_operator) if cutoff is None else _as_cutoff(cutoff)
        most = None if max_bond is None else as_int(max_bond, "max_bond", 1)
        with one_blas_thread():
            unitaries = unitaries_of(circuit, taker)
            (form,) = evolved(radices, is_operator, [unitaries], Truncation(cutoff, most))
        product = object.__new__(cls)
        product._form, product._unitaries = form, unitaries
        product._tensors = [
            site * math.sqrt(site.shape[2]) if is_operator else site[:, :, 0] for site in form.sites
        ]
        return product

    @property
    def tensors(self) -> list[Array]:
        """Copies of its arrays, one for each wire."""
        return [tensor.copy() for tensor in self._tensors]

    @property
    def radices(self) -> tuple[int, ...]:
        return self._form.radices

    @property
    def bonds(self) -> tuple[int, ...]:
        """The size of the bond between each wire and the next."""
        return tuple([len(tensor) for tensor in self._tensors[1:]])

    @property
    def truncation(self) -> float:
        """The weight that `from_circuit` cut away: an estimate of its infidelity to the circuit."""
        return self._form.truncation

    def to_array(self) -> Array:
        """The state of norm 1, or the matrix with the norm of a unitary, if it fits in memory."""
        array = self._form.to_array()
        return array * math.sqrt(len(array)) if self._form.is_operator else array[:, 0]

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: radices {show(self.radices)}, largest bond "
            f"{max(self.bonds, default=1)}, truncation {self.truncation:.2g}>"
        )


class MPS(MatrixProduct):
    """A matrix product state, from arrays (left, radix, right). The outer bonds are 1.

    >>> import tnvm
    >>> circuit = tnvm.Circuit(100)
    >>> circuit.append(tnvm.gates.H, 0)
    >>> circuit.append(tnvm.gates.CX, (0, 99))
    >>> set(tnvm.MPS.from_circuit(circuit).bonds)
    {2}
    """

    _AXES = "left", "radix", "right"


class MPO(MatrixProduct):
    """A matrix product operator, from arrays (left, output, input, right). The outer bonds are 1.

    >>> import tnvm
    >>> tnvm.MPO([tnvm.gates.X.matrix()[None, :, :, None]] * 3).radices
    (2, 2, 2)
    """

    _AXES = "left", "output", "input", "right"


def form_of(product: MatrixProduct) -> CanonicalForm:
    return product._form


def origin_of(product: MatrixProduct) -> list[Unitary] | None:
    """The gates that it was made from, if any."""
    return product._unitaries


def _check_bonds(arrays: list[Array]) -> None:
    if (ends := (len(arrays[0]), arrays[-1].shape[-1])) != (1, 1):
        raise InvalidValueError(
            f"the bonds at the two ends must be 1, not {ends[0]} and {ends[1]}; check that each "
            "tensor has its left bond first and its right bond last, and cut a ring open"
        )
    for wire, (left, right) in enumerate(pairwise(arrays)):
        if left.shape[-1] != len(right):
            raise InvalidValueError(
                f"tensor {wire} has a right bond of {left.shape[-1]}, and tensor {wire + 1} a "
                f"left bond of {len(right)}; they must agree"
            )


def _as_cutoff(given: Any) -> float:
    if (cutoff := as_float(given, "cutoff", 0)) >= 1:
        raise InvalidValueError(f"cutoff is a Schmidt value, so it must be below 1, not {cutoff}")
    return max(cutoff, NOISE)
