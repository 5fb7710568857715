"""An LLVM module that follows QIR's adaptive profile, and the control flow of its entry point."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from tnvm.errors import TnvmError
from tnvm.lang.arithmetic import INT_LIMIT
from tnvm.lang.program import Kind

Operand = Any  # a Python number where the value is known now, and otherwise an LLVM value
Failure = Callable[..., TnvmError]  # makes an error from the values that a failed run recorded

SCALE = "*2^"  # in the label of a float that is recorded as an integer, before its exponent
MAX_FLAT_SIZE = 100_000  # instructions and rounds
BOOL, INT, FLOAT = ir.IntType(1), ir.IntType(64), ir.DoubleType()
_TYPES: dict[Kind, Any] = {bool: BOOL, int: INT, float: FLOAT}
_RECORDERS = {bool: "bool", int: "int", float: "double"}
_TEXT = ir.IntType(8).as_pointer()
_ERROR, _APPEND, _MAX = 1, 5, 7  # how LLVM merges module flags
_ITERATIONS, _CONDITIONAL_LOOPS = 1, 2  # the bits of the flag "backwards_branching"


class Module(NamedTuple):
    """A run records a tuple of its results, or else the number of its failure and some values."""

    text: str
    failures: list[Failure]


class Scaled(NamedTuple):
    """A float that is `integer` times 2^`exponent`."""

    integer: Operand
    exponent: int


class NotFlatError(Exception):
    """The program needs a loop: a measurement decides its length, or it is too long to unroll."""


def kind_of(value: Operand) -> Kind:
    if isinstance(value, ir.Value):
        return next(kind for kind, llvm_type in _TYPES.items() if llvm_type == value.type)
    return type(value)


def is_known(*values: Operand) -> bool:
    return not any(isinstance(value, ir.Value) for value in values)


def in_llvm(value: Operand) -> Any:
    return _TYPES[type(value)](value) if is_known(value) else value


def _has_effect(instruction: Any) -> bool:
    if isinstance(instruction, ir.CallInstr):
        return not instruction.callee.name.startswith("llvm.")
    return isinstance(instruction, ir.Terminator)


class _Attributes(ir.FunctionAttributes):
    """Function attributes that may be strings, which llvmlite's `add` refuses."""

    def add(self, text: str) -> None:
        set.add(self, text)


class QirBuilder:
    """Builds the module. If `is_flat`, it writes no loops or arrays, as hardware often has none."""

    def __init__(self, is_flat: bool) -> None:
        self.is_flat, self._size = is_flat, 0
        self.ranges: dict[Operand, tuple[int, int]] = {}  # the least and greatest of some ints
        self.scaled: dict[Operand, Scaled] = {}  # some floats
        self._module = ir.Module("tnvm", ir.Context())
        self._module.triple = ""  # qirrunner crashes on llvmlite's default
        self._main = ir.Function(self._module, ir.FunctionType(INT, []), "main")
        self.llvm = ir.IRBuilder(self._main.append_basic_block("entry"))
        self._qubit, self._result = (
            self._module.context.get_identified_type(name).as_pointer()
            for name in ("Qubit", "Result")
        )
        self._failures: list[Failure] = []
        self._addresses: dict[int, Any] = {}
        self._loop_kinds = 0
        self.call("__quantum__rt__initialize", _TEXT(None))

    def range_of(self, integer: Operand) -> tuple[int, int]:
        if is_known(integer):
            return integer, integer
        return self.ranges.get(integer, (-INT_LIMIT, INT_LIMIT - 1))

    def scaled_of(self, value: Operand) -> Scaled | None:
        if type(value) is not float:
            return None if is_known(value) else self.scaled.get(value)
        top, bottom = value.as_integer_ratio()
        zeros = max((top & -top).bit_length() - 1, 0)
        return Scaled(top >> zeros, zeros + 1 - bottom.bit_length())

    def call(self, name: str, *arguments: Operand, returns: Any = None) -> Any:
        values = [in_llvm(argument) for argument in arguments]
        if name not in self._module.globals:
            signature = ir.FunctionType(returns or ir.VoidType(), [value.type for value in values])
            function = ir.Function(self._module, signature, name)
            if "__mz__" in name or "__reset__" in name:
                function.attributes = _Attributes(['"irreversible"'])
        return self.llvm.call(self._module.globals[name], values)

    def gate(self, name: str, *qubits: Operand, angle: Operand = None) -> None:
        """Call the instruction set. A name that ends in "dg" is an adjoint."""
        full_name = f"{name[:-2]}__adj" if name.endswith("dg") else f"{name}__body"
        angles = [] if angle is None else [angle]
        self.call(f"__quantum__qis__{full_name}", *angles, *map(self._pointer, qubits))

    def measure(self, qubit: Operand) -> Operand:
        self.call("__quantum__qis__mz__body", self._pointer(qubit), self._result(None))
        return self.call("__quantum__rt__read_result", self._result(None), returns=BOOL)

    def branch(
        self,
        condition: Operand,
        then: Callable[[], Sequence[Operand] | None],
        otherwise: Callable[[], Sequence[Operand] | None] | None = None,
    ) -> Sequence[Operand]:
        """Emit an if-else, and return the values of the side taken; none without `otherwise`."""
        if is_known(condition):
            side = then if condition else otherwise
            return (side and side()) or ()
        sides = [
            (self._block("then"), then),
            *([(self._block("else"), otherwise)] if otherwise else []),
        ]
        join, ends = self._block("join"), []
        self.llvm.cbranch(condition, sides[0][0], sides[1][0] if otherwise else join)
        for block, side in sides:
            self._enter(block)
            ends.append((side() or (), self.llvm.block))
            self.llvm.branch(join)
        self._enter(join)
        merged = []
        for values in zip(*[values for values, _ in ends], strict=True):
            merged.append(self.llvm.phi(in_llvm(values[0]).type))
            for value, (_, block) in zip(values, ends, strict=True):
                merged[-1].add_incoming(in_llvm(value), block)
            self._note_one_of(merged[-1], values)
        return merged

    def repeat(
        self,
        initial: Sequence[Operand],
        test: Callable[..., Operand],
        step: Callable[..., Sequence[Operand]],
        is_measured: bool,
    ) -> list[Operand]:
        """`while test(*values): values = step(*values)`. `is_measured` if outcomes can end it."""
        if self.is_flat:
            values = list(initial)
            while is_known(goes_on := test(*values)):
                if not goes_on:
                    return values
                values = list(step(*values))
                self._size += 1
                if self._size + len(self.llvm.block.instructions) > MAX_FLAT_SIZE:
                    break
            raise NotFlatError
        self._loop_kinds |= _CONDITIONAL_LOOPS if is_measured else _ITERATIONS
        before = self.llvm.block
        head, body, done = map(self._block, ("loop", "body", "done"))
        self.llvm.branch(head)
        self._enter(head)
        values = [self.llvm.phi(in_llvm(value).type) for value in initial]
        self.llvm.cbranch(in_llvm(test(*values)), body, done)
        self._enter(body)
        for phi, first, later in zip(values, initial, step(*values), strict=True):
            phi.add_incoming(in_llvm(first), before)
            phi.add_incoming(in_llvm(later), self.llvm.block)
        self.llvm.branch(head)
        self._enter(done)
        return values

    def count(
        self,
        start: Operand,
        stop: Operand,
        step: Callable[..., Sequence[Operand] | None],
        initial: Sequence[Operand] = (),
        backwards: bool = False,
        is_measured: bool = False,
    ) -> Sequence[Operand]:
        """`for k in range(start, stop): values = step(k, *values)`, from `initial`."""
        if is_known(start, stop) and stop - start <= 1:
            return (step(start, *initial) or ()) if stop > start else initial
        first, last = (stop, start) if backwards else (start, stop)

        def test(counter: Operand, *_: Operand) -> Operand:
            if is_known(counter, last):
                return counter > last if backwards else counter < last
            return self.llvm.icmp_signed(">" if backwards else "<", in_llvm(counter), in_llvm(last))

        def advance(counter: Operand, *values: Operand) -> list[Operand]:
            change = -1 if backwards else 1
            following = counter + change if self.is_flat else self.llvm.add(counter, INT(change))
            return [following, *(step(following if backwards else counter, *values) or ())]

        return self.repeat([first, *initial], test, advance, is_measured)[1:]

    def pick(self, table: Sequence[Operand], index: Operand) -> Operand:
        if is_known(index):
            return table[index] if 0 <= index < len(table) else table[0]  # past a failed check
        if is_known(*table) and not self.is_flat:
            stored = self._global("table", ir.Constant.literal_array(list(map(in_llvm, table))))
            return self.llvm.load(self.llvm.gep(stored, [INT(0), index], inbounds=True))
        picked = table[0]
        for position, value in enumerate(table[1:], 1):
            is_it = self.llvm.icmp_signed("==", index, INT(position))
            picked = self.llvm.select(is_it, in_llvm(value), in_llvm(picked))
        self._note_one_of(picked, table)
        return picked

    def require(self, condition: Operand, failure: Failure, *shown: Operand) -> None:
        """End the run with exit code 1 unless `condition` holds."""
        if condition is True:
            return
        fail, go_on = self._block("fail"), self._block("checked")
        self.llvm.cbranch(in_llvm(condition), go_on, fail)
        self._enter(fail)
        self._record(f"error{len(self._failures)}", [len(self._failures), *shown])
        self._failures.append(failure)
        self.llvm.ret(INT(1))
        self._enter(go_on)

    def finish(self, results: Sequence[Operand], num_qubits: int) -> Module:
        self.call("__quantum__rt__tuple_record_output", len(results), self._label("result"))
        self._record("result", results)
        self.llvm.ret(INT(0))
        settings = {
            "qir_profiles": "adaptive_profile",
            "output_labeling_schema": "tnvm",
            "required_num_qubits": num_qubits,
            "required_num_results": 1,
        }
        pairs = [f'"{key}"="{value}"' for key, value in settings.items()]
        self._main.attributes = _Attributes(['"entry_point"', *pairs])
        self._drop_unused()
        self._add_flags()
        return Module(f"{self._module}\n", self._failures)

    def _note_one_of(self, result: Operand, values: Sequence[Operand]) -> None:
        if kind_of(result) is int and not is_known(result):
            lows, highs = zip(*map(self.range_of, values), strict=True)
            self.ranges[result] = min(lows), max(highs)

    def _drop_unused(self) -> None:
        """Keep calls and jumps, and what they need."""
        blocks, used = self._main.blocks, set[Any]()
        pending = [inst for block in blocks for inst in block.instructions if _has_effect(inst)]
        while pending:
            inst = pending.pop()
            if isinstance(inst, ir.Instruction) and inst not in used:
                used.add(inst)
                pending += [*inst.operands, *[value for value, _ in getattr(inst, "incomings", ())]]
        for block in blocks:
            block.instructions = [inst for inst in block.instructions if inst in used]
        called = {call.callee for call in used if isinstance(call, ir.CallInstr)}
        for function in set(self._module.functions) - called - {self._main}:
            del self._module.globals[function.name]

    def _add_flags(self) -> None:
        module, number = self._module, ir.IntType(32)
        instructions = [inst for block in self._main.blocks for inst in block.instructions]
        types = {inst.type for inst in instructions}
        flags = [
            (_ERROR, "qir_major_version", number(1)),
            (_MAX, "qir_minor_version", number(0)),
            (_ERROR, "dynamic_qubit_management", BOOL(False)),
            (_ERROR, "dynamic_result_management", BOOL(False)),
            (_APPEND, "int_computations", module.add_metadata(["i64"] * (INT in types))),
            (_APPEND, "float_computations", module.add_metadata(["double"] * (FLOAT in types))),
            (_MAX, "backwards_branching", ir.IntType(2)(self._loop_kinds)),
            (_ERROR, "multiple_return_points", BOOL(bool(self._failures))),
            (_ERROR, "arrays", BOOL(any(inst.opname == "load" for inst in instructions))),
        ]
        for merging, name, value in flags:
            module.add_named_metadata("llvm.module.flags", [number(merging), name, value])

    def _record(self, label: str, values: Sequence[Operand]) -> None:
        for position, value in enumerate(values):
            name = f"{label}.{position}"
            if scaled := self.scaled_of(value):
                value, name = scaled.integer, f"{name}{SCALE}{scaled.exponent}"
            recorder = f"__quantum__rt__{_RECORDERS[kind_of(value)]}_record_output"
            self.call(recorder, value, self._label(name))

    def _label(self, text: str) -> Any:
        letters = bytearray(f"{text}\0", "ascii")
        stored = self._global("label", ir.ArrayType(_TEXT.pointee, len(letters))(letters))
        return stored.gep([INT(0), INT(0)])

    def _global(self, name: str, value: Any) -> Any:
        stored = ir.GlobalVariable(self._module, value.type, self._module.get_unique_name(name))
        stored.initializer, stored.global_constant, stored.linkage = value, True, "internal"
        return stored

    def _pointer(self, qubit: Operand) -> Any:
        if is_known(qubit):
            if qubit not in self._addresses:  # llvmlite is slow to make one
                self._addresses[qubit] = INT(qubit).inttoptr(self._qubit)
            return self._addresses[qubit]
        return self.llvm.inttoptr(qubit, self._qubit)

    def _block(self, name: str) -> Any:
        return ir.Block(self._main, name)

    def _enter(self, block: Any) -> None:
        """Continue in a block. It joins the function only now, so the text reads in order."""
        self._size += len(self.llvm.block.instructions)
        self._main.blocks.append(block)
        self.llvm.position_at_end(block)
