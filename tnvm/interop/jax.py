"""Call a VM, an `Objective` or an `Expectation` from JAX, under `jit`, `grad` and `vmap`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.fit.expectation import Expectation
from tnvm.fit.objective import Objective
from tnvm.support.checks import show
from tnvm.support.extras import require
from tnvm.vm.vm import VM, Level

__all__ = ["to_jax"]

jax = require("jax", "jax")
_Function = Callable[..., Any]


def to_jax(source: VM | Objective | Expectation) -> _Function:
    """A JAX function of x that gives `source.value(x)`. tnvm computes it, and its derivatives.

    A `vmap` reaches tnvm as one batch. Results have JAX's precision, which is single unless
    `jax_enable_x64` is set. A VM has as many derivatives as its level, by forward mode; one of
    level FUNCTION has `jax.grad` alone, by reverse mode, which is quicker for many parameters.

    >>> import jax, tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> energy = to_jax(tnvm.Expectation(circuit, {"X": 1.0}))
    >>> jax.jit(jax.grad(energy))(jax.numpy.zeros(1)).tolist()
    [1.0]
    """
    if not isinstance(source, VM | Objective | Expectation):
        raise InvalidTypeError(
            f"to_jax takes a VM, an Objective or an Expectation, not {show(source)}; "
            "tnvm.compile makes a VM from a circuit"
        )
    is_reverse = isinstance(source, VM) and source.level is Level.FUNCTION
    differentiable = _by_reverse_mode(source) if is_reverse else _by_forward_mode(source)

    def function(x: Any) -> Any:
        x = jax.numpy.asarray(x)
        if x.shape[-1:] != (source.num_params,) or jax.numpy.iscomplexobj(x):
            raise InvalidValueError(
                f"x must be real, with a last axis of {source.num_params} parameters; "
                f"it has shape {x.shape} and dtype {x.dtype}"
            )
        mapped = differentiable
        for _ in x.shape[:-1]:
            mapped = jax.vmap(mapped)
        return mapped(x.astype(jax.dtypes.canonicalize_dtype(float)))

    return function


def _on_host(method: _Function, shapes: Sequence[tuple[int, ...]], dtype: Any) -> _Function:
    """A method that takes a batch and gives arrays of these shapes, as a JAX function of one x."""

    def call(x: Any, *others: Any) -> Any:
        kind = jax.dtypes.canonicalize_dtype(dtype)

        def run(*given: Any) -> list[Any]:
            batch = given[0].shape[:-1]
            flat = [np.asarray(a).reshape(math.prod(batch), *a.shape[len(batch) :]) for a in given]
            results = zip(method(*flat), shapes, strict=True)
            return [np.asarray(result, kind).reshape(batch + shape) for result, shape in results]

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
    value = _on_host(lambda x: [vm.value(x)], [vm.shape], vm.dtype)
    # JAX's cotangent of a complex value is the conjugate of tnvm's.
    pull_back = _on_host(lambda x, seed: [vm.vjp(x, seed.conj())], [(vm.num_params,)], float)
    function = jax.custom_vjp(lambda x: value(x)[0])
    function.defvjp(lambda x: (function(x), x), lambda x, seed: tuple(pull_back(x, seed)))
    return function
