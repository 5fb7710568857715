"""Fill the disk cache ahead of time, so that later jobs need not wait for the kernels."""

from tnvm.circuit.gates.gate import factors_of
from tnvm.circuit.gates.library import ROWS, library_gate
from tnvm.expr.cache import JET, write_address
from tnvm.expr.tensor import Symbolic
from tnvm.vm.jit import Entry


def warm() -> None:
    """Compile every kernel, and every library gate with its first derivatives."""
    for entry in Entry.every:
        for numbers in entry.numbers:
            entry[numbers]
    for name in ROWS:
        for factor in factors_of(library_gate(name)):
            for order in (0, 1, JET) if isinstance(factor.tensor, Symbolic) else ():
                write_address(factor.tensor, order, None)
