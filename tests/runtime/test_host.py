"""The limits that a container sets on memory and on cores."""

import gc
import os

import pytest

import tnvm
from tnvm.support import host

LAYOUTS = {
    "version 2": (
        "0::/outer/inner\n",
        {
            "outer/memory.max": 1 << 20,
            "outer/inner/memory.max": "max",
            "outer/cpu.max": "max 100000",
            "outer/inner/cpu.max": "250000 100000",
        },
    ),
    "version 1": (
        "4:memory:/outer/inner\n3:pids:/other\n1:cpu,cpuacct:/outer\n0::/\n",
        {
            "memory/outer/inner/memory.limit_in_bytes": 1 << 20,
            "cpu,cpuacct/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/outer/cpu.cfs_quota_us": 250000,
            "cpu,cpuacct/outer/cpu.cfs_period_us": 100000,
        },
    ),
}


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="cgroups are Linux's")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_limits_on_nested_groups_are_kept(layout, tmp_path, monkeypatch):
    membership, files = LAYOUTS[layout]
    monkeypatch.setattr(host, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert (host.available_memory() > 0, host.default_threads.__wrapped__()) == (True, 64)
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}".strip() + "\n")
    assert (host.available_memory(), host.default_threads.__wrapped__()) == (0, 3)


def test_reading_leaves_the_collector_as_it_was():
    with pytest.raises(tnvm.ParseError):
        tnvm.qasm.loads("qreg q[1]; w q;")
    assert gc.isenabled()
    with host.no_collection():
        tnvm.qasm.loads("qreg q[1]; x q;")
        assert not gc.isenabled()
