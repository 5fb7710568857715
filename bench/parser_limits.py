"""The time to refuse a text beyond each limit of the readers, with memory capped at 2 GB."""

import json
import resource
import tempfile
import time
from pathlib import Path

import tnvm
from bench.timing import own_process
from tnvm.support.paths import MAX_BYTES

MEMORY_CAP = 2_000_000_000


def doubling(body: str, depth: int) -> str:
    levels = "".join(f"gate g{k + 1}(t) a {{ g{k}(t) a; g{k}(t) a; }}" for k in range(depth))
    return f"qreg q[1]; gate g0(t) a {{ {body} }} {levels} g{depth}(1) q;"


def entry(text: str) -> str:
    return f"G(a, b) {{ [[{text}, 0], [0, 1]] }}"


def nested(pattern: str, depth: int, text: str = "a") -> str:
    for _ in range(depth):
        text = pattern.replace("X", text)
    return text


def document(**fields) -> str:
    empty = {"format": "tnvm-circuit", "version": 1, "radices": [2], "operations": []}
    return json.dumps(empty | fields)


def graph(nodes: list) -> dict:
    return {"shape": [], "num_params": 1, "nodes": [["param", 0], *nodes], "entries": [len(nodes)]}


def deep_formula() -> str:
    value = {"free": 0}
    for _ in range(200):
        value = {"formula": 0, "params": [value]}
    operation = {"gate": "RX", "wires": [0], "params": [value]}
    return document(parameters=[None], tensors=[graph([["sin", 0]])], operations=[operation])


# These are refused at once. The tests run them too.
PROMPT = {
    "OpenQASM: file size": lambda: MAX_BYTES + 1,
    "OpenQASM: statements": lambda: "qreg q[1];" + "x q;" * 20_000_001,
    "OpenQASM: one statement": lambda: f"qreg q[1]; rz({'(' * 2_000_000}",
    "OpenQASM: qubits": lambda: "qreg q[1000000000];",
    "OpenQASM: bits": lambda: "creg c[60000]; creg d[60000];",
    "OpenQASM: digits": lambda: f"qreg q[{'9' * 5000}];",
    "OpenQASM: 9^9^9^9": lambda: "qreg q[1]; rz(9^9^9^9) q;",
    "OpenQASM: depth of an angle": lambda: f"gate g(t) a {{ rz({'-' * 5000}t) a; }}",
    "OpenQASM: doubling definitions": lambda: doubling("x a;", 60),
    "OpenQASM: doubling empty definitions": lambda: doubling("", 60),
    "OpenQASM: doubling long angles": lambda: doubling(f"rz({nested('(X+X)', 10, 't')}) a;", 15),
    "OpenQASM: broadcasts": lambda: "qreg q[100000];" + "u3(1,2,3) q;" * 100,
    "OpenQASM: many expansions": lambda: doubling("u3(t+1,t+2,t+3) a;", 16) + "g16(1) q;" * 100,
    "OpenQASM: a long loop": lambda: "qubit q; for int i in [0:10**30] x q;",
    "OpenQASM: nested loops": lambda: "qubit q;" + "for int i in [0:999] " * 3 + "rx(i) q;",
    "OpenQASM: a triangular loop": lambda: "qubit q; for int i in [0:1500] for int j in [0:i] x q;",
    "OpenQASM: nested blocks": lambda: "qubit q;" + "{" * 5000,
    "OpenQASM: a power of a gate": lambda: "qubit q; gate g a { x a; } pow(10**9) @ g q;",
    "OpenQASM: 9**9**9": lambda: "qubit[9**9**9] q;",
    "OpenQASM: doubling variables": lambda: "input float a; float b = a;" + "b = b + b;" * 99,
    "OpenQASM: a wide inequality": lambda: "qubit q; bit[99999] c; if (c != 0) x q;",
    "OpenQASM: a wide comparison": lambda: "qubit q; bit[99] c; if (c < 5) x q;",
    "QGL: text size": lambda: entry("1+" * 200_000 + "1"),
    "QGL: nesting": lambda: entry("~" * 5000 + "1"),
    "QGL: nested functions": lambda: entry(nested("sin(X)", 40)),
    "QGL: nested roots": lambda: entry(nested("sqrt((X + i*b)^20)", 6)),
    "QGL: 9^(9^(9^9))": lambda: entry("9^(9^(9^9))"),
    "QGL: ((9^9)^9)^9": lambda: entry("((9^9)^9)^9"),
    "QGL: a hidden power": lambda: entry("exp(a + 10^300 * ln(2*a))"),
    "QGL: a number's size": lambda: entry("1e99999999999"),
    "QGL: digits": lambda: entry("1" * 5000),
    "QGL: parameters": lambda: f"G({', '.join(f'a{k}' for k in range(2000))}) {{ [[1]] }}",
    "QGL: matrix power": lambda: "G(a, b) { [[cos(a), ~sin(b)], [sin(b), cos(a)]]^1000 }",
    "QGL: matrix product": lambda: f"G() {{ {[[1] * 64] * 64}^2 }}",
    "JSON: file size": lambda: MAX_BYTES + 1,
    "JSON: lists and objects": lambda: "[" + "[[]]," * 20_000_000 + "0]",
    "JSON: nesting": lambda: "[" * 1_000_000,
    "JSON: digits": lambda: "1" * 1_000_000,
    "JSON: entries": lambda: document(tensors=[{"shape": [10**5, 10**5], "real": []}]),
    "JSON: doubling nodes": lambda: document(tensors=[graph([["add", k, k] for k in range(60)])]),
    "JSON: depth of nodes": lambda: document(tensors=[graph([["sin", k] for k in range(5000)])]),
    "JSON: depth of formulas": deep_formula,
}
# These show themselves only after much of the allowed work has been done.
LATE = {
    "OpenQASM: wide conditions": lambda: (
        "qreg q[1]; creg c[100000];" + "".join(f"if (c == {k}) x q;" for k in range(1000))
    ),
    "QGL: a long sum": lambda: entry("a+" * 120_000 + "a"),
    "QGL: a long product": lambda: entry("*".join(f"(a+{k})" for k in range(20_000))),
}
READERS = {
    "OpenQASM": tnvm.qasm.load,
    "JSON": tnvm.load,
    "QGL": lambda path: tnvm.Gate.from_qgl(path.read_text()),
}


def refuse(name: str, folder: Path) -> tuple[float, str]:
    """The seconds and the message. This caps the memory of its process for good."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    with open(folder / "text", "w") as file:
        content = (PROMPT | LATE)[name]()  # a text, or the size of an empty file
        file.write(content) if isinstance(content, str) else file.truncate(content)
    start = time.perf_counter()
    try:
        READERS[name.partition(":")[0]](folder / "text")
    except tnvm.TnvmError as error:
        return time.perf_counter() - start, str(error)
    raise AssertionError(f"{name} was accepted")


def run(quick: bool = False) -> list[dict]:
    rows = []
    with own_process() as process, tempfile.TemporaryDirectory() as folder:
        for name in PROMPT if quick else PROMPT | LATE:
            taken, message = process.submit(refuse, name, Path(folder)).result()
            assert "limit" in message, message
            rows.append({"beyond the limit": name, "refused after (s)": taken})
    return rows
