"""Find a device, and put a state on it."""

from typing import Any, NamedTuple

import numpy as np

from tnvm.devices.cpu import CpuState
from tnvm.devices.state import State
from tnvm.errors import DeviceError
from tnvm.support.checks import show


class Device(NamedTuple):
    """A place where a `Simulator` can run. Pass it, or its `name`, as `device=`."""

    name: str


def devices() -> list[Device]:
    """The devices of this machine."""
    return [Device("cpu")]


def new_state(device: Any, radices: tuple[int, ...], dtype: np.dtype[Any], threads: int) -> State:
    if (device.name if isinstance(device, Device) else device) != "cpu":
        raise DeviceError(f"there is no device {show(device)}; tnvm.devices() lists them")
    return CpuState(radices, dtype, threads)
