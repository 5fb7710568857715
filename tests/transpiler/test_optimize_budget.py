"""How an optimisation is run: budgets, callbacks, workers and Ctrl-C."""

import multiprocessing
import pickle
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import processes
import pytest
from optimized import checked, clifford_t, distance, entanglers, program
from qiskit.transpiler import CouplingMap

import tnvm
from tnvm import Circuit, Gate, Status, gates, optimize
from tnvm.circuit.gates.qudits import general_gate
from tnvm.runtime import clock
from tnvm.transpiler.passes.base import Context
from tnvm.transpiler.scheduling.scheduler import Scheduler
from tnvm.transpiler.scheduling.tasks import Task, balance

SHORT = clifford_t(np.random.default_rng(1), 5, 80)
LONG = clifford_t(np.random.default_rng(2), 6, 1200)  # several blocks


def long_search(**options):
    found = optimize(LONG, seed=5, tries=12_000, **options)
    return found.circuit, found.tries, [count for _, count in found.history]


@pytest.fixture(scope="module")
def alone():
    return long_search()


def test_the_tries_are_spent_exactly():
    found = checked(SHORT, tries=777)
    assert (found.status, found.tries) == (Status.OUT_OF_STARTS, 777)


def test_a_timeout_ends_it():
    found = checked(SHORT, tries=None, timeout=0.7, threads=2)
    assert found.status is Status.TIMED_OUT


def test_a_timeout_ends_the_translation_of_an_entangler_on_qudits():
    def translated(radix):
        circuit, csum = Circuit([radix] * 2), gates.csum(radix)
        circuit.append(Gate.from_matrix(csum.matrix().T, radices=[radix] * 2), (0, 1))
        return checked(circuit, gateset=[csum, general_gate((radix,))], tries=None, timeout=0)

    assert translated(3).entanglers == 1
    with pytest.raises(ValueError, match="cannot be translated: the timeout ended its synthesis"):
        translated(6)


@pytest.mark.parametrize("gateset", [None, ["rz", "sx", "ecr"], ["u3", "iswap"]])
def test_a_long_circuit_with_no_time_is_still_translated(gateset):
    circuit = program("ccx q[0],q[1],q[2]; measure q[1] -> c[0]; if (c == 1) cz q[2],q[1];", 3)
    circuit.barrier([0, 1])
    circuit.append(gates.CRX, (1, 0), ["a"])
    circuit += clifford_t(np.random.default_rng(3), 3, 2100, [(0, 1), (1, 0), (2, 1)])
    line = CouplingMap([(0, 1), (1, 2)])
    found = checked(circuit, gateset=gateset, coupling=gateset and line, tries=None, timeout=0)
    assert (found.status, found.tries, len(found.circuit.barriers)) == (Status.TIMED_OUT, 0, 1)
    if gateset is not None:
        assert {name.lower() for name in found.circuit.count_ops()} == {*gateset, "measure"}
        assert {operation.wires for operation in entanglers(found.circuit)} == {(0, 1), (1, 2)}


def test_ctrl_c_in_the_cheap_passes_keeps_the_translation(monkeypatch):
    monkeypatch.setattr(Scheduler, "apply", lambda *_: signal.default_int_handler(0, None))
    with pytest.raises(KeyboardInterrupt) as caught:
        optimize(SHORT, gateset=["u3", "cz"], timeout=1000)
    found = caught.value.result
    assert (found.status, {*found.circuit.count_ops()}) == (Status.STOPPED, {"U3", "CZ"})
    assert distance(SHORT, found.circuit) < 1e-12


def test_an_executor_that_fails_raises_with_the_best_so_far():
    (pool := ThreadPoolExecutor(1)).shutdown()
    with pytest.raises(tnvm.WorkerError, match="failed twice") as caught:
        optimize(SHORT, executor=pool)
    assert distance(SHORT, caught.value.result.circuit) < 1e-12


@pytest.mark.parametrize("entangler", ["rzz", "iswap"])
def test_a_gate_set_without_cx_gains_what_only_the_annealer_finds(entangler):
    """Two ladders over 8 wires undo each other around a T that commutes with them."""
    ladder = "".join(f"cx q[{k}],q[{k + 1}];" for k in range(7))
    back = "".join(f"cx q[{k}],q[{k + 1}];" for k in reversed(range(7)))
    circuit = program(f"{ladder} t q[0]; {back}" * 3, 8)
    assert checked(circuit, gateset=["u3", entangler], tries=30).entanglers == 0


def test_a_result_that_rounding_would_spoil_leaves_no_trace():
    circuit = program("rx(0.1) q[0]; cx q[0],q[1];" * 4000)
    found = checked(circuit, max_error=1e-12, tries=1)
    assert (found.status, found.circuit) == (Status.OUT_OF_STARTS, circuit)


def test_a_callback_gets_each_better_circuit():
    seen = []
    found = checked(SHORT, callback=seen.append)
    counts = [each.entanglers for each in seen]
    assert sorted({*counts}, reverse=True) == [count for _, count in found.history[1:]]
    assert all(distance(each.circuit, SHORT) <= 1e-8 for each in seen)
    assert pickle.loads(pickle.dumps(seen[0])).circuit == seen[0].circuit
    stopped = checked(SHORT, callback=lambda _: True)
    assert (stopped.status, stopped.circuit) == (Status.STOPPED, seen[0].circuit)


def test_the_seed_fixes_the_result_on_any_workers(alone):
    assert distance(alone[0], LONG) < 1e-9 and alone[2][-1] < alone[2][0]
    assert long_search(threads=3) == alone
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert long_search(executor=pool) == alone


@pytest.mark.parametrize("workers", [2, 3, 8])
def test_workers_that_take_balanced_tasks_in_turn_end_together(workers, rng):
    sizes = rng.integers(1000, 60_000, 2 * workers + 1).tolist()
    tasks = [Task(k, None, Context(None, 0, tries=size)) for k, size in enumerate(sizes)]
    timed, ends = balance(tasks, workers, 40), [0.0] * workers
    assert sorted(task.place for task in timed) == [*range(len(sizes))]
    for place, _, context in timed:
        assert context.tries >= sizes[place]
        ends[np.argmin(ends)] += context.seconds
    assert np.ptp(ends) < 1e-3 and max(ends) <= 40e-6 * (sum(sizes) / workers + max(sizes))


@pytest.mark.parametrize(
    ("seconds", "tries"), [(None, 60), (1, 20), (4050, 41), (9950, 100), (1e6, 180)]
)
def test_a_task_with_a_time_fits_its_tries_to_it(seconds, tries, monkeypatch):
    """Each try takes 100 s here."""
    calls, context = [(0, 0)], Context(None, 0, tries=60, seconds=seconds)
    monkeypatch.setattr(clock, "now", lambda: 100.0 * calls[-1][0])
    context.spend(lambda *counts: calls.append(counts), 0.0)
    assert context.tries == tries and calls[-1] == (tries, tries)  # so the annealer has cooled


def test_dask_with_a_worker_stopped_midway(alone):
    with processes.dask_with_a_victim() as (client, stop_one):
        assert long_search(executor=client, callback=stop_one) == alone
        assert any(client.run(lambda: "tnvm.transpiler.scheduling.tasks" in sys.modules).values())


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_carries_the_best_so_far():
    program = """
        import os, signal, sys, threading, numpy, tnvm
        sys.path.append("tests")
        from optimized import clifford_t, distance
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
        circuit = clifford_t(numpy.random.default_rng(1), 5, 80)
        start_once = lambda _: None if timer.ident else timer.start()
        try:
            tnvm.optimize(circuit, timeout=800, callback=start_once)
        except KeyboardInterrupt as interrupt:
            best = interrupt.result
        print(best.status.value, distance(best.circuit, circuit) < 1e-8, len(best.history) > 1)
    """
    assert processes.run(program)[0].split() == ["stopped", "True", "True"]


def test_the_bar(capsys):
    optimize(SHORT, seed=1, tries=400, progress=True)
    assert "/400" in capsys.readouterr().err


def test_a_closed_dask_client_is_refused():
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None, protocol="inproc") as client:
        pass
    for search in [
        lambda: tnvm.optimize(tnvm.Circuit(1), executor=client),
        lambda: tnvm.synthesize(tnvm.gates.CX, executor=client),
        lambda: tnvm.instantiate_many([], client),
    ]:
        with pytest.raises(tnvm.TnvmError, match="closed; start a new one"):
            search()


@pytest.mark.parametrize("middle", ["rx(3e-6) q[0];", "rz(3e-6) q[1];"])
def test_a_run_that_barely_entangles_needs_no_search(middle):
    circuit = tnvm.qasm.loads(f"qreg q[2]; cx q[0],q[1]; {middle} cx q[0],q[1];")
    found = tnvm.optimize(circuit, max_error=1e-4, timeout=0)
    distance = np.linalg.norm(found.circuit.unitary() - circuit.unitary(), 2)
    assert found.entanglers == 0 and distance <= found.error < 1e-5
    assert tnvm.optimize(circuit, timeout=0).entanglers == 2
