"""Trace: sum the diagonals of pairs of axes."""

from tnvm.bytecode.ops import Trace
from tnvm.vm.kernels.tables import WALK, axes_of, offsets, split_run, walk_table
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, shift
from tnvm.vm.simd import add, load, store, width, zero
from tnvm.vm.words import Encoding, kernel

TRACE = StructType("Trace", walk=WALK, run=INT, num_diagonal=INT, diagonal=INTS)


def encode(op: Trace, numbers: Numbers) -> Encoding:
    axes = axes_of(op.shape)
    walk, run = split_run([axes[axis] for axis in op.order[: len(axes) - 2 * len(op.pairs)]])
    diagonal = offsets([(axes[a][0], axes[a][1] + axes[b][1]) for a, b in op.pairs])
    table = TRACE.new(walk=walk_table(walk), run=run, num_diagonal=len(diagonal), diagonal=diagonal)
    return Encoding(_trace, table)


@kernel(TRACE)
def _trace(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    walk, run = table.walk, table.run
    for i in range(walk.num_outer):
        for j in range(walk.num_inner):
            corner = shift(source, walk.outer[i] + walk.inner[j])
            for at in range(0, run, width(out)):
                value = zero(out)
                for k in range(table.num_diagonal):
                    value = add(value, load(corner, table.diagonal[k] + at, run - at))
                store(out, at, value, run - at, instruction.accumulate)
            out = shift(out, run)
