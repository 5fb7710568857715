"""Trace: sum the diagonals of pairs of axes."""

from tnvm.bytecode.ops import Trace
from tnvm.vm.kernels.frpr import gather_walk
from tnvm.vm.kernels.tables import WALK, axes_of, offsets, split_run, walk_table
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import INT, INTS, Planes, Struct, StructType, shift
from tnvm.vm.shuffles import SHUFFLED, gather
from tnvm.vm.simd import add, load, store, width, zero
from tnvm.vm.words import Encoding, kernel

TRACE = StructType("Trace", walk=WALK, run=INT, num_diagonal=INT, diagonal=INTS)


def encode(op: Trace, numbers: Numbers) -> Encoding:
    axes = axes_of(op.shape)
    kept = [axes[axis] for axis in op.order[: len(axes) - 2 * len(op.pairs)]]
    walk, run = split_run(kept)
    diagonal = offsets([(axes[a][0], axes[a][1] + axes[b][1]) for a, b in op.pairs])
    fields = {"run": run, "num_diagonal": len(diagonal), "diagonal": diagonal}
    if walk and 2 * run < numbers.width:
        return Encoding(_gathered, TRACE.new(walk=gather_walk(kept, numbers.width), **fields))
    return Encoding(_by_runs, TRACE.new(walk=walk_table(walk), **fields))


@kernel(TRACE)
def _by_runs(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    walk, run, accumulate = table.walk, table.run, instruction.accumulate
    diagonal, num_diagonal = table.diagonal, table.num_diagonal
    for i in range(walk.num_outer):
        for j in range(walk.num_inner):
            corner, at = shift(source, walk.outer[i] + walk.inner[j]), 0
            while at < run:
                value = load(corner, at, run - at)
                for k in range(1, num_diagonal):
                    value = add(value, load(corner, diagonal[k] + at, run - at))
                store(out, at, value, run - at, accumulate)
                at += width(out)
            out = shift(out, run)


@kernel(TRACE, SHUFFLED)
def _gathered(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    walk, diagonal, num_diagonal = table.walk, table.diagonal, table.num_diagonal
    inner, size, accumulate = walk.inner, walk.num_inner, instruction.accumulate
    for i in range(walk.num_outer):
        corner = shift(source, walk.outer[i])
        for j in range(0, size, width(out)):
            value = zero(out)
            for k in range(num_diagonal):
                value = add(value, gather(shift(corner, diagonal[k]), shift(inner, j)))
            store(out, j, value, size - j, accumulate)
        out = shift(out, size)
