"""General tensor networks, written as einsum expressions."""

from typing import Any

import numpy as np

from tnvm.compiler.graph import Contraction, Graph, Leaf
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array, as_array, refuse_qiskit, show


class Network:
    """An einsum over NumPy and SymPy arrays, to be given to `tnvm.compile`.

    Indices may be shared by more than two operands (hyper-indices), or repeat within one (traces
    and diagonals). `params` orders the parameters, which are real; by default they are all the
    symbols in natural order.

    >>> import sympy, tnvm
    >>> t = sympy.Symbol("t")
    >>> net = tnvm.Network("ab,ba->", sympy.Matrix([[t, 1], [0, t]]), [[1, 2], [3, 4]])
    >>> complex(tnvm.compile(net).value([2.0]))
    (13+0j)
    """

    def __init__(self, subscripts: str, *operands: Any, params: Any = None) -> None:
        arrays = [_as_operand(operand, f"operand {k}") for k, operand in enumerate(operands)]
        self._parameters, leaves = _leaves(arrays, params)
        terms, output = _parse(subscripts, [array.shape for array in arrays])
        extents = _extents(terms, [array.shape for array in arrays])
        numbers = {letter: number for number, letter in enumerate(extents)}
        # An axis of extent 1 carries nothing, and dropping it is how it broadcasts.
        labels = tuple(
            tuple(numbers[letter] for letter, n in zip(term, array.shape, strict=True) if n > 1)
            for term, array in zip(terms, arrays, strict=True)
        )
        kept = tuple(numbers[letter] for letter in output if extents[letter] > 1)
        body = Contraction(leaves, labels, kept, tuple(extents.values()))
        shape = tuple(extents[letter] for letter in output)
        self._lowered = Graph(body, shape, len(self._parameters))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._lowered.shape

    @property
    def num_params(self) -> int:
        return len(self._parameters)

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters, in the order of `x`."""
        return self._parameters

    def _graph(self) -> Graph:
        return self._lowered

    def __repr__(self) -> str:
        return f"<Network: shape {self.shape}, {self.num_params} parameters>"


def _as_operand(value: Any, what: str) -> Array:
    """A complex array, or an object array of SymPy expressions."""
    refuse_qiskit(value, what)
    try:
        array = as_array(value, what)
    except InvalidTypeError:
        from tnvm.expr import symbolic

        array = symbolic.as_expressions(value, what)
    if array.size == 0:
        raise InvalidValueError(f"{what} is empty; every axis needs at least one element")
    return array


def _leaves(arrays: list[Array], params: Any) -> tuple[tuple[str, ...], tuple[Leaf, ...]]:
    if params is None and all(array.dtype != object for array in arrays):
        return (), tuple(Leaf(Constant(array)) for array in arrays)
    from tnvm.expr import symbolic

    symbols = [symbolic.symbols_by_name(a.flat if a.dtype == object else ()) for a in arrays]
    if params is None:
        names = sorted(set().union(*symbols), key=lambda name: (symbolic.natural_key(name), name))
    else:
        names = symbolic.as_names(params)
    indices = {name: index for index, name in enumerate(names)}
    leaves = []
    for array, found in zip(arrays, symbols, strict=True):
        used = [name for name in found if name in indices]
        tensor = symbolic.tensor_of(array, used) if array.dtype == object else Constant(array)
        leaves.append(Leaf(tensor, tuple(indices[name] for name in used)))
    return tuple(names), tuple(leaves)


def _parse(subscripts: str, shapes: list[tuple[int, ...]]) -> tuple[list[str], str]:
    from opt_einsum.parser import parse_einsum_input

    if not isinstance(subscripts, str):
        raise InvalidTypeError(
            f"subscripts must be text such as 'ab,bc->ac', not {show(subscripts)}"
        )
    try:
        stand_ins = [np.broadcast_to(0, shape) for shape in shapes]
        inputs, output, _ = parse_einsum_input([subscripts, *stand_ins])
    except (ValueError, IndexError) as error:
        raise InvalidValueError(f"subscripts {show(subscripts)}: {error}") from None
    if len(set(output)) != len(output) or not all(c.isalpha() or c in ",->. " for c in subscripts):
        raise InvalidValueError(
            f"subscripts {show(subscripts)} must use letters, and name each output index once"
        )
    return inputs.split(","), output


def _extents(terms: list[str], shapes: list[tuple[int, ...]]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for position, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        if len(term) != len(shape):
            raise InvalidValueError(
                f"operand {position} has shape {shape}, but '{term}' names {len(term)} axes"
            )
        own: dict[str, int] = {}
        for letter, extent in zip(term, shape, strict=True):
            known = own.get(letter, extents.get(letter, 1))
            if extent != known and (letter in own or 1 not in (extent, known)):
                raise InvalidValueError(
                    f"index '{letter}' has size {extent} in operand {position} and {known} "
                    "elsewhere; they must agree"
                )
            own[letter], extents[letter] = extent, max(extent, known)
    return extents
