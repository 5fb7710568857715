"""Read the directives of the JSON format. Version 2 has only barriers, under a key of their own."""

import itertools
from typing import Any, cast

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.directives import Directive, Kind
from tnvm.circuit.durations import UNITS, Duration, checked
from tnvm.circuit.operation import as_condition
from tnvm.errors import InvalidValueError
from tnvm.formats.json.fields import as_list, as_number, as_pairs, as_record, each
from tnvm.support.checks import as_choice, as_int, as_text, as_wires, show

MAX_NESTING = 100
_PLACE, _TIME = ("position", "wires"), ("duration", "unit")
_KEYS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {  # those required, and the others
    "barrier": ((), ("label",)),
    "delay": (_TIME, ("stretches", "label", "when")),
    "box": ((), (*_TIME, "stretches", "label", "annotations")),
    "end": ((), ()),
    "pragma": (("label",), ()),
}


def decode_directives(document: dict[str, Any], circuit: Circuit) -> list[Directive]:
    def barrier(record: Any) -> Directive:
        return _directive(as_record(record, _PLACE) | {"kind": "barrier"}, circuit)

    directives = each(document, "barriers", barrier)
    directives += each(document, "directives", lambda record: _directive(record, circuit))
    directives.sort(key=lambda directive: directive.position)
    steps = ({"box": 1, "end": -1}.get(directive.kind, 0) for directive in directives)
    if min(depths := [*itertools.accumulate(steps, initial=0)]) < 0 or depths[-1]:
        raise InvalidValueError("directives: each box needs an end after it, and each end a box")
    if max(depths) > MAX_NESTING:
        raise InvalidValueError(f"directives: boxes nest deeper than the limit of {MAX_NESTING}")
    return directives


def _directive(record: Any, circuit: Circuit) -> Directive:
    kind = as_choice(record.get("kind") if isinstance(record, dict) else record, "kind", [*_KEYS])
    as_record(record, ("kind", *_PLACE, *_KEYS[kind][0]), _KEYS[kind][1])
    wires = as_wires(as_list(record, "wires"), len(circuit.radices))
    as_int(len(wires), "the number of wires", 1)
    return Directive(
        cast(Kind, kind),
        as_int(record["position"], "position", 0, len(circuit)),
        wires,
        _duration(record) if record.keys() & {*_TIME, "stretches"} else None,
        as_text(record["label"], "a label") if "label" in record else None,
        tuple([as_text(note, "an annotation") for note in as_list(record, "annotations")]),
        as_condition(as_pairs(record, "when"), circuit.dits),
    )


def _duration(record: dict[str, Any]) -> Duration:
    value, stretches = as_number(record.get("duration"), "duration"), record.get("stretches", {})
    if not isinstance(stretches, dict):
        raise InvalidValueError(f"stretches must map names to factors, not {show(stretches)}")
    factors = [
        (name, as_number(factor, "a stretch's factor")) for name, factor in stretches.items()
    ]
    return checked(Duration(value, as_choice(record.get("unit"), "unit", UNITS), tuple(factors)))
