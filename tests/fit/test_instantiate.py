import contextlib
import pickle
import sys

import numpy as np
import oracle
import processes
import pytest
import sympy
from numpy.testing import assert_allclose
from oracle import circuit_of

import tnvm
from tnvm import Status, gates, instantiate
from tnvm.fit.multistart import driver
from tnvm.fit.multistart.restarts import FIRST_PACKED, SLICE_FLOPS
from tnvm.fit.solvers.workspace import Workspace

METHODS = ["lm", "lbfgs", "sweep"]


def assert_fits(circuit, target, **options):
    result = instantiate(circuit, target, seed=1, **options)
    assert result.success
    assert result.status is Status.CONVERGED
    assert result.cost <= 1e-12
    value = oracle.unitary(circuit, result.params)
    value = value[:, 0] if np.ndim(target) == 1 else value
    assert_allclose(np.exp(1j * result.phase) * value, target, atol=2e-5)
    return result


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("qubits", "blocks"), [(2, 3), (3, 4), (3, 20), (4, 6), (6, 5)])
def test_lines(method, qubits, blocks, rng):
    circuit = oracle.line(qubits, blocks)
    result = assert_fits(
        circuit, oracle.unitary(circuit, oracle.angles(circuit, rng)), method=method
    )
    assert result.method == method


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_wide_line(method, rng):
    circuit = oracle.line(7, 6)
    assert_fits(circuit, oracle.unitary(circuit, oracle.angles(circuit, rng)), method=method)


def test_large_systems(rng):
    for circuit in (oracle.line(5, 110), oracle.line(5, 260)):  # primal, then dual
        x = oracle.angles(circuit, rng)
        near = x + 0.01 * rng.normal(size=len(x))
        result = instantiate(circuit, circuit.unitary(x), x0=near, starts=1, method="lm", tol=1e-6)
        assert oracle.cost(circuit.unitary(x), circuit.unitary(result.params)) < 1e-6


@pytest.mark.parametrize("method", ["auto", "lm", "lbfgs"])
@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_return_to_a_nearby_solution(method, seed):
    rng = np.random.default_rng(seed)
    circuit = oracle.random_circuit(rng)
    x = oracle.angles(circuit, rng)
    near = x + 0.05 * rng.normal(size=len(x))
    assert_fits(circuit, oracle.unitary(circuit, x), x0=near, starts=1, method=method)


def test_fixed_angles_stay(rng):
    circuit = circuit_of(2, (gates.U3, 0), (gates.RXX, (0, 1), [-np.pi / 2]), (gates.U3, 1))
    result = assert_fits(circuit, circuit.unitary(oracle.angles(circuit, rng)))
    assert result.circuit[1].params == (-np.pi / 2,)
    assert (result.circuit.num_params, circuit.num_params) == (0, 6)


def test_small_cases():
    assert_fits(circuit_of(1, (gates.RZ, 0)), np.diag([1, -1]))
    assert_fits(circuit_of(2, (gates.unitary([2, 2]), (0, 1))), (1, 0, 0, 0))
    assert_fits(circuit_of(2, (gates.unitary([2]).controlled(), (0, 1))), gates.CX.matrix())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("radix", [3, 4])
def test_general_qudit_gates(method, radix, rng):
    circuit = circuit_of([radix], (gates.unitary([radix]), 0))
    target = oracle.haar(radix, rng)
    assert_fits(circuit, target, method=method)
    x = oracle.angles(circuit, rng)
    assert (
        np.linalg.matrix_rank(tnvm.Objective(circuit, circuit.unitary(x)).jacobian(x))
        == radix**2 - 1
    )


@pytest.mark.parametrize("method", METHODS)
def test_states_maps_and_circuits_as_targets(method, rng):
    circuit = oracle.line(3, 10)
    assert_fits(circuit, oracle.random_state(8, rng), method=method)
    inputs, outputs = oracle.haar(8, rng)[:, :2], oracle.haar(8, rng)[:, :2]
    result = instantiate(circuit, tnvm.StateMap(inputs, outputs), seed=0, method=method)
    assert_allclose(
        np.exp(1j * result.phase) * result.circuit.unitary() @ inputs, outputs, atol=1e-5
    )
    assert instantiate(
        circuit, circuit_of(3, (gates.CX, (1, 0))), seed=0, method=method, tol=1e-8
    ).success


@pytest.mark.parametrize("method", METHODS)
def test_a_state_too_wide_to_link(method, rng):
    circuit = oracle.line(6, 5)
    circuit.append(gates.RZZ, (0, 5), [0.3])
    state = oracle.unitary(circuit, rng.uniform(-3, 3, circuit.num_params))[:, 0]
    assert_fits(circuit, state, method=method)


@pytest.mark.parametrize("method", METHODS)
def test_an_unreachable_target_gives_the_true_best(method):
    circuit, target = oracle.line(2, 1), gates.SWAP.matrix()
    result = instantiate(circuit, target, starts=5, seed=0, method=method)
    assert (result.success, result.status, result.starts) == (False, Status.OUT_OF_STARTS, 5)
    assert result.cost == pytest.approx(oracle.cost(target, oracle.unitary(circuit, result.params)))
    assert result.cost == pytest.approx(
        1 - np.cos(np.pi / 4) ** 2, abs=1e-6
    )  # by their Weyl angles
    assert result.iterations == sum(len(costs) - 1 for costs in result.history)
    assert min(costs[-1] for costs in result.history) == pytest.approx(result.cost)


@pytest.mark.parametrize("method", METHODS)
def test_the_seed_alone_decides(method, rng):
    circuit, target = oracle.line(3, 7), oracle.haar(8, rng)
    before = np.random.get_state()[1].copy()
    results = [instantiate(circuit, target, 70, 5, threads=n, method=method) for n in (1, 1, 2, 5)]
    results.append(instantiate(circuit, target, 70, 5, method=method, callback=lambda _: False))
    for result in results[1:]:
        assert np.array_equal(result.params, results[0].params)
        assert result.iterations == results[0].iterations
    assert not np.array_equal(
        instantiate(circuit, target, 70, 6, method=method).params, result.params
    )
    assert np.array_equal(np.random.get_state()[1], before)


@pytest.mark.parametrize("blocks", [2, 7])
def test_starts_in_lanes_give_the_same_on_any_threads(blocks, rng):
    circuit = oracle.line(2 + (blocks > 2), blocks)
    target = oracle.haar(2 ** len(circuit.radices), rng)
    first, *others = [instantiate(circuit, target, 333, 5, threads=n) for n in (1, 2, 5)]
    others.append(instantiate(circuit, target, 333, 5, callback=lambda _: False))
    for result in others:
        assert np.array_equal(result.params, first.params)
        np.testing.assert_equal(result.history, first.history)
    assert (first.starts, first.iterations) == (333, sum(len(c) - 1 for c in first.history))
    assert first.cost == pytest.approx(oracle.cost(target, oracle.unitary(circuit, first.params)))


def test_a_lane_takes_the_course_of_a_single_start(rng):
    circuit, target = oracle.line(2, 0), oracle.haar(4, rng)  # so small that no start has an anchor
    packed = instantiate(circuit, target, FIRST_PACKED + 20, 5, method="lm")
    singly = instantiate(circuit, target, FIRST_PACKED + 20, 5, method="lm", memory_limit=1 << 20)
    for in_a_lane, alone in zip(packed.history, singly.history, strict=True):
        assert_allclose(in_a_lane[:2], alone[:2], atol=1e-3)
    assert packed.history[-1][0] != singly.history[-1][0]


def test_a_start_in_a_lane_is_finished_in_double_precision(rng):
    circuit, late = oracle.line(3, 10), []
    for seed in range(12):
        target = oracle.unitary(circuit, oracle.angles(circuit, rng))
        one, two = (instantiate(circuit, target, 2000, seed, 1e-14, threads=n) for n in (1, 2))
        assert (one.starts, one.params.tolist()) == (two.starts, two.params.tolist())
        if one.success and one.starts > FIRST_PACKED:
            late.append(oracle.cost(target, oracle.unitary(circuit, one.params)))
    assert late and max(late) < 2e-14


@pytest.mark.parametrize("method", METHODS)
def test_a_long_descent_moves_to_a_thread_and_gives_the_same(method, rng, monkeypatch):
    circuit, target = oracle.line(3, 13), oracle.haar(8, rng)
    options = {"starts": 30, "seed": 0, "method": method, "x0": oracle.angles(circuit, rng)}
    expected, started = instantiate(circuit, target, **options), []
    monkeypatch.setattr(Workspace, "step_flops", SLICE_FLOPS // 4)
    monkeypatch.setattr(
        driver, "RefinerThreads", lambda *a, c=driver.RefinerThreads: started.append(a) or c(*a)
    )
    result = instantiate(circuit, target, **options)
    assert started and np.array_equal(result.params, expected.params)
    np.testing.assert_equal(result.history, expected.history)


@pytest.mark.parametrize("seed", range(4))
def test_a_template_linked_in_the_call_gives_what_python_s_linking_does(seed):
    rng = np.random.default_rng(seed)
    pairs = [rng.permutation(3)[:2].tolist() for _ in range(6)]
    circuit = tnvm.templates.blocks(3, 6, pairs)
    target = circuit.unitary(oracle.angles(circuit, rng)) if seed else oracle.haar(8, rng)
    expected = instantiate(circuit, target.tolist(), 70, seed)
    for others in (
        {},
        {"bounds": (-1, 1)},
        {"up_to": "diagonal"},
    ):  # they leave the workspace changed
        instantiate(tnvm.templates.blocks(3, 6, pairs[::-1]), target, 1, **others)
        for _ in range(2):
            result = instantiate(circuit.copy(), target, 70, seed)
            assert (result.status, result.phase) == (expected.status, expected.phase)
            np.testing.assert_equal(
                [result.params, result.history], [expected.params, expected.history]
            )


def test_a_template_that_was_met_before_needs_no_graph(rng, monkeypatch):
    instantiate(oracle.line(2, 3), oracle.haar(4, rng))
    monkeypatch.setattr("tnvm.circuit.contents._lowered", None)
    assert instantiate(oracle.line(2, 3), oracle.haar(4, rng), seed=0).success


@pytest.mark.parametrize("entangler", [gates.ISWAP, gates.SYC, gates.SWAP, gates.CX, gates.RXX])
def test_the_parameters_that_are_left_alone_are_redundant(entangler, rng):
    circuit = tnvm.templates.blocks(3, 4, [(0, 1), (2, 1), (0, 2), (1, 0)], entangler=entangler)
    x = oracle.angles(circuit, rng)
    moved = instantiate(circuit, oracle.haar(8, rng), 1, x0=x, method="lm").params != x
    jacobian = tnvm.Objective(circuit, circuit.unitary(x)).jacobian(x)
    assert np.linalg.matrix_rank(jacobian[:, moved], 1e-9) == np.linalg.matrix_rank(jacobian, 1e-9)
    assert sum(~moved) == {gates.CX: 4, gates.RXX: 0}.get(entangler, 8)


def test_targets_in_any_memory_order(rng):
    circuit, target = oracle.line(2, 3), oracle.haar(4, rng)
    strided = np.zeros((8, 8), complex)
    strided[::2, ::2] = target
    for given in np.asfortranarray(target), strided[::2, ::2], target.astype(">c16"):
        assert_fits(circuit, given)


@pytest.mark.parametrize("angle", [0.3, 1e8])
def test_rounding_in_lanes_is_never_taken_for_a_success(angle, rng):
    circuit = circuit_of(2, (gates.U3, 0), (gates.RZZ, (0, 1), [angle]), (gates.U3, 1))
    for _ in range(20):
        target = oracle.haar(4, rng)
        least = instantiate(circuit, target, FIRST_PACKED, seed=0).cost
        result = instantiate(circuit, target, seed=0, tol=least - 1e-8)
        cost = oracle.cost(target, oracle.unitary(circuit, result.params))
        assert result.success == (cost <= least - 1e-8)
        assert result.cost == pytest.approx(cost, abs=1e-12) and cost < least + 1e-7


def test_an_edit_of_the_target_does_not_reach_a_running_fit(rng):
    circuit, target, other = oracle.line(2, 1), oracle.haar(4, rng), oracle.haar(4, rng)
    expected = instantiate(circuit, target, seed=0)
    result = instantiate(circuit, target, seed=0, callback=lambda _: np.copyto(target, other))
    assert np.array_equal(result.params, expected.params)


def test_auto_serves_every_limit_that_lbfgs_does(rng):
    circuit, target = tnvm.Circuit(4), oracle.haar(16, rng)
    for k in range(600):
        circuit.append(gates.RXX, (k % 4, (k + 1) % 4), [f"a{k % 150}"])
    served = []
    for limit in range(200_000, 1_500_000, 50_000):
        with contextlib.suppress(tnvm.ResourceError):
            instantiate(circuit, target, 1, method="lbfgs", timeout=0, memory_limit=limit)
            served.append(limit)
    methods = {instantiate(circuit, target, 1, timeout=0, memory_limit=n).method for n in served}
    assert methods == {"lbfgs", "lm"}


def test_a_wide_circuit_with_no_parameters_is_not_swept_away():
    circuit = circuit_of(6, (gates.RX, 0, [0.4]), (gates.CX, (0, 1)))
    result = instantiate(circuit, np.eye(64), method="sweep")
    assert result.cost == pytest.approx(oracle.cost(np.eye(64), oracle.unitary(circuit, [])))


def test_threads_stop_at_the_same_success(rng):
    circuit = oracle.line(3, 8)
    target = circuit.unitary(oracle.angles(circuit, rng))
    one, many = (
        instantiate(circuit, target, seed=np.random.default_rng(3), threads=n) for n in (1, 3)
    )
    assert one.success
    assert (one.starts, one.params.tolist()) == (many.starts, many.params.tolist())


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_no_free_parameters(method):
    result = instantiate(circuit_of(1, (gates.H, 0)), gates.X.matrix(), method=method)
    assert (result.params.shape, result.starts) == ((0,), 1)
    assert result.cost == pytest.approx(1 - np.sqrt(0.5))


def test_a_rounded_target_is_fitted_as_its_nearest_unitary(rng):
    target = oracle.haar(4, rng)
    result = instantiate(oracle.line(2, 3), target.round(6), seed=0)
    assert result.success
    assert oracle.cost(target, result.circuit.unitary()) < 1e-11


def test_the_floating_point_mode_is_left_as_it_was():
    instantiate(oracle.line(2, 1), np.eye(4))
    assert (np.float64(1e-300) * 1e-20).view(np.int64) != 0


def test_the_result_keeps_the_circuit_as_it_was():
    circuit = oracle.line(2, 1)
    result = instantiate(circuit, gates.CX.matrix(), seed=0)
    circuit.name, circuit.metadata["run"] = "second", 2
    second = instantiate(circuit, gates.CX.matrix(), seed=0).circuit
    del circuit[:]
    result.params *= 2
    assert pickle.loads(pickle.dumps(result)).circuit == second
    assert (result.circuit.name, second.name, second.metadata) == (None, "second", {"run": 2})


def test_starts_where_an_expression_is_undefined_are_passed_over():
    circuit = circuit_of(1, (gates.RX, 0, [sympy.sqrt(sympy.Symbol("a"))]))
    for seed in range(5):
        assert instantiate(circuit, gates.RX.matrix(1.2), seed=seed).params == pytest.approx(
            [1.44], abs=1e-4
        )
    nowhere = circuit_of(1, (gates.RX, 0, [sympy.log(-1 - sympy.Symbol("a") ** 2)]))
    with pytest.raises(ValueError, match="undefined"):
        instantiate(nowhere, gates.X.matrix())


def test_a_cx_through_measured_ancillas():
    circuit = tnvm.Circuit(4, dits=2)  # data, ancilla, ancilla, data
    for ancilla in (1, 2):
        circuit.initialize(ancilla)
        circuit.append(gates.U3, ancilla)
    for pair in ((1, 2), (0, 1), (2, 3)):
        circuit.append(gates.CX, pair)
    for dit, ancilla in enumerate((1, 2)):
        circuit.append(gates.U3, ancilla)
        circuit.measure(ancilla, dit, discard=True)
    for dit in (0, 1):
        for data in (0, 3):
            circuit.append(gates.U3, data, when={dit: 1})
    cx = gates.CX.matrix()
    for method in ("lm", "lbfgs"):
        result = instantiate(circuit, cx, seed=0, method=method)
        branches = result.circuit.kraus()
        assert result.success
        assert branches.shape == (4, 4, 4)
        for branch in branches:
            assert_allclose(branch, cx * branch[0, 0], atol=1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_callback_and_timeout_return_the_best_so_far(threads, rng):
    circuit, target, seen = oracle.line(3, 5), oracle.haar(8, rng), []

    def callback(result):
        seen.append(result)
        return len(seen) == 4

    result = instantiate(circuit, target, seed=0, callback=callback, threads=threads)
    assert (result.status, result.starts) == (Status.STOPPED, 4)
    assert [len(r.history) for r in seen] == [1, 2, 3, 4]
    assert result.cost == min(r.cost for r in seen)
    for timeout in (0, 0.05):
        late = instantiate(circuit, target, starts=10**12, timeout=timeout, threads=threads)
        assert late.status is Status.TIMED_OUT
        assert late.cost == pytest.approx(oracle.cost(target, circuit.unitary(late.params)))


def test_a_timeout_cuts_a_long_descent_short(rng):
    circuit, target = oracle.line(8, 400), oracle.haar(256, rng)
    result = instantiate(circuit, target, timeout=0.05, method="lbfgs", seed=0)
    assert (result.status, result.starts) == (Status.TIMED_OUT, 1)
    assert "still falling" in result.explanation  # so it did not run to its end first
    assert result.cost == pytest.approx(oracle.cost(target, circuit.unitary(result.params)))


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("qubits", [3, 9])
def test_ctrl_c_ends_an_endless_fit(qubits):
    program = f"""
        import os, signal, threading, numpy, tnvm
        circuit, target = tnvm.templates.blocks({qubits}, 2), numpy.eye({2**qubits})[::-1] * 1j
        target[[0, 5]] = target[[5, 0]]
        tnvm.instantiate(circuit, target, timeout=0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            tnvm.instantiate(circuit, target, starts=10**12)
        except KeyboardInterrupt:
            print("interrupted", tnvm.instantiate(circuit, target, timeout=0).status.value)
    """
    assert processes.run(program)[0].strip() == "interrupted timed out"


def test_progress_bar(capsys, rng):
    instantiate(oracle.line(2, 1), oracle.haar(4, rng), starts=3, progress=True)
    assert "/3" in capsys.readouterr().err
    instantiate(oracle.line(2, 1), oracle.haar(4, rng), starts=10**9, timeout=1.1)
    assert capsys.readouterr().err == ""


def test_auto_keeps_within_the_memory_limit(rng):
    circuit = oracle.line(4, 70)
    target = oracle.haar(16, rng)
    assert instantiate(circuit, target, timeout=0).method == "lm"
    assert instantiate(circuit, target, timeout=0, memory_limit=900_000).method != "lm"
    with pytest.raises(tnvm.ResourceError, match="memory_limit"):
        instantiate(circuit, target, method="lm", memory_limit=900_000)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (np.eye(8), {}, r"target has shape \(8, 8\)"),
        (np.full((4, 4), np.nan), {}, "NaN"),
        (np.ones((4, 4)), {}, "not unitary"),
        (1e200 * np.eye(4), {}, "not unitary"),
        ([1, 1, 0, 0], {}, "norm 1"),
        (oracle.line(2, 1), {}, "free parameters"),
        (tnvm.Circuit([4]), {}, "radices"),
        (tnvm.StateMap([1, 0], [0, 1]), {}, "dimension"),
        ("cx", {}, "numbers"),
        (np.eye(4), {"x0": [0.0]}, "12 free parameters"),
        (np.eye(4), {"starts": 0}, "starts"),
        (np.eye(4), {"tol": -1}, "tol"),
        (np.eye(4), {"method": "newton"}, "method"),
        (np.eye(4), {"seed": "x"}, "seed"),
        (np.eye(4), {"threads": 0}, "threads"),
        (np.eye(4), {"timeout": np.nan}, "timeout"),
        (np.eye(4), {"callback": 3}, "callback"),
    ],
)
def test_refusals(target, options, message):
    with pytest.raises(tnvm.TnvmError, match=message):
        instantiate(oracle.line(2, 1), target, **options)


def test_sweeps_refuse_shared_parameters():
    circuit = circuit_of(1, (gates.RX, 0, ["a"]), (gates.RY, 0, ["a"]))
    with pytest.raises(ValueError, match="share"):
        instantiate(circuit, np.eye(2), method="sweep")


def test_qiskit_objects_are_refused():
    from qiskit.quantum_info import Operator

    with pytest.raises(TypeError, match="from_qiskit"):
        instantiate(oracle.line(2, 1), Operator(np.eye(4)))
