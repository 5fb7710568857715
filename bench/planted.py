"""Targets planted in random templates, up to dimension 9: each can be reached.

Each problem follows from its family and its number alone.
"""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
import sympy

import tnvm
from tnvm import Gate, gates

QUBITS = [(2,), (2, 2), (2, 2), (2, 2, 2), (2, 2, 2)]
QUDITS = [(3,), (4,), (5,), (7,), (9,), (2, 3), (3, 2), (2, 4), (3, 3), (3, 3)]
# Each gate's text, and the size that its parameters have where an angle is 1.
CUSTOM = {
    "Weak(t) { [[1,0], [0,e^(i*0.0001*t)]] }": [1e4],
    "Fast(t) { [[cos(2e7*t), ~i*sin(2e7*t)], [~i*sin(2e7*t), cos(2e7*t)]] }": [2.5e-8],
    "Twice(a, b) { [[cos(a/2), ~e^(~i*b)*sin(a/2)], [e^(i*b)*sin(a/2), cos(a/2)]] }": [1, 1],
    "Cayley(t) { [[1,0], [0,(1+i*t)/(1-i*t)]] }": [1],
    "Pulse(w, t) { [[cos(1e-6*w*t), ~sin(1e-6*w*t)], [sin(1e-6*w*t), cos(1e-6*w*t)]] }": [5e5, 1],
    "Hop(t) { [[1,0,0,0], [0,cos(t),i*sin(t),0], [0,i*sin(t),cos(t),0], [0,0,0,e^(2*i*t)]] }": [1],
    "Slow(a, b) { [[1,0,0,0], [0,e^(i*a/900),0,0], [0,0,e^(i*b),0], [0,0,0,1]] }": [900, 1],
    "Ladder<3>(t) { [[1,0,0], [0,e^(i*t),0], [0,0,e^(3*i*t)]] }": [1],
}
COLUMNS = [
    *("problems", "default", "lbfgs", "sweep", "sweep, of", "at tol=1e-22"),
    *("misses solved in 20,000 starts", "and from 2% away"),
]


class Family(NamedTuple):
    """The chance of each feature."""

    qudits: float = 0.0
    custom: float = 0.0
    fixed: float = 0.0
    shared: float = 0.0
    scaled: float = 0.0
    state: float = 0.0
    is_small: bool = False  # whether some angles always are
    has_blocks: bool = False  # general gates around entanglers, in place of any gates


ANY_GATES = {
    "library": Family(),
    "custom": Family(qudits=0.2, custom=0.5),
    "qudits": Family(qudits=1),
    "fixed": Family(qudits=0.3, fixed=0.4),
    "shared": Family(qudits=0.3, shared=0.4),
    "scaled": Family(qudits=0.3, scaled=0.5),
    "states": Family(0.3, 0.1, 0.1, 0.1, 0.1, state=1),
    "mixed": Family(0.3, 0.2, 0.2, 0.2, 0.2),
    "small angles": Family(0.3, 0.1, 0.1, 0.1, 0.1, is_small=True),
    "small angles, states": Family(0.3, 0.1, 0.1, 0.1, 0.1, state=1, is_small=True),
}
BLOCKS = {
    "blocks": Family(qudits=0.3, has_blocks=True),
    **{
        f"blocks, {name}": ANY_GATES[name]._replace(has_blocks=True)
        for name in ("fixed", "scaled", "states", "mixed", "small angles")
    },
}
FAMILIES = ANY_GATES | BLOCKS


def planted(name: str, number: int) -> tuple[tnvm.Circuit, np.ndarray, np.ndarray]:
    """A template, parameters for it, and what it gives there."""
    family, rng = FAMILIES[name], np.random.default_rng([list(FAMILIES).index(name), number])
    radices = _pick(rng, QUDITS if rng.random() < family.qudits else QUBITS)
    circuit, sizes = tnvm.Circuit(radices), {}
    layout = _blocks if family.has_blocks else _any_gates
    for gate, wires, own_sizes in layout(radices, family, rng):
        circuit.append(gate, wires, [_value(size, sizes, family, rng) for size in own_sizes])
    size = np.array([sizes[parameter.name] for parameter in circuit.parameters])
    x = size * _angles(len(size), family.is_small, rng)
    return circuit, x, circuit.state(x) if rng.random() < family.state else circuit.unitary(x)


def _angles(count: int, are_small: bool, rng: np.random.Generator) -> np.ndarray:
    """All up to pi; all of one smaller size; each of a size of its own; or some of each."""
    kind = rng.integers(1, 4) if are_small or rng.random() < 0.4 else 0
    sizes = 10 ** rng.uniform(-9, 0, count if kind == 2 else 1)
    if kind in (0, 3):
        sizes = np.where(rng.random(count) < 0.5 * (kind == 3), sizes, 1)
    return sizes * rng.uniform(-np.pi, np.pi, count)


def _value(size: float, sizes: dict, family: Family, rng: np.random.Generator):
    """What fills a gate's parameter. A new name goes into `sizes`."""
    if rng.random() < family.fixed:
        return size * _pick(rng, [np.pi / 2, np.pi / 4, rng.uniform(-np.pi, np.pi)])
    if sizes and rng.random() < family.shared:
        name = _pick(rng, list(sizes))
        return _pick(rng, [1, 1, 1, -1, 2, 0.5]) * size / sizes[name] * sympy.Symbol(name)
    name = f"p{len(sizes)}"
    slope = 10 ** rng.uniform(-9, 9) if rng.random() < family.scaled else 1
    sizes[name] = size / slope
    return name if slope == 1 else slope * sympy.Symbol(name)


def _blocks(radices: tuple[int, ...], family: Family, rng: np.random.Generator):
    entanglers = [None, None, gates.CZ, gates.ISWAP, gates.RZZ, gates.FSIM]
    entangler = _pick(rng, entanglers) if max(radices) == 2 else None
    count = rng.integers(1, 2 * len(radices) + 1) if len(radices) > 1 else 0
    coupling = _pick(rng, ["line", "all"])
    for gate, wires, *_ in tnvm.templates.blocks(radices, count, coupling, entangler=entangler):
        yield gate, wires, [1] * gate.num_params


def _any_gates(radices: tuple[int, ...], family: Family, rng: np.random.Generator):
    for _ in range(rng.integers(2, 13)):
        wires = rng.permutation(len(radices))[: _pick(rng, [1, 1, 1, 2, 2, 3])].tolist()
        own = tuple(radices[wire] for wire in wires)
        custom = [(gate, sizes) for gate, sizes in _custom() if gate.radices == own]
        if custom and rng.random() < family.custom:
            gate, sizes = _pick(rng, custom)
        else:
            gate = _pick(rng, _library(own))
            sizes = [1 / np.pi if gate.name == "PHASED_XZ" else 1] * gate.num_params
        yield gate, wires, sizes


@functools.cache
def _custom() -> list[tuple[Gate, list[float]]]:
    return [(Gate.from_qgl(text), sizes) for text, sizes in CUSTOM.items()]


@functools.cache
def _library(radices: tuple[int, ...]) -> list[Gate]:
    """Gates with parameters are listed three times."""
    named = [getattr(gates, name) for name in dir(gates) if name.isupper()]
    found = [gate for gate in named if gate.radices == radices]
    first, *rest = radices
    if first > 2 and not rest:
        found += [family(first) for family in (gates.shift, gates.fourier, gates.phase)]
        found += [gates.givens(first, 0, 1), gates.givens(first, 1, first - 1)]
        found += [gates.unitary(radices)] * (first < 6)
    elif max(radices) > 2:
        levels = [[0, first - 1]] if first > 2 else None
        found += [gate.controlled([first], levels) for gate in _library(tuple(rest))[::2]]
        found += [gates.csum(first)] * 3 * (rest == [first])
    return found + 2 * [gate for gate in found if gate.num_params]


def _pick(rng: np.random.Generator, choices: list):
    return choices[rng.integers(len(choices))]


def distance(target: np.ndarray, value: np.ndarray) -> float:
    """The cost, in a form that has no floor at 1e-16."""
    overlap = np.vdot(value, target)
    gap = target - value * (overlap / abs(overlap) if overlap else 1)
    return np.vdot(gap, gap).real / (2 * np.vdot(target, target).real)


def solves(circuit: tnvm.Circuit, target: np.ndarray, **options) -> bool:
    params = tnvm.instantiate(circuit, target, **options).params
    value = circuit.state(params) if target.ndim == 1 else circuit.unitary(params)
    return bool(distance(target, value) <= 1.001 * options.get("tol", 1e-12))


def compare(name: str, count: int) -> dict:
    """Each miss is tried again with far more starts, and once from near its planted point."""
    counts = dict.fromkeys(COLUMNS, 0) | {"problems": count}
    for seed in range(count):
        circuit, x, target = planted(name, seed)
        solve = functools.partial(solves, circuit, target, seed=seed)
        counts["default"] += (is_solved := solve())
        counts["lbfgs"] += solve(method="lbfgs")
        with contextlib.suppress(ValueError):  # it refuses gates that share a parameter
            counts["sweep"] += solve(method="sweep")
            counts["sweep, of"] += 1
        counts["at tol=1e-22"] += solve(tol=1e-22)
        if not is_solved:
            counts["misses solved in 20,000 starts"] += solve(starts=20_000)
            near = x * (1 + 0.02 * np.cos(np.arange(len(x))))
            counts["and from 2% away"] += solve(x0=near, starts=1)
    return {"family": name, **counts}


def run(quick: bool = False) -> list[dict]:
    rows = []
    for families, count, label in (ANY_GATES, 2000, "any gates"), (BLOCKS, 500, "blocks"):
        own = [compare(name, count // 20 if quick else count) for name in families]
        sums = {column: sum(row[column] for row in own) for column in COLUMNS}
        rows += [*own, {"family": f"**all of {label}**", **sums}]
    return rows
