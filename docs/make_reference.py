"""Write reference.md from the gate table and the opcode table."""

import inspect
from pathlib import Path

from tnvm import gates
from tnvm.bytecode.opcodes import OPCODES
from tnvm.circuit.gates.library import TABLE

PAGE = Path(__file__).with_name("reference.md")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", "\\|") for c in line) + " |" for line in lines
    )


def summary(thing: object) -> str:
    return " ".join(inspect.getdoc(thing).split())


def text() -> str:
    qubit_gates = [
        [
            f"`{row.name}`",
            str(len(getattr(gates, row.name).radices)),
            row.params,
            row.qasm or "",
            row.summary,
        ]
        for row in TABLE
    ]
    families = [getattr(gates, name) for name in gates.__all__ if name.islower()]
    calls = [
        [f"`{f.__name__}({', '.join(inspect.signature(f).parameters)})`", summary(f)]
        for f in families
    ]
    return f"""# Gate and opcode reference

`make docs` writes this page from the tables in the source.

## Qubit gates

Each is an attribute of `tnvm.gates`. The matrices are Qiskit's, with the first wire as the most
significant digit. Controls come first.

{table(["Gate", "Wires", "Parameters", "OpenQASM 2", "What it is"], qubit_gates)}

## Families of gates

{table(["Function", "What it is"], calls)}

## Opcodes

Loops can batch any instruction. All but Write, Read, Fill and Visit can add to their output.

{table(["Opcode", "What it does"], [[f"`{op.__name__}`", summary(op)] for op in OPCODES])}
"""


if __name__ == "__main__":
    PAGE.write_text(text())
