"""How to write each library gate with the gates of the original qelib1.inc.

Readers differ in what else they know, so every other gate is defined in the file that uses it.
Each definition has its gate's exact phase, and no `u3`, on whose phase readers differ. They differ
on `cu3` too: the paper's lacks a phase on the control, and Cirq reduces its first angle.
BQSKit overlooks brackets inside an angle, so there are none.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tnvm.circuit.gates.gate import Gate
from tnvm.circuit.gates.library import ROWS
from tnvm.circuit.gates.recognition import inverse_angles, library_name
from tnvm.support.recent import remembered

Angles = Sequence[float]


def _controlled_root_of_x(controls: str, target: str, sign: int, root: int) -> str:
    """H, a controlled phase of sign * pi / root, and H.

    A product of bits is a signed sum of the parities of their subsets, which a Gray code visits
    with one CX each.
    """
    steps, previous = [f"h {target};"], 0
    for count in range(1, 1 << len(controls)):
        subset = count ^ count >> 1
        top, changed = subset.bit_length() - 1, (subset ^ previous).bit_length() - 1
        if previous:
            steps.append(f"cx {controls[top - 1 if changed == top else changed]},{controls[top]};")
        minus = "-" * (sign * (-1) ** subset.bit_count() > 0)
        steps.append(f"cu1({minus}pi/{root << len(controls) - 1}) {controls[top]},{target};")
        previous = subset
    return " ".join([*steps, f"h {target};"])


def _xx_and_yy(xx: str, yy: str) -> str:
    return (
        f"rx(pi/2) a; rx(pi/2) b; cx a,b; rx({xx}) a; rz({yy}) b; cx a,b; rx(-pi/2) a; rx(-pi/2) b;"
    )


_HALF_RC3X = "h d; t d; cx c,d; tdg d; h d;"
_C3RY = " ".join(f"ry(theta/8) a; cx b,a; ry(-theta/8) a; cx {control},a;" for control in "cdcd")
_FAN_OUT = "cx a,b; cx a,c; cx a,d;"
_SIGNATURES_AND_BODIES = {
    "sx a": "h a; s a; h a;",
    "sxdg a": "h a; sdg a; h a;",
    "r(theta,phi) a": "u1(-phi) a; rx(theta) a; u1(phi) a;",
    "cs a,b": "cu1(pi/2) a,b;",
    "csdg a,b": "cu1(-pi/2) a,b;",
    "csx a,b": "h b; cu1(pi/2) a,b; h b;",
    "csxdg a,b": "h b; cu1(-pi/2) a,b; h b;",
    "crx(theta) a,b": "h b; crz(theta) a,b; h b;",
    "cry(theta) a,b": "cx a,b; ry(-theta/2) b; cx a,b; ry(theta/2) b;",
    "cu(theta,phi,lam,gamma) a,b": (
        "u1(gamma+lam/2+phi/2) a; u1(lam/2-phi/2) b; cx a,b; u1(-phi/2-lam/2) b; ry(-theta/2) b; "
        "cx a,b; ry(theta/2) b; u1(phi) b;"
    ),
    "swap a,b": "cx a,b; cx b,a; cx a,b;",
    "iswap a,b": "s a; s b; h a; cx a,b; cx b,a; h b;",
    "iswapdg a,b": "h b; cx b,a; cx a,b; h a; sdg a; sdg b;",
    "dcx a,b": "cx a,b; cx b,a;",
    "dcxdg a,b": "cx b,a; cx a,b;",
    "ecr a,b": "rz(pi/2) a; h b; s b; h b; cx a,b; x a;",
    "rxx(theta) a,b": "cx a,b; rx(theta) a; cx a,b;",
    "ryy(theta) a,b": "cy a,b; ry(theta) a; cy a,b;",
    "rzz(theta) a,b": "cx a,b; rz(theta) b; cx a,b;",
    "rzx(theta) a,b": "cz a,b; rx(theta) b; cz a,b;",
    "xx_plus_yy(theta,beta) a,b": f"u1(beta) a; {_xx_and_yy('theta/2', 'theta/2')} u1(-beta) a;",
    "xx_minus_yy(theta,beta) a,b": f"u1(-beta) a; {_xx_and_yy('theta/2', '-theta/2')} u1(beta) a;",
    "fsim(theta,phi) a,b": f"{_xx_and_yy('theta', 'theta')} cu1(-phi) a,b;",
    "sqrt_iswap a,b": _xx_and_yy("-pi/4", "-pi/4"),
    "sqrt_iswapdg a,b": _xx_and_yy("pi/4", "pi/4"),
    "syc a,b": f"{_xx_and_yy('pi/2', 'pi/2')} cu1(-pi/6) a,b;",
    "sycdg a,b": f"{_xx_and_yy('-pi/2', '-pi/2')} cu1(pi/6) a,b;",
    "phased_xz(ex,ez,axis) a": "u1(-pi*axis) a; h a; u1(pi*ex) a; h a; u1(pi*ez+pi*axis) a;",
    "gpi(phi) a": "u1(-phi) a; x a; u1(phi) a;",
    "gpi2(phi) a": "u1(-phi) a; rx(pi/2) a; u1(phi) a;",
    "ms(phi0,phi1,theta) a,b": (
        "u1(-phi0) a; u1(-phi1) b; cx a,b; rx(theta) a; cx a,b; u1(phi0) a; u1(phi1) b;"
    ),
    "single_excitation(theta) a,b": (
        "cx a,b; ry(theta/2) a; cx b,a; ry(-theta/2) a; cx b,a; cx a,b;"
    ),
    "double_excitation(theta) a,b,c,d": f"{_FAN_OUT} x b; {_C3RY} x b; {_FAN_OUT}",
    "ccz a,b,c": "h c; ccx a,b,c; h c;",
    "cswap a,b,c": "cx c,b; ccx a,b,c; cx c,b;",
    "rccx a,b,c": "h c; t c; cx b,c; tdg c; cx a,c; t c; cx b,c; tdg c; h c;",
    "rc3x a,b,c,d": f"{_HALF_RC3X} {'cx a,d; t d; cx b,d; tdg d; ' * 2}{_HALF_RC3X}",
    "rc3xdg a,b,c,d": f"{_HALF_RC3X} {'t d; cx b,d; tdg d; cx a,d; ' * 2}{_HALF_RC3X}",
    "c3x a,b,c,d": _controlled_root_of_x("abc", "d", 1, 1),
    "c3sqrtx a,b,c,d": _controlled_root_of_x("abc", "d", 1, 2),
    "c3sqrtxdg a,b,c,d": _controlled_root_of_x("abc", "d", -1, 2),
    "c4x a,b,c,d,e": _controlled_root_of_x("abcd", "e", 1, 1),
}
DEFINITIONS = {
    signature.split()[0].partition("(")[0]: f"gate {signature} {{ {body} }}"
    for signature, body in _SIGNATURES_AND_BODIES.items()
}
_OLDER_NAMES = {"u": "u3", "p": "u1", "cp": "cu1"}


class QelibCall(NamedTuple):
    name: str
    angles: Callable[..., Angles] = lambda *angles: angles  # from the gate's angles


# The angles of the inverse, where negating is not enough.
_INVERSE_ANGLES: dict[str, Callable[..., Angles]] = {
    "U2": lambda p, m: (math.pi - m, math.pi - p),
    "PHASED_XZ": lambda x, z, axis: (-x, -z, z + axis),
    "GPI2": lambda p: (p + math.pi,),
}


@remembered
def qelib_call(gate: Gate) -> QelibCall | None:
    """How to write a gate that equals a library gate or its inverse, whatever it is called."""
    if name := library_name(gate):
        return QelibCall("id", lambda _: ()) if name == "U0" else QelibCall(qelib_name(name))
    if (name := library_name(gate.dagger())) and gate.num_params:
        inverse = _INVERSE_ANGLES.get(name)
        return QelibCall(
            qelib_name(name), inverse or (lambda *x: inverse_angles(name, x, operator.neg) or x)
        )
    return QelibCall(f"{qelib_name(name)}dg") if name else None


def qelib_name(row: str) -> str:
    name = ROWS[row].qasm or row.lower()
    return _OLDER_NAMES.get(name, name)
