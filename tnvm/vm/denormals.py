"""Treat denormal numbers as zero for a while. On x86, an operation on one is very slow."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH = 0x8040  # MXCSR's flush-to-zero and denormals-are-zero bits
_INT32 = ir.IntType(32)


def _exchange(builder: Any, verb: str, word: Any) -> Any:
    """Load this thread's MXCSR from `word`, or store it there."""
    if not _IS_X86:
        return word
    slot = cgutils.alloca_once_value(builder, word)
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"llvm.x86.sse.{verb}mxcsr"
    )
    builder.call(function, [builder.bitcast(slot, cgutils.voidptr_t)])
    return builder.load(slot)


@intrinsic
def flush_denormals(typing: Any) -> Any:
    """Set flush-to-zero. Returns the old mode, for `restore_mode` before Python runs again."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mode = _exchange(builder, "st", _INT32(0))
        _exchange(builder, "ld", builder.or_(mode, _INT32(_FLUSH)))
        return mode

    return types.int32(), generate


@intrinsic
def restore_mode(typing: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _exchange(builder, "ld", values[0])

    return types.void(types.int32), generate
