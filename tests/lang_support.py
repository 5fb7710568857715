"""What the tests of traced programs share."""

import math

import numpy as np
import pytest
from drivers import require_opencl

DEVICES = ["cpu", "opencl", "lightning", "qir"]


def device_named(name):
    if name == "lightning":
        return pytest.importorskip("pennylane").device("lightning.qubit", wires=0)
    if name == "opencl":
        require_opencl()
    if name == "qir":
        pytest.importorskip("qirrunner")
    return name


def assert_distribution(counts, expected):
    """No impossible result, and each possible one within five standard deviations."""
    shots = sum(counts.values())
    assert shots > 0
    assert set(counts) <= {key for key, probability in expected.items() if probability > 1e-12}
    for key, probability in expected.items():
        deviation = math.sqrt(max(shots * probability * (1 - probability), 0))
        assert abs(counts[key] - shots * probability) <= 5 * deviation + 1, (key, counts)


def controlled(matrix, num_controls=1, state=-1):
    """The matrix behind controls, on the block of their joint index `state`."""
    blocks = np.zeros(2**num_controls)
    blocks[state] = 1
    return np.kron(np.diag(blocks), matrix) + np.kron(np.diag(1 - blocks), np.eye(len(matrix)))
