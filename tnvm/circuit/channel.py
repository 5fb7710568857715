"""`Channel`: a stack of Kraus operators. Measurement, reset and ancillas are channels too."""

from typing import Any, Self

import numpy as np

from tnvm.circuit.definitions import Definition, as_isometry, as_name, radices_for
from tnvm.compiler.graph import Contraction, Graph, Leaf
from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import AnyTensor, Constant
from tnvm.pipeline import compile
from tnvm.support.checks import Array, as_items, as_parameters, show
from tnvm.support.host import require_memory
from tnvm.support.recent import remembered
from tnvm.vm.vm import Level


class Channel(Definition):
    """A custom measurement or noise: K operators with `sum(K^H K) = I`, each of them a branch.

    The stack has shape (K, D, D), or (K, 1, D) for a measurement that also ends its wires.

    >>> from tnvm import Channel
    >>> Channel.from_qgl("Damp(t) { [[[1, 0], [0, cos(t)]], [[0, sin(t)], [0, 0]]] }")
    <Channel Damp: radices (2,), 1 parameters>
    """

    __slots__ = ()

    @property
    def _tensor(self) -> AnyTensor:
        tensor: AnyTensor = self._content
        return tensor

    @property
    def num_operators(self) -> int:
        return self._tensor.shape[0]

    @property
    def _ends_wires(self) -> bool:
        return self._tensor.shape[1] == 1

    @property
    def _starts_wires(self) -> bool:
        return self._tensor.shape[2] == 1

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

    def kraus(self, *values: Any) -> Array:
        """The stack of operators at these parameter values."""
        given = as_items(values[0]) if len(values) == 1 else values
        x = as_parameters(given, self._num_params, what=f"the values of {self._name}")
        if isinstance(self._tensor, Constant):
            return self._tensor.array.copy()
        return compile(self, Level.FUNCTION).value(x)


@remembered
def builtin_channel(name: str, radix: int) -> Channel:
    """One of "measure", "discard" (a measurement that ends the wire), "reset" and "initialize"."""
    require_memory(48 * radix ** (3 if name in ("measure", "reset") else 2), f"{name} of this wire")
    levels = np.eye(radix)
    bras, zero = levels[:, None, :], levels[0][None, :, None]
    stacks = {
        "measure": lambda: levels[:, :, None] * bras,
        "discard": lambda: bras,
        "reset": lambda: zero * bras,
        "initialize": lambda: zero,
    }
    return Channel._of(name, (radix,), 0, Constant(stacks[name]()))


def builtin_kind(definition: Definition) -> str | None:
    """Which of the built-in channels this is, if any."""
    name = definition.name
    if isinstance(definition, Channel) and name in ("measure", "discard", "reset", "initialize"):
        return name if definition == builtin_channel(name, definition.radices[0]) else None
    return None
