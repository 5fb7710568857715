"""Checked, batched calls of a VM, an Objective or an Expectation, for JAX and PyTorch."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidTypeError, InvalidValueError, UndefinedError
from tnvm.fit.objective import Objective
from tnvm.observables.expectation import Expectation
from tnvm.support.checks import Array, show
from tnvm.vm.vm import VM

Source = VM | Objective | Expectation
Shape = tuple[int, ...]


def check_source(source: object, function: str) -> None:
    if not isinstance(source, Source):
        raise InvalidTypeError(
            f"{function} takes a VM, an Objective or an Expectation, not {show(source)}; "
            "tnvm.compile makes a VM from a circuit"
        )


def check_points(source: Source, shape: Sequence[int], dtype: object, is_complex: bool) -> None:
    if tuple(shape[-1:]) != (source.num_params,) or is_complex:
        raise InvalidValueError(
            f"x must be real, with a last axis of {source.num_params} parameters; "
            f"it has shape {tuple(shape)} and dtype {dtype}"
        )


def shape_of(source: Source) -> Shape:
    return () if isinstance(source, Objective) else source.shape


def on_rows(
    method: Callable[..., Sequence[Any]], shapes: Sequence[Shape], dtype: Any, *given: Any
) -> list[Array]:
    """Call a method that returns arrays of these shapes, over any leading axes of its arguments.

    A row that it refuses gives NaN, as it would in the framework's own arithmetic.
    """
    batch = tuple(given[0].shape[:-1])
    flat = [np.asarray(a).reshape(math.prod(batch), *a.shape[len(batch) :]) for a in given]
    try:
        results = method(*flat)
    except InvalidValueError:
        results = [np.full((len(flat[0]), *shape), np.nan, dtype) for shape in shapes]
        for row, arguments in enumerate(zip(*flat, strict=True)):
            with contextlib.suppress(UndefinedError):
                if all(np.isfinite(argument).all() for argument in arguments):
                    for result, value in zip(results, method(*arguments), strict=True):
                        result[row] = value
    pairs = zip(results, shapes, strict=True)
    return [np.asarray(result, dtype).reshape(batch + shape) for result, shape in pairs]
