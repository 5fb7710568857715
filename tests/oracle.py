"""Independent calculations, in plain NumPy, that the VM is compared with."""

import collections
import itertools
import math

import numpy as np
import sympy
from scipy.stats import unitary_group

import tnvm
from tnvm import gates
from tnvm.vm.pointers import aligned_zeros


def haar(dim, rng):
    return unitary_group.rvs(dim, random_state=rng)


def random_state(dim, rng):
    vector = rng.normal(size=dim) + 1j * rng.normal(size=dim)
    return vector / np.linalg.norm(vector)


def line(qubits, blocks):
    circuit = tnvm.Circuit(qubits)
    for wire in range(qubits):
        circuit.append(gates.U3, wire)
    for block in range(blocks):
        j = block % (qubits - 1)
        circuit.append(gates.CX, (j, j + 1))
        circuit.append(gates.U3, j)
        circuit.append(gates.U3, j + 1)
    return circuit


def angles(circuit, rng):
    return rng.uniform(-np.pi, np.pi, circuit.num_params)


def circuit_of(radices, *steps, phase=0.0):
    circuit = tnvm.Circuit(radices)
    for step in steps:
        circuit.append(*step)
    circuit.global_phase = phase
    return circuit


def in_lanes(arrays):
    """One array for each lane, as a machine takes them."""
    return arrays[0] if len(arrays) == 1 else np.stack(arrays, axis=-1)


def angles_for(numbers, points):
    """The x of a machine: one point, or one for each lane."""
    x = aligned_zeros(np.size(points), numbers.real if numbers.has_lanes else float)
    x[:] = np.transpose(points).ravel()
    return x


def cost(target, value):
    return 1 - abs(np.vdot(target, value)) / np.vdot(target, target).real


def finite_differences(function, x, step=1e-5):
    shape = np.shape(function(x))
    moves = np.eye(len(x)) * step
    slopes = [(function(x + move) - function(x - move)) / (2 * step) for move in moves]
    return np.array(slopes).reshape(len(x), *shape)


def on_wires(operator, wires, radices, tensor):
    """`operator` applied to some wires of an array whose first axis is over all the wires."""
    split = np.moveaxis(tensor.reshape(*radices, -1), wires, range(len(wires)))
    moved = (operator @ split.reshape(np.shape(operator)[0], -1)).reshape(split.shape)
    return np.moveaxis(moved, range(len(wires)), wires).reshape(tensor.shape)


def matrix(gate, values=()):
    """A gate's factors multiplied out. `gate.matrix` would ask the VM."""
    assert len(values) == gate.num_params
    product = np.eye(math.prod(gate.radices), dtype=complex)
    for factor in gate._factors:
        block = np.eye(math.prod(gate.radices[wire] for wire in factor.wires), dtype=complex)
        levels = factor.levels or range(len(block))
        block[np.ix_(levels, levels)] = factor.tensor.evaluate(
            [values[k] for k in factor.arguments]
        )
        product = on_wires(block, factor.wires, gate.radices, product)
    return product


def kraus(channel, values=()):
    return channel._tensor.evaluate(values)


def applied(circuit, x, tensor):
    """A unitary circuit times `tensor`, gate by gate."""
    for gate, wires, params, _, _ in circuit.bind(x):
        tensor = on_wires(matrix(gate, params), wires, circuit.radices, tensor)
    return np.exp(1j * circuit.global_phase) * tensor


def unitary(circuit, x):
    return applied(circuit, x, np.eye(math.prod(circuit.radices), dtype=complex))


def branches(circuit, x):
    """(operator, dits) for each combination of outcomes, for channels that keep their wires."""
    operations = list(circuit.bind(x))
    channels = [op.gate for op in operations if isinstance(op.gate, tnvm.Channel)]
    for outcomes in itertools.product(*(range(channel.num_operators) for channel in channels)):
        operator = np.exp(1j * circuit.global_phase) * np.eye(math.prod(circuit.radices))
        dits, outcomes = [0] * len(circuit.dits), iter(outcomes)
        for gate, wires, params, when, dit in operations:
            outcome = next(outcomes) if isinstance(gate, tnvm.Channel) else None
            if any(dits[key] != value for key, value in when.items()):
                operator = operator * (not outcome)
                continue
            step = matrix(gate, params) if outcome is None else kraus(gate, params)[outcome]
            operator = on_wires(step, wires, circuit.radices, operator)
            if dit is not None:
                dits[dit] = outcome
        yield operator, tuple(dits)


def pauli_matrix(terms):
    total = 0
    for string, weight in terms.items():
        product = np.eye(1)
        for letter in string:
            product = np.kron(product, matrix(getattr(gates, letter)))
        total = total + weight * product
    return total


def random_gate(radices, rng):
    """Constant and symbolic gates, dense, diagonal and permuting, whole and controlled."""
    if len(radices) > 1 and rng.random() < 0.4:
        level = int(rng.integers(radices[0]))
        return random_gate(radices[1:], rng).controlled(radices[:1], [level])
    dim = math.prod(radices)
    phases = np.exp(1j * rng.normal(size=dim))
    constants = [haar(dim, rng), np.diag(phases), np.diag(phases)[rng.permutation(dim)]]
    choices = [tnvm.Gate.from_matrix(constants[rng.integers(3)], radices)]
    if radices == (2,):
        choices += [gates.U3, gates.RZ, gates.RY, gates.P]
    elif radices == (2, 2):
        choices += [gates.RXX, gates.RZZ, gates.FSIM, gates.CX, gates.RY.kron(gates.RZ)]
    elif len(radices) == 1:
        choices += [gates.phase(dim), gates.givens(dim, dim - 1, 0), gates.givens(dim, 0, 1)]
    return choices[rng.integers(len(choices))]


def random_value(rng):
    a, b = sympy.symbols("a b")
    choices = [None, None, None, "a", "b", float(rng.normal()), 2 * a - b / 3 + 1]
    return choices[rng.integers(len(choices))]


def append_random_gate(circuit, rng, **options):
    count = rng.choice([1, 1, 2, 2, 3])
    wires = rng.permutation(len(circuit.radices))[:count].tolist()
    gate = random_gate(tuple(circuit.radices[wire] for wire in wires), rng)
    circuit.append(gate, wires, [random_value(rng) for _ in range(gate.num_params)], **options)


def random_circuit(rng, radices=None, length=None):
    radices = radices or rng.choice([2, 2, 2, 3, 4, 5], size=rng.integers(1, 4)).tolist()
    circuit = tnvm.Circuit(radices)
    for _ in range(length or rng.integers(1, 12)):
        append_random_gate(circuit, rng)
    circuit.global_phase = rng.choice([0, 0.4])
    return circuit


def damping():
    t = sympy.Symbol("t")
    stack = [[[1, 0], [0, sympy.cos(t)]], [[0, sympy.sin(t)], [0, 0]]]
    return tnvm.Channel.from_sympy(stack, [t], name="damping")


def random_dynamic_circuit(rng):
    circuit = tnvm.Circuit([2, int(rng.choice([2, 3])), 2], dits=[3, 3])
    for _ in range(rng.integers(1, 4)):
        for step in range(4):
            count = rng.choice([0, 0, 1, 2])
            when = {int(dit): int(rng.integers(2)) for dit in rng.permutation(2)[:count]}
            wire, dit, kind = (int(rng.integers(n)) for n in (3, 2, 4))
            if step != 2:
                append_random_gate(circuit, rng, when=when)
            elif kind == 0:
                circuit.reset(wire, when=when)
            elif kind == 1:
                circuit.append(damping(), 0, [random_value(rng)], dit=dit, when=when)
            else:
                circuit.measure(wire, dit, when=when)
    return circuit


def density(circuit, x):
    """From |0...0>, one operation at a time, with a matrix for each value of the dits."""
    radices, dim = circuit.radices, math.prod(circuit.radices)

    def conjugated(operator, wires, rho):
        half = on_wires(operator, wires, radices, rho).conj().T
        return on_wires(operator, wires, radices, half)

    matrices = {(0,) * len(circuit.dits): np.diag(np.eye(dim, dtype=complex)[0])}
    for gate, wires, params, when, dit in circuit.bind(x):
        is_channel, later = isinstance(gate, tnvm.Channel), collections.defaultdict(int)
        for dits, rho in matrices.items():
            if any(dits[key] != value for key, value in when.items()):
                later[dits] += rho
                continue
            for k, operator in enumerate(
                kraus(gate, params) if is_channel else [matrix(gate, params)]
            ):
                key = dits if dit is None else (*dits[:dit], k, *dits[dit + 1 :])
                later[key] = later[key] + conjugated(operator, wires, rho)
        matrices = later
    return matrices


def hermitian(dim, rng):
    square = rng.normal(size=(dim, 2 * dim)).view(complex)
    return square + square.conj().T
