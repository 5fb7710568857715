"""Find the OpenCL devices, and keep their drivers from crashing or hanging the process."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Iterator
from typing import Any

from tnvm.errors import DeviceError, ResourceError
from tnvm.support.extras import require

_POCL = "Portable Computing Language"
_started_in: int | None = None  # the process that the drivers' threads belong to


@functools.cache
def pyopencl() -> Any:
    try:
        module = require("pyopencl", "opencl")
        require("pyopencl.invoker", "opencl")  # makes a cache folder; better now than at a launch
    except OSError as error:
        raise DeviceError(
            f"pyopencl cannot make its cache; set XDG_CACHE_HOME to a writable folder  ({error})"
        ) from error
    return module


@functools.cache
def find_devices() -> tuple[Any, ...]:
    """Every usable `pyopencl.Device`. There is at least one, or else an error says why not."""
    global _started_in
    cl, found, faults = pyopencl(), [], []
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        platforms, faults = [], [str(error)]
    if platforms:
        refuse_after_fork()
        _started_in = os.getpid()
    for platform in platforms:
        try:
            found += [d for d in platform.get_devices() if d.available and d.compiler_available]
        except cl.Error as error:  # one broken driver must not hide the others
            faults.append(f"{platform.name}: {error}")
    if not found:
        raise DeviceError(
            "no OpenCL driver offers a device; install your GPU's driver, or for one that runs on "
            f'the CPU: pip install "pyopencl[pocl]"  ({"; ".join(faults) or "none is available"})'
        )
    return tuple(found)


def kind_of(device: Any) -> str:
    types = pyopencl().device_type
    return "gpu" if device.type & types.GPU else "cpu" if device.type & types.CPU else "accelerator"


def refuse_after_fork() -> None:
    if _started_in not in (None, os.getpid()):
        raise DeviceError(
            "OpenCL was started before this process was forked, and drivers do not survive a fork; "
            "start workers with multiprocessing.get_context('spawn')"
        )


def require_linker(device: Any) -> None:
    """PoCL links each kernel at its first launch, and aborts the process if it cannot."""
    needs_ld = (
        sys.platform == "linux" and device.platform.name == _POCL and kind_of(device) == "cpu"
    )
    if needs_ld and not shutil.which("ld"):
        raise DeviceError(
            "the PoCL driver needs the linker 'ld', which is not on the PATH; install binutils"
        )


@contextlib.contextmanager
def driver_calls() -> Iterator[None]:
    """Guards a use of the driver, and turns its errors into ours. Also a decorator."""
    refuse_after_fork()
    cl = pyopencl()
    try:
        yield
    except cl.MemoryError as error:
        raise ResourceError(
            f"the OpenCL device ran out of memory; use fewer wires, or complex64  ({error})"
        ) from error
    except cl.Error as error:
        raise DeviceError(f"the OpenCL driver failed: {error}") from error
