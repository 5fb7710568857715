"""The linker, in compiled code: from a list of fragments to the words of one program.

An arena is the scheme's ports, its stack, the temporaries that all gates share, and then each
gate's private buffers. A fragment has been verified alone, so only indices and room are checked.
"""

from tnvm.vm.jit import entry, inlined
from tnvm.vm.pointers import INT, INTS, Struct, StructType, cast, copy_record, shift
from tnvm.vm.words import CODE, INSTRUCTION

LINKED, NO_ROOM, MISFIT = range(3)
CONSTANT, VALUE, DERIVATIVE, NUM_SECTIONS = range(4)

# What an operand's offset counts from.
ARENA, TEMPORARIES, PRIVATE, ROW = range(4)
RELOCATION = StructType(
    "Relocation",
    out=INT,
    left=INT,
    right=INT,
    parameter=INT,  # whose ROW of the stack is the output
    loops_over_rows=INT,
    may_accumulate=INT,  # it writes rows, and must add to them if any is written twice
)
SECTION = StructType("Section", length=INT, words=INSTRUCTION, relocations=RELOCATION)
GAUGE_STEP = StructType(
    "GaugeStep", wire=INT, parameter=INT, meets=INT, keeps=INT, leaves=INT, other=INT, exchanges=INT
)
FRAGMENT = StructType(
    "Fragment",
    scheme=INT,  # the address of its head, or in a head 0
    num_params=INT,
    uses=INTS,  # how many of its factors read each
    num_constants=INT,
    temporaries=INT,  # sizes
    private=INT,
    scratch=INT,
    work=INT,
    sections=SECTION,
    num_gauge_steps=INT,
    gauge_steps=GAUGE_STEP,
)
# Where one gate of a structure has its things.
USE = StructType(
    "Use",
    fragment=FRAGMENT,
    parameters=INT,
    constants=INT,
    private=INT,
    is_repeat=INT,  # of a constant gate, which shares the first one's buffers
    rows=INT,  # of the stack that are in use, up to and with this gate
)
LINKER = StructType(
    "Linker",
    # The scheme.
    head=FRAGMENT,
    num_wires=INT,
    row_size=INT,
    is_backwards=INT,
    is_summed=INT,
    drops_repeats=INT,
    # The structure. Its parameters and constants are in `code`, which also gets the result.
    num_gates=INT,
    fragments=INTS,  # their addresses
    num_parameters=INT,  # the lengths of `code.parameters` and `code.constants`
    num_constants=INT,
    code=CODE,
    # What the latest structure needs.
    num_words=INT,
    arena_size=INT,
    scratch_size=INT,
    work=INT,
    temporaries=INT,  # where they start, behind the stack
    private=INT,
    accumulates=INT,
    # The room that there is.
    max_gates=INT,
    max_params=INT,
    max_words=INT,
    max_arena=INT,
    max_scratch=INT,
    words=INSTRUCTION,
    uses=USE,  # the head's, and then each gate's
    in_order=INTS,  # 0, 1, 2...
    reads=INTS,  # for each parameter, by how many factors
    reaching=INTS,  # for each wire, the directions that have come this far
    constant_gates=INTS,  # the first use of each of a few
)
SHARED_CONSTANT_GATES = 64


@entry(INT, LINKER, for_python=True)
def link(linker: Struct) -> int:
    """Link the fragments. Returns an error, or LINKED; then the constant section must run."""
    code = linker.code
    if linker.num_gates > linker.max_gates or code.num_params > linker.max_params:
        return NO_ROOM
    if not _assign_offsets(linker) or not _count_reads(linker):
        return MISFIT
    if (
        linker.num_words > linker.max_words
        or linker.arena_size > linker.max_arena
        or linker.scratch_size > linker.max_scratch
    ):
        return NO_ROOM
    _assign_rows(linker)
    words = linker.words
    for number in range(NUM_SECTIONS):
        if number == CONSTANT:
            code.constant = words
        elif number == VALUE:
            code.value = words
        else:
            code.derivative = words
        is_backwards = number == DERIVATIVE and linker.is_backwards != 0
        for k in range(linker.num_gates + 1):
            use = shift(linker.uses, linker.num_gates + 1 - k if is_backwards and k > 0 else k)
            if number != CONSTANT or not use.is_repeat:
                words = _emit(linker, words, shift(use.fragment.sections, number), use)
        words.kernel = words.table = 0
        words = shift(words, 1)
    return LINKED


@inlined
def _assign_offsets(linker: Struct) -> bool:
    """Give each gate its offsets, and add up the sizes."""
    parameters = constants = private = temporaries = scratch = work = shared = 0
    length = NUM_SECTIONS  # each has an end
    for k in range(linker.num_gates + 1):
        use = shift(linker.uses, k)
        fragment = cast(linker.fragments[k - 1], FRAGMENT) if k else linker.head
        if k > 0 and fragment.scheme != cast(linker.head, INT):
            return False
        use.fragment, use.parameters, use.constants = fragment, parameters, constants
        use.private, use.is_repeat = private, False
        if fragment.num_params + fragment.num_constants == 0:
            for j in range(shared):
                first = shift(linker.uses, linker.constant_gates[j])
                if cast(first.fragment, INT) == cast(fragment, INT):
                    use.private, use.is_repeat = first.private, True
                    break
            if not use.is_repeat and shared < SHARED_CONSTANT_GATES:
                linker.constant_gates[shared] = k
                shared += 1
        for number in range(VALUE if use.is_repeat else CONSTANT, NUM_SECTIONS):
            length += shift(fragment.sections, number).length
        private += 0 if use.is_repeat else fragment.private
        parameters, constants = parameters + fragment.num_params, constants + fragment.num_constants
        temporaries = fragment.temporaries if fragment.temporaries > temporaries else temporaries
        scratch = fragment.scratch if fragment.scratch > scratch else scratch
        work += fragment.work
    linker.private = linker.temporaries + temporaries
    linker.num_words, linker.arena_size = length, linker.private + private
    linker.scratch_size, linker.work = scratch, work
    return parameters <= linker.num_parameters and constants <= linker.num_constants


@inlined
def _count_reads(linker: Struct) -> bool:
    """Count how often each parameter is read, and list them in the order of their first use."""
    code, reads, listed, rows = linker.code, linker.reads, 0, 0
    for parameter in range(code.num_params):
        reads[parameter] = 0
    for k in range(1, linker.num_gates + 1):
        use = shift(linker.uses, k)
        for j in range(use.fragment.num_params):
            parameter, count = code.parameters[use.parameters + j], use.fragment.uses[j]
            if parameter < 0 or parameter >= code.num_params:
                return False
            if count > 0 and reads[parameter] == 0:
                code.order[listed] = parameter
                listed += 1
            reads[parameter] += count
            rows = parameter + 1 if parameter >= rows else rows
        use.rows = rows
    linker.accumulates = linker.is_summed
    for parameter in range(code.num_params):
        linker.accumulates |= reads[parameter] != 1
        if reads[parameter] == 0:
            code.order[listed] = parameter
            listed += 1
    linker.uses.rows = code.num_params if linker.accumulates else 0
    return True


@inlined
def _assign_rows(linker: Struct) -> None:
    """Give a Jacobian row to each parameter, unless it is redundant with an earlier one."""
    code, reaching = linker.code, linker.reaching
    for parameter in range(code.num_params):
        code.rows[parameter] = -1 if linker.drops_repeats and not linker.reads[parameter] else 0
    for wire in range(linker.num_wires):
        reaching[wire] = 0
    for k in range(1, linker.num_gates + 1):
        use = shift(linker.uses, k)
        for j in range(use.fragment.num_gauge_steps if linker.drops_repeats else 0):
            step = shift(use.fragment.gauge_steps, j)
            changes = (reaching[step.wire] ^ reaching[step.other]) & step.exchanges
            reaching[step.other] ^= changes
            reaching[step.wire] = (reaching[step.wire] ^ changes) & step.keeps
            if step.parameter >= 0:
                parameter = code.parameters[use.parameters + step.parameter]
                if linker.reads[parameter] == 1:
                    code.rows[parameter] -= reaching[step.wire] & step.meets != 0
                    reaching[step.wire] |= step.leaves
    code.num_rows = 0
    for parameter in range(code.num_params):
        if code.rows[parameter] == 0:
            code.rows[parameter] = code.num_rows
            code.num_rows += 1


@inlined
def _emit(linker: Struct, words: Struct, section: Struct, use: Struct) -> Struct:
    """Copy a fragment's section to `words` and relocate it. Returns where it ends."""
    for k in range(section.length):
        relocation = shift(section.relocations, k)
        copy_record(words, shift(section.words, k))
        words.out += _base(linker, use, relocation.out)
        words.left += _base(linker, use, relocation.left)
        words.right += _base(linker, use, relocation.right)
        words.parameters, words.constants = use.parameters, use.constants
        if relocation.out == ROW:
            parameter = linker.code.parameters[use.parameters + relocation.parameter]
            words.out += (parameter - relocation.parameter) * linker.row_size
        if relocation.loops_over_rows:
            words.iterations = use.rows
        if relocation.may_accumulate:
            words.accumulate = linker.accumulates
        words = shift(words, 1)
    return words


@inlined
def _base(linker: Struct, use: Struct, region: int) -> int:
    if region == PRIVATE:
        return linker.private + use.private
    return linker.temporaries if region == TEMPORARIES else 0
