"""Call a VM, an `Objective` or an `Expectation` from PyTorch, with autograd."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.fit.objective import Objective
from tnvm.interop.calls import Shape, Source, check_points, check_source, on_rows, shape_of
from tnvm.support.checks import Array
from tnvm.support.extras import require
from tnvm.vm.vm import VM

__all__ = ["to_torch"]

torch = require("torch", "torch")
Tensor = Any


def to_torch(source: Source) -> Callable[[Tensor], Tensor]:
    """A function of a tensor x that gives `source.value(x)`. tnvm computes it, and its derivatives.

    Leading axes of x reach tnvm as one batch. The result has the precision and the device of x.
    The backward pass is one reverse pass. A second one needs a VM of level HESSIAN, if it is a VM.

    >>> import torch, tnvm
    >>> circuit = tnvm.Circuit(1)
    >>> circuit.append(tnvm.gates.RY, 0)
    >>> x = torch.zeros(1, requires_grad=True)
    >>> to_torch(tnvm.Expectation(circuit, {"X": 1.0}))(x).backward()
    >>> x.grad
    tensor([1.])
    """
    check_source(source, "to_torch")
    return functools.partial(_value, source)


def _value(source: Source, x: Tensor) -> Tensor:
    x = torch.as_tensor(x)
    check_points(source, x.shape, x.dtype, x.is_complex())
    return _Value.apply(source, x if x.is_floating_point() else x.double())


class _OnHost(torch.autograd.Function):  # type: ignore[name-defined]
    """A function of a source and of tensors, whose leading axes are a batch."""

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], _: Tensor) -> None:
        context.source, *tensors = inputs
        context.save_for_backward(*tensors)

    @staticmethod
    def jvp(*_: Any) -> NoReturn:
        raise InvalidValueError(
            "to_torch has no forward mode; use backward, or grad and jacrev of torch.func, and "
            "jacrev twice for a Hessian"
        )

    @classmethod
    def vmap(cls, info: Any, axes: tuple[Any, ...], source: Source, *tensors: Tensor) -> Any:
        batched = [
            arg.expand(info.batch_size, *arg.shape) if axis is None else arg.movedim(axis, 0)
            for arg, axis in zip(tensors, axes[1:], strict=True)
        ]
        return cls.apply(source, *batched), 0


class _Value(_OnHost):
    @staticmethod
    def forward(source: Source, x: Tensor) -> Tensor:
        is_complex = isinstance(source, VM)
        return _call(lambda at: [source.value(at)], [shape_of(source)], is_complex, x)[0]

    @staticmethod
    def backward(context: Any, seed: Tensor) -> tuple[Tensor, ...]:
        _refuse_vectorized(seed)
        return None, _PullBack.apply(context.source, *context.saved_tensors, seed)


class _PullBack(_OnHost):
    """The gradient of Re vdot(seed, value)."""

    @staticmethod
    def forward(source: Source, x: Tensor, seed: Tensor) -> Tensor:
        def pull_back(at: Array, weights: Array) -> list[Array]:
            if isinstance(source, Objective):
                return [source.value_and_grad(at)[1] * weights[..., None]]
            return [source.vjp(at, weights)]

        return _call(pull_back, [(source.num_params,)], False, x, seed)[0]

    @staticmethod
    def backward(context: Any, direction: Tensor) -> tuple[Tensor, ...]:
        _refuse_vectorized(direction)
        x, seed = context.saved_tensors
        first, second = _Derivatives.apply(context.source, x)
        direction, weights = direction.to(first.dtype), seed.reshape(*x.shape[:-1], -1).conj()
        by_x = torch.einsum("...p,...pqs,...s->...q", direction, second, weights).real
        return None, by_x, torch.einsum("...p,...ps->...s", direction, first).reshape(seed.shape)


class _Derivatives(_OnHost):
    """The first and second derivatives, each with the value's axes last and flat."""

    @staticmethod
    def forward(source: Source, x: Tensor) -> tuple[Tensor, ...]:
        count, size, is_vm = source.num_params, math.prod(shape_of(source)), isinstance(source, VM)

        def both(at: Array) -> list[Array]:
            found = source.value_and_grad(at)[1], source.hessian(at)
            is_first = shape_of(source) and not is_vm
            moved = [np.moveaxis(array, at.ndim - 1, -1) if is_first else array for array in found]
            return [a.reshape(at.shape[:-1] + s) for a, s in zip(moved, shapes, strict=True)]

        shapes = [(count, size), (count, count, size)]
        return tuple(_call(both, shapes, is_vm, x))

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise InvalidValueError("to_torch gives first and second derivatives, but no third")


def _refuse_vectorized(tensor: Tensor) -> None:
    """Refuse PyTorch's legacy batched tensors, which cannot be read as arrays."""
    if torch._C._functorch.is_legacy_batchedtensor(tensor):
        raise InvalidValueError(
            "to_torch cannot take vectorize=True or is_grads_batched=True; leave that out, or use "
            "torch.func.jacrev, which reaches tnvm as one batch"
        )


def _call(
    method: Callable[..., Sequence[Any]], shapes: Sequence[Shape], is_complex: bool, *given: Tensor
) -> list[Tensor]:
    x = given[0]
    dtype = torch.promote_types(x.dtype, torch.complex64) if is_complex else x.dtype
    arrays = [t.to(torch.promote_types(t.dtype, torch.float32)).numpy(force=True) for t in given]
    results = on_rows(method, shapes, complex if is_complex else float, *arrays)
    return [torch.from_numpy(result).to(x.device, dtype) for result in results]
