"""General tensor networks, written as einsum expressions."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tnvm.compiler.graph import Contraction, Entries, Graph, Leaf
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.expr.tensor import Constant
from tnvm.support.checks import Array, as_array, as_int, as_items, refuse_qiskit, show
from tnvm.support.host import require_memory

if TYPE_CHECKING:
    from sympy import Symbol


class Variable:
    """An operand of a `Network` whose entries are parameters, in row-major order.

    With `dtype=complex`, each entry is two parameters: its real part, and its imaginary part.

    >>> import tnvm
    >>> w = tnvm.Variable(2)
    >>> tnvm.compile(tnvm.Network("i,i->", w, w)).vjp([3.0, 4.0], 1)
    array([6., 8.])
    """

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike = float) -> None:
        self._shape = tuple([as_int(n, "an extent of a Variable", 1) for n in as_items(shape)])
        try:
            self._dtype = np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError):
            self._dtype = np.dtype(object)
        if self._dtype.kind not in "fc":
            raise InvalidTypeError(f"a Variable's dtype is float or complex, not {show(dtype)}")
        require_memory(16 * self.num_params, "this Variable")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def num_params(self) -> int:
        return math.prod(self._shape) * (2 if self._dtype.kind == "c" else 1)

    def __repr__(self) -> str:
        return f"<Variable: shape {self._shape}, {self._dtype}>"


class Network:
    """An einsum over NumPy arrays, SymPy arrays and `Variable`s, to be given to `tnvm.compile`.

    Indices may be shared by more than two operands (hyper-indices), or repeat within one (traces
    and diagonals). The interleaved form, `Network(a, [0, 1], b, [1, 2], [0, 2])`, serves too.
    `x` has the symbols, which are real, in natural order or in that of `params`; and then each
    distinct `Variable`, in the order of first use.

    >>> import sympy, tnvm
    >>> t = sympy.Symbol("t")
    >>> net = tnvm.Network("ab,ba->", sympy.Matrix([[t, 1], [0, t]]), [[1, 2], [3, 4]])
    >>> complex(tnvm.compile(net).value([2.0]))
    (13+0j)
    """

    def __init__(
        self,
        subscripts: str | ArrayLike | Variable,
        *operands: object,
        params: Iterable["str | Symbol"] | None = None,
    ) -> None:
        if not isinstance(subscripts, str):
            subscripts, operands = _from_interleaved([subscripts, *operands])
        arrays = [_as_operand(operand, f"operand {k}") for k, operand in enumerate(operands)]
        self._symbols, others = _leaves([a for a in arrays if not isinstance(a, Variable)], params)
        self._variables, count = dict[Variable, Entries](), len(self._symbols)
        for variable in dict.fromkeys(a for a in arrays if isinstance(a, Variable)):
            size = math.prod(variable.shape)
            self._variables[variable] = Entries(count, size, variable.dtype.kind == "c")
            count += variable.num_params
        rest = iter(others)
        leaves = tuple(
            [self._variables[a] if isinstance(a, Variable) else next(rest) for a in arrays]
        )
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
        self._lowered = Graph(body, shape, count)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._lowered.shape

    @property
    def num_params(self) -> int:
        return self._lowered.num_params

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the parameters, in the order of `x`. Variables are w0, w1 and so on."""
        return self._symbols + tuple(
            f"w{number}{list(index)}{part}"
            for number, (variable, entries) in enumerate(self._variables.items())
            for index in np.ndindex(variable.shape)
            for part in ((".real", ".imag") if entries.is_complex else ("",))
        )

    def _graph(self) -> Graph:
        return self._lowered

    def __repr__(self) -> str:
        return f"<Network: shape {self.shape}, {self.num_params} parameters>"


def network_of(body: Contraction, names: Sequence[str]) -> Network:
    """A network that is already lowered, with parameters of these names."""
    network, shape = object.__new__(Network), tuple([body.extents[k] for k in body.output])
    network._symbols, network._variables = tuple(names), {}
    network._lowered = Graph(body, shape, len(names))
    return network


def _from_interleaved(given: list[Any]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and operands of einsum's interleaved form."""
    from opt_einsum.parser import convert_interleaved_input

    lists = [*given[1::2], *given[-1:] * (len(given) % 2)]
    try:
        if len(given) < 2 or not all(isinstance(axes, list | tuple | range) for axes in lists):
            raise TypeError("it has no such lists")
        subscripts, operands = convert_interleaved_input(given)
    except (TypeError, KeyError) as error:
        raise InvalidTypeError(
            f"subscripts must be text such as 'ab,bc->ac', not {show(given[0])}; or else each "
            f"operand needs a list of indices next, and the output may name only those ({error})"
        ) from None
    return subscripts, tuple(operands)


def _as_operand(value: Any, what: str) -> Array | Variable:
    """A Variable, a complex array, or an object array of SymPy expressions."""
    if isinstance(value, Variable):
        return value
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

    try:
        dummies = [np.broadcast_to(0, shape) for shape in shapes]
        inputs, output, _ = parse_einsum_input([subscripts, *dummies])
    except (ValueError, IndexError) as error:
        raise InvalidValueError(f"subscripts {show(subscripts)}: {error}") from None
    are_letters = all(c.isalpha() or c in ",->. " or not c.isascii() for c in subscripts)
    if len(set(output)) != len(output) or not are_letters:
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
        in_term: dict[str, int] = {}
        for letter, extent in zip(term, shape, strict=True):
            known = in_term.get(letter, extents.get(letter, 1))
            if extent != known and (letter in in_term or 1 not in (extent, known)):
                raise InvalidValueError(
                    f"index '{letter}' has size {extent} in operand {position} and {known} "
                    "elsewhere; they must agree"
                )
            in_term[letter], extents[letter] = extent, max(extent, known)
    return extents
