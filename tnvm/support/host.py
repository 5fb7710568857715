"""What this machine can give a job: memory and threads."""

import contextlib
import functools
import gc
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tnvm.errors import ResourceError

MAX_THREADS = 1024
_ALWAYS_FITS = 32 << 20  # below this, asking the system costs more than the job
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def format_bytes(count: int) -> str:
    if count >= 1 << 60:
        return f"about 10^{math.log10(count):.0f} bytes"
    power = max(count.bit_length() - 1, 0) // 10
    unit = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")[power]
    return f"{count / 1024**power:.4g} {unit}"


def available_memory() -> int:
    """Bytes that can still be allocated, under the system's, container's and process's limits."""
    import psutil

    usage = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    for files in ["memory.max"], ["memory.limit_in_bytes"]:
        room += [limit - usage.rss for (limit,) in _cgroup_limits("memory", files)]
    if sys.platform != "win32":
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            room.append(cap - usage.vms)
    return int(max(min(room), 0))


def require_memory(needed: int, what: str, limit: int | None = None) -> None:
    """Refuse a job before it allocates more than `limit`, or than the machine has free."""
    if limit is not None and needed > limit:
        reason = f"memory_limit is {format_bytes(limit)}; raise the limit or make the job smaller"
    elif needed > _ALWAYS_FITS and needed > (free := available_memory()):
        limit = free
        reason = f"only {format_bytes(free)} is free; use fewer wires, parameters or branches"
    else:
        return
    raise ResourceError(
        f"{what} needs {format_bytes(needed)} of memory, and {reason}", needed, limit
    )


@functools.cache
def default_threads() -> int:
    """OMP_NUM_THREADS if that is set, or else every core that the process may use."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return min(int(setting), MAX_THREADS)
    counts = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for files in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
        counts += [math.ceil(quota / period) for quota, period in _cgroup_limits("cpu", files)]
    return min(counts)


def _cgroup_limits(controller: str, files: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's group and each above it that sets a limit."""
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            innermost = Path(path.lstrip("/"))
            for group in innermost, *innermost.parents:
                with contextlib.suppress(OSError, ValueError):  # no limit is "max", or -1
                    texts = [(_CGROUPS / controllers / group / name).read_text() for name in files]
                    if min(numbers := [*map(int, " ".join(texts).split())]) > 0:
                        yield numbers


@contextlib.contextmanager
def no_collection() -> Iterator[None]:
    """Pause the garbage collector, which only wastes time while many lasting objects are made."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
