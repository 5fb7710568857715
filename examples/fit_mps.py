"""Fit a matrix product state to the W state, which needs a bond of only 2.

Usage: python examples/fit_mps.py
"""

import numpy as np
import scipy.optimize

import tnvm

SITES, BOND = 10, 2


def matrix_product_state(sites, bond):
    bonds, operands = [1, *[bond] * (sites - 1), 1], []
    for k in range(sites):
        operands += [tnvm.Variable((bonds[k], 2, bonds[k + 1])), [sites + k, k, sites + k + 1]]
    return tnvm.Network(*operands, range(sites))


if __name__ == "__main__":
    target = (np.indices([2] * SITES).sum(axis=0) == 1) / np.sqrt(SITES)
    vm = tnvm.compile(matrix_product_state(SITES, BOND))

    def distance(x):
        gap = vm.value(x) - target
        return np.vdot(gap, gap).real, 2 * vm.vjp(x, gap)

    starts = np.random.default_rng(0).normal(0, 0.5, (5, vm.num_params))
    runs = [scipy.optimize.minimize(distance, x0, jac=True, method="L-BFGS-B") for x0 in starts]
    print(f"{vm.num_params} parameters for {target.size} amplitudes")
    print(f"squared distance: {min(run.fun for run in runs):.1e}")
