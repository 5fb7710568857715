import asyncio
import io
import pickle

import bqskit
import numpy as np
import oracle
import pytest
from adapter_checks import close, haar
from bqskit import passes
from bqskit.compiler.compile import build_workflow
from bqskit.compiler.registry import register_workflow
from bqskit.ir import Circuit
from bqskit.ir import gates as bq
from bqskit.ir.opt.cost import HilbertSchmidtCostGenerator
from bqskit.qis import StateSystem, StateVector, UnitaryMatrix
from scipy.linalg import expm

import tnvm
from bench.plugin import QFT, TOFFOLI, runtime, tfim_path
from bench.workloads import INSTANTIATION, cost, line
from tnvm.interop.bqskit import Instantiater, accelerate, to_bqskit


def circuit_of(radices, *steps):
    circuit = Circuit(len(radices), radices)
    for gate, wires in steps:
        circuit.append_gate(gate, wires)
    return circuit


def miss(circuit, target):
    return cost(np.asarray(target), circuit.get_unitary().numpy)


def fit(circuit, target, **options):
    return circuit.instantiate(target, method=Instantiater(seed=0, **options), multistarts=64)


@pytest.fixture(scope="module")
def compiler():
    with runtime() as running:
        yield running


@pytest.mark.parametrize("workload", [line(3, 4), *INSTANTIATION[7:9]], ids=lambda w: w.name)
def test_unitary_targets(workload, rng):
    target = UnitaryMatrix(workload.target(rng), [workload.radix] * workload.wires)
    assert miss(fit(workload.bqskit(), target), target) < 1e-11


def test_state_targets():
    state = haar(8)[:, 0]
    for target in (state, list(state), StateVector(state)):
        made = fit(line(3, 4).bqskit(), target).get_unitary()[:, 0]
        assert abs(np.vdot(state, made)) > 1 - 1e-11


def test_state_system_targets():
    inputs = haar(4, 1)[:, :2] @ np.array([[1, 0.6], [0, 0.8]])  # not orthogonal
    outputs = haar(4, 2) @ inputs
    pairs = {StateVector(a): StateVector(b) for a, b in zip(inputs.T, outputs.T, strict=True)}
    for target in (pairs, StateSystem(pairs)):
        made = fit(line(2, 3).bqskit(), target).get_unitary().numpy @ inputs
        assert abs(np.vdot(outputs, made)) > 2 - 1e-11


@pytest.mark.parametrize(
    "gate",
    [
        bq.PauliGate(2),
        bq.VariableUnitaryGate(2),
        bq.VariableUnitaryGate(2, [3, 2]),
        bq.ControlledGate(bq.VariableUnitaryGate(1)),
        bq.ControlledGate(bq.DaggerGate(bq.PauliGate(1)), 1, 3),
        bq.CircuitGate(circuit_of([2, 2], (bq.PauliGate(1), 1), (bq.CRYGate(), (1, 0)))),
    ],
    ids=lambda gate: gate.name[:30],
)
def test_general_gates_are_fitted_and_mapped_back(gate, rng):
    circuit = circuit_of(gate.radixes, (bq.RYGate(), 1), (gate, (0, 1)))
    x = rng.normal(size=circuit.num_params)
    target = circuit.get_unitary(x)
    # With so loose a tolerance the descent ends where it began, so x must survive both maps.
    assert (
        cost(target.numpy, circuit.get_unitary(Instantiater(1).instantiate(circuit, target, x)))
        < 1e-13
    )
    assert miss(fit(circuit, target), target) < 1e-11


def test_single_descents_follow_bqskits_order_and_change_nothing(rng):
    circuit = circuit_of([2, 2], (bq.RXGate(), 1), (bq.RYGate(), 1), (bq.RZGate(), 0))
    x = rng.uniform(0.2, 1, 3)
    close(Instantiater().instantiate(circuit, circuit.get_unitary(x), x + 0.05), x, 1e-5)
    assert not circuit.params.any()


def test_a_fixed_angle_survives_a_fit(rng):
    template = tnvm.templates.blocks(2, 0)
    template.append(tnvm.gates.RXX, (0, 1), [-np.pi / 2])
    template.append(tnvm.gates.U3, 0)
    target = template.unitary(rng.normal(size=9))
    fitted = fit(to_bqskit(template), target)
    assert miss(fitted, target) < 1e-11
    assert fitted[1, 0].gate.frozen_params == {0: -np.pi / 2}


def test_a_warm_start_keeps_a_solution_and_seeds_repeat(rng):
    circuit = line(3, 4).bqskit()
    circuit.set_params(x := rng.normal(size=circuit.num_params))
    target = circuit.get_unitary()
    close(fit(circuit.copy(), target).params, x)
    assert not np.allclose(fit(circuit.copy(), target, warm_start=False).params, x)
    method = pickle.loads(pickle.dumps(Instantiater(warm_start=False)))
    first, again, other = (circuit.instantiate(target, method, seed=s).params for s in (1, 1, 2))
    assert list(first) == list(again) != list(other)


def test_the_other_entry_points():
    circuit, method = line(2, 3).bqskit(), Instantiater(seed=0)
    assert miss(method.multi_start_instantiate(circuit, haar(4), 8), haar(4)) < 1e-11
    assert not circuit.params.any()
    asyncio.run(method.multi_start_instantiate_async(circuit, haar(4), 8))
    assert miss(circuit, haar(4)) < 1e-11
    assert fit(circuit_of([2], (bq.HGate(), 0)), np.eye(2)).num_params == 0


class Mystery(bq.RXGate):
    def get_unitary(self, params=()):
        return bq.RYGate().get_unitary(params)


@pytest.mark.parametrize(
    ("gate", "name"),
    [
        (Mystery(), "Mystery"),
        (bq.DaggerGate(Mystery()), "Mystery"),
        (bq.Reset(), "Reset"),
        (bq.VariableLocationGate(bq.RXGate(), [(0,)]), "VariableLocationGate"),
        (bq.FrozenParameterGate(bq.PauliGate(1), {1: 0.5}), "PauliGate"),
    ],
)
def test_the_report_names_a_gate_that_cannot_be_fitted(gate, name):
    circuit = circuit_of([2], (bq.U3Gate(), 0), (gate, 0))
    assert not Instantiater.is_capable(circuit)
    with pytest.raises(ValueError, match=f"tnvm cannot instantiate this circuit: .*{name}"):
        fit(circuit, np.eye(2))


def test_refusals():
    circuit = line(2, 1).bqskit()
    for call, message in [
        (lambda: Instantiater.get_violation_report(circuit), "no report"),
        (lambda: fit(circuit, np.eye(8)), "shape"),
        (lambda: fit(circuit, np.ones((4, 4))), "not unitary"),
        (lambda: Instantiater(tol=-1), "tol"),
        (lambda: accelerate(circuit), "takes a BQSKit pass"),
        (lambda: accelerate(passes.UnfoldPass(), "qfactor"), "must be tnvm's"),
    ]:
        with pytest.raises(tnvm.TnvmError, match=message):
            call()
    assert not circuit.params.any()


def methods_in(workflow):
    """The method of every pass, found by pickling and not by the walk under test."""
    found = []

    class Finder(pickle.Pickler):
        def persistent_id(self, item):
            if isinstance(item, bqskit.compiler.Workflow):
                return list(item)
            if hasattr(item, "instantiate_options"):
                found.append(item.instantiate_options.get("method"))
            return "function" if hasattr(item, "__code__") else None

    with io.BytesIO() as sink:
        Finder(sink).dump(workflow)
    return found


@pytest.mark.parametrize("level", [1, 4])
@pytest.mark.parametrize(
    "source",
    [line(3, 1).bqskit(), UnitaryMatrix(QFT), StateVector(QFT[1])],
    ids=["circuit", "unitary", "state"],
)
def test_accelerate_reaches_every_nested_pass_of_a_copy(source, level):
    workflow = build_workflow(source, bqskit.MachineModel(3), level)
    methods = methods_in(accelerate(accelerate(workflow)))
    assert methods and all(isinstance(method, Instantiater) for method in methods)
    assert not any(isinstance(method, Instantiater) for method in methods_in(workflow))


def test_accelerate_respects_a_passs_cost_and_threshold():
    class OwnCost(HilbertSchmidtCostGenerator):
        pass

    custom, strict = accelerate(
        [
            passes.QSearchSynthesisPass(cost=OwnCost()),
            passes.LEAPSynthesisPass(success_threshold=1e-13),
        ]
    )
    assert "method" not in custom.instantiate_options
    assert strict.instantiate_options["method"].tol < 1e-13


# The most CX gates are what BQSKit alone reaches; bench/plugin.py runs the two side by side.
@pytest.mark.parametrize(("target", "most"), [(TOFFOLI, 6), (QFT, 7)], ids=["Toffoli", "QFT"])
def test_qsearch(compiler, target, most):
    workflow = [passes.SetRandomSeedPass(0), passes.QSearchSynthesisPass()]
    result = compiler.compile(Circuit.from_unitary(target), accelerate(workflow))
    assert miss(result, target) < 1e-8
    assert result.count(bq.CNOTGate()) <= most


@pytest.mark.parametrize("by_hand", [False, True])
def test_qsearch_on_a_small_rotation(compiler, by_hand):
    target = expm(1e-4j * oracle.pauli_matrix({"XX": 1, "YY": 0.7, "ZZ": 0.3}))
    options = {"instantiate_options": {"method": Instantiater()}} if by_hand else {}
    for seed in range(5):
        search = passes.QSearchSynthesisPass(success_threshold=1e-12, **options)
        workflow = [passes.SetRandomSeedPass(seed), search if by_hand else accelerate(search)]
        result = compiler.compile(Circuit.from_unitary(target), workflow)
        assert miss(result, target) < 1e-12
        assert result.count(bq.CNOTGate()) == 3


@pytest.mark.skipif(tfim_path() is None, reason="TNVM_QASM_CORPUS is not set")
def test_gate_removal(compiler):
    circuit = Circuit.from_file(str(tfim_path()))
    workflow = [passes.SetRandomSeedPass(0), passes.ScanningGateRemovalPass()]
    result = compiler.compile(circuit, accelerate(workflow))
    assert miss(result, circuit.get_unitary()) < 1e-8
    assert result.num_operations <= 90  # of 130; BQSKit: 85


def test_a_whole_compilation_of_a_state(compiler):
    state = StateVector(haar(4)[:, 0])
    workflow = accelerate(build_workflow(state, bqskit.MachineModel(2), seed=0))
    assert (
        abs(np.vdot(state, compiler.compile(Circuit(2), workflow).get_unitary()[:, 0])) > 1 - 1e-8
    )


def test_compile_takes_a_registered_workflow(compiler):
    """The workers import the plug-in afresh, so only its settings can show that it ran."""
    source = circuit_of([2, 2], (bq.CZGate(), (0, 1)))

    def angles(seed):
        model = bqskit.MachineModel(2)
        if seed is not None:
            workflow = build_workflow(source, model, 1, seed=0)
            register_workflow(model, accelerate(workflow, Instantiater(seed=seed)), 1)
        result = bqskit.compile(source, model, seed=0, compiler=compiler)
        assert miss(result, source.get_unitary()) < 1e-8
        return result.params.round(6).tolist()

    assert angles(None) != angles(1) == angles(1) != angles(2)


def test_a_pass_falls_back_where_tnvm_is_not_capable(compiler):
    workflow = [passes.SetRandomSeedPass(0), passes.QFASTDecompositionPass()]
    target = np.kron(haar(4), np.eye(2))
    assert miss(compiler.compile(Circuit.from_unitary(target), accelerate(workflow)), target) < 1e-8
