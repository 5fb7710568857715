"""`Channel`: a stack of Kraus operators. Measurement, reset and ancillas are channels too."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from tnvm.circuit.gates.definitions import Definition, as_isometry, as_name, guarded, radices_for
from tnvm.circuit.parameters import Value
from tnvm.compiler.graph import Contraction, Graph, Leaf
from tnvm.errors import InvalidTypeError, InvalidValueError, UndefinedError
from tnvm.expr.tensor import AnyTensor, Constant
from tnvm.support.checks import Array, as_items, as_parameters, show
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered

_LARGEST_BUILT = 32  # radix
# IBM's machines number their other ways to measure and to reset, as in measure_2.
_BUILTIN_NAME = re.compile("(measure|reset)(?:_[0-9]{1,3})?|(discard|initialize)")


class Channel(Definition):
    """A custom measurement or noise: K operators with `sum(K^H K) = I`, each of them a branch.

    The stack has shape (K, D, D), or (K, 1, D) for a measurement that also ends its wires. One with
    roots, such as `sqrt(1 - p)`, need hold only where they are real, and is refused elsewhere.

    >>> from tnvm import Channel
    >>> Channel.from_qgl("Damp(t) { [[[1, 0], [0, cos(t)]], [[0, sin(t)], [0, 0]]] }")
    <Channel Damp: radices (2,), 1 parameters>
    """

    __slots__ = ()

    def __call__(self, *values: object) -> Self:
        """Return the channel itself, so that `bit_flip()` can be written like `depolarizing()`."""
        if values:
            raise InvalidTypeError(
                f"a channel gets its values in a circuit: append({self._name}, wires, [p])"
            )
        return self

    @property
    def _tensor(self) -> AnyTensor:
        content = self._content
        return content.built() if isinstance(content, _BuiltIn) else guarded(content)

    @property
    def num_operators(self) -> int:
        return int(self._content.shape[0])

    @classmethod
    def _check_shape(cls, shape: tuple[int, ...]) -> None:
        if len(shape) != 3 or shape[0] < 1 or shape[2] < 2 or shape[1] not in (1, shape[2]):
            hint = "; a single matrix defines a tnvm.Gate" if len(shape) == 2 else ""
            raise InvalidValueError(
                f"a channel needs a stack of shape (K, D, D), not {shape}{hint}"
            )

    @classmethod
    def _from_tensor(cls, tensor: AnyTensor, radices: Any, name: str | None) -> Self:
        cls._check_shape(tensor.shape)
        name, radices = as_name(name, "channel"), radices_for(tensor.shape[2], radices)
        complaint = f"{show(name)} is not trace-preserving (the sum of K^H K must be the identity)"
        return cls._of(name, radices, tensor.num_params, as_isometry(tensor, complaint))

    def _graph(self) -> Graph:
        tensor = self._tensor
        leaf = Leaf(tensor, tuple(range(tensor.num_params)))
        body = Contraction((leaf,), ((0, 1, 2),), (0, 1, 2), tensor.shape)
        return Graph(body, tensor.shape, tensor.num_params)

    def kraus(self, *values: ArrayLike | Sequence[Value]) -> Array:
        """The stack of operators at these parameter values."""
        given = as_items(values[0]) if len(values) == 1 else values
        x = as_parameters(given, self._num_params, what=f"the values of {self._name}")
        stack = self._tensor.evaluate(x.tolist()).copy()
        if not np.isfinite(stack).all():
            raise UndefinedError(
                f"{self._name} is undefined at {show(x.tolist())}"
                + "; a probability must lie in [0, 1]" * is_bounded(self)
            )
        return stack


class _BuiltIn(NamedTuple):
    """A built-in channel whose operators are built on demand, since a large radix has no room."""

    name: str
    radix: int

    @property
    def shape(self) -> tuple[int, ...]:
        r = self.radix
        return {"discard": (r, 1, r), "initialize": (1, r, 1)}.get(self.name, (r, r, r))

    def built(self) -> Constant:
        require_memory(48 * math.prod(self.shape), f"{self.name} of this wire, as matrices,")
        levels = np.eye(self.radix) if self.name != "initialize" else np.ones((1, 1))
        kets = levels[:, :, None] if self.name == "measure" else np.eye(self.shape[1], 1)
        return Constant(kets * levels[:, None, :])


@remembered
def builtin_channel(name: str, radix: int) -> Channel:
    """One of "measure", "discard" (a measurement that ends the wire), "reset" and "initialize"."""
    builtin = _BuiltIn(kind_named(name) or name, radix)
    return Channel._of(name, (radix,), 0, builtin.built() if radix <= _LARGEST_BUILT else builtin)


def is_branching(definition: Definition) -> bool:
    """Whether this is a channel other than "initialize", which has nothing to do."""
    return isinstance(definition, Channel) and not starts_wires(definition)


def builtin_kind(definition: Definition) -> str | None:
    """Which of the built-in channels this is, if any."""
    if isinstance(definition, Channel) and (kind := kind_named(definition.name)):
        return kind if definition == builtin_channel(kind, definition.radices[0]) else None
    return None


@functools.lru_cache(64)
def kind_named(name: str) -> str | None:
    """The built-in channel that a name stands for, if any."""
    return found[1] or found[2] if (found := _BUILTIN_NAME.fullmatch(name)) else None


def is_bounded(channel: Channel) -> bool:
    """Whether the channel is valid only on a range of its parameters, as with probabilities."""
    return channel._num_params > 0 and channel._tensor != channel._content


def ranges_of(channel: Channel) -> list[tuple[float, float]]:
    """The valid range of each parameter, with the others at 0. Only ends at 0 and 1 are found."""

    def ends(unit: Array, edge: float, beyond: float) -> bool:
        inside, outside = (channel._tensor.evaluate((p * unit).tolist()) for p in (edge, beyond))
        return bool(np.isfinite(inside).all() and not np.isfinite(outside).all())

    return [
        (0 if ends(unit, 0, -1e-6) else -np.inf, 1 if ends(unit, 1, 1 + 1e-6) else np.inf)
        for unit in np.eye(channel._num_params)
    ]


def ends_wires(channel: Channel) -> bool:
    return bool(channel._content.shape[1] == 1)


def starts_wires(channel: Channel) -> bool:
    return bool(channel._content.shape[2] == 1)


channel_of, check_stack_shape = Channel._of, Channel._check_shape


def stack_of(channel: Channel) -> Any:
    """The operators as they were defined."""
    return channel._content
