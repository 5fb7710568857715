"""Write: call a write function on its arguments, and take the chain rule back to the parameters."""

import itertools

import numpy as np

from tnvm.bytecode.arguments import Mapped
from tnvm.bytecode.ops import Visit, Write
from tnvm.expr.cache import JET, write_address
from tnvm.expr.waves import PHASE_FACTOR, rates_of
from tnvm.vm.jit import REALS, entry, inlined
from tnvm.vm.numbers import COMPLEX, COMPLEX_LANES, SINGLE, SINGLE_LANES, Numbers, number
from tnvm.vm.pointers import (
    DOUBLES,
    INT,
    INTS,
    VOID,
    Planes,
    Pointer,
    Struct,
    StructType,
    call,
    cast,
    ints,
    local,
    shift,
)
from tnvm.vm.simd import as_angles
from tnvm.vm.words import Encoding, kernel

_ONE = -1  # in place of a parameter or a constant

PLAIN = StructType("PlainWrite", function=INT, count=INT, parameters=INTS)
# An argument is the sum of its terms, each a constant times a parameter.
TERM = StructType("Term", argument=INT, constant=INT, parameter=INT)
# A layer of the result is the sum of some of the function's layers, each times up to two slopes.
SHARE = StructType("Share", layer=INT, source=INT, slope=INT, second_slope=INT, adds=INT)
MAPPED = StructType(
    "MappedWrite",
    function=INT,
    data=INT,  # its last argument, which a generated one ignores
    num_arguments=INT,
    num_terms=INT,
    terms=TERM,
    written=INT,  # the elements that the function writes
    size=INT,  # of a layer
    num_shares=INT,
    shares=SHARE,
)
# The derivatives of diag(exp(i rate t)), from the first order to the last.
WAVES = StructType("DiagonalWaves", exp_i=INT, dim=INT, rates=DOUBLES, first=INT, last=INT)
VISIT = StructType(
    "Visit",
    kernel=INT,  # those of the Write
    table=INT,
    dim=INT,  # of the gate's matrix
    span=INT,  # of its wires
    count=INT,
    parameters=INTS,
)


def encode(op: Write, numbers: Numbers) -> Encoding:
    function, data = _function(op, numbers)
    count, size = len(op.arguments), op.tensor.entries.size
    # Write functions work in double precision, so that one serves both.
    if op.arguments == op.parameters and numbers != SINGLE and not data:
        table = PLAIN.new(function=function, count=count, parameters=ints(op.parameters))
        return Encoding(_plain, table, count)
    terms = [term for k in range(count) for term in _terms(k, op.arguments[k])]
    shares = _shares(op, [term for term in terms if term["parameter"] != _ONE])
    written = size * (1 + count if op.order == JET else count**op.order)
    table = MAPPED.new(
        function=function,
        data=data,
        num_arguments=count,
        num_terms=len(terms),
        terms=TERM.array(terms),
        written=written,
        size=size,
        num_shares=len(shares),
        shares=SHARE.array(shares),
    )
    return Encoding(_mapped, table, 2 * written + count)


def _function(op: Write, numbers: Numbers) -> tuple[int, Struct]:
    if (rates := rates_of(op.tensor)) is None:
        return write_address(op.tensor, op.order, numbers.packing), 0
    first, last = (0, 1) if op.order == JET else (op.order,) * 2
    exp_i = write_address(PHASE_FACTOR, 0, numbers.packing)
    data = WAVES.new(exp_i=exp_i, dim=len(rates), rates=np.array(rates), first=first, last=last)
    return _waves[COMPLEX if numbers == SINGLE else numbers].address, data


def encode_visit(op: Visit, numbers: Numbers) -> Encoding:
    write = encode(op, numbers)
    assert write.kernel
    table = VISIT.new(
        kernel=write.kernel[numbers].address,
        table=write.table,
        dim=op.tensor.shape[0],
        span=op.span,
        count=len(op.parameters),
        parameters=ints(op.parameters),
    )
    return Encoding(None, table, write.scratch)


def _terms(position: int, argument: int | Mapped) -> list[dict[str, int]]:
    if isinstance(argument, int):
        return [{"argument": position, "constant": _ONE, "parameter": argument}]
    return [
        {"argument": position, "constant": constant, "parameter": parameter}
        for constant, parameter in enumerate((_ONE, *argument.parameters), argument.first)
    ]


def _shares(op: Write, terms: list[dict[str, int]]) -> list[dict[str, int]]:
    places = {parameter: place for place, parameter in enumerate(op.parameters)}
    shares, seen = [], set[int]()
    for order in (0, 1) if op.order == JET else (op.order,):
        for path in itertools.product(terms, repeat=order):
            layer = source = 0
            for term in path:
                layer = layer * len(places) + places[term["parameter"]]
                source = source * len(op.arguments) + term["argument"]
            if op.order == JET:
                layer, source = layer + order, source + order
            slope, second, *_ = *(term["constant"] for term in path), _ONE, _ONE
            share = {"layer": layer, "source": source, "slope": slope, "second_slope": second}
            shares.append(share | {"adds": layer in seen})
            seen.add(layer)
    return shares


@kernel(PLAIN, (COMPLEX, COMPLEX_LANES, SINGLE_LANES))
def _plain(
    table: Struct, out: Planes, _a: Planes, _b: Planes, instruction: Struct, machine: Struct
) -> None:
    x, arguments = cast(machine.x, out[0]), cast(machine.scratch, out[0])
    places, indices = shift(machine.code.parameters, instruction.parameters), table.parameters
    for k in range(table.count):
        arguments[k] = x[places[indices[k]]]
    call(table.function, arguments, out[0], out[1])


@kernel(MAPPED)
def _mapped(
    table: Struct, out: Planes, _a: Planes, _b: Planes, instruction: Struct, machine: Struct
) -> None:
    x, arguments = as_angles(machine.x, out[0]), as_angles(machine.scratch, out[0])
    places = shift(machine.code.parameters, instruction.parameters)
    constants = shift(machine.code.constants, instruction.constants)
    for k in range(table.num_arguments):
        arguments[k] = 0.0
    for k in range(table.num_terms):
        term = shift(table.terms, k)
        value = number(x, 1.0) if term.parameter == _ONE else x[places[term.parameter]]
        arguments[term.argument] += _constant(constants, term.constant) * value
    real = shift(arguments, table.num_arguments)
    imag, size = shift(real, table.written), table.size
    call(table.function, arguments, real, imag, table.data)
    for k in range(table.num_shares):
        share = shift(table.shares, k)
        slope = _constant(constants, share.slope) * _constant(constants, share.second_slope)
        layer, start, adds = shift(out, share.layer * size), share.source * size, share.adds
        for j in range(size):
            layer[0][j] = slope * real[start + j] + (layer[0][j] if adds else 0.0)
            layer[1][j] = slope * imag[start + j] + (layer[1][j] if adds else 0.0)


@entry(VOID, REALS, REALS, REALS, WAVES, numbers=(COMPLEX, COMPLEX_LANES, SINGLE_LANES))
def _waves(time: Pointer, real: Pointer, imag: Pointer, table: Struct) -> None:
    dim, first, wave = table.dim, table.first, local(time, 3)
    for j in range((table.last + 1 - first) * dim * dim):
        real[j], imag[j] = 0.0, 0.0
    for k in range(dim):
        rate = number(time, table.rates[k])
        wave[0] = rate * time[0]
        call(table.exp_i, wave, shift(wave, 1), shift(wave, 2))
        cosine, sine = wave[1], wave[2]
        for order in range(table.last + 1):
            if order >= first:
                at = ((order - first) * dim + k) * dim + k
                real[at], imag[at] = cosine, sine
            cosine, sine = -rate * sine, rate * cosine


@inlined
def _constant(constants: Pointer, index: int) -> float:
    return 1.0 if index == _ONE else constants[index]
