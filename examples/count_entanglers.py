"""How many uses of a device's own entangler does a random two-qutrit unitary need?

Usage: python examples/count_entanglers.py
"""

from scipy.stats import unitary_group

import tnvm

# A cross-Kerr interaction: level j of one qutrit and level k of the other gain the phase j k t.
CROSS_KERR = tnvm.Gate.from_qgl("""
Kerr<3, 3>(t) {
    [[1, 0, 0, 0, 0, 0, 0, 0, 0],
     [0, 1, 0, 0, 0, 0, 0, 0, 0],
     [0, 0, 1, 0, 0, 0, 0, 0, 0],
     [0, 0, 0, 1, 0, 0, 0, 0, 0],
     [0, 0, 0, 0, e^(i*t), 0, 0, 0, 0],
     [0, 0, 0, 0, 0, e^(2*i*t), 0, 0, 0],
     [0, 0, 0, 0, 0, 0, 1, 0, 0],
     [0, 0, 0, 0, 0, 0, 0, e^(2*i*t), 0],
     [0, 0, 0, 0, 0, 0, 0, 0, e^(4*i*t)]]
}
""")


def fewest_entanglers(entangler, target, most=12):
    """The first count that fits, and its result. A failed fit is evidence, not a proof."""
    for count in range(most + 1):
        template = tnvm.templates.blocks(entangler.radices, count, entangler=entangler)
        result = tnvm.instantiate(template, target, starts=16, seed=0)
        print(f"{count:2} entanglers, {template.num_params:3} parameters: cost {result.cost:.1e}")
        if result.success:
            return count, result
    raise SystemExit(f"no fit with up to {most} entanglers")


if __name__ == "__main__":
    count, result = fewest_entanglers(CROSS_KERR, unitary_group.rvs(9, random_state=0))
    print(f"{count} uses of {CROSS_KERR.name} suffice, with these interaction times:")
    print([round(op.params[0], 3) for op in result.circuit if op.gate == CROSS_KERR])
