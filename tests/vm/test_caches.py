"""The disk cache under bad conditions, and what does and does not compile."""

import shutil

import numpy as np
import oracle
import processes
import pytest
import sympy

import tnvm
from tnvm import gates
from tnvm.expr import native
from tnvm.support.recent import BUDGET, recent

# Every entry takes the same path through the cache, so the one quickest to compile stands for all.
RY_BY_ITS_WRITE_FUNCTION = """
import ctypes, numpy, tnvm
from tnvm.expr.cache import write_address
address = write_address(tnvm.gates.RY._factors[0].tensor, 0, None)
write = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(address)
x, real, imag = numpy.array([1.0]), numpy.zeros(4), numpy.ones(4)
write(x.ctypes.data, real.ctypes.data, imag.ctypes.data)
cos, sin = numpy.cos(0.5), numpy.sin(0.5)
assert numpy.allclose(real + 1j * imag, [cos, -sin, sin, cos])
"""
FIRST_FIT = """
import sys, numpy, tnvm
assert tnvm.instantiate(tnvm.templates.blocks(2, 3), numpy.eye(4)[[0, 2, 1, 3]], seed=0).success
print(list({"sympy", "lark", "opt_einsum", "tqdm", "scipy.linalg"} & sys.modules.keys()))
"""


def entries_in(cache):
    return {path.name: path.read_bytes() for path in cache.glob("*.tnvmcache")}


def use(cache, before="", folder=processes.ROOT, **environment):
    processes.run(before + RY_BY_ITS_WRITE_FUNCTION, folder, TNVM_CACHE_DIR=cache, **environment)
    return entries_in(cache)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """The entries that one process leaves in an empty cache: a tensor, and its machine code."""
    entries = use(tmp_path_factory.mktemp("fresh"))
    assert len(entries) == 2
    return entries


def test_a_later_process_needs_no_compiler_and_no_sympy():
    processes.run(FIRST_FIT)
    assert processes.run(FIRST_FIT) == ("[]\n", "")


def test_eight_processes_on_an_empty_cache(tmp_path, fresh):
    for process in [
        processes.start(RY_BY_ITS_WRITE_FUNCTION, TNVM_CACHE_DIR=tmp_path) for _ in range(8)
    ]:
        processes.finish(process)
    assert entries_in(tmp_path) == fresh
    assert len(list(tmp_path.iterdir())) == 2


def test_damaged_entries_are_made_again(tmp_path, fresh):
    one, other = fresh.values()
    flipped = [entry[:-1] + bytes([entry[-1] ^ 1]) for entry in (one, other)]
    for damaged in [one[: len(one) // 2], b""], [other, one], flipped:
        for name, entry in zip(fresh, damaged, strict=True):
            (tmp_path / name).write_bytes(entry)
        assert use(tmp_path) == fresh


def test_sound_entries_are_not_made_again(tmp_path, fresh):
    for name, entry in fresh.items():
        (tmp_path / name).write_bytes(entry)
    use(tmp_path, before="import tnvm.expr.disk\ntnvm.expr.disk.write = None\n")


def test_a_process_stopped_while_it_writes(tmp_path, fresh):
    dying = "import os\nos.fsync = lambda file: (os.ftruncate(file, 40), os._exit(9))\n"
    process = processes.start(dying + RY_BY_ITS_WRITE_FUNCTION, TNVM_CACHE_DIR=tmp_path)
    process.communicate()
    assert (process.returncode, entries_in(tmp_path)) == (9, {})
    assert use(tmp_path) == fresh


def test_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()  # no folder can be made below a file, even by root
    home = tmp_path / "file" / "home"
    processes.run(RY_BY_ITS_WRITE_FUNCTION, TNVM_CACHE_DIR="", HOME=home, XDG_CACHE_HOME=home)


def test_upgrades_and_other_processors_get_their_own_code(tmp_path):
    cache, upgraded = tmp_path / "cache", tmp_path / "upgraded"
    shutil.copytree(processes.ROOT / "tnvm", upgraded / "tnvm")
    with open(upgraded / "tnvm" / "expr" / "codegen.py", "a") as source:
        source.write("# another release\n")
    counts = [
        len(use(cache)),
        len(use(cache, NUMBA_CPU_NAME="generic")),
        len(use(cache, before="import numba\nnumba.__version__ += '.post1'\n")),
        len(use(cache, folder=upgraded)),
    ]
    assert counts == [2, 3, 4, 5]


def test_a_kernel_is_compiled_again_only_after_an_edit_to_what_it_uses(tmp_path):
    cache, copy = tmp_path / "cache", tmp_path / "copy"
    shutil.copytree(processes.ROOT / "tnvm", copy / "tnvm", ignore=shutil.ignore_patterns("*.pyc"))

    def entries_after(module, old, new):
        path = copy / "tnvm" / f"{module}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        program = (
            "import tnvm.vm.kernels.environment as e, tnvm.vm.numbers as n; e._flat[n.COMPLEX]"
        )
        processes.run(program, copy, TNVM_CACHE_DIR=cache, PYTHONDONTWRITEBYTECODE=1)
        return len(list(cache.iterdir()))

    assert entries_after("fit/solvers/lm", "_RETRIES = 12", "_RETRIES = 13") == 1
    assert entries_after("vm/kernels/environment", "range(0, dim, 2)", "range(0, dim, 1 + 1)") == 1
    assert (
        entries_after("vm/kernels/environment", "real + out[0][index]", "out[0][index] + real") == 2
    )
    assert entries_after("vm/words", "iterations=INT, out=INT,", "out=INT, iterations=INT,") == 3
    assert entries_after("vm/simd", "import itertools", "import itertools  # edited") == 4


def test_a_first_fit_compiles_only_what_it_needs():
    program = (
        FIRST_FIT + "print(*(e.function.__name__ for e in tnvm.vm.jit.Entry.every if e._codes))"
    )
    used = set(processes.run(program)[0].split())
    assert {"link", "apply", "tangent"} <= used
    assert not {"sweep", "lbfgs", "screen", "apply_batch", "_tiled"} & used


def test_without_a_compiler_the_error_says_so(tmp_path):
    process = processes.start(FIRST_FIT, TNVM_CACHE_DIR=tmp_path, NUMBA_DISABLE_JIT=1)
    assert "unset NUMBA_DISABLE_JIT" in process.communicate()[1]


def test_the_kernels_on_a_generic_processor():
    tests = [
        "tests/vm/test_bytecode.py",
        "tests/fit/test_instantiate.py",
        "tests/vm/test_programs.py",
        "-k",
        "within_bounds or packed or (lines and lm) or a_lane",
    ]
    program = (
        f"import sys, pytest; sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', *{tests}]))"
    )
    assert " passed" in processes.run(program, NUMBA_CPU_NAME="generic")[0]


def test_new_circuits_targets_angles_and_affine_expressions_compile_nothing(rng):
    def fit(radix, scale):
        circuit = tnvm.Circuit([2, radix])
        circuit.append(gates.U3, 0, [scale, scale * sympy.Symbol("a") + 1, None])
        circuit.append(tnvm.Gate.from_matrix(oracle.haar(2 * radix, rng), [radix, 2]), (1, 0))
        circuit.append(gates.U3.controlled([radix]), (1, 0))
        tnvm.instantiate(circuit, oracle.haar(2 * radix, rng), starts=2)
        tnvm.compile(circuit).value_and_grad(np.ones(5))

    fit(3, 1.5)
    compiled = set(native._loaded)
    fit(5, 2.5)
    assert set(native._loaded) == compiled


def test_the_memory_cache_is_bounded():
    for blocks in range(1, 40):
        tnvm.compile(oracle.line(8, blocks), tnvm.FUNCTION).vjp(
            np.zeros(24 + 6 * blocks), np.eye(256)
        )
    held = [*recent.values(), *recent._old.values()]
    assert BUDGET / 4 < sum(plan.nbytes for plan in held) <= BUDGET
