"""What this machine can give a job: memory and threads."""

import contextlib
import functools
import math
import os
import sys
from pathlib import Path

from tnvm.errors import ResourceError

MAX_THREADS = 1024
_ALWAYS_FITS = 32 << 20  # below this, asking the system costs more than the job
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
    for path in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            room.append(int(Path(path).read_text()) - usage.rss)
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
    """OMP_NUM_THREADS if that is set, or else every usable core."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    if setting.isdecimal() and int(setting) > 0:
        return min(int(setting), MAX_THREADS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
