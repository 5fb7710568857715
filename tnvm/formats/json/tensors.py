"""Read the tensors of the JSON format: arrays of numbers, and graphs of expressions."""

import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np

from tnvm.errors import InvalidValueError
from tnvm.expr.tensor import MAX_BITS, MAX_TERMS, AnyTensor, Constant, Node, Symbolic
from tnvm.formats.json.fields import as_list, as_number, as_record, each
from tnvm.support.checks import FLOAT64, Array, as_array, as_index, as_int, show

MAX_ENTRIES = 2048 * 2048
MAX_PARAMS = 4096

# The number of fields of each kind of node; None is one or more.
_FIELDS: dict[str, int | None] = {
    **dict.fromkeys(["pi", "i"], 0),
    **dict.fromkeys(["param", "float", "exp", "log", "conj", "re", "im", "abs", "sign"], 1),
    **dict.fromkeys("sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split(), 1),
    **dict.fromkeys(["ratio", "pow", "atan2"], 2),
    **dict.fromkeys(["add", "mul"]),
}


def decode_tensor(record: Any) -> AnyTensor:
    if isinstance(record, dict) and "nodes" in record:
        return _symbolic(as_record(record, ("shape", "num_params", "nodes", "entries")))
    shape = _shape(as_record(record, ("shape", "real"), ("imag",)), MAX_ENTRIES)
    real = _numbers(record, "real", shape)
    return Constant(real + 1j * _numbers(record, "imag", shape) if "imag" in record else real)


def _shape(record: dict[str, Any], most: int) -> list[int]:
    extents = as_list(record, "shape")
    as_int(len(extents), "the number of axes", most=3)
    shape = [as_int(extent, "an extent of shape", 1) for extent in extents]
    if math.prod(shape) > most:
        raise InvalidValueError(f"shape {show(shape)} has more than the limit of {most:,} entries")
    return shape


def _numbers(record: dict[str, Any], key: str, shape: list[int]) -> Array:
    numbers = as_list(record, key, math.prod(shape))
    if not set(map(type, numbers)) <= {int, float}:
        raise InvalidValueError(f"{key} must be a flat list of numbers, not {show(numbers)}")
    return as_array(numbers, key, FLOAT64).reshape(shape)


def _symbolic(record: dict[str, Any]) -> Symbolic:
    shape = _shape(record, MAX_TERMS)
    num_params = as_int(record["num_params"], "num_params", 1, MAX_PARAMS)
    if len(as_list(record, "nodes")) > MAX_TERMS:
        raise InvalidValueError(f"there are more than the limit of {MAX_TERMS:,} nodes")
    positions = itertools.count()
    nodes = each(record, "nodes", lambda node: _node(node, next(positions), num_params))
    entries = [
        as_index(k, len(nodes), "node") for k in as_list(record, "entries", math.prod(shape))
    ]
    return Symbolic(nodes, np.reshape(entries, shape), num_params)


def _node(node: Any, position: int, num_params: int) -> Node:
    if not (isinstance(node, list) and node and isinstance(node[0], str) and node[0] in _FIELDS):
        raise InvalidValueError(f"{show(node)} is not a node of a known kind")
    kind, *fields = node
    count = _FIELDS[kind]
    if not fields if count is None else len(fields) != count:
        raise InvalidValueError(f"{show(node)} has the wrong number of fields")
    if kind == "param":
        return kind, as_index(fields[0], num_params, "parameter")
    if kind == "float":
        return kind, as_number(fields[0], "a float")
    if kind == "ratio":
        ratio = Fraction(as_int(fields[0], "a numerator"), as_int(fields[1], "a denominator", 1))
        if max(abs(ratio.numerator), ratio.denominator).bit_length() >= MAX_BITS:
            raise InvalidValueError(f"a ratio's terms are above the limit of 2^{MAX_BITS - 1}")
        return kind, ratio.numerator, ratio.denominator
    return kind, *[as_index(field, position, "preceding node") for field in fields]
