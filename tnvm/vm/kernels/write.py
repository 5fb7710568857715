"""Write: call a write function on its mapped parameters."""

from typing import Any

import numpy as np

from tnvm.bytecode.arguments import as_affine
from tnvm.bytecode.ops import Write
from tnvm.expr.cache import write_address
from tnvm.vm.jit import DOUBLES, Planes, Pointer, call, cast, inlined, shift
from tnvm.vm.kernels.tables import Encoding
from tnvm.vm.simd import FLOAT_LANES, lanes

_MAPPED = -1  # in place of the first parameter, where the arguments are not simply a slice of x


def encode(op: Write, dtype: np.dtype[Any]) -> Encoding:
    first, count, size = op.arguments[0], len(op.arguments), op.sizes[0]
    is_slice = isinstance(first, int) and op.arguments == tuple(range(first, first + count))
    words = [write_address(op.tensor, op.order), size, count, first if is_slice else _MAPPED]
    for constant, terms in () if is_slice else map(as_affine, op.arguments):
        words += [_bits(constant), len(terms)]
        for index, slope in terms:
            words += [index, _bits(slope)]
    return Encoding(np.array(words, np.int64), 2 * size + count)


def _bits(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@inlined
def kernel(table: Pointer, out: Planes, x: Pointer, scratch: Pointer) -> None:
    function, size, count = table[0], table[1], table[2]
    doubles, numbers = cast(scratch, DOUBLES), cast(table, DOUBLES)
    arguments = shift(x, table[3])
    if table[3] == _MAPPED:
        arguments, word = doubles, 4
        for k in range(count):
            value, end = numbers[word], word + 2 + 2 * table[word + 1]
            for term in range(word + 2, end, 2):
                value += numbers[term + 1] * x[table[term]]
            arguments[k], word = value, end
    if lanes(out) != FLOAT_LANES:
        call(function, arguments, out[0], out[1])
    else:  # write functions work in double precision, so that one serves both
        real, imag = shift(doubles, count), shift(doubles, count + size)
        call(function, arguments, real, imag)
        k = 0
        while k < size:
            out[0][k], out[1][k] = real[k], imag[k]
            k += 1
