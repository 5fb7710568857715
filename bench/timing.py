"""Time a few things in turn, so that a change in the machine's speed falls on all of them alike."""

import importlib
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def in_turn(*actions: Callable[[], object], rounds: int = 15, span: float = 0.01) -> list[float]:
    """The median seconds per call of each action, over `rounds` bursts of about `span` seconds."""
    for action in actions:
        action()
    bursts = [max(1, round(span / min(seconds(action), seconds(action)))) for action in actions]
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(rounds):
        for action, burst, own in zip(actions, bursts, times, strict=True):
            start = time.perf_counter()
            for _ in range(burst):
                action()
            own.append((time.perf_counter() - start) / burst)
    return [statistics.median(own) for own in times]


def with_geometric_mean(rows: list[dict], *columns: str) -> list[dict]:
    """The rows, and one more with the geometric mean of some columns."""
    summary = dict.fromkeys(rows[0], "") | {next(iter(rows[0])): "**geometric mean**"}
    for column in columns:
        values = [row[column] for row in rows if isinstance(row[column], float)]
        summary[column] = statistics.geometric_mean(values) if values else ""
    return [*rows, summary]


def own_process() -> ProcessPoolExecutor:
    """For a peer that can crash, or that cannot be interrupted."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def peak_megabytes() -> float:
    """`getrusage` would count the parent's too."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def baseline_process() -> AbstractContextManager[ProcessPoolExecutor | None]:
    """A process with the tnvm of the checkout that `TNVM_BASELINE` names, if it names one."""
    if not (folder := os.environ.get("TNVM_BASELINE")):
        return nullcontext()
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_from, (folder,))


def _import_from(folder: str) -> None:
    sys.path.insert(0, folder)
    assert Path(importlib.import_module("tnvm").__file__).is_relative_to(folder)
