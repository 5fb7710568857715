"""Convert to and from Cirq, whose wire order is tnvm's."""

from tnvm.support.extras import require

require("cirq", "cirq")

from tnvm.interop.cirq.reader import from_cirq  # noqa: E402
from tnvm.interop.cirq.writer import to_cirq  # noqa: E402

__all__ = ["from_cirq", "to_cirq"]
