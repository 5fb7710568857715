"""Raw memory for compiled code: pointers, named layouts, and calls by address."""

import ctypes
import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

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

from tnvm.support.checks import Array
from tnvm.support.recent import footprint

# What compiled functions are annotated with. numba works out the real types.
Pointer = Any
Planes = Any  # two pointers: to the real parts of a buffer, and to its imaginary parts
Struct = Any

WORD = 8  # bytes in a field
_INT64 = ir.IntType(64)
_DATA_FIELD = object.__basicsize__  # NumPy's ABI: the data pointer follows the object's header


class PointerType(types.CPointer):
    """A pointer. For an entry's argument, Python passes an array that it has checked."""


class _BytesType(PointerType):
    """For an entry's argument, Python passes a `bytes` object, which must only be read."""


class StructType(types.Type):
    """A pointer to named 8-byte fields, which Python and compiled code can both read and set.

    As an entry's argument, Python passes its `address`.
    """

    def __init__(self, name: str, /, **fields: Any) -> None:
        super().__init__(name)
        self.fields = fields

    def new(self, **values: Any) -> Struct:
        """An instance. It keeps alive the arrays and structs that it points to."""
        struct = _c_class(self)(**{name: _as_word(value) for name, value in values.items()})
        struct.address, struct.held = ctypes.addressof(struct), values
        return struct

    def array(self, records: Iterable[Mapping[str, int]]) -> Array:
        """Records of integers side by side, for `shift` to walk. Fields left out are zero."""
        rows = [tuple([record.get(name, 0) for name in self.fields]) for record in records]
        return np.array(rows, _record_dtype(self))

    def empty(self, count: int) -> Array:
        return np.empty(count, _record_dtype(self))

    def __repr__(self) -> str:
        return f"{self.name}{self.fields}"


INT, DOUBLE, VOID = types.intp, types.float64, types.void
INTS, DOUBLES, FLOATS = (PointerType(kind) for kind in (INT, DOUBLE, types.float32))
PACKED_INTS = _BytesType(INT)


@functools.cache
def _c_class(struct: StructType) -> Any:
    kinds = {DOUBLE: ctypes.c_double}
    size = property(lambda self: footprint([*self.held.values()]))
    words = [(name, kinds.get(kind, ctypes.c_int64)) for name, kind in struct.fields.items()]
    return type(struct.name, (ctypes.Structure,), {"_fields_": words, "nbytes": size})


@functools.cache
def _record_dtype(struct: StructType) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in struct.fields])


def _as_word(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return address_of(value)
    return value.address if isinstance(value, ctypes.Structure) else value


def point(struct: Struct, **values: Any) -> None:
    """Set fields of an instance to arrays or structs, which it then keeps alive."""
    struct.held.update(values)
    for name, value in values.items():
        setattr(struct, name, _as_word(value))


def address_of(array: Array) -> int:
    """Where a NumPy array's data starts. Several times quicker than `array.ctypes.data`."""
    return ctypes.c_ssize_t.from_address(id(array) + _DATA_FIELD).value


def aligned_zeros(count: int, dtype: Any) -> Array:
    """Zeros that start on a cache line."""
    size = np.dtype(dtype).itemsize
    padded = np.zeros(count + 64 // size, dtype)
    return padded[-address_of(padded) % 64 // size :][:count]


def ints(values: Any) -> Array:
    return np.array(values, np.int64)


register_model(PointerType)(models.PointerModel)
register_model(_BytesType)(models.PointerModel)
register_model(StructType)(models.OpaqueModel)


@unbox(PointerType)
def _unbox_array(kind: Any, array: Any, boxing: Any) -> Any:
    builder, pointer = boxing.builder, boxing.context.get_value_type(kind)
    field = builder.gep(builder.bitcast(array, cgutils.voidptr_t), [_INT64(_DATA_FIELD)])
    return NativeValue(builder.load(builder.bitcast(field, pointer.as_pointer())))


@unbox(_BytesType)
def _unbox_bytes(kind: Any, text: Any, boxing: Any) -> Any:
    start = boxing.pyapi.bytes_as_string(text)
    return NativeValue(boxing.builder.bitcast(start, boxing.context.get_value_type(kind)))


@unbox(StructType)
def _unbox_address(kind: Any, address: Any, boxing: Any) -> Any:
    return NativeValue(boxing.pyapi.long_as_voidptr(address))


@infer_getattr
class _StructFields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


def _field(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    place = builder.gep(base, [_INT64(WORD * operator.indexOf(struct.fields, name))])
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
def cast(typing: Any, address: Any, like: Any) -> Any:
    """An address, pointer or struct as another. `like` is the new type, or a value of it."""
    kind = getattr(like, "instance_type", like)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if kind == INT:
            return builder.ptrtoint(values[0], _INT64)
        convert = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
        return convert(values[0], context.get_value_type(kind))

    return kind(address, like), generate


@intrinsic
def shift(typing: Any, pointer: Any, count: Any) -> Any:
    """A pointer, a pair of planes or a struct, moved on by `count` elements or records."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, steps = values
        if isinstance(pointer, StructType):
            steps = builder.mul(steps, _INT64(WORD * len(pointer.fields)))
        if not isinstance(pointer, types.BaseTuple):
            return builder.gep(start, [steps])
        moved = [builder.gep(plane, [steps]) for plane in cgutils.unpack_tuple(builder, start)]
        return context.make_tuple(builder, pointer, moved)

    return pointer(pointer, INT), generate


@intrinsic
def copy_record(typing: Any, destination: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, *values, _INT64(len(source.fields)), WORD)

    return VOID(source, source), generate


@intrinsic
def copy_words(typing: Any, destination: Any, source: Any, count: Any) -> Any:
    """Between places that do not overlap."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, *values, WORD)

    return VOID(source, source, INT), generate


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return INT(INT), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic(prefer_literal=True)
def local(typing: Any, like: Any, count: Any) -> Any:
    """Room on the stack for a constant `count` of elements. It may end up in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        room = ir.ArrayType(context.get_data_type(like.dtype), count.literal_value)
        return builder.bitcast(cgutils.alloca_once(builder, room), values[0].type)

    return like(like, count), generate


@intrinsic(prefer_literal=True)
def unrolled(typing: Any, count: Any, helper: Any, arguments: Any) -> Any:
    """`helper(k, *arguments)` for each k below a constant, where LLVM would keep the loop."""
    each = typing.resolve_function_type(helper, (INT, *map(types.unliteral, arguments)), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for k in range(count.literal_value):
            operands = [_INT64(k), *cgutils.unpack_tuple(builder, values[2])]
            context.get_function(helper, each)(builder, operands)

    return VOID(count, helper, arguments), generate


def _call_by_address(builder: Any, result: Any, address: Any, arguments: Any) -> Any:
    operands = cgutils.unpack_tuple(builder, arguments)
    function = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.inttoptr(address, function.as_pointer()), operands)


@intrinsic
def call(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call a C function that returns nothing. Its address is data, so the caller can be cached."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call_by_address(builder, ir.VoidType(), *values)

    return VOID(INT, types.StarArgTuple.from_types(arguments)), generate


@intrinsic
def ask(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call a C function that returns an integer, by its address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call_by_address(builder, _INT64, *values)

    return INT(INT, types.StarArgTuple.from_types(arguments)), generate
