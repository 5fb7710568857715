"""Edit a structure, link it and descend, all from compiled code: the step of a structure search."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.fit.descent import DESCENT, descend_from
from tnvm.fit.targets import Target
from tnvm.fit.workspace import Workspace
from tnvm.linking import fragments_of
from tnvm.vm.interpreter import run
from tnvm.vm.jit import compiled
from tnvm.vm.link import FRAGMENT, LINKED, LINKER, link
from tnvm.vm.numbers import COMPLEX
from tnvm.vm.pointers import DOUBLES, INT, INTS, Struct, StructType, ask, cast, ints, point

EDITOR = StructType(
    "Editor",
    link=INT,  # the linker's code
    linker=LINKER,  # its `fragments` are the structure
    descent=DESCENT,
    library=INTS,  # the fragments that there are to choose from
    x=DOUBLES,  # each gate's parameters in turn
)


def new_editor(workspace: Workspace, target: Target, library: Sequence[Any], gates: int) -> Struct:
    """An empty structure, with room for any of up to `gates` placements from `library`.

    The workspace must link its code. It is the editor's until it is loaded again.
    """
    linker, machine = workspace.bench.linker, workspace.problem.machine
    assert linker is not None
    fragments = fragments_of(linker.head, library)
    linker.reserve_for(fragments, gates)
    linker.link((), 0)
    point(linker.state, fragments=np.zeros(gates, np.int64), max_gates=gates)
    machine.make_room()
    workspace.pool.solver.load(workspace.problem, workspace.bench.state, target)
    editor = EDITOR.new(
        link=link[COMPLEX].address,
        linker=linker.state,
        descent=workspace.descent,
        library=ints([fragment.address for fragment in fragments]),
        x=np.zeros(linker.state.max_params),
    )
    editor.held.update(fragments=fragments, workspace=workspace)
    return editor


@compiled
def first_parameter(editor: Struct, position: int) -> int:
    """Where in x those of the gate at `position` start."""
    first = 0
    for k in range(position):
        first += cast(editor.linker.fragments[k], FRAGMENT).num_params
    return first


@compiled
def insert(editor: Struct, position: int, choice: int) -> bool:
    """Put in a gate of the library, with its parameters at zero. False if there is no room."""
    linker, code, x = editor.linker, editor.linker.code, editor.x
    count = cast(editor.library[choice], FRAGMENT).num_params
    if linker.num_gates == linker.max_gates or code.num_params + count > linker.max_params:
        return False
    for k in range(linker.num_gates, position, -1):
        linker.fragments[k] = linker.fragments[k - 1]
    linker.fragments[position], first = editor.library[choice], first_parameter(editor, position)
    linker.num_gates += 1
    code.num_params += count
    for k in range(code.num_params - 1, first - 1, -1):
        x[k] = x[k - count] if k >= first + count else 0.0
    return True


@compiled
def remove(editor: Struct, position: int) -> None:
    linker, code = editor.linker, editor.linker.code
    count = cast(linker.fragments[position], FRAGMENT).num_params
    linker.num_gates -= 1
    code.num_params -= count
    for k in range(position, linker.num_gates):
        linker.fragments[k] = linker.fragments[k + 1]
    for k in range(first_parameter(editor, position), code.num_params):
        editor.x[k] = editor.x[k + count]


@compiled
def refit(editor: Struct) -> float:
    """Link the structure, and descend from x. Returns the cost, or NaN if it cannot be linked."""
    descent, machine = editor.descent, editor.descent.problem.machine
    if ask(editor.link, editor.linker) != LINKED:
        return math.nan
    run(machine, machine.code.constant)
    descend_from(descent, editor.x)
    return descent.cost
