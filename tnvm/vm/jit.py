"""Decorators for compiled code, and the raw pointers and structs that it works on."""

import ctypes
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from tnvm.expr import disk
from tnvm.expr.native import OPTIONS, NativeCode, load_or_compile

# What compiled functions are annotated with. numba works out the real types.
Pointer = Any
Planes = Any  # two pointers: to the real parts of a buffer, and to its imaginary parts
Struct = Any

INT, DOUBLE = types.intp, types.float64
INTS, DOUBLES, FLOATS = (types.CPointer(kind) for kind in (INT, DOUBLE, types.float32))

_INTERNAL = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled: Callable[[Callable[..., Any]], Any] = numba.njit(**_INTERNAL)
inlined: Callable[[Callable[..., Any]], Any] = numba.njit(forceinline=True, **_INTERNAL)


class Entry:
    """A compiled function that Python or other machine code calls. It is built on first use."""

    def __init__(self, function: Callable[..., Any], signature: Any, variant: str) -> None:
        self.function, self.signature = function, signature
        self.name = f"{function.__module__}.{function.__name__}{variant}"
        ENTRIES.append(self)

    @functools.cached_property
    def native(self) -> NativeCode:
        def build() -> Callable[..., Any]:
            _announce_compiling()
            return self.function

        sources = [
            disk.source_digest(package) for package in ("bytecode", "vm", self.name.split(".")[1])
        ]
        return load_or_compile(disk.digest(self.name, sources), build, self.signature)


ENTRIES: list[Entry] = []


def entry(signature: Any, variant: str = "") -> Callable[[Callable[..., Any]], Entry]:
    return lambda function: Entry(function, signature, variant)


@functools.cache
def _announce_compiling() -> None:
    if sys.stderr is not None:
        print("tnvm: compiling kernels for this machine; later runs reuse them.", file=sys.stderr)


def address_of(array: Any) -> int:
    """Where a NumPy array's data starts. Several times quicker than `array.ctypes.data`."""
    return ctypes.c_ssize_t.from_address(id(array) + _DATA_FIELD).value


def aligned_zeros(count: int, dtype: Any) -> Any:
    """Zeros that start on a cache line."""
    size = np.dtype(dtype).itemsize
    padded = np.zeros(count + 64 // size, dtype)
    return padded[-address_of(padded) % 64 // size :][:count]


_DATA_FIELD = object.__basicsize__  # NumPy's ABI: the data pointer follows the object's header


class _ArrayData(types.Opaque):
    """An entry's argument: Python passes an array that it has checked; the code gets its data."""


ARRAY = _ArrayData("array_data")
register_model(_ArrayData)(models.OpaqueModel)


@unbox(_ArrayData)
def _unbox_array(kind: Any, array: Any, boxing: Any) -> Any:
    builder, bytes_ = boxing.builder, cgutils.voidptr_t
    field = builder.gep(builder.bitcast(array, bytes_), [ir.IntType(64)(_DATA_FIELD)])
    return NativeValue(builder.load(builder.bitcast(field, bytes_.as_pointer())))


class StructType(types.Type):
    """A pointer to named 8-byte fields, which Python and compiled code can both read and set."""

    def __init__(self, name: str, **fields: Any) -> None:
        super().__init__(name)
        self.fields = fields
        words = [(k, ctypes.c_double if v == DOUBLE else ctypes.c_int64) for k, v in fields.items()]
        self._class = type(name, (ctypes.Structure,), {"_fields_": words})

    def new(self, **values: Any) -> Struct:
        """An instance. It keeps alive the arrays and structs that it points to."""
        struct = self._class(**{name: _as_word(value) for name, value in values.items()})
        struct.address, struct.held = ctypes.addressof(struct), values
        return struct


def _as_word(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return address_of(value)
    return value.address if isinstance(value, ctypes.Structure) else value


register_model(StructType)(models.OpaqueModel)


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


def _field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    place = builder.gep(base, [ir.IntType(64)(8 * operator.indexOf(struct.fields, name))])
    return builder.bitcast(place, context.get_value_type(struct.fields[name]).as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    return builder.load(_field(context, builder, struct, base, name))


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, values[1], given, struct.fields[name])
    builder.store(value, _field(context, builder, struct, values[0], name))


@intrinsic
def cast(typing: Any, address: Any, kind: Any) -> Any:
    """An integer, pointer or `ARRAY` as a pointer or struct of type `kind`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convert = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
        return convert(values[0], context.get_value_type(kind.instance_type))

    return kind.instance_type(address, kind), generate


@intrinsic
def shift(typing: Any, pointer: Any, count: Any) -> Any:
    """A pointer, or a pair of planes, moved on by `count` elements."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(pointer, types.CPointer):
            return builder.gep(values[0], [values[1]])
        moved = [
            builder.gep(plane, [values[1]]) for plane in cgutils.unpack_tuple(builder, values[0])
        ]
        return context.make_tuple(builder, pointer, moved)

    return pointer(pointer, INT), generate


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call a C function that returns nothing. Its address is data, so the caller can be cached."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        operands = cgutils.unpack_tuple(builder, values[1])
        function = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), operands)

    return types.void(INT, types.StarArgTuple.from_types(arguments)), generate
