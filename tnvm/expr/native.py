"""Compile with numba, once: machine code is kept in memory and in the disk cache.

numba's own cache is not used. It watches one source file, cannot hold generated functions, fails
on a truncated entry, and loads all of numba's type registries before it reads anything.
"""

import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from tnvm.errors import DeviceError
from tnvm.expr import disk, lean
from tnvm.runtime import clock


class NativeCode(NamedTuple):
    call: Callable[..., Any]  # if made for Python: with the GIL released, and nothing checked
    address: int  # from other machine code, by the C convention


def load_or_compile(
    key: str, build: Callable[[], Any], signature: Any, for_python: bool = False
) -> NativeCode:
    """The machine code of the function that `build` returns. `key` identifies its content."""
    with global_compiler_lock, clock.stopped():
        key = disk.digest(key, _toolchain())
        result = _loaded.get(key) or _load(key) or _compile(key, build(), signature, for_python)
        _loaded[key] = result
    wrapper = result.fndesc.llvm_cfunc_wrapper_name
    return NativeCode(result.entry_point, result.library.get_pointer_to_function(wrapper))


# LLVM cannot unload machine code, so there is nothing to gain by forgetting an entry.
_loaded: dict[str, CompileResult] = {}


@functools.cache
def _toolchain() -> str:
    target = cpu_target.target_context.codegen().magic_tuple()
    versions = (sys.version, numba.__version__, llvmlite.__version__, int(numba.config.OPT))
    return disk.digest(target, versions, disk.source_digest("expr/lean", "expr/native"))


def _load(key: str) -> CompileResult | None:
    entry = disk.read(key)
    if entry is None:
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(entry))


def _compile(key: str, function: Any, signature: Any, for_python: bool) -> CompileResult:
    if numba.config.DISABLE_JIT:
        raise DeviceError("tnvm's kernels need numba's compiler; unset NUMBA_DISABLE_JIT")
    # Symbols from different processes meet in one namespace, so the key goes into the name.
    function.__qualname__ = f"{function.__name__}_{key}"
    result = lean.compile_entry(function, signature, for_python)
    disk.write(key, serialize.dumps(result._reduce()))
    return result
