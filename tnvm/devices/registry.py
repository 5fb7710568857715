"""Find a device, and put a state on it."""

import contextlib
import functools
import numbers
import platform
from dataclasses import dataclass
from typing import Any

import numpy as np

from tnvm.devices.cpu import CpuState
from tnvm.devices.opencl import driver
from tnvm.devices.opencl.state import OpenClState
from tnvm.devices.state import State
from tnvm.errors import DeviceError, InvalidTypeError, MissingExtraError
from tnvm.support.checks import COMPLEX128, show

_PREFERRED_KINDS = ("gpu", "accelerator", "cpu")


@dataclass(frozen=True)
class Device:
    """A place where a state can live. Pass it, its `index` or its `name` as `device=`.

    Attributes:
        index: its position in `tnvm.devices()`.
        name: "cpu", or "opencl:0", "opencl:1" and so on.
        kind: "cpu", "gpu" or "accelerator".
        model: what the hardware calls itself.
        driver: the OpenCL platform, or "tnvm".
        memory: its size in bytes.
        max_state_bytes: the most that one state may take. OpenCL limits the size of a buffer.
        has_double: whether it can run in complex128.
    """

    index: int
    name: str
    kind: str
    model: str
    driver: str
    memory: int
    max_state_bytes: int
    has_double: bool

    def __str__(self) -> str:
        return f"{self.name} ({self.model})"


def devices() -> list[Device]:
    """The CPU, and then each OpenCL device. Asking for "opencl" says why, if there is none.

    >>> devices()[0].name
    'cpu'
    """
    with contextlib.suppress(MissingExtraError, DeviceError):
        return [_cpu(), *_opencl_devices()]
    return [_cpu()]


def find_device(device: Any, dtype: np.dtype[Any]) -> Device:
    """The device that a user's `device=` means, if it can run at this precision."""
    name = _as_name(device)
    if name in ("cpu", "0"):
        return _cpu()
    chosen = _choose(name, dtype)
    if isinstance(device, Device) and device.model != chosen.model:
        raise DeviceError(f"{device} is not on this machine; {_choices()}")
    if dtype == COMPLEX128 and not chosen.has_double:
        raise DeviceError(
            f"{chosen} has no double precision; pass dtype=numpy.complex64, or use another device"
        )
    return chosen


def new_state(device: Any, radices: tuple[int, ...], dtype: np.dtype[Any], threads: int) -> State:
    chosen = find_device(device, dtype)
    if chosen.name == "cpu":
        return CpuState(radices, dtype, threads)
    return OpenClState(_opencl_devices()[chosen], radices, dtype)


def _as_name(device: Any) -> str:
    if isinstance(device, Device):
        return device.name
    if isinstance(device, str):
        return device.lower()
    if isinstance(device, numbers.Integral) and not isinstance(device, bool):
        return show(int(device))
    raise InvalidTypeError(
        f"device must be a name such as 'opencl', an index or one of tnvm.devices(), "
        f"not {show(device)}"
    )


def _choose(name: str, dtype: np.dtype[Any]) -> Device:
    """The best of the OpenCL devices that a name fits."""
    family, _, part = name.partition(":")
    known = list(_opencl_devices()) if family == "opencl" else devices()[1:]
    fitting = [d for d in known if name in (d.name, str(d.index), d.model.lower())]
    if family == "opencl" and not part.isdecimal():
        fitting = [d for d in known if part in f"{d.model} {d.driver}".lower()]
    if not fitting:
        hint = "" if known else "; for a GPU, ask for 'opencl', with the 'opencl' extra"
        raise DeviceError(f"there is no device {show(name)}; {_choices()}{hint}")
    return min(
        fitting,
        key=lambda d: (_PREFERRED_KINDS.index(d.kind), dtype == COMPLEX128 and not d.has_double),
    )


def _choices() -> str:
    return "tnvm.devices() has " + ", ".join(f"{device.index}: {device}" for device in devices())


@functools.cache
def _cpu() -> Device:
    import psutil

    memory = psutil.virtual_memory().total
    return Device(0, "cpu", "cpu", platform.machine(), "tnvm", memory, memory, True)


@functools.cache
def _opencl_devices() -> dict[Device, Any]:
    """Each OpenCL device, with pyopencl's object for it."""
    return {
        Device(
            index=number + 1,
            name=f"opencl:{number}",
            kind=driver.kind_of(found),
            model=found.name.strip(),
            driver=found.platform.name.strip(),
            memory=found.global_mem_size,
            max_state_bytes=found.max_mem_alloc_size,
            has_double="cl_khr_fp64" in found.extensions.split(),
        ): found
        for number, found in enumerate(driver.find_devices())
    }
