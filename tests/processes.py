"""Run Python programs in processes of their own."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start(program, folder=ROOT, **environment):
    paths = os.pathsep.join([str(folder), str(ROOT / "tests")])
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(program)],
        env=os.environ | {"PYTHONPATH": paths} | {name: str(v) for name, v in environment.items()},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What it printed to stdout and to stderr. It must succeed."""
    out, err = process.communicate(timeout=900)
    assert process.returncode == 0, err
    return out, err


def run(program, folder=ROOT, **environment):
    return finish(start(program, folder, **environment))


@contextlib.contextmanager
def dask_with_a_victim():
    """A client of two workers, and a callback that kills one of them when it is first called."""
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victims = [min(client.run(os.getpid).values())]

        def stop_one(_):
            while victims:
                os.kill(victims.pop(), 9)

        yield client, stop_one
        assert not victims, "the callback was never called"
