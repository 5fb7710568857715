"""`compress`, beside dense arrays, exact answers and Aer's matrix product state."""

import itertools
import json
import pickle

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from qiskit_aer import AerSimulator

import tnvm
from bench.chains import trotter
from tnvm import MPO, MPS, Circuit, Gate, Status, compress, gates
from tnvm.compression import gauss_newton
from tnvm.compression.ansatz import Ansatz, brickworks
from tnvm.interop.qiskit import to_qiskit


def ghz(count):
    copying = np.eye(2)[:, :, None] * np.eye(2)
    return MPS([copying.sum(0)[None], *[copying] * (count - 2), copying.sum(2)[..., None]])


def amplitude(circuit, bit):
    """Of all zeros or of all ones, by Aer."""
    converted = to_qiskit(circuit)
    converted.save_matrix_product_state()
    aer = AerSimulator(method="matrix_product_state", max_parallel_threads=1)
    sites, values = aer.run(converted).result().data()["matrix_product_state"]
    row = sites[0][bit]
    for site, schmidt in zip(sites[1:], values, strict=True):
        row = row * schmidt @ site[bit]
    return row.item()


def layers_of(circuit):
    """Entanglers that follow each other on one pair are one block."""
    reached, last = [0] * len(circuit.radices), {}
    for wires in (sorted(o.wires) for o in circuit if o.wires[1:]):
        first, second = wires
        assert second == first + 1
        if not last.get(first) == last.get(second) == wires:
            reached[first] = reached[second] = 1 + max(reached[first], reached[second])
            last[first] = last[second] = wires
    return max(reached)


@pytest.mark.parametrize("seed", range(16))
def test_the_reported_infidelity_is_the_dense_one(seed):
    rng, is_state, depth = np.random.default_rng(seed), seed % 2 == 0, 1 + seed % 3
    count = min(1 + seed, 12) if is_state else 1 + seed // 3
    radices = [3 if seed in (2, 4, 7) and wire == 1 else 2 for wire in range(count)]
    circuit = oracle.random_circuit(rng, radices, 12)
    source = circuit = circuit.bind(oracle.angles(circuit, rng))
    if seed % 4 > 1:
        source = (MPS if is_state else MPO).from_circuit(circuit)
        source = type(source)(source.tensors) if seed % 8 > 3 else source
    steps = itertools.count()
    found = compress(source, depth, state=is_state, seed=0, callback=lambda _: next(steps) > 25)
    inputs = np.eye(np.prod(radices), 1 if is_state else None, dtype=complex)
    wanted, made = (oracle.applied(c, [], inputs) for c in (circuit, found.circuit))
    overlap = np.vdot(wanted, made) / inputs.shape[1]
    assert np.isclose(overlap, np.sqrt(1 - found.infidelity), atol=1e-7)
    assert layers_of(found.circuit) <= found.depth <= depth
    assert found.history[-1][1] == found.infidelity == min(pair[1] for pair in found.history)


def test_a_ghz_state_is_prepared_exactly():
    found = compress(ghz(40), 20)
    assert found.infidelity < 1e-13 and found.status is Status.CONVERGED and found.depth == 20
    amplitudes = np.array([amplitude(found.circuit, bit) for bit in (0, 1)])
    assert_allclose(amplitudes * abs(amplitudes[0]) / amplitudes[0], [0.5**0.5] * 2, atol=1e-8)
    assert found.circuit.count_ops()["CX"] <= 2 * 39 - 1


def test_each_staircase_gains(rng):
    bonds = [1, *[3] * 11, 1]
    state = MPS([rng.normal(size=(a, 2, b)) for a, b in itertools.pairwise(bonds)])
    one = compress(state, 6, seed=0, callback=lambda found: len(found.history) > 10)
    two = compress(state, 16, seed=0, max_infidelity=0.7 * one.infidelity)
    assert two.success and two.depth == 8 and two.circuit.count_ops()["CX"] <= 3 * 2 * 11
    assert np.isclose(abs(np.vdot(state.to_array(), two.circuit.state())) ** 2, 1 - two.infidelity)


def test_a_wide_state_agrees_with_aer_and_beats_trotter():
    source, shallow = (trotter("xxz", 24, 1.5, steps, neel=True) for steps in (8, 2))
    found = compress(source, 5, state=True, max_infidelity=1e-3, seed=0)
    ours, theirs = (
        1 - abs(amplitude(source + c.inverse(), 0)) ** 2 for c in (found.circuit, shallow)
    )
    assert found.success and 0 < found.truncation < 1e-5
    assert 0.9 * found.infidelity < ours <= found.infidelity < theirs / 4


@pytest.mark.parametrize("model", ["ising", "disordered ising"])
def test_a_wide_unitary_is_far_better_than_trotter(model):
    source = trotter(model, 20, 0.3, 8)
    found = compress(source, 5, max_infidelity=1e-7, seed=0)
    ours, theirs = (
        2 * tnvm.Objective(c, source)() for c in (found.circuit, trotter(model, 20, 0.3, 2))
    )
    assert found.success and 0.7 * found.infidelity < ours <= 1.01 * found.infidelity < theirs / 300


def test_without_a_goal_the_target_is_refined():
    found = compress(trotter("ising", 10, 0.1, 4), 5, seed=0)
    assert found.truncation <= found.infidelity < 1e-12


def test_many_small_steps_are_not_cut_away():
    source, whole = Circuit(18), Circuit(18)
    for circuit, steps in (source, 200), (whole, 1):
        for wire in [*range(0, 17, 2), *range(1, 17, 2)] * steps:
            circuit.append(gates.RXX, (wire, wire + 1), [0.05 / steps])
    found = compress(source, 1, state=True, max_infidelity=0.2, seed=0)
    true = 1 - abs(np.vdot(whole.state(), found.circuit.state())) ** 2
    assert true <= found.infidelity * 1.001 < 0.2 and found.infidelity < true + 0.01


def test_a_late_target_is_finished_with_small_bonds(monkeypatch):
    monkeypatch.setattr("tnvm.mps.evolution._HASTY", 2)
    source = trotter("xxz", 18, 2, 4, neel=True)
    late = compress(source, 2, state=True, timeout=0)
    assert late.status is Status.TIMED_OUT and late.infidelity > late.truncation > 0.01
    with pytest.raises(tnvm.TnvmError, match=r"bond of 2 .* longer timeout"):
        compress(source, 2, state=True, timeout=0, max_infidelity=1e-3)


def test_a_ladder_of_cx_becomes_a_staircase():
    ladder = Circuit(80)
    ladder.append(gates.H, 0)
    for wire in range(79):
        ladder.append(gates.CX, (wire, wire + 1))
    found = compress(ladder, 40, state=True)
    assert found.depth == 40 and found.infidelity < 1e-12


def test_qutrits():
    source = trotter("spin 1", 5, 0.5, 4, neel=True)
    found = compress(source, 3, state=True, max_infidelity=1e-4, seed=0)
    assert found.success and found.circuit.count_ops().keys() == {"csum(3)", "unitary(3)"}
    assert np.isclose(np.vdot(source.state(), found.circuit.state()) ** 2, 1 - found.infidelity)


@pytest.mark.parametrize("parity", [0, 1])
def test_a_hidden_brickwork_is_found_from_tensors(parity, rng):
    circuit = Circuit(12)
    for wires in [*brickworks(12, 2)][parity]:
        circuit.append(Gate.from_matrix(oracle.haar(4, rng)), wires)
    assert compress(MPO(MPO.from_circuit(circuit).tensors), 2, seed=0).infidelity < 1e-12


@pytest.mark.parametrize(("radix", "count", "depth"), [(2, 5, 5), (2, 6, 4), (3, 3, 3)])
def test_the_metric_is_that_of_finite_differences(radix, count, depth, rng):
    radices = (radix,) * count
    for wires in brickworks(count, depth):
        ansatz = Ansatz(radices, wires, True)
        point, metric = (
            ansatz.shaken(ansatz.identity(), 0.4, rng),
            gauss_newton.Metric(ansatz, depth, 1),
        )
        band = metric.band(point)
        step = rng.normal(size=len(band))

        def unitary(length, ansatz=ansatz, point=point, step=step):
            product = np.eye(radix**count, dtype=complex)
            for on, matrix in ansatz.unitaries(ansatz.moved(point, length * step)):
                product = oracle.on_wires(matrix, on, radices, product)
            return product

        ordered = step.reshape(len(wires), -1)[metric.ranks.argsort()].ravel()
        offsets = range(min(band.shape[1], len(band)))
        lags = [
            band[: len(band) - k, k] @ (ordered[k:] * ordered[: len(band) - k]) for k in offsets
        ]
        square = np.linalg.norm((unitary(1e-6) - unitary(-1e-6)) / 2e-6) ** 2 / radix**count
        assert np.isclose(2 * sum(lags) - lags[0], square, rtol=1e-6)


def test_the_result_is_in_the_gateset_and_goes_into_transpile():
    source = trotter("xyz", 5, 0.4, 4)
    found = compress(source, 3, gateset=["rz", "sx", "cz"], max_infidelity=1e-2, seed=0)
    assert found.circuit.count_ops().keys() == {"RZ", "SX", "CZ"}
    assert np.isclose(
        np.vdot(source.unitary(), found.circuit.unitary()) ** 2 / 1024, 1 - found.infidelity
    )
    ready = tnvm.transpile(
        found.circuit, tnvm.Hardware(["rz", "sx", "cz"], "line"), tries=1, seed=0
    )
    assert ready.entanglers <= found.circuit.count_ops()["CZ"]
    assert pickle.loads(pickle.dumps(found)).circuit == found.circuit
    assert found.plot().get_yscale() == "log"


def test_a_shallow_source_comes_back_exactly():
    source = trotter("xxz", 200, 40, steps=2)
    found = compress(source, 50)
    assert (found.infidelity, found.depth, found.status) == (0, 5, Status.CONVERGED)


def test_endings():
    source = trotter("xxz", 18, 2, 4, neel=True)

    def search(**options):
        return compress(source, 3, state=True, seed=0, **options)

    stalled = search(max_infidelity=1e-6)
    assert stalled.status is Status.STALLED and not stalled.success
    assert search(max_infidelity=1e-6).circuit == stalled.circuit
    late = search(timeout=0)
    assert late.status is Status.TIMED_OUT and late.infidelity > stalled.infidelity
    assert search(callback=lambda found: found.infidelity < 0.5).status is Status.STOPPED

    def interrupt(found):
        if found.infidelity < 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        search(callback=interrupt)
    kept = caught.value.result
    overlap = np.vdot(source.state(), kept.circuit.state())
    assert kept.status is Status.STOPPED and np.isclose(overlap**2, 1 - kept.infidelity, atol=1e-3)


def test_an_infidelity_is_never_below_the_truncation():
    cut = MPS.from_circuit(trotter("xxz", 20, 1, 2, neel=True), max_bond=1)
    found = compress(cut, 2, seed=0)
    assert found.infidelity >= found.truncation == cut.truncation > 0.01
    with pytest.raises(tnvm.TnvmError, match=r"bond of 1 between wires \d+ and"):
        compress(cut, 2, max_infidelity=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: compress(trotter("ising", 50, 1), 40), "depth 40.*smaller depth"),
        (lambda: compress(ghz(100), 30), "at least 50 .* staircases"),
        (lambda: compress(MPO.from_circuit(Circuit(50)), 10**9), "smaller depth"),
        (lambda: compress(ghz(4), 2, gateset=["h", "t", "cx"]), "any unitary"),
        (lambda: compress(ghz(4), 2, gateset=[gates.U3]), "any unitary"),
        (lambda: compress(tnvm.templates.blocks(3, 9), 2), "bind them"),
        (lambda: compress(MPO.from_circuit(Circuit(2)), 2, state=True), "pass an MPS"),
        (lambda: compress(np.eye(4), 2), "tnvm.synthesize for a matrix"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        call()


def test_the_command_keeps_the_measurements(cli):
    steps = "".join(f"rxx(0.1) q[{k}], q[{k + 1}]; rz(0.2) q[{k}];" for k in range(4)) * 6
    with open("deep.qasm", "w") as file:
        file.write(f"qreg q[5]; creg c[5]; {steps} measure q -> c;")
    status, out, _ = cli(
        "compress", "deep.qasm", "--depth", 3, "--state", "-o", "out.qasm", "--json"
    )
    deep, shallow = (tnvm.qasm.load(name) for name in ("deep.qasm", "out.qasm"))
    states = [circuit.without_final_measurements().state() for circuit in (deep, shallow)]
    assert status == 0 and shallow[-5:] == deep[-5:]
    assert np.isclose(1 - abs(np.vdot(*states)) ** 2, json.loads(out)["infidelity"], atol=1e-9)
    status, out, notes = cli("compress", "deep.qasm", "--depth", 1, "--max-infidelity", 1e-9)
    assert status == 1 and out.startswith("OPENQASM") and "short of --max-infidelity" in notes
