"""Simulate a circuit from |0...0>, and print its counts by register."""

import argparse
import json
from collections import Counter
from collections.abc import Mapping, Sequence

from tnvm import Circuit, Simulator
from tnvm.circuit.contents import remaining_wires
from tnvm.cli.console import Status, say
from tnvm.cli.files import read_circuit
from tnvm.errors import InvalidValueError

Digits = tuple[int, ...]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="OpenQASM, .json or -; if it records nothing, every wire is measured")
    add("--shots", type=int, default=1024, metavar="N", help="default: %(default)s")
    add("--seed", type=int, metavar="S", help="makes the counts repeatable")
    add("--device", default="cpu", metavar="D", help="cpu (default), opencl, or a name or an index")
    add(
        "--dtype",
        choices=("complex128", "complex64"),
        default="complex128",
        help="default: %(default)s",
    )
    add("--threads", type=int, metavar="N", help="default: every core")
    add("--params", type=numbers, default=[], help="the free parameters, as --params=0.5,-1e-3")
    add("--json", action="store_true", help="print the counts as JSON")


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def main(options: argparse.Namespace) -> Status:
    circuit = read_circuit(options.file).content
    if len(options.params) != circuit.num_params:
        raise InvalidValueError(
            f"{options.file} has {circuit.num_params} free parameters; give as many in --params"
        )
    if all(operation.dit is None for operation in circuit):
        say(f"{options.file} records no measurement, so every wire is measured at the end")
        circuit, registers = _with_all_measured(circuit)
    else:
        registers = _registers(circuit)
    simulator = Simulator(
        circuit.radices, options.device, options.seed, options.dtype, threads=options.threads
    )
    joiner = "" if max(circuit.dits) <= 10 else ","
    counts: Counter[tuple[str, ...]] = Counter()
    for dits, count in simulator.counts(circuit, options.shots, options.params).items():
        shown = (
            joiner.join([str(dits[k]) for k in members[::-1]]) for members in registers.values()
        )
        counts[tuple(shown)] += count
    (_print_json if options.json else _print_table)(registers, dict(sorted(counts.items())))
    return Status.SUCCESS


def _registers(circuit: Circuit) -> dict[str, Digits]:
    """The circuit's registers, and one more for the dits that are in none."""
    registers = {name: dits for name, dits in circuit.registers.items() if dits}
    if others := set(range(len(circuit.dits))).difference(*registers.values()):
        name = "dits"
        while name in registers:
            name += "_"
        registers[name] = tuple(sorted(others))
    return registers


def _with_all_measured(circuit: Circuit) -> tuple[Circuit, dict[str, Digits]]:
    wires, first = range(len(circuit.radices)), len(circuit.dits)
    measured = Circuit(circuit.radices, circuit.dits + circuit.radices)
    measured.append(circuit, wires)
    live = remaining_wires(circuit)
    for wire in live:
        measured.measure(wire, first + wire)
    return measured, {"wires": tuple(first + wire for wire in live)}


def _print_json(registers: Mapping[str, Digits], counts: Mapping[tuple[str, ...], int]) -> None:
    by_text = {" ".join(values): count for values, count in counts.items()}
    shots = sum(counts.values())
    print(json.dumps({"shots": shots, "registers": list(registers), "counts": by_text}))


def _print_table(registers: Mapping[str, Digits], counts: Mapping[tuple[str, ...], int]) -> None:
    header = [_heading(name, dits) for name, dits in registers.items()]
    rows = [(*header, "count"), *((*values, str(count)) for values, count in counts.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.rjust, row, widths)))


def _heading(name: str, dits: Sequence[int]) -> str:
    """It shows the order of the digits: the register's first is on the right, as in a number."""
    places = f"{len(dits) - 1}..0" if len(dits) > 1 else "0"
    return f"{name if name.isprintable() else ascii(name)}[{places}]"
