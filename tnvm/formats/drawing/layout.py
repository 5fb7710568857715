"""Lay a circuit out on a grid of marks, for the text and SVG pictures to draw."""

import enum
import itertools
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tnvm.circuit.contents import Contents, instructions_of
from tnvm.circuit.directives import Directive
from tnvm.circuit.gates.channel import Channel, builtin_kind, ends_wires, starts_wires
from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.recognition import first_control
from tnvm.circuit.operation import Operation
from tnvm.circuit.parameters import Expression, Parameter, Value

# A picture of a huge circuit shows its top left corner.
MAX_WIRES, MAX_DITS, MAX_COLUMNS, MAX_SEARCHED = 24, 8, 80, 50_000
_MAX_TEXT = 24
_ROUNDING = 1e-15  # of an angle


class Shape(enum.Enum):
    GATE = enum.auto()
    CHANNEL = enum.auto()
    START = enum.auto()  # a channel with no wire before it
    END = enum.auto()  # a channel with no wire after it
    CONTROL = enum.auto()  # its text is the level or value, unless that is a qubit's 1
    FLIP = enum.auto()
    SWAP = enum.auto()
    RECORD = enum.auto()
    BARRIER = enum.auto()  # or a pragma
    DELAY = enum.auto()
    OPEN = enum.auto()  # where a box begins
    CLOSE = enum.auto()


_DIRECTIVES = {"delay": Shape.DELAY, "box": Shape.OPEN, "end": Shape.CLOSE}


class Mark(NamedTuple):
    shape: Shape
    text: str = ""
    detail: str = ""  # the parameters
    place: int | None = None  # among the wires of a box that has several


Figure = dict[int, Mark]  # one operation's mark on each of its rows; a line joins them


class WireRow(NamedTuple):
    label: str
    classical: bool


class DrawingLayout(NamedTuple):
    rows: list[WireRow]
    columns: list[list[Figure]]
    notes: list[str]

    def live_segments(self, row: int) -> list[bool]:
        """Whether a row has a wire before each column, and after the last."""
        shapes = [next((f[row].shape for f in c if row in f), None) for c in self.columns]
        shapes = [
            None if shape in (Shape.BARRIER, *_DIRECTIVES.values()) else shape for shape in shapes
        ]
        live = [next(filter(None, shapes), None) is not Shape.START]
        for shape in shapes:
            live.append(live[-1] if shape is None else shape is not Shape.END)
        return live


def lay_out(circuit: Contents) -> DrawingLayout:
    """Put each operation in the first column where nothing is in the way of its line."""
    names, prefix = ({}, "$") if circuit.physical else (circuit.wire_registers, "")
    wires = _labels(circuit.radices, names, prefix, MAX_WIRES)
    dits = _labels(circuit.dits, circuit.registers, "c", MAX_DITS)
    rows = [WireRow(label, False) for label in wires] + [WireRow(label, True) for label in dits]
    indices = {parameter: index for index, parameter in enumerate(circuit.parameters)}
    columns: list[list[Figure]] = []
    free = [0] * len(rows)  # the first free column of each row
    hidden = len(circuit)
    for step in itertools.islice(instructions_of(circuit), MAX_SEARCHED):
        if min(step.wires) >= MAX_WIRES:
            continue
        places = [min(wire, MAX_WIRES) for wire in step.wires]
        written = [step.dit] if isinstance(step, Operation) and step.dit is not None else []
        places += [len(wires) + min(dit, MAX_DITS) for dit in (*step.when, *written)]
        span = slice(min(places), max(places) + 1)
        column = max(free[span])
        free[span] = [column + 1] * (span.stop - span.start)
        if column >= MAX_COLUMNS:
            continue
        columns += [[] for _ in range(column + 1 - len(columns))]
        if isinstance(step, Directive):
            figure = dict(zip(places, _directive_marks(step), strict=True))
            columns[column] += [figure] if step.when else [{k: figure[k]} for k in sorted(figure)]
        else:
            columns[column].append(dict(zip(places, _marks(step, indices), strict=True)))
            hidden -= 1
    notes = (
        [f"global phase: {_number(circuit.global_phase)}"]
        if abs(circuit.global_phase) > _ROUNDING
        else []
    )
    if hidden:
        notes.append(f"not shown: {hidden:,} of {len(circuit):,} operations")
    return DrawingLayout(rows, columns, notes)


def text_width(text: str) -> int:
    """How many cells of a terminal the text takes."""
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _sanitized(text: str) -> str:
    """Users' text, short and free of characters that would steer a terminal or break XML."""
    text = text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 1] + "…"
    return "".join(c if c.isprintable() else "�" for c in text)


def _labels(
    radices: Sequence[int], registers: Mapping[str, Sequence[int]], prefix: str, most: int
) -> list[str]:
    """A label for each of the first lines, and one for all the rest."""
    names = [f"{prefix}{line}" for line in range(len(radices))]
    for register, lines in registers.items():
        for place, line in enumerate(lines):
            names[line] = f"{_sanitized(register)}[{place}]"
    shown = zip(names[:most], radices, strict=False)
    labels = [name if radix == 2 else f"{name} (d={radix})" for name, radix in shown]
    return labels + [f"{len(names) - most:,} more"] * (len(names) > most)


def _marks(operation: Operation, indices: Mapping[Parameter, int]) -> list[Mark]:
    """A mark for each wire, then for each dit that is read, then for the one that is written."""
    gate, detail = operation.gate, _parameters(operation.params, indices)
    marks = _gate_marks(gate, detail) if isinstance(gate, Gate) else _channel_marks(gate, detail)
    return (
        marks
        + _condition_marks(operation.when)
        + [Mark(Shape.RECORD)] * (operation.dit is not None)
    )


def _condition_marks(when: Mapping[int, int]) -> list[Mark]:
    return [Mark(Shape.CONTROL, f"={value}") for value in when.values()]


def _directive_marks(directive: Directive) -> list[Mark]:
    """A mark for each wire, then for each dit that is read. The top wire shows the label."""
    shape = _DIRECTIVES.get(directive.kind, Shape.BARRIER)
    time = _sanitized(str(directive.duration or ""))
    if shape is Shape.DELAY:
        return [Mark(shape, "delay", time)] * len(directive.wires) + _condition_marks(
            directive.when
        )
    text, top = f"{_sanitized(directive.label or '')} {time}".strip(), min(directive.wires)
    return [Mark(shape, text * (wire == top)) for wire in directive.wires]


def _boxes(shape: Shape, name: str, detail: str, count: int) -> list[Mark]:
    if count == 1:
        return [Mark(shape, _sanitized(name), detail)]
    return [Mark(shape, _sanitized(name), "" if k else detail, k) for k in range(count)]


def _channel_marks(channel: Channel, detail: str) -> list[Mark]:
    shape = Shape.END if ends_wires(channel) else Shape.CHANNEL
    names = {"measure": "M", "discard": "M", "reset": "|0>", "initialize": "|0>"}
    name = channel.label or names.get(builtin_kind(channel) or "", channel.name)
    return _boxes(
        Shape.START if starts_wires(channel) else shape, name, detail, len(channel.radices)
    )


def _gate_marks(gate: Gate, detail: str) -> list[Mark]:
    controls, name = _controls(gate)
    name = gate.label or name
    targets = len(gate.radices) - len(controls)
    if (name, targets, detail) == ("SWAP", 2, ""):
        return [*controls, Mark(Shape.SWAP), Mark(Shape.SWAP)]
    if controls and (name, targets, detail) == ("X", 1, ""):
        return [*controls, Mark(Shape.FLIP)]
    return controls + _boxes(Shape.GATE, name, detail, targets)


def _controls(gate: Gate) -> tuple[list[Mark], str]:
    """The controls that a gate's name claims and its factors bear out, and the rest of its name."""
    claim = re.fullmatch(r"(?:C([1-9]\d?)|(C+))([A-Z].*|[a-z]+\(\d.*)", gate.name)
    if claim is None:
        return [], gate.name
    marks, base = [], gate
    for radix in gate.radices[: int(claim[1]) if claim[1] else len(claim[2])]:
        if (control := first_control(base)) is None or len(control.levels) == radix:
            return [], gate.name
        levels, base = control
        text = "" if (radix, levels) == (2, (1,)) else _sanitized(",".join(map(str, levels)))
        marks.append(Mark(Shape.CONTROL, text))
    return marks, claim[3]


def _parameters(values: Sequence[Value], indices: Mapping[Parameter, int]) -> str:
    """Unnamed free parameters appear as their places in x."""
    places = [indices[v] for v in values if isinstance(v, Parameter) and v.name is None]
    if len(places) == len(values) > 1 and all(b == a + 1 for a, b in itertools.pairwise(places)):
        return f"x[{places[0]}:{places[-1] + 1}]"
    shown = [_value(value, indices) for value in values[: 4 if len(values) <= 4 else 2]]
    return ", ".join(shown + ["…"] * (len(shown) < len(values)))


def _value(value: Value, indices: Mapping[Parameter, int]) -> str:
    if isinstance(value, Parameter):
        return _sanitized(value.name or f"x[{indices[value]}]")
    if isinstance(value, Expression):
        import sympy

        symbols = {p: sympy.Symbol(_value(p, indices)) for p in value.parameters}
        expression = value.to_sympy(symbols)
        noise = {
            n for n in expression.args if expression.is_Add and n.is_Float and abs(n) <= _ROUNDING
        }
        short = {n: 0 if n in noise else sympy.Float(n, 3) for n in expression.atoms(sympy.Float)}
        return _sanitized(sympy.sstr(expression.xreplace(short), full_prec=False))
    return _number(value)


def _number(angle: float) -> str:
    for parts in (1, 2, 3, 4, 6, 8, 16) if 0.1 < abs(angle) < 13 else ():
        count = round(angle / math.pi * parts)
        if abs(count * math.pi / parts - angle) < 1e-9:
            numerator = {1: "", -1: "-"}.get(count, count)
            return f"{numerator}π" + (f"/{parts}" if parts > 1 else "")
    return f"{angle:.3g}" if abs(angle) > _ROUNDING else "0"
