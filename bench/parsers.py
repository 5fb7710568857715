"""The time to read a text, beside Qiskit's, and the time for one ten times as long."""

import contextlib
import functools
import gc
import random
import tempfile
import warnings
from pathlib import Path

import tnvm
from bench.timing import seconds

HEADS = {
    2: 'OPENQASM 2.0;\ninclude "qelib1.inc";\nqreg q[100];\ncreg c[100];\ncreg d[2];\n',
    3: 'OPENQASM 3.0;\ninclude "stdgates.inc";\nqubit[100] q;\nbit[100] c;\nbit[2] d;\n',
}
# One item of each kind of text. Each has its own number k, angles x, y, z, and qubits a, b.
ITEMS = {
    (2, "distinct angles"): "u3({x},-{y},{z}) q[{a}];",
    (2, "formulas"): "crz({x}*pi-{k}/7) q[{a}],q[{b}];",
    (2, "fixed gates"): "cx q[{a}],q[{b}];",
    (2, "definitions"): "gate g{k}(t) a,b {{ rz(t*{x}) a; cx a,b; }} g{k}(1) q[{a}],q[{b}];",
    (2, "measure and reset"): "measure q[{a}] -> c[{b}]; reset q[{a}];",
    (2, "registers and if"): "creg e{k}[1]; if (e{k} == 1) rx({x}) q[{a}];",
    (2, "barriers"): "barrier q[{a}],q[{b}];",
    (3, "distinct angles"): "u3({x},-{y},{z}) q[{a}];",
    (3, "fixed gates"): "cx q[{a}],q[{b}];",
    (3, "definitions"): "gate g{k}(t) a,b {{ rz(t*{x}) a; cx a,b; }} g{k}(1) q[{a}],q[{b}];",
    (3, "modifiers"): "negctrl @ inv @ rx({x}) q[{a}],q[{b}]; gphase({y});",
    (3, "inputs"): "input float[64] t{k}; rz({x}*t{k}) q[{a}];",
    (
        3,
        "measure, if and else",
    ): "d[0] = measure q[{a}]; if (d == 1) {{ rx({x}) q[{b}]; }} else {{}}",
    (3, "loops"): "for int i in [0:2] {{ rx({x}*i) q[{a}]; }}",
    (3, "aliases, box and delay"): "let r{k} = q[{a}:{a}]; box {{ delay[{k}ns] r{k}; x r{k}; }}",
    (3, "constants and switch"): "const int n{k} = 1; switch (d) {{ case n{k} {{ x q[{a}]; }} }}",
}
COUNT, COUNT_FOR_SLOW_PEER = 5000, 100


def qasm_text(version: int, item: str, count: int, rng: random.Random) -> str:
    def line(k: int) -> str:
        a, b = rng.sample(range(100), 2)
        return item.format(k=k, a=a, b=b, x=rng.random(), y=rng.random(), z=rng.random())

    return HEADS[version] + "\n".join(map(line, range(count)))


def long_qgl(count: int, rng: random.Random) -> str:
    terms = " + ".join(f"sin({rng.random():.9f}*a)" for _ in range(count))
    return f"G(a) {{ [[1, 0], [0, e^(i*({terms}))]] }}"


def best_times(*jobs) -> list[float]:
    """Each job is a reader, a maker of new input, so that no cache helps, and a number of readings
    to average. They take turns."""

    def once(read, make) -> float:
        given = make()
        gc.collect()
        return seconds(lambda: read(given))

    def mean(read, make, readings: int) -> float:
        return sum(once(read, make) for _ in range(readings)) / readings

    return [*map(min, zip(*[[mean(*job) for job in jobs] for _ in range(3)], strict=True))]


def qiskit_reader(version: int, make, count: int):
    """Its quickest reader that takes this text, and the number of items that it gets."""
    from qiskit import qasm2, qasm3

    readers = [(qasm3.loads_experimental, count), (qasm3.loads, min(count, COUNT_FOR_SLOW_PEER))]
    for read, items in readers if version == 3 else [(qasm2.loads, count)]:
        with contextlib.suppress(qasm3.QASM3ImporterError):
            read(make(2))
            return read, items
    return None, 0


def row(name: str, read, make, count: int, peer=None, peer_count: int = 0) -> dict:
    read(make(4))  # builds the parser
    # Both sizes run for as long, or the short one alone could fall within a quiet moment.
    jobs = [(read, lambda: make(count), 10), (read, lambda: make(10 * count), 1)]
    short, long, *others = best_times(*jobs, *[(peer, lambda: make(peer_count), 1)] * bool(peer))
    return {
        "text": name,
        "items": count,
        "us an item": short / count * 1e6,
        "time over Qiskit's": short / count / (others[0] / peer_count) if peer else "",
        "ten times the items, time over this": long / short,
    }


def run(quick: bool = False) -> list[dict]:
    rng, rows, count = random.Random(0), [], COUNT // (100 if quick else 1)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        for (version, kind), item in ITEMS.items():

            def make(items: int, version=version, item=item) -> str:
                return qasm_text(version, item, items, rng)

            peer = qiskit_reader(version, make, count)
            rows.append(row(f"OpenQASM {version}, {kind}", tnvm.qasm.loads, make, count, *peer))
        for kind in "distinct angles", "registers and if":

            @functools.cache
            def saved(items: int, item=ITEMS[2, kind]) -> Path:
                path = Path(folder) / f"{items}.json"
                tnvm.save(tnvm.qasm.loads(qasm_text(2, item, items, rng)), path)
                return path

            rows.append(row(f"JSON, {kind}", tnvm.load, saved, count))
    terms = 20 if quick else 400
    return [*rows, row("QGL, one long sum", tnvm.Gate.from_qgl, lambda n: long_qgl(n, rng), terms)]
