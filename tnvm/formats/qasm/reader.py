"""From OpenQASM to a circuit: which version a text is, and the two passes over it."""

import warnings
from pathlib import Path

from tnvm.circuit.circuit import Circuit
from tnvm.errors import ParseError
from tnvm.formats.qasm import syntax
from tnvm.formats.qasm.dialects import Dialect, dialect_of
from tnvm.formats.qasm.flow import FlowReader
from tnvm.formats.qasm.statements import checked_length
from tnvm.support.host import no_collection


@no_collection()
def read(text: str, path: Path | None = None) -> tuple[Circuit, Dialect]:
    """The circuit of some text. Includes lie beside `path`, or else in the working folder."""
    failures = []
    text = syntax.without_comments(checked_length(text))
    for version in [stated] if (stated := syntax.version_of(text)) else (2, 3):
        reader = FlowReader(dialect := dialect_of(text, version), checks_cost_first=True)
        try:
            reader.read(text, path)
            if reader.only_counts():
                reader = FlowReader(dialect, checks_cost_first=False)
                reader.read(text, path)
            circuit = reader.circuit()
        except ParseError as error:
            if reader.progress is None:
                raise
            failures.append((reader.progress, error))
            continue
        if quotient := reader.scope.truncation:
            warnings.warn(
                f"OpenQASM 3 divides integers as integers, so in an angle {quotient}; "
                "for a fraction, write one of them with a point",
                stacklevel=4,
            )
        return circuit, dialect
    raise max(failures, key=lambda failure: failure[0])[1]  # of the version that read further
