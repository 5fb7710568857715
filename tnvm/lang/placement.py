"""Give each variable its wires. Those of one radix form a stack, so freed wires are used again."""

from dataclasses import replace

from tnvm.lang.program import Allocate, Block, Instruction, Release, While, WireSpan, blocks_of

_Stack = list[tuple[WireSpan, bool]]  # each variable, and whether it is still live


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
            stack = [(other, is_live and other != span) for other, is_live in stacks[span.radix]]
            while stack and not stack[-1][1]:
                stack.pop()
            stacks[span.radix] = stack
            return instruction
        case While(test, _, body):
            test = _placed(test, stacks)
            return replace(instruction, test=test, body=_placed(body, dict(stacks)))
    blocks = {name: _placed(block, dict(stacks)) for name, block in blocks_of(instruction).items()}
    return replace(instruction, **blocks) if blocks else instruction  # type: ignore[arg-type]
