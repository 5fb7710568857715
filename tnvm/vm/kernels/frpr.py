"""FRPR: copy a tensor with its axes permuted."""

from tnvm.bytecode.ops import FRPR
from tnvm.vm.kernels.tables import FLAT, WALK, axes_of, split_run, walk_table
from tnvm.vm.numbers import Numbers
from tnvm.vm.pointers import INT, Planes, Struct, StructType, shift
from tnvm.vm.simd import conjugate, load, store, width
from tnvm.vm.words import Encoding, kernel

MOVE = StructType("Move", walk=WALK, run=INT, conjugate=INT)


def encode(op: FRPR, numbers: Numbers) -> Encoding:
    axes = axes_of(op.shape)
    walk, run = split_run([axes[axis] for axis in op.permutation])
    if not walk and not op.conjugate:
        return Encoding(_copy, FLAT.new(size=run))
    return Encoding(_move, MOVE.new(walk=walk_table(walk), run=run, conjugate=op.conjugate))


@kernel(FLAT)
def _copy(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    size, accumulate = table.size, instruction.accumulate
    for j in range(0, size, width(out)):
        store(out, j, load(source, j, size - j), size - j, accumulate)


@kernel(MOVE)
def _move(
    table: Struct, out: Planes, source: Planes, _: Planes, instruction: Struct, _m: Struct
) -> None:
    walk, run, conjugated, accumulate = (
        table.walk,
        table.run,
        table.conjugate,
        instruction.accumulate,
    )
    for i in range(walk.num_outer):
        for j in range(walk.num_inner):
            start = walk.outer[i] + walk.inner[j]
            if run == 1 and not accumulate:
                out[0][j] = source[0][start]
                out[1][j] = -source[1][start] if conjugated else source[1][start]
                continue
            for k in range(0, run, width(out)):
                value = load(source, start + k, run - k)
                value = conjugate(value) if conjugated else value
                store(out, j * run + k, value, run - k, accumulate)
        out = shift(out, walk.num_inner * run)
