"""The memory in which one thread runs code."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tnvm.bytecode.program import CONSTANT
from tnvm.support.checks import Array
from tnvm.support.host import require_memory
from tnvm.vm.executable import Loaded
from tnvm.vm.interpreter import interpret
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import address_of, aligned_zeros, point
from tnvm.vm.words import MACHINE

_PAGE, _LINE = 4096, 64


class Machine:
    """An arena for some code, with its constants in place.

    With lanes, every array that goes in or out has one more axis, last, for the points.
    """

    def __init__(self, loaded: Loaded) -> None:
        self.loaded = loaded
        self._interpret, interpreter = interpret[COMPLEX]
        self.state = MACHINE.new(interpreter=interpreter, code=loaded.code)
        self.make_room()
        self.run(CONSTANT)

    def make_room(self) -> None:
        """A new arena and scratch, of the sizes that the code asks for now."""
        loaded, (real, lanes) = self.loaded, (self.loaded.numbers.real, self.loaded.numbers.lanes)
        require_memory(loaded.memory, "this program")
        element = real.itemsize * lanes
        # An element's two parts, half a page apart, never compete for a place in the cache.
        plane = loaded.arena_size * element
        plane += (_PAGE // 2 + 2 * _LINE - plane) % _PAGE
        self.arena = aligned_zeros(2 * plane // real.itemsize, real).reshape(
            2, -1, *[lanes][: lanes > 1]
        )
        self._views: dict[str, tuple[Array, ...]] = {}
        scratch = aligned_zeros(2 * loaded.scratch_size * lanes, real)
        point(self.state, arena=self.arena, plane=plane, element=element, scratch=scratch)

    def run(self, section: str, x: Array | None = None) -> None:
        """`x` must already be checked: contiguous, with an angle for each parameter."""
        if x is not None:
            self.state.x = address_of(x)
        self._interpret(self.state.address, self.loaded.section(section))

    def runner(self, section: str) -> Callable[[], None]:
        """`run` with no lookups, for a loop. The caller points `state.x` at the parameters."""
        return functools.partial(self._interpret, self.state.address, self.loaded.section(section))

    def planes(self, port: str) -> Array:
        """A view of a port's real and imaginary parts, of shape (2, size)."""
        start = self.loaded.places[port]
        return self.arena[:, start : start + math.prod(self.loaded.ports[port].shape)]

    def write(self, port: str, values: Array) -> None:
        """With lanes, values of the port's own shape go to every lane."""
        if port not in self._views:
            shape = self.loaded.ports[port].shape
            self._views[port] = tuple(self.planes(port).reshape(2, *shape, *self.arena.shape[2:]))
        real, imag = self._views[port]
        if real.ndim > values.ndim and self.arena.ndim > 2:
            values = values[..., None]
        real[...], imag[...] = values.real, values.imag

    def read(self, port: str) -> Array:
        real, imag = self.planes(port)
        return np.asarray(real + 1j * imag).reshape(self.loaded.ports[port].shape + real.shape[1:])
