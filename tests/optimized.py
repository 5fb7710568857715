"""`optimize`, with its result checked by the oracle."""

import numpy as np
import oracle

import tnvm
from tnvm import qasm
from tnvm.transpiler.cost import Cost
from tnvm.transpiler.ir.conversion import output_of
from tnvm.transpiler.ir.steps import Block
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import hardware_for
from tnvm.transpiler.passes.base import Context
from tnvm.transpiler.passes.finish import emitted
from tnvm.transpiler.scheduling.accept import accepted_rewrites
from tnvm.transpiler.scheduling.partition import partition
from tnvm.transpiler.source import Source


def program(text, width=4):
    return qasm.loads(f"qreg q[{width}]; creg c[2]; {text}")


def entanglers(circuit):
    return [op for op in circuit if len(op.wires) > 1 and isinstance(op.gate, tnvm.Gate)]


def distance(first, second, x=()):
    """The spectral norm, in the worst branch. A branch's phase counts only if there is just one."""
    if all(isinstance(op.gate, tnvm.Gate) and not op.when for op in first):
        return np.linalg.norm(oracle.unitary(first, x) - oracle.unitary(second, x), 2)
    gaps = []
    for (a, dits), (b, others) in zip(
        *(oracle.branches(c, x) for c in (first, second)), strict=True
    ):
        assert dits == others
        gaps.append(np.linalg.norm(a - b * np.exp(1j * np.angle(np.vdot(b, a))), 2))
    return max(gaps)


def checked(circuit, **options):
    before = circuit.copy()
    found = tnvm.optimize(circuit, **{"seed": 0, "tries": 1500} | options)
    assert circuit == before
    assert found.circuit.parameters == circuit.parameters
    x = np.random.default_rng(0).uniform(-7, 7, circuit.num_params)
    rounding = 2e-15 * (len(circuit) + len(found.circuit))  # of the oracle
    assert distance(circuit, found.circuit, x) <= found.error + rounding
    assert found.success and found.error <= (options.get("max_error") or 1e-8)
    assert found.entanglers == len(entanglers(found.circuit)) == found.history[-1][1]
    return found


def clifford_t(rng, width, length, pairs=None):
    circuit, names = tnvm.Circuit(width), "H S T TDG X".split()
    for _ in range(length):
        if rng.random() < 0.5:
            circuit.append(getattr(tnvm.gates, rng.choice(names)), int(rng.integers(width)))
        else:
            pair = rng.permutation(width)[:2] if pairs is None else rng.choice(pairs)
            circuit.append(tnvm.gates.CX, pair.tolist())
    return circuit


def in_ir(circuit, gateset=("u3", "cx"), coupling="all"):
    """Its translated program, and the cost for these gates."""
    cost = Cost(Basis(hardware_for(circuit, gateset, coupling)), "count")
    return Source(circuit, cost, 1e-8).translated(10), cost


def written(program, circuit, cost):
    """A program of the circuit as a circuit again, checked by the oracle."""
    found = output_of(emitted(program, circuit, cost), circuit, 1e-8).circuit
    x = np.random.default_rng(0).uniform(-7, 7, circuit.num_params)
    assert distance(circuit, found, x) < 1e-9, "the unitary has changed"
    return found


def run_pass(rule, circuit, gateset=("u3", "cx"), coupling="all", tries=0):
    """One pass on the whole of a circuit. Returns the checked result, and its score in the IR."""
    program, cost = in_ir(circuit, gateset, coupling)
    rule, steps, phases = rule(cost.basis) if callable(rule) else rule, [], []
    for part in partition(program.steps, rule.takes, rule.width):
        if not isinstance(part, Block):
            steps.append(part)
            continue
        (found,) = accepted_rewrites(rule.rewrite, [part], Context(cost, 1e-11, tries=tries))
        steps += found.new if found else part.steps
        phases.append(found.phase if found else 0.0)
    return written(program.rewritten(steps, phases, 0.0), circuit, cost), cost.score(steps)
