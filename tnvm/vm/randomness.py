"""Random numbers with no state, so that it does not matter which thread draws them, or when."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

from tnvm.vm.pointers import DOUBLE, INT

_WORD = ir.IntType(64)
_GOLDEN, _ROUNDS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


@intrinsic
def uniform(typing: Any, seed: Any, stream: Any, draw: Any) -> Any:
    """A number in [0, 1): SplitMix64's output function, on two counters in turn."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        state, *counters = values
        for counter in counters:
            state = builder.add(state, builder.mul(builder.add(counter, _WORD(1)), _WORD(_GOLDEN)))
            for bits, factor in _ROUNDS:
                mixed = builder.xor(state, builder.lshr(state, _WORD(bits)))
                state = builder.mul(mixed, _WORD(factor))
        top = builder.uitofp(builder.lshr(state, _WORD(11)), ir.DoubleType())
        return builder.fmul(top, ir.DoubleType()(2.0**-53))

    return DOUBLE(INT, INT, INT), generate
