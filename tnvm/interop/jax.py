"""Call a VM, an `Objective` or an `Expectation` from JAX, under `jit`, `grad` and `vmap`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.interop.calls import Shape, Source, check_points, check_source, on_rows, shape_of
from tnvm.observables.expectation import Expectation
from tnvm.support.extras import require
from tnvm.vm.vm import VM, Level

__all__ = ["to_jax"]

jax = require("jax", "jax")
from jax.extend.core import Primitive  # noqa: E402
from jax.interpreters import ad, batching, mlir  # noqa: E402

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
    value = _by_reverse_mode(source) if is_reverse else _by_forward_mode(source)

    def function(x: Any) -> Any:
        x = jax.numpy.asarray(x)
        check_points(source, x.shape, x.dtype, jax.numpy.iscomplexobj(x))
        return value(x.astype(jax.dtypes.canonicalize_dtype(float)))[0]

    return function


@dataclass(eq=False)
class _HostCall:
    """A method that takes a batch of x, and gives arrays of these shapes for each."""

    method: _Function | None  # None if only its transpose can run
    shapes: Sequence[Shape]
    dtype: Any
    jvp: _Function  # from x and its tangent to the results and theirs
    transpose: "_HostCall | None" = None  # if it is linear in its second argument

    def __call__(self, *arguments: Any) -> Any:
        return _PRIMITIVE.bind(*arguments, call=self)


def _refusal(message: str) -> _Function:
    def refuse(*_: Any) -> NoReturn:
        raise InvalidValueError(message)

    return refuse


_ONLY_REVERSE = (
    "a VM of level FUNCTION, or an Expectation of several observables, has only first derivatives "
    "by reverse mode; use jax.grad or jacrev, or a VM of a higher level, or one observable"
)


def _by_forward_mode(source: Any) -> _HostCall:
    shape, dtype, axis = shape_of(source), getattr(source, "dtype", float), (source.num_params,)

    def along(tangent: Any, partials: Any) -> Any:
        spread = tangent.reshape(tangent.shape + (1,) * (partials.ndim - tangent.ndim))
        return (spread * partials).sum(tangent.ndim - 1).astype(partials.dtype)

    def of_value(x: Any, tangent: Any) -> Any:
        result, partials = first(x)
        return [result], [along(tangent, partials)]

    def of_first(x: Any, tangent: Any) -> Any:
        if isinstance(source, VM) and source.level < Level.HESSIAN:
            raise InvalidValueError("second derivatives need a VM of level tnvm.HESSIAN")
        source.hessian(np.empty((0, *axis)))  # any refusal comes now, and not inside a callback
        results = first(x)
        return results, [along(tangent, higher) for higher in (results[1], *second(x))]

    no_third = _refusal("to_jax gives first and second derivatives, but no third")
    second = _HostCall(lambda x: [source.hessian(x)], [axis + axis + shape], dtype, no_third)
    first = _HostCall(source.value_and_grad, [shape, axis + shape], dtype, of_first)
    return _HostCall(lambda x: [source.value(x)], [shape], dtype, of_value)


def _by_reverse_mode(source: Any) -> _HostCall:
    shapes, dtype, no_more = (
        [source.shape],
        getattr(source, "dtype", float),
        _refusal(_ONLY_REVERSE),
    )
    # JAX's cotangent of a complex value is the conjugate of tnvm's.
    vjp = _HostCall(
        lambda x, seed: [source.vjp(x, seed.conj())], [(source.num_params,)], float, no_more
    )
    linear = _HostCall(None, shapes, dtype, no_more, vjp)
    value: _HostCall = _HostCall(
        lambda x: [source.value(x)], shapes, dtype, lambda x, t: (value(x), linear(x, t))
    )
    return value


# A primitive keeps its derivatives inside `scan` and `lax.map`, where a `custom_jvp` has only one.


def _results(x: Any, *_: Any, call: _HostCall) -> list[Any]:
    dtype = jax.dtypes.canonicalize_dtype(call.dtype)
    return [jax.core.ShapedArray(x.shape[:-1] + shape, dtype) for shape in call.shapes]


def _on_host(*arguments: Any, call: _HostCall) -> list[Any]:
    """Numbers travel as 32-bit words. A callback runs on a thread that may not see the caller's
    `with jax.enable_x64(True)`, and there JAX would round them to single precision."""
    if (method := call.method) is None:
        raise InvalidValueError(_ONLY_REVERSE)
    results, dtypes = _results(*arguments, call=call), [argument.dtype for argument in arguments]
    dtype = results[0].dtype

    def run(*words: Any) -> list[Any]:
        given = [np.array(w, order="C").view(t)[..., 0] for w, t in zip(words, dtypes, strict=True)]
        found = on_rows(method, call.shapes, dtype, *given)
        return [np.ascontiguousarray(array[..., None]).view(np.uint32) for array in found]

    types = [jax.ShapeDtypeStruct((*out.shape, dtype.itemsize // 4), np.uint32) for out in results]
    words = jax.pure_callback(run, types, *[arg[..., None].view(np.uint32) for arg in arguments])
    return [array.view(dtype)[..., 0] for array in words]


def _batched(arguments: Sequence[Any], axes: Sequence[int | None], *, call: _HostCall) -> Any:
    pairs = [*zip(arguments, axes, strict=True)]
    size = next(array.shape[axis] for array, axis in pairs if axis is not None)
    leading = [
        jax.numpy.broadcast_to(array, (size, *array.shape))
        if axis is None
        else jax.numpy.moveaxis(array, axis, 0)
        for array, axis in pairs
    ]
    return call(*leading), [0] * len(call.shapes)


def _transposed(seeds: Sequence[Any], x: Any, _: Any, *, call: _HostCall) -> Any:
    assert call.transpose
    return None, *call.transpose(x, ad.instantiate_zeros(seeds[0]))


_PRIMITIVE = Primitive("tnvm")
_PRIMITIVE.multiple_results = True
_PRIMITIVE.def_impl(jax.jit(_on_host, static_argnames="call"))
_PRIMITIVE.def_abstract_eval(_results)
mlir.register_lowering(_PRIMITIVE, mlir.lower_fun(_on_host, multiple_results=True))
batching.primitive_batchers[_PRIMITIVE] = _batched
ad.primitive_jvps[_PRIMITIVE] = lambda points, tangents, call: call.jvp(points[0], tangents[0])
ad.primitive_transposes[_PRIMITIVE] = _transposed
