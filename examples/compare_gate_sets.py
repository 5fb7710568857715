"""Which entangler should a device offer? Count how many of each some common gates need.

Usage: python examples/compare_gate_sets.py
"""

import math

import numpy as np
from scipy.stats import unitary_group

import tnvm
from tnvm import gates

TARGETS = {
    "SWAP": gates.SWAP,
    "random 4x4": unitary_group.rvs(4, random_state=0),
    "Toffoli": gates.CCX,
    "QFT": np.fft.ifft(np.eye(8), norm="ortho"),
    "W state": np.array([0, 1, 1, 0, 1, 0, 0, 0]) / math.sqrt(3),
}
# A device's own interaction is given as a matrix. This one is a partial swap of any strength.
EXCHANGE = tnvm.Gate.from_qgl("""
Exchange(t) {
    [[e^(i*t), 0, 0, 0], [0, cos(t), i*sin(t), 0], [0, i*sin(t), cos(t), 0], [0, 0, 0, e^(i*t)]]
}
""")
ENTANGLERS = [gates.CX, gates.ISWAP, gates.SQRT_ISWAP, gates.RZZ, gates.FSIM, EXCHANGE]


def count(target, entangler):
    """The fewest that the search finds. A star marks a count that is proven minimal."""
    found = tnvm.synthesize(target, gateset=[gates.U3, entangler], seed=0, tries=2000)
    if not found.success:
        return "-"
    return f"{found.entanglers}{'*' if found.status is tnvm.Status.CONVERGED else ''}"


if __name__ == "__main__":
    print(" " * 12, *(f"{name:12}" for name in TARGETS))
    for entangler in ENTANGLERS:
        print(f"{entangler.name:12}", *(f"{count(t, entangler):12}" for t in TARGETS.values()))
