"""The oracle owes nothing to the VM that it judges."""

import contextlib
import sys

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose

from tnvm import gates

PLAIN_DATA = ("tnvm.circuit.", "tnvm.gates", "tnvm.expr.tensor", "tnvm.expr.disk", "tnvm.support.")


@contextlib.contextmanager
def vm_disabled():
    """Refuse each call into numba, or into a part of tnvm that does more than hold a circuit."""

    def refuse(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("tnvm.", "numba", "llvmlite")) and not module.startswith(PLAIN_DATA):
            raise RuntimeError(f"{module} is disabled")

    earlier = sys.getprofile()
    sys.setprofile(refuse)
    try:
        yield
    finally:
        sys.setprofile(earlier)


@pytest.mark.parametrize("seed", range(5))
def test_it_works_with_the_vm_disabled(seed):
    rng = np.random.default_rng(seed)
    circuit, dynamic = oracle.random_circuit(rng, [2, 3, 2], 20), oracle.random_dynamic_circuit(rng)
    dynamic.append(oracle.damping(), 0)
    x, y = oracle.angles(circuit, rng), oracle.angles(dynamic, rng)
    for letter in "ZY":  # a library gate is defined on first use, which is no work of the oracle's
        getattr(gates, letter)
    with vm_disabled():
        unitary = oracle.unitary(circuit, x)
        branches = [operator for operator, _ in oracle.branches(dynamic, y)]
        pauli = oracle.pauli_matrix({"ZY": 2})
    assert_allclose(unitary, circuit.unitary(x), atol=1e-13)
    assert_allclose(branches, dynamic.kraus(y), atol=1e-13)
    assert_allclose(pauli, np.kron(np.diag([2, -2]), [[0, -1j], [1j, 0]]))


def test_the_vm_is_disabled_even_when_warm():
    for evaluate in (gates.RX.matrix, oracle.circuit_of(1, (oracle.damping(), 0)).kraus):
        evaluate([0.5])
        with pytest.raises(RuntimeError, match="is disabled"), vm_disabled():
            evaluate([0.5])
