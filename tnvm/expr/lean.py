"""A short route through numba's compiler, for code that uses only numbers, pointers and tuples.

Left to itself, numba optimises each helper and generates its machine code, and then does both
again in every caller. Here a helper stays as LLVM IR until the function that uses it is compiled.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.cpu_options import FastMathOptions
from numba.core.ir import Assign, Global
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from tnvm.support.host import no_collection


@intrinsic
def _truth(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_float = isinstance(value, types.Float)
        compare = builder.fcmp_unordered if is_float else builder.icmp_unsigned
        return compare("!=", values[0], values[0].type(None))

    return types.boolean(value), generate


@intrinsic
def _truncated(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, types.intp)

    return types.intp(value), generate


@register_pass(mutates_CFG=False, analysis_only=False)
class _PlainBuiltins(FunctionPass):
    """Replace `int`, and the `bool` of each branch, which numba would compile and link in."""

    _name = "tnvm_plain_builtins"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for value in (step.value for step in block.find_insts(Assign)):
                if isinstance(value, Global) and (value.value is bool or value.value is int):
                    plain = _truth if value.value is bool else _truncated
                    value.name, value.value = plain.__name__, plain
        return True


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    _PlainBuiltins,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.IRLegalization,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("tnvm")
        for step in _PASSES:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Library(JITCodeLibrary):
    """A code library whose functions are optimised once, together."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Vectors are explicit here. LLVM's own would only put set-up code in front of short loops.
        made = self._codegen._module_pass_manager(loop_vectorize=False)
        manager, *builder = made if isinstance(made, tuple) else [made]  # no builder in numba 0.61
        manager.run(self._final_module, *builder)


class _HelperLibrary(_Library):
    """A code library that is neither optimised nor turned into machine code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _CLibrary(_Library):
    """A code library that inlines the function into its C wrapper, to save a call per kernel."""

    def add_ir_module(self, module: Any) -> None:
        for block in (block for function in module.functions for block in function.blocks):
            for call in (step for step in block.instructions if isinstance(step, ir.CallInstr)):
                call.attributes.discard("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if not function.name.startswith("cfunc."):
                function.linkage = "internal"
        super()._optimize_final_module()


def compile_entry(function: Callable[..., Any], signature: Any, for_python: bool) -> Any:
    """Machine code with the C convention, and if asked a Python wrapper that releases the GIL."""
    kind = _Library if for_python else _CLibrary
    library = kind(cpu_target.target_context.codegen(), function.__name__)
    library.enable_object_caching()
    flags = dict.fromkeys(("no_cpython_wrapper", "forceinline"), not for_python)
    with no_collection():
        result = signature.return_type
        return _compile(function, signature.args, result, library, release_gil=True, **flags)


def helper(function: Callable[..., Any], is_inlined: bool) -> Any:
    """A function that only compiled code calls. It is compiled for each list of argument types."""

    def define(typing: Any, *arguments: Any) -> Any:
        library = _HelperLibrary(cpu_target.target_context.codegen(), function.__name__)
        wrappers = dict.fromkeys(("no_compile", "no_cpython_wrapper", "no_cfunc_wrapper"), True)
        result = _compile(function, arguments, None, library, forceinline=is_inlined, **wrappers)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([library])
            return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]

        return result.signature, generate

    signature = inspect.signature(function)
    first = inspect.Parameter("typing", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(define).update(
        __signature__=signature.replace(parameters=[first, *signature.parameters.values()]),
        source=function,
    )
    define.__name__ = function.__name__
    return intrinsic(define)


def _compile(
    function: Callable[..., Any], arguments: Sequence[Any], result: Any, library: Any, **more: bool
) -> Any:
    flags = compiler.Flags()
    # No reference counts, no exceptions, and no fast-math flag that would hide a NaN.
    flags.nrt, flags.error_model, flags.fastmath = False, "numpy", FastMathOptions({"contract"})
    for name, value in more.items():
        setattr(flags, name, value)
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(
        *contexts, function, arguments, result, flags, {}, library, _Pipeline
    )
