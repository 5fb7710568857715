"""Minimise the energy of an Ising chain on a noisy device, and see what the noise costs.

Usage: python examples/noisy_vqe.py
"""

import numpy as np
import scipy.optimize

import tnvm
from tnvm import channels, gates

SPINS, ERROR_RATE = 4, 0.01
ISING = tnvm.Observable(
    [(-1.0, "ZZ", (k, k + 1)) for k in range(SPINS - 1)] + [(-1.0, "X", k) for k in range(SPINS)]
)


def with_noise(circuit):
    """Each entangler depolarizes its wires, with the one free probability p."""
    noisy = tnvm.Circuit(circuit.radices)
    for operation in circuit:
        noisy.append(operation)
        if len(operation.wires) == 2:
            noisy.append(channels.depolarizing([2, 2]), operation.wires, ["p"])
    return noisy


if __name__ == "__main__":
    device = with_noise(tnvm.templates.layers(SPINS, 2, local=gates.RY))
    energy = tnvm.Expectation(device.bind({"p": ERROR_RATE}), ISING)
    starts = np.random.default_rng(0).normal(0, 0.5, (4, energy.num_params))
    runs = [scipy.optimize.minimize(energy.value_and_grad, x0, jac=True) for x0 in starts]
    best = min(runs, key=lambda run: run.fun)

    angles = [k for k, parameter in enumerate(device.parameters) if parameter.name != "p"]
    by_rate = tnvm.Expectation(device.bind(dict(zip(angles, best.x, strict=True))), ISING)
    value, (slope,) = by_rate.value_and_grad([ERROR_RATE])
    print(f"noisy energy:        {value:.4f}")
    print(f"extrapolated energy: {value - ERROR_RATE * slope:.4f}")
    print(f"noiseless energy:    {by_rate([0.0]):.4f}")
