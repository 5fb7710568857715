"""What a search command says of its result: as lines, as a row of a table, or as JSON."""

import json
import math
from typing import Any, NamedTuple

import tnvm
from tnvm.circuit.sequences import entangling
from tnvm.transpiler.cost import count_rotations

_ENDINGS = {
    tnvm.Status.CONVERGED: "proven minimal",
    tnvm.Status.OUT_OF_STARTS: "budget spent",
    tnvm.Status.TIMED_OUT: "time limit reached",
    tnvm.Status.STOPPED: "interrupted",
}
_OF_A_TRANSPILATION = "initial_layout", "final_layout", "broken"
_COLUMNS = "{:24}  {:24}  {:24}  {:20}  {}"
HEADING = _COLUMNS.format("file", "two-qubit gates", "two-qubit depth", "T gates", "stopped")


class Sizes(NamedTuple):
    entanglers: int
    depth: int
    t_gates: int
    other_rotations: int


class Summary(NamedTuple):
    """`baseline` is the input in the gates of the result, so that the two can be compared."""

    result: tnvm.Synthesis
    seconds: float
    written: str | None
    source: tnvm.Circuit | None = None
    baseline: tnvm.Circuit | None = None

    def as_lines(self) -> dict[str, str]:
        result, (count, depth, t_gates, others) = self.result, self._changes()
        circuits = [c for c in (self.source, result.circuit) if c is not None]
        are_pairs = all(len(operation.wires) < 3 for operation in self.baseline or result.circuit)
        kind = "two-qubit" if are_pairs and set(result.circuit.radices) == {2} else "entangling"
        lines = {f"{kind} gates": count, f"{kind} depth": depth, "T gates": t_gates}
        lines |= {"other rotations": others} if others not in ("0", "0 -> 0") else {}
        lines["all gates"] = " -> ".join(map(_gates_of, circuits))
        lines |= _placement_of(result) if isinstance(result, tnvm.Transpilation) else {}
        lines["error"] = f"{result.error:.3g}" + ", which is too large" * (not result.success)
        lines["stopped"] = f"{_ENDINGS[result.status]}, after {self.seconds:.2f} s"
        lines["stopped"] += f" and {result.tries:,} tries"
        return lines | ({"wrote": self.written} if self.written else {})

    def as_row(self, name: str) -> str:
        ending = _ENDINGS[self.result.status] + "; error too large" * (not self.result.success)
        return _COLUMNS.format(name, *self._changes()[:3], ending)

    def as_json(self, **more: Any) -> str:
        result = self.result
        fields: dict[str, Any] = {"success": result.success, "status": result.status.value}
        fields |= {"seconds": self.seconds, "output": self.written, **_fields_of(result.circuit)}
        fields |= {"error": result.error, "tries": result.tries}
        fields["phase"] = result.circuit.global_phase
        if isinstance(result, tnvm.Transpilation):
            fields |= {name: getattr(result, name) for name in _OF_A_TRANSPILATION}
            fields["estimated_error"] = None if result.broken else result.estimated_error
        if self.source is not None:
            fields["before"] = _fields_of(self.source)
        return json.dumps(fields | more)

    def _changes(self) -> list[str]:
        after = _sizes(self.result.circuit)
        if self.baseline is None:
            return [f"{size:,}" for size in after]
        return [*map(change, _sizes(self.baseline), after)]


def _placement_of(result: tnvm.Transpilation) -> dict[str, str]:
    lines = {"initial layout": result.initial_layout, "final layout": result.final_layout}
    shown = {name: ",".join(map(str, layout)) for name, layout in lines.items()}
    if result.broken:
        shown["broken parts"] = ", ".join(f"{name} on {wires}" for name, wires in result.broken)
    elif (error := result.estimated_error) is not None:
        shown["estimated error"] = f"{error:.3g}, so {math.exp(-error):.1%} of runs have none"
    return shown


def _sizes(circuit: tnvm.Circuit) -> Sizes:
    return Sizes(*entangling(circuit), *count_rotations(circuit))


def _fields_of(circuit: tnvm.Circuit) -> dict[str, Any]:
    return {**_sizes(circuit)._asdict(), "gates": circuit.count_ops()}


def change(before: int, after: int) -> str:
    share = f" ({after / before - 1:+.0%})" if before and before != after else ""
    return f"{before:,} -> {after:,}{share}"


def _gates_of(circuit: tnvm.Circuit) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in circuit.count_ops().items()) or "none"
