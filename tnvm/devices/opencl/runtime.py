"""One device at one precision: its queue, its buffers and its kernels."""

import functools
import threading
from importlib import resources
from typing import Any

import numpy as np

from tnvm.devices.opencl.driver import kind_of, pyopencl, require_linker
from tnvm.errors import ResourceError
from tnvm.support.checks import COMPLEX128, Array
from tnvm.support.host import format_bytes, require_memory

Buffer = Any  # a pyopencl.Buffer

TILE = 4  # the side of the part of an environment that one work-item sums
_LANES = 8  # neighbouring work-items that read neighbouring amplitudes
_SOURCES = ("common.cl", "gates.cl", "sums.cl")
_GROUP_SIZE = 128  # fixed, because PoCL builds a kernel again for each size of work-group
_MAX_ITEMS = 1 << 31  # in one launch; many drivers count work-items in 32 bits
_GROUPS_FOR_A_UNIT = 4  # work-groups that keep one compute unit busy


class Runtime:
    """A device's context, shared by all its states and threads. Its one queue runs in order."""

    def __init__(self, device: Any, dtype: np.dtype[Any]) -> None:
        require_linker(device)
        self.device, self.dtype, self.real = device, dtype, np.finfo(dtype).dtype
        self.items_to_fill = _GROUPS_FOR_A_UNIT * _GROUP_SIZE * device.max_compute_units
        self._cl = cl = pyopencl()
        self._context = cl.Context([device])
        self._queue = cl.CommandQueue(self._context)
        source = "\n".join(resources.files(__package__).joinpath(n).read_text() for n in _SOURCES)
        options = ["-w", f"-DLANES={_LANES}", f"-DTILE={TILE}"]
        options += ["-DDOUBLE"] * (dtype == COMPLEX128)
        self._program = cl.Program(self._context, source).build(options)
        self._kernels: dict[str, tuple[Any, int]] = {}
        self._lock = threading.Lock()  # a kernel holds its arguments until it is queued

    def allocate(self, nbytes: int, what: str) -> Buffer:
        require_room(self.device, nbytes, what)
        return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, nbytes)

    def constant(self, array: Array) -> Buffer:
        """A buffer that kernels only read, holding a contiguous array that is not empty."""
        require_room(self.device, array.nbytes, "a table of matrices")
        flags = self._cl.mem_flags.READ_ONLY | self._cl.mem_flags.COPY_HOST_PTR
        return self._cl.Buffer(self._context, flags, hostbuf=array)

    def write(self, buffer: Buffer, array: Array) -> None:
        self._cl.enqueue_copy(self._queue, buffer, array)

    def read(self, buffer: Buffer, count: int, dtype: np.dtype[Any]) -> Array:
        array = np.empty(count, dtype)
        self._cl.enqueue_copy(self._queue, array, buffer)
        return array

    def launch(self, name: str, items: int, *arguments: Any) -> None:
        """Queue a kernel on `items` work-items. An int is passed as ulong, and a float as real."""
        with self._lock:
            if name not in self._kernels:
                self._kernels[name] = self._load(name, (0, items, *arguments))
            kernel, group = self._kernels[name]
            for base in range(0, items, _MAX_ITEMS):
                count = min(items - base, _MAX_ITEMS)
                size = (count + -count % group,)
                kernel(self._queue, size, (group,), base, base + count, *arguments)

    def finish(self) -> None:
        self._queue.finish()

    def _load(self, name: str, arguments: tuple[Any, ...]) -> tuple[Any, int]:
        kernel = self._cl.Kernel(self._program, name)
        scalars = {int: np.uint64, bool: np.uint64, float: self.real}
        kernel.set_scalar_arg_dtypes([scalars.get(type(argument)) for argument in arguments])
        most = kernel.get_work_group_info(
            self._cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device
        )
        return kernel, min(_GROUP_SIZE, most, self.device.max_work_item_sizes[0])


runtime_for = functools.cache(Runtime)


def require_room(device: Any, nbytes: int, what: str, copies: int = 1) -> None:
    """Refuse a buffer that the device cannot hold, or cannot hold `copies` of."""
    for needed, limit, where in (
        (nbytes, device.max_mem_alloc_size, "in one buffer"),
        (copies * nbytes, device.global_mem_size, "in all"),
    ):
        if needed > limit:
            raise ResourceError(
                f"{what} needs {format_bytes(needed)}, and {device.name.strip()} holds at most "
                f"{format_bytes(limit)} {where}; use fewer wires, complex64 or another device",
                needed,
                limit,
            )
    if kind_of(device) == "cpu":  # its memory is the host's, whatever it reports
        require_memory(nbytes, what)
