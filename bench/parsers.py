"""The time to read a text, and one ten times as long."""

import random
import tempfile
from pathlib import Path

import tnvm
from bench.timing import seconds


def flat_qasm(count: int, rng: random.Random) -> str:
    lines = (
        f"u3({rng.random()},{rng.random()},pi/2) q[{k % 100}];\ncx q[{k % 97}],q[{97 + k % 3}];"
        for k in range(count // 2)
    )
    return "qreg q[100];\n" + "\n".join(lines)


def defined_qasm(count: int, rng: random.Random) -> str:
    lines = (
        f"gate g{k}(t) a,b {{ rz(t*{rng.random()}) a; cx a,b; }}\ng{k}(1) q[0],q[1];"
        for k in range(count // 2)
    )
    return "qreg q[2];\n" + "\n".join(lines)


def dynamic_qasm(count: int, rng: random.Random) -> str:
    lines = (
        f"creg c{k}[1]; measure q[0] -> c{k}[0];\nif (c{k} == 1) rx({rng.random()}) q[1];"
        for k in range(count // 2)
    )
    return "qreg q[2];\n" + "\n".join(lines)


def long_qgl(count: int, rng: random.Random) -> str:
    terms = " + ".join(f"sin({rng.random():.9f}*a)" for _ in range(count))
    return f"G(a) {{ [[1, 0], [0, e^(i*({terms}))]] }}"


def read_qasm(path: Path) -> int:
    return len(tnvm.qasm.load(path))


def read_json(path: Path) -> int:
    return len(tnvm.load(path))


def read_qgl(path: Path) -> int:
    text = path.read_text()
    return text.count("sin") * tnvm.Gate.from_qgl(text).num_params


# The text's maker, its reader, and the operations or terms in the shorter one.
CASES = {
    "OpenQASM, gates": (flat_qasm, read_qasm, 20_000),
    "OpenQASM, definitions": (defined_qasm, read_qasm, 5_000),
    "OpenQASM, measure and if": (dynamic_qasm, read_qasm, 5_000),
    "JSON, gates": (flat_qasm, read_json, 20_000),
    "JSON, measure and if": (dynamic_qasm, read_json, 5_000),
    "QGL, one long sum": (long_qgl, read_qgl, 400),
}


def measure(make, read, count: int, rng: random.Random) -> tuple[float, float]:
    """Kilobytes and seconds. Each text is new, so that no cache of lark's or SymPy's helps."""
    with tempfile.TemporaryDirectory() as folder:
        path, found = Path(folder) / "text", []
        path.write_text(make(count, rng))
        if read is read_json:
            tnvm.save(tnvm.qasm.load(path), path)
        taken = seconds(lambda: found.append(read(path)))
        assert found == [count]
        return path.stat().st_size / 1000, taken


def run(quick: bool = False) -> list[dict]:
    rng, rows = random.Random(0), []
    for name, (make, read, count) in CASES.items():
        count //= 20 if quick else 1
        measure(make, read, 4, rng)  # builds the parser
        (size, short), (_, long) = (measure(make, read, n, rng) for n in (count, 10 * count))
        rows.append(
            {
                "text": name,
                "items": count,
                "size (kB)": size,
                "time (s)": short,
                "ten times the items (s)": long,
                "ratio": long / short,
            }
        )
    return rows
