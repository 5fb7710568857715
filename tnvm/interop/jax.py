"""Call a VM, an `Objective` or an `Expectation` from JAX, under `jit`, `grad` and `vmap`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tnvm.errors import InvalidValueError
from tnvm.fit.expectation import Expectation
from tnvm.interop.calls import Source, check_points, check_source, on_rows
from tnvm.support.extras import require
from tnvm.vm.vm import VM, Level

__all__ = ["to_jax"]

jax = require("jax", "jax")
_Function = Callable[..., Any]


def to_jax(source: Source) -> _Function:
    """A JAX function of x that gives `source.value(x)`. tnvm computes it, and its derivatives.

    A `vmap` reaches tnvm as one batch. Results have JAX's precision, which is single unless
    `jax_enable_x64` is set. A VM has as many derivatives as its level, by forward mode; one of
    level FUNCTION has `jax.grad` alone, by reverse mode, which is quicker for many parameters.
    So has an Expectation of several observables. A row of x at which it is undefined gives NaN.

    >>> import jax, tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> energy = to_jax(tnvm.Expectation(circuit, {"X": 1.0}))
    >>> jax.jit(jax.grad(energy))(jax.numpy.zeros(1)).tolist()
    [1.0]
    """
    check_source(source, "to_jax")
    is_reverse = isinstance(source, VM) and source.level is Level.FUNCTION
    is_reverse |= isinstance(source, Expectation) and source.shape != ()
    differentiable = _by_reverse_mode(source) if is_reverse else _by_forward_mode(source)

    def function(x: Any) -> Any:
        x = jax.numpy.asarray(x)
        check_points(source, x.shape, x.dtype, jax.numpy.iscomplexobj(x))
        mapped = differentiable
        for _ in x.shape[:-1]:
            mapped = jax.vmap(mapped)
        return mapped(x.astype(jax.dtypes.canonicalize_dtype(float)))

    return function


def _on_host(method: _Function, shapes: Sequence[tuple[int, ...]], dtype: Any) -> _Function:
    """A method that takes a batch and gives arrays of these shapes, as a JAX function of one x."""

    def call(x: Any, *others: Any) -> Any:
        kind = jax.dtypes.canonicalize_dtype(dtype)
        run = functools.partial(on_rows, method, shapes, kind)
        types = [jax.ShapeDtypeStruct(shape, kind) for shape in shapes]
        return jax.pure_callback(run, types, x, *others, vmap_method="broadcast_all")

    return call


def _by_forward_mode(source: Any) -> _Function:
    shape, dtype = (source.shape, source.dtype) if isinstance(source, VM) else ((), float)
    axis = (source.num_params,)
    value = _on_host(lambda x: [source.value(x)], [shape], dtype)
    first = jax.custom_jvp(_on_host(source.value_and_grad, [shape, axis + shape], dtype))
    second = _on_host(lambda x: [source.hessian(x)], [axis + axis + shape], dtype)

    def along(direction: Any, partials: Any) -> Any:
        return jax.numpy.tensordot(direction, partials, 1).astype(partials.dtype)

    @first.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        if isinstance(source, VM) and source.level < Level.HESSIAN:
            raise InvalidValueError("second derivatives need a VM of level tnvm.HESSIAN")
        results = first(*primals)
        return results, [along(tangents[0], higher) for higher in (results[1], *second(*primals))]

    function = jax.custom_jvp(lambda x: value(x)[0])

    @function.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        result, partials = first(*primals)
        return result, along(tangents[0], partials)

    return function


def _by_reverse_mode(vm: Any) -> _Function:
    value = _on_host(lambda x: [vm.value(x)], [vm.shape], getattr(vm, "dtype", float))
    # JAX's cotangent of a complex value is the conjugate of tnvm's.
    pull_back = _on_host(lambda x, seed: [vm.vjp(x, seed.conj())], [(vm.num_params,)], float)
    function = jax.custom_vjp(lambda x: value(x)[0])
    function.defvjp(lambda x: (function(x), x), lambda x, seed: tuple(pull_back(x, seed)))
    return function
