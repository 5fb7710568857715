"""Choosing a device, the OpenCL device's refusals, and the paths that only its kernels have."""

import dataclasses
import functools
import math
import os
import pickle
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import numpy as np
import oracle
import pytest
from drivers import require_opencl
from numpy.testing import assert_allclose, assert_array_equal

import tnvm
from tnvm import gates
from tnvm.devices import registry
from tnvm.devices.opencl import runtime

PRECISIONS = [(np.complex128, 1e-12), (np.complex64, 2e-5)]
PRELUDE = """
import os, sys, numpy as np, tnvm

def refusal(kind, action, *arguments):
    try:
        action(*arguments)
    except kind as error:
        assert isinstance(error, tnvm.TnvmError)
        return error
    raise AssertionError("it was not refused")
"""


@pytest.fixture(autouse=True)
def working_driver():
    require_opencl()


def in_subprocess(code, **environment):
    """Drivers read their settings once, so each setting needs a process of its own."""
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + textwrap.dedent(code)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr


def test_the_list_of_devices():
    import pyopencl

    cpu, *others = tnvm.devices()
    assert (cpu.index, cpu.name, cpu.has_double) == (0, "cpu", True)
    found = [device for platform in pyopencl.get_platforms() for device in platform.get_devices()]
    assert [(d.index, d.name, d.model, d.max_state_bytes, d.has_double) for d in others] == [
        (k + 1, f"opencl:{k}", d.name.strip(), d.max_mem_alloc_size, d.double_fp_config > 0)
        for k, d in enumerate(found)
    ]


def test_every_way_to_name_a_device():
    for device in tnvm.devices():
        names = [device, device.index, np.int64(device.index), str(device.index), device.name]
        for name in [*names, device.name.upper(), pickle.loads(pickle.dumps(device))]:
            assert registry.find_device(name, np.complex64) == device


@pytest.mark.parametrize("name", ["gpu", "", "opencl:99", "opencl:no such card", "cpu:0", 99, -1])
def test_an_unknown_device_lists_the_known_ones(name):
    with pytest.raises(tnvm.DeviceError, match=r"there is no device .* 0: cpu .* 1: opencl:0"):
        tnvm.Simulator(1, name)


@pytest.mark.parametrize("name", [None, True, 1.0, ["cpu"]])
def test_a_device_of_the_wrong_type(name):
    with pytest.raises(TypeError, match="device must be a name"):
        tnvm.Simulator(1, name)


def test_a_device_from_another_machine():
    with pytest.raises(tnvm.DeviceError, match="not on this machine"):
        tnvm.Simulator(1, dataclasses.replace(tnvm.devices()[1], model="Another card"))


def test_several_devices_with_small_limits():
    require_opencl("opencl:portable")
    in_subprocess(
        """
        from tnvm.devices.registry import find_device

        _, basic, threaded = [d for d in tnvm.devices() if d.kind == "cpu"]
        assert find_device(f"opencl:{threaded.model[:-1]}", np.complex128) == threaded
        assert find_device(threaded.model, np.complex128) == threaded
        circuit = tnvm.Circuit(5)
        circuit.append(tnvm.gates.H, 3)
        for device in (basic, threaded):  # one circuit, planned for each
            sim = tnvm.Simulator(5, device.name)
            sim.run(circuit)
            assert np.allclose(sim.probabilities([3]), 0.5)
        error = refusal(tnvm.ResourceError, tnvm.Simulator, 27, basic)
        assert (error.needed, error.limit) == (16 << 27, basic.max_state_bytes)
        assert "needs 2 GiB" in str(error) and basic.model in str(error)
        """,
        POCL_DEVICES="basic pthread",
        POCL_MEMORY_LIMIT=1,
        POCL_MAX_WORK_GROUP_SIZE=3,
    )


def test_a_gpu_is_preferred_and_double_precision_is_checked(monkeypatch):
    """PoCL offers neither a GPU nor a device without fp64, so it stands in under other labels."""
    real, handle = next(iter(registry._opencl_devices().items()))
    cpu, single, double = (
        dataclasses.replace(real, index=k + 1, name=f"opencl:{k}", kind=kind, has_double=has_double)
        for k, (kind, has_double) in enumerate([("cpu", True), ("gpu", False), ("gpu", True)])
    )
    listed = dict.fromkeys([cpu, single, double], handle)
    monkeypatch.setattr(registry, "_opencl_devices", lambda: listed)
    assert registry.find_device("opencl", np.complex128) == double
    assert registry.find_device("opencl", np.complex64) == single
    del listed[double]
    with pytest.raises(tnvm.DeviceError, match=r"opencl:1 .* no double precision.*complex64"):
        tnvm.Simulator(1, "opencl")


def test_single_precision_kernels_never_use_double():
    files = resources.files("tnvm.devices.opencl").iterdir()
    source = "".join(file.read_text() for file in files if file.name.endswith(".cl"))
    single = re.sub(r"//[^\n]*|#ifdef DOUBLE.*?#else", "", source, flags=re.DOTALL)
    assert "__kernel" in single
    assert not re.search(r"double|\d\.|\.\d", single)  # a literal such as 0.5 is a double


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("OCL_ICD_VENDORS", "{}/no-driver.so", "no OpenCL driver.*PLATFORM_NOT_FOUND"),
        ("POCL_DEVICES", "none", "no OpenCL driver.*pocl"),
    ],
)
def test_no_driver(setting, value, message, tmp_path):
    if setting == "POCL_DEVICES" and any(d.kind != "cpu" for d in tnvm.devices()):
        pytest.skip("this machine has another driver too")
    in_subprocess(
        f"""
        import re
        assert [device.name for device in tnvm.devices()] == ["cpu"]
        assert re.search({message!r}, str(refusal(tnvm.DeviceError, tnvm.Simulator, 1, "opencl")))
        """,
        **{setting: value.format(tmp_path)},
    )


def test_pyopencl_is_optional():
    in_subprocess(
        """
        tnvm.Simulator(1).sample(1)
        assert "pyopencl" not in sys.modules
        sys.modules["pyopencl"] = None  # as if it were not installed
        assert [device.name for device in tnvm.devices()] == ["cpu"]
        assert '".[opencl]"' in str(refusal(ImportError, tnvm.Simulator, 1, "opencl"))
        """
    )


def test_a_cache_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    in_subprocess(
        """
        assert "XDG_CACHE_HOME" in str(refusal(tnvm.DeviceError, tnvm.Simulator, 1, "opencl"))
        """,
        XDG_CACHE_HOME=tmp_path / "file",
    )


def test_a_missing_linker_does_not_abort(tmp_path):
    require_opencl("opencl:portable")
    in_subprocess(
        """
        assert "'ld'" in str(refusal(tnvm.DeviceError, tnvm.Simulator, 1, "opencl:portable"))
        """,
        PATH=tmp_path,
        POCL_CACHE_DIR=tmp_path,
    )


def test_a_driver_error_becomes_ours():
    in_subprocess(
        """
        assert "driver failed" in str(refusal(tnvm.DeviceError, tnvm.Simulator, 1, "opencl"))
        """,
        PYOPENCL_BUILD_OPTIONS="-cl-no-such-option",
    )


def test_forks_work_before_opencl_starts_and_are_refused_after():
    in_subprocess(
        """
        import multiprocessing

        def in_fork(action):
            child = multiprocessing.get_context("fork").Process(target=action, daemon=True)
            child.start()
            child.join(300)
            assert child.exitcode == 0

        def use_after_fork():
            global sim
            assert "spawn" in str(refusal(tnvm.DeviceError, tnvm.Simulator, 1, "opencl"))
            assert "spawn" in str(refusal(tnvm.DeviceError, sim.sample, 1))
            del sim
            assert tnvm.devices() == listed and tnvm.Simulator(1).measure() == (0,)

        in_fork(lambda: tnvm.Simulator(1, "opencl").measure())
        sim, listed = tnvm.Simulator(1, "opencl"), tnvm.devices()
        in_fork(use_after_fork)
        assert sim.measure() == (0,)
        """
    )


@pytest.mark.parametrize("qubits", [45, 70, 5000])
def test_a_state_that_no_device_holds(qubits):
    with pytest.raises(tnvm.ResourceError, match=f"{qubits} wires needs") as caught:
        tnvm.Simulator(qubits, "opencl")
    assert caught.value.needed == 16 << qubits


def test_threads_share_a_device_and_a_plan(rng):
    circuit = oracle.line(6, 8)
    energy = tnvm.Expectation(circuit, {"ZIXIIY": 1.0, "IZZIII": 0.5}, "opencl")
    points = [oracle.angles(circuit, rng) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(energy.value_and_grad, points))
    for x, (value, gradient) in zip(points, together, strict=True):
        assert value == energy.value(x)
        assert_array_equal(gradient, energy.value_and_grad(x)[1])


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("radices", [[2] * 11, [3, 2, 5, 2, 4, 2, 3], [19, 2, 3]])
def test_gradients(radices, dtype, tolerance, rng):
    circuit = oracle.random_circuit(rng, radices, 50)
    x = oracle.angles(circuit, rng)
    letters = [rng.choice(list("IXYZ" if radix == 2 else "I"), 150) for radix in radices]
    terms = {"".join(string): rng.normal() for string in zip(*letters, strict=True)}
    expected = tnvm.Expectation(circuit, terms).value_and_grad(x)
    found = tnvm.Expectation(circuit, terms, "opencl", dtype).value_and_grad(x)
    assert_allclose(np.append(*found), np.append(*expected), atol=tolerance)


def test_gradients_at_the_edges():
    import sympy

    circuit = tnvm.Circuit(1)
    value, gradient = tnvm.Expectation(circuit, {"Z": 2.0}, "opencl").value_and_grad()
    assert (value, gradient.shape) == (2, (0,))
    circuit.append(gates.RY, 0, [sympy.sqrt(sympy.Symbol("a"))])
    assert tnvm.Expectation(circuit, {"X": 0.0}, "opencl").value_and_grad([1.0]) == (0, [0])
    energy = tnvm.Expectation(circuit, {"X": 1.0}, "opencl")
    assert energy.value([0.0]) == 0
    with pytest.raises(ValueError, match="undefined"):
        energy.value_and_grad([0.0])


@pytest.mark.parametrize("weight", [1e-60, 1e30])
def test_extreme_weights_in_single_precision(weight):
    circuit = tnvm.Circuit(1)
    circuit.append(gates.RY, 0)
    found = tnvm.Expectation(circuit, {"Z": weight}, "opencl", np.complex64).value_and_grad([0.3])
    assert_allclose(np.append(*found) / weight, [math.cos(0.3), -math.sin(0.3)], rtol=1e-6)


def test_a_state_of_several_batches(rng):
    radices = [3, *[2] * 19]
    sim, state = tnvm.Simulator(radices, "opencl"), oracle.random_state(3 << 19, rng)
    sim.reset(state)
    wires, gate_radices = (7, 0, 19, 3), (2, 3, 2, 2)
    for matrix in (oracle.haar(24, rng), 1j * np.eye(24)[rng.permutation(24)]):
        sim.apply(tnvm.Gate.from_matrix(matrix, gate_radices), wires)
        state = oracle.on_wires(matrix, wires, radices, state)
    weights = np.abs(state.reshape(radices)) ** 2
    assert np.abs(sim.state() - state).max() < 1e-15
    assert_allclose(sim.probabilities(range(20)[::-1]), weights.T.ravel(), atol=1e-18)
    assert_allclose(sim.probabilities([0]), weights.reshape(3, -1).sum(axis=1), rtol=1e-13)


def test_long_ranges_are_split(monkeypatch, rng):
    import pyopencl

    limit, radices = 7, [3, 2, 2, 3, 2, 2, 2, 2, 2, 2, 2]
    circuit = oracle.random_circuit(rng, radices, 12)
    for wires in ([1], [2, 4], [0, 3], [0, 1, 3]):  # a size for each kernel that applies a matrix
        gate_radices = [radices[wire] for wire in wires]
        circuit.append(
            tnvm.Gate.from_matrix(oracle.haar(math.prod(gate_radices), rng), gate_radices), wires
        )
    x, terms = oracle.angles(circuit, rng), {"IZXIIYIIIIZ": 1.0, "IIIIZIIIIII": 0.5}

    def results():
        sim = tnvm.Simulator(radices, "opencl", seed=0)
        for gate, wires, params, *_ in circuit.bind(x):
            sim.apply(gate, wires, params)
        found = [sim.state(), sim.probabilities([4, 0]), sim.measure([3, 1]), sim.state()]
        return np.hstack([*found, *tnvm.Expectation(circuit, terms, "opencl").value_and_grad(x)])

    def recorded(kernel, queue, size, group, first, *arguments):
        assert size[0] < limit + group[0]
        if first:
            split.add(kernel.function_name)
        return kernel(queue, size, group, first, *arguments)

    whole, split = results(), set()
    device = registry._opencl_devices()[registry.find_device("opencl", np.complex128)]
    shared = runtime.runtime_for(device, np.dtype(np.complex128))
    for name, (kernel, group) in shared._kernels.items():
        monkeypatch.setitem(shared._kernels, name, (functools.partial(recorded, kernel), group))
    monkeypatch.setattr(runtime, "_MAX_ITEMS", limit)
    assert_array_equal(results(), whole)
    assert split == set(shared._program.get_info(pyopencl.program_info.KERNEL_NAMES).split(";"))


@pytest.mark.parametrize("radix", [3, 5, 31, 33, 256, 257, 4097, 65_535])
def test_sums_of_any_length_in_single_precision(radix, rng):
    sim = tnvm.Simulator([radix, 2], "opencl", dtype=np.complex64)
    state = oracle.random_state(2 * radix, rng)
    sim.reset(state)
    low, high = (np.abs(state.reshape(radix, 2)) ** 2).sum(axis=0)
    assert_allclose(sim.probabilities([1]), [low, high], rtol=1e-6)
    assert sim.expectation("IZ") == pytest.approx(low - high, abs=1e-6)
