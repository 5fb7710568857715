"""Targets planted in random templates, up to dimension 9: each can be reached.

Each problem follows from its family and its number alone.
"""

import functools
import math
import time
from collections import Counter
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


class Family(NamedTuple):
    """The chance of each feature."""

    qudits: float = 0.0
    custom: float = 0.0
    fixed: float = 0.0
    shared: float = 0.0
    scaled: float = 0.0
    blocks: float = 0.0  # of general gates around entanglers, in place of any gates
    state: float = 0.0


FAMILIES = {
    "library": Family(),
    "custom": Family(qudits=0.2, custom=0.5),
    "qudits": Family(qudits=1),
    "blocks": Family(qudits=0.25, blocks=1),
    "fixed": Family(qudits=0.3, fixed=0.4, blocks=0.3),
    "shared": Family(qudits=0.3, shared=0.4),
    "scaled": Family(qudits=0.3, scaled=0.5, blocks=0.3),
    "states": Family(0.3, 0.1, 0.1, 0.1, 0.1, 0.3, state=1),
    "mixed": Family(0.3, 0.2, 0.2, 0.2, 0.2, 0.2),
    "small angles": Family(0.3, 0.1, 0.1, 0.1, 0.1, 0.5),
}


def planted(name: str, number: int) -> tuple[tnvm.Circuit, np.ndarray, np.ndarray]:
    """A template, parameters for it, and what it gives there."""
    family, rng = FAMILIES[name], np.random.default_rng([list(FAMILIES).index(name), number])
    radices = _pick(rng, QUDITS if rng.random() < family.qudits else QUBITS)
    circuit, sizes = tnvm.Circuit(radices), {}
    layout = _blocks if rng.random() < family.blocks else _any_gates
    for gate, wires, own_sizes in layout(radices, family, rng):
        circuit.append(gate, wires, [_value(size, sizes, family, rng) for size in own_sizes])
    size = np.array([sizes[parameter.name] for parameter in circuit.parameters])
    x = size * _angles(len(size), name == "small angles", rng)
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


def compare(name: str, count: int) -> dict:
    solved, seconds, missed, swept = Counter(), 0.0, [], 0
    settings = {"auto": {}, "1e-22": {"tol": 1e-22}}
    settings |= {method: {"method": method} for method in ("lbfgs", "sweep")}
    for number in range(count):
        circuit, _, target = planted(name, number)
        evaluate = circuit.state if target.ndim == 1 else circuit.unitary
        for label, options in settings.items():
            start = time.perf_counter()
            try:
                params = tnvm.instantiate(circuit, target, seed=number, **options).params
            except tnvm.TnvmError:
                if label != "sweep":
                    raise
                continue
            seconds += (time.perf_counter() - start) * (label == "auto")
            is_solved = distance(target, evaluate(params)) <= 1.001 * options.get("tol", 1e-12)
            solved[label] += bool(is_solved)
            swept += label == "sweep"
            missed += [number] * (label == "auto" and not is_solved)
    return {
        "family": name,
        "problems": count,
        "default": solved["auto"],
        "lbfgs": solved["lbfgs"],
        "sweep": solved["sweep"],
        "that sweep takes": swept,
        "default at tol=1e-22": solved["1e-22"],
        "default, mean ms": 1e3 * seconds / count,
        "numbers missed": " ".join(map(str, missed)),
    }


def run(quick: bool = False) -> list[dict]:
    rows = [compare(name, 100 if quick else 2000) for name in FAMILIES]
    sums = {key: sum(row[key] for row in rows) for key in rows[0] if type(rows[0][key]) is int}
    mean = math.fsum(row["default, mean ms"] for row in rows) / len(rows)
    return [*rows, dict.fromkeys(rows[0]) | sums | {"family": "**all**", "default, mean ms": mean}]
