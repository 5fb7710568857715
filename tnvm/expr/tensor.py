"""Tensors that depend on real parameters, as plain data: hashable, picklable and free of SymPy."""

import cmath
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.expr.disk import digest
from tnvm.support.checks import Array

# A node is (kind, *fields). Leaves are ("param", index), ("ratio", numerator, denominator),
# ("float", value), ("pi",) and ("i",). The fields of any other are positions of earlier nodes.
Node = tuple[Any, ...]
LEAVES = frozenset({"param", "ratio", "float", "pi", "i"})
ZERO: Node = ("ratio", 0, 1)
ONE: Node = ("ratio", 1, 1)

ANALYTIC: dict[str, Callable[[complex], complex]] = {
    name: getattr(cmath, name)
    for name in "exp log sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()
}
REAL_TOLERANCE = 1e-12
# What each operator means. Generated code must agree with this table.
OPERATORS: dict[str, Callable[..., complex]] = {
    **ANALYTIC,
    "add": lambda *terms: sum(terms),
    "mul": lambda *factors: math.prod(factors),
    "pow": pow,
    "conj": lambda z: z.conjugate(),
    "re": lambda z: z.real,
    "im": lambda z: z.imag,
    "abs": abs,
    "sign": lambda z: z / abs(z) if z else 0,
    "atan2": lambda y, x: math.atan2(y.real, x.real),
    "real": lambda z: z.real if abs(z.imag) <= REAL_TOLERANCE else math.nan,
    "nonnegative": lambda z: max(z.real, 0) if z.real >= -REAL_TOLERANCE else math.nan,
}

MAX_TERMS = 1_000_000  # nodes, once shared subexpressions are written out
MAX_DEPTH = 64
MAX_BITS = 1024  # of an exact number


class Tensor:
    """An immutable complex tensor of `num_params` real parameters, equal by content."""

    __slots__ = ("_hash", "key", "num_params", "shape")

    def __init__(self, shape: tuple[int, ...], num_params: int, key: str) -> None:
        self.shape, self.num_params, self.key = shape, num_params, key
        self._hash = int(key[:15], 16)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self.key == other.key


class Constant(Tensor):
    """A tensor of numbers. It is data to the VM, and compiles no machine code."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array: Array = np.array(array, np.complex128, order="C")
        self.array += 0.0  # -0.0 and 0.0 must hash alike
        self.array.flags.writeable = False
        content = hashlib.sha256(self.array.data).digest()
        super().__init__(self.array.shape, 0, digest(self.array.shape, content))

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (self.array,)

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    def evaluate(self, values: Sequence[float] = ()) -> Array:
        return self.array

    def support(self) -> Array:
        """Where the tensor is not zero."""
        return np.asarray(self.array != 0)

    def ones(self) -> Array:
        """Where the tensor is one."""
        return np.asarray(self.array == 1)

    def take(self, index: Any) -> "Constant":
        return Constant(self.array[index])


class Symbolic(Tensor):
    """A tensor of expressions: a graph of `nodes`, and the position of each entry's node."""

    __slots__ = ("entries", "nodes")

    def __init__(self, nodes: Sequence[Node], entries: Any, num_params: int) -> None:
        _check_size(nodes, np.ravel(entries).tolist())
        self.nodes, self.entries = _in_canonical_order(nodes, np.asarray(entries))
        key = digest(self.nodes, self.entries.tolist(), num_params)
        super().__init__(self.entries.shape, num_params, key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbolic, (self.nodes, self.entries, self.num_params)

    @property
    def nbytes(self) -> int:
        return self.entries.nbytes + 100 * len(self.nodes)

    def evaluate(self, values: Sequence[float]) -> Array:
        """The value by plain Python arithmetic, with NaN where an expression is undefined."""
        return np.asarray(np.array(self._node_values(values))[self.entries])

    def _node_values(self, values: Sequence[float]) -> list[complex]:
        results: list[complex] = []
        for kind, *fields in self.nodes:
            try:
                if kind == "param":
                    result: complex = values[fields[0]]
                elif kind in LEAVES:
                    result = leaf_value(kind, fields)
                else:
                    result = OPERATORS[kind](*[results[field] for field in fields])
            except (ArithmeticError, ValueError):
                result = math.nan
            results.append(complex(result) + 0j)  # no -0.0, which would pick a branch cut's side
        return results

    def constant_nodes(self) -> dict[int, complex]:
        """The value of each node that depends on no parameter."""
        values, constants = self._node_values([0.0] * self.num_params), dict[int, complex]()
        for place, (kind, *fields) in enumerate(self.nodes):
            if kind != "param" and (kind in LEAVES or all(k in constants for k in fields)):
                constants[place] = values[place]
        return constants

    def with_free_coefficients(self, most: int) -> tuple["Symbolic", list[float]]:
        """This tensor with a new parameter for each plain number in a sum or a product, and those
        numbers. One with more than `most` of them stays as it is."""
        nodes, numbers, places = list[Node](), list[float](), list[int]()
        for kind, *fields in self.nodes:
            node = [*_moved((kind, *fields), places)]
            for k, field in enumerate(fields if kind in ("add", "mul") else (), 1):
                if self.nodes[field][0] in ("ratio", "float"):
                    node[k] = len(nodes)
                    nodes.append(("param", self.num_params + len(numbers)))
                    numbers.append(leaf_value(self.nodes[field][0], self.nodes[field][1:]).real)
            places.append(len(nodes))
            nodes.append(tuple(node))
        if len(numbers) > most:
            return self, []
        entries = np.array(places)[self.entries]
        return Symbolic(nodes, entries, self.num_params + len(numbers)), numbers

    def affine_nodes(self) -> dict[int, Array]:
        """The slopes of each node that varies, and is affine as written."""
        constants, slopes = self.constant_nodes(), dict[int, Array]()
        for place, (kind, *fields) in enumerate(self.nodes):
            varying = [] if kind in LEAVES else [k for k in fields if k not in constants]
            if kind == "param":
                slopes[place] = np.eye(1, self.num_params, fields[0], complex)[0]
            elif not varying or not all(field in slopes for field in varying):
                continue
            elif kind == "add":
                slopes[place] = np.sum([slopes[field] for field in varying], axis=0)
            elif kind == "mul" and len(varying) == 1:
                factor = math.prod(constants[field] for field in fields if field in constants)
                with np.errstate(all="ignore"):
                    slopes[place] = factor * slopes[varying[0]]
        return slopes

    def affine_form(self) -> tuple[complex, Array] | None:
        """The constant and the slopes of a scalar that is affine as written, or else None."""
        root, origin = self.entries.item(), np.zeros(self.num_params)
        slopes = origin if root in self.constant_nodes() else self.affine_nodes().get(root)
        return None if slopes is None else (complex(self.evaluate(origin.tolist())), slopes)

    def support(self) -> Array:
        """Where the tensor is not identically zero."""
        return np.asarray(np.array([node != ZERO for node in self.nodes])[self.entries])

    def ones(self) -> Array:
        """Where the tensor is identically one."""
        return np.asarray(np.array([node == ONE for node in self.nodes])[self.entries])

    def is_trigonometric(self) -> bool:
        """Whether it is built of waves alone, and so is defined at all moderate parameters."""
        kinds = {node[0] for node in self.nodes} - LEAVES
        far = [
            [sign**k * 1e20 * side for k in range(self.num_params)]
            for sign in (1, -1)
            for side in (1, -1)
        ]
        return kinds <= {"add", "mul", "sin", "cos", "exp"} and all(
            np.isfinite(self.evaluate(x)).all() for x in far
        )

    def with_real_roots(self) -> "Symbolic":
        """This tensor, but NaN wherever it takes a root of a negative number that varies."""
        nodes, places, constants = list[Node](), list[int](), self.constant_nodes()
        for kind, *fields in self.nodes:
            node = _moved((kind, *fields), places)
            if kind == "pow" and fields[0] not in constants:
                if not constants.get(fields[1], 0j).real.is_integer():
                    nodes.append(("nonnegative", node[1]))
                    node = kind, len(nodes) - 1, node[2]
            places.append(len(nodes))
            nodes.append(node)
        return Symbolic(nodes, np.array(places)[self.entries], self.num_params)

    def take(self, index: Any) -> "Symbolic":
        return Symbolic(self.nodes, self.entries[index], self.num_params)

    def stacked_on(self, stack: "Symbolic") -> "Symbolic":
        """This tensor as one more layer in front of a stack of others."""
        places = range(len(self.nodes), len(self.nodes) + len(stack.nodes))
        nodes = [*self.nodes, *(_moved(node, places) for node in stack.nodes)]
        return Symbolic(nodes, [self.entries, *(stack.entries + places.start)], self.num_params)

    def substitute(self, arguments: Sequence["Symbolic"]) -> "Symbolic":
        """Put a real scalar in place of each parameter. Their parameters are concatenated."""
        nodes: list[Node] = []
        roots, num_params = [], 0
        for argument in arguments:
            places: list[int] = []
            for node in argument.nodes:
                is_param = node[0] == "param"
                nodes.append(("param", node[1] + num_params) if is_param else _moved(node, places))
                places.append(len(nodes) - 1)
            if nodes[-1][0] != "param":
                nodes.append(("real", places[argument.entries.item()]))
            roots.append(len(nodes) - 1)
            num_params += argument.num_params
        places = []
        for node in self.nodes:
            nodes.append(_moved(node, places))
            places.append(roots[node[1]] if node[0] == "param" else len(nodes) - 1)
        return Symbolic(nodes, np.array(places)[self.entries], num_params)


AnyTensor = Constant | Symbolic


def leaf_value(kind: str, fields: Sequence[Any]) -> complex:
    """The number that a leaf other than a parameter stands for."""
    if kind == "ratio":
        return float(fields[0] / fields[1])
    if kind == "float":
        return float(fields[0])
    return math.pi if kind == "pi" else 1j


def _moved(node: Node, places: Sequence[int] | dict[int, int]) -> Node:
    return tuple(node) if node[0] in LEAVES else (node[0], *[places[k] for k in node[1:]])


def _check_size(nodes: Sequence[Node], roots: list[int]) -> None:
    sizes: list[int] = []
    depths: list[int] = []
    for kind, *fields in nodes:
        operands = () if kind in LEAVES else fields
        sizes.append(min(1 + sum(sizes[k] for k in operands), MAX_TERMS + 1))
        depths.append(1 + max((depths[k] for k in operands), default=0))
    if max(depths) > 3 * MAX_DEPTH:  # derivatives nest deeper than what users may write
        raise InvalidValueError(f"an expression nests deeper than the limit of {MAX_DEPTH} levels")
    if sum(sizes[root] for root in roots) > MAX_TERMS:
        raise InvalidValueError(
            f"the expressions have more than the limit of {MAX_TERMS:,} terms; "
            "build the gate as a product of smaller ones"
        )


def _in_canonical_order(nodes: Sequence[Node], entries: Array) -> tuple[tuple[Node, ...], Array]:
    """Drop unused and repeated nodes, and number the rest as the entries first reach them."""
    position: dict[Node, int] = {}
    places: dict[int, int] = {}

    def visit(old: int) -> int:
        if old not in places:
            node = nodes[old]
            for operand in () if node[0] in LEAVES else node[1:]:
                visit(operand)
            places[old] = position.setdefault(_moved(node, places), len(position))
        return places[old]

    renumbered = np.array([visit(old) for old in entries.ravel().tolist()]).reshape(entries.shape)
    renumbered.flags.writeable = False
    return tuple(position), renumbered


PARAMETER = Symbolic([("param", 0)], 0, 1)
