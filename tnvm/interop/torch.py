"""Call a VM, an `Objective` or an `Expectation` from PyTorch, with autograd."""

from collections.abc import Callable, Sequence
from typing import Any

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
    return _Function(source)


class _Function:
    def __init__(self, source: Source) -> None:
        self._source = source

    def __call__(self, x: Tensor) -> Tensor:
        x = torch.as_tensor(x)
        check_points(self._source, x.shape, x.dtype, x.is_complex())
        return _Value.apply(self._source, x if x.is_floating_point() else x.double())


class _Value(torch.autograd.Function):  # type: ignore[name-defined]
    @staticmethod
    def forward(source: Source, x: Tensor) -> Tensor:
        is_complex = isinstance(source, VM)
        return _call(lambda at: [source.value(at)], [shape_of(source)], is_complex, x)[0]

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], _: Tensor) -> None:
        context.source, *tensors = inputs
        context.save_for_backward(*tensors)

    @staticmethod
    def backward(context: Any, seed: Tensor) -> tuple[Tensor, ...]:
        return None, _PullBack.apply(context.source, *context.saved_tensors, seed)

    @staticmethod
    def vmap(_: Any, axes: tuple[Any, ...], source: Source, x: Tensor) -> tuple[Tensor, int]:
        return _Value.apply(source, x.movedim(axes[1], 0)), 0


class _PullBack(torch.autograd.Function):  # type: ignore[name-defined]
    """The gradient of Re vdot(seed, value)."""

    setup_context = staticmethod(_Value.setup_context)

    @staticmethod
    def forward(source: Source, x: Tensor, seed: Tensor) -> Tensor:
        def pull_back(at: Array, own: Array) -> list[Array]:
            if isinstance(source, Objective):
                return [source.value_and_grad(at)[1] * own[..., None]]
            return [source.vjp(at, own)]

        return _call(pull_back, [(source.num_params,)], False, x, seed)[0]

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, direction: Tensor) -> tuple[Tensor, ...]:
        source, (x, seed) = context.source, context.saved_tensors
        shape, count, is_vm = shape_of(source), source.num_params, isinstance(source, VM)
        shapes = [(count,) * n + shape if is_vm else shape + (count,) * n for n in (1, 2)]
        first, second = _call(
            lambda at: [source.value_and_grad(at)[1], source.hessian(at)], shapes, is_vm, x
        )
        batch, size = x.shape[:-1], torch.Size(shape).numel()
        if is_vm:
            first, second = (
                first.reshape(*batch, count, size),
                second.reshape(*batch, count, count, size),
            )
        else:
            first = first.reshape(*batch, size, count).movedim(-2, -1)
            second = second.reshape(*batch, size, count, count).movedim(-3, -1)
        direction, weights = direction.to(first.dtype), seed.reshape(*batch, size).conj()
        by_x = torch.einsum("...p,...pqs,...s->...q", direction, second, weights).real
        return None, by_x, torch.einsum("...p,...ps->...s", direction, first).reshape(seed.shape)

    @staticmethod
    def vmap(
        info: Any, axes: tuple[Any, ...], source: Source, *tensors: Tensor
    ) -> tuple[Tensor, int]:
        batched = [
            own.expand(info.batch_size, *own.shape) if axis is None else own.movedim(axis, 0)
            for own, axis in zip(tensors, axes[1:], strict=True)
        ]
        return _PullBack.apply(source, *batched), 0


def _call(
    method: Callable[..., Sequence[Any]], shapes: Sequence[Shape], is_complex: bool, *given: Tensor
) -> list[Tensor]:
    x = given[0]
    dtype = torch.promote_types(x.dtype, torch.complex64) if is_complex else x.dtype
    arrays = [
        own.to(torch.promote_types(own.dtype, torch.float32)).numpy(force=True) for own in given
    ]
    results = on_rows(method, shapes, complex if is_complex else float, *arrays)
    return [torch.from_numpy(result).to(x.device, dtype) for result in results]
