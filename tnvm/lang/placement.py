"""Give each variable its wires. Those of one radix form a stack, so freed wires are used again."""

from dataclasses import replace

from tnvm.lang.program import Allocate, Block, Instruction, Release, Span, While, blocks_of

_Stack = list[tuple[Span, bool]]  # each variable, and whether it is still live


def place_variables(block: Block) -> Block:
    return _placed(block, {})


def _placed(block: Block, stacks: dict[int, _Stack]) -> Block:
    return tuple([_place(instruction, stacks) for instruction in block])


def _place(instruction: Instruction, stacks: dict[int, _Stack]) -> Instruction:
    match instruction:
        case Allocate(span):
            stack = stacks.get(span.radix, [])
            stacks[span.radix] = [*stack, (span, True)]
            return Allocate(span, stack[-1][0] if stack else None)
        case Release(span):
            stack = [(own, is_live and own != span) for own, is_live in stacks[span.radix]]
            while stack and not stack[-1][1]:
                stack.pop()
            stacks[span.radix] = stack
            return instruction
        case While(test, _, body):
            test = _placed(test, stacks)
            return replace(instruction, test=test, body=_placed(body, dict(stacks)))
    blocks = {name: _placed(own, dict(stacks)) for name, own in blocks_of(instruction).items()}
    return replace(instruction, **blocks) if blocks else instruction  # type: ignore[arg-type]
