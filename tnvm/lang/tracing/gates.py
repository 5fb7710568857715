"""The gate functions, with Qrisp's names: angles come first, then wires.

Where a function takes a qubit it also takes a register or a list, and acts on each of its wires.
"""

import contextlib
import math

from tnvm.circuit.gates.library import global_phase_gate, library_gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.lang.tracing.environments import ControlState, conjugate, control, invert, state_of
from tnvm.lang.tracing.loops import jrange
from tnvm.lang.tracing.operations import broadcast
from tnvm.lang.tracing.registers import Qubits, Register, as_registers
from tnvm.lang.tracing.trace import current_trace
from tnvm.lang.tracing.values import Real, as_integer, check, compute
from tnvm.lang.tracing.variables import as_flag
from tnvm.support.checks import show


def _apply(name: str, operands: list[Qubits], *angles: Real) -> None:
    current_trace(f"the gate {name}")
    broadcast(library_gate(name), operands, angles)


def h(qubits: Qubits) -> None:
    """Hadamard."""
    _apply("H", [qubits])


def x(qubits: Qubits) -> None:
    """Pauli X."""
    _apply("X", [qubits])


def y(qubits: Qubits) -> None:
    """Pauli Y."""
    _apply("Y", [qubits])


def z(qubits: Qubits) -> None:
    """Pauli Z."""
    _apply("Z", [qubits])


def s(qubits: Qubits) -> None:
    """diag(1, i)."""
    _apply("S", [qubits])


def s_dg(qubits: Qubits) -> None:
    """The inverse of `s`."""
    _apply("SDG", [qubits])


def t(qubits: Qubits) -> None:
    """diag(1, e^(iπ/4))."""
    _apply("T", [qubits])


def t_dg(qubits: Qubits) -> None:
    """The inverse of `t`."""
    _apply("TDG", [qubits])


def sx(qubits: Qubits) -> None:
    """The square root of X."""
    _apply("SX", [qubits])


def sx_dg(qubits: Qubits) -> None:
    """The inverse of `sx`."""
    _apply("SXDG", [qubits])


def rx(phi: Real, qubits: Qubits) -> None:
    """exp(-iφX/2)."""
    _apply("RX", [qubits], phi)


def ry(phi: Real, qubits: Qubits) -> None:
    """exp(-iφY/2)."""
    _apply("RY", [qubits], phi)


def rz(phi: Real, qubits: Qubits) -> None:
    """exp(-iφZ/2)."""
    _apply("RZ", [qubits], phi)


def p(phi: Real, qubits: Qubits) -> None:
    """diag(1, e^(iφ))."""
    _apply("P", [qubits], phi)


def u3(theta: Real, phi: Real, lam: Real, qubits: Qubits) -> None:
    """Any one-qubit gate, up to phase."""
    _apply("U3", [qubits], theta, phi, lam)


def gphase(phi: Real, qubits: Qubits) -> None:
    """Multiply by e^(iφ) for each qubit. It shows only under `control`."""
    broadcast(global_phase_gate(2), [qubits], [phi])


def cx(control: Qubits, target: Qubits) -> None:
    """Controlled X."""
    _apply("CX", [control, target])


def cy(control: Qubits, target: Qubits) -> None:
    """Controlled Y."""
    _apply("CY", [control, target])


def cz(control: Qubits, target: Qubits) -> None:
    """Controlled Z."""
    _apply("CZ", [control, target])


def cp(phi: Real, qubits_0: Qubits, qubits_1: Qubits) -> None:
    """Controlled `p`."""
    _apply("CP", [qubits_0, qubits_1], phi)


def crz(phi: Real, qubits_0: Qubits, qubits_1: Qubits) -> None:
    """`rz` on the second, controlled by the first."""
    _apply("CRZ", [qubits_0, qubits_1], phi)


def swap(qubits_0: Qubits, qubits_1: Qubits) -> None:
    """Exchange two qubits."""
    _apply("SWAP", [qubits_0, qubits_1])


def rxx(phi: Real, qubits_0: Qubits, qubits_1: Qubits) -> None:
    """exp(-iφXX/2)."""
    _apply("RXX", [qubits_0, qubits_1], phi)


def ryy(phi: Real, qubits_0: Qubits, qubits_1: Qubits) -> None:
    """exp(-iφYY/2)."""
    _apply("RYY", [qubits_0, qubits_1], phi)


def rzz(phi: Real, qubits_0: Qubits, qubits_1: Qubits) -> None:
    """exp(-iφZZ/2)."""
    _apply("RZZ", [qubits_0, qubits_1], phi)


def xxyy(phi: Real, beta: Real, qubits_0: Qubits, qubits_1: Qubits) -> None:
    """A rotation by φ between 01 and 10, about an axis at angle β."""
    _apply("XX_PLUS_YY", [qubits_0, qubits_1], phi, beta)


def mcx(controls: Qubits, target: Qubits, *, ctrl_state: ControlState = -1) -> None:
    """X on the target where the controls are in `ctrl_state`, which is as for `control`."""
    with control(as_registers(controls, "mcx"), ctrl_state):
        x(target)


def mcz(qubits: Qubits, *, ctrl_state: ControlState = -1) -> None:
    """Flip the sign of the part in which the qubits are in `ctrl_state`."""
    mcp(math.pi, qubits, ctrl_state=ctrl_state)


def mcp(phi: Real, qubits: Qubits, *, ctrl_state: ControlState = -1) -> None:
    """Multiply the part in which the qubits are in `ctrl_state` by e^(iφ)."""
    registers = as_registers(qubits, "mcp")
    if not registers:
        raise InvalidValueError("mcp needs at least one qubit")
    *others, last = registers
    count = sum(register.size for register in registers)
    if isinstance(ctrl_state, str):
        ctrl_state = state_of(ctrl_state, [(2, count)])
    state = as_integer(ctrl_state, "ctrl_state")
    if type(state) is int and state == -1:
        with control([*others, last[:-1]]):
            p(phi, last[-1])
        return
    top, below = divmod(state, compute("pow", 2, count - 1))
    check((top >= -2) & (top <= 1), "ctrl_state {} is too large for the qubits", state)
    with control([*others, last[:-1]], below), conjugate(_flip_if)(top % 2 == 0, last[-1]):
        p(phi, last[-1])


def _flip_if(condition: Real, qubit: Register) -> None:
    with control(condition):
        x(qubit)


def QFT(qv: Register, inv: bool = False, exec_swap: bool = True) -> Register:
    """The quantum Fourier transform: |j> -> the sum of e^(2πi jk / N) |k>, over sqrt(N).

    Without `exec_swap`, the qubits of the result are in reverse order.
    """
    if not isinstance(qv, Register):
        raise InvalidTypeError(f"QFT takes a quantum variable or a slice of one, not {show(qv)}")
    with invert() if as_flag(inv, "inv") else contextlib.nullcontext():
        for done in jrange(qv.size):
            target = qv.size - 1 - done
            h(qv[target])
            for distance in jrange(1, target + 1):
                cp(math.pi * 2.0**-distance, qv[target - distance], qv[target])
        if as_flag(exec_swap, "exec_swap"):
            for k in jrange(qv.size // 2):
                swap(qv[k], qv[qv.size - 1 - k])
    return qv
