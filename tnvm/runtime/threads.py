"""Run compiled work, which releases the GIL, on several threads."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from tnvm.support.host import MAX_THREADS

T = TypeVar("T")


@functools.cache
def thread_pool() -> ThreadPoolExecutor:
    """The process's pool. It starts a thread only when none is idle."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="tnvm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=thread_pool.cache_clear)  # threads do not survive a fork


def in_shares(work: Callable[[int, int], T], count: int, threads: int) -> list[T]:
    """Call `work(start, stop)` on equal shares of `range(count)`, one share for each thread."""
    threads = min(threads, count)
    if threads <= 1:
        return [work(0, count)]
    edges = [count * share // threads for share in range(threads + 1)]
    others = [thread_pool().submit(work, edges[k], edges[k + 1]) for k in range(1, threads)]
    try:
        first = work(edges[0], edges[1])
    finally:
        wait(others)
    return [first, *(future.result() for future in others)]
