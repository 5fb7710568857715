"""`optimize`: the same circuit, with fewer entanglers."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Coupling
from tnvm.circuit.gates.gate import Gate
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.runtime.budget import as_budget, as_key
from tnvm.support.checks import as_choice, refuse_qiskit, show
from tnvm.synthesis.job import DEFAULT_ERROR, as_max_error
from tnvm.synthesis.result import Synthesis
from tnvm.transpiler.cost import OBJECTIVES, Cost, Objective
from tnvm.transpiler.machine.basis import Basis
from tnvm.transpiler.machine.hardware import Hardware, as_hardware, fitted_to, hardware_for
from tnvm.transpiler.pipeline import run_pipeline
from tnvm.transpiler.source import Source
from tnvm.vm.blas import one_blas_thread


def optimize(
    circuit: Circuit,
    *,
    gateset: Iterable[Gate | str] | None = None,
    coupling: Coupling | None = None,
    hardware: Hardware | None = None,
    max_error: float | None = None,
    objective: Objective | None = None,
    seed: int | np.random.Generator | None = None,
    tries: int | None = None,
    timeout: float | None = None,
    threads: int = 1,
    executor: Executor | None = None,
    progress: bool | None = None,
    callback: Callable[[Synthesis], Any] | None = None,
) -> Synthesis:
    """Search for a circuit that does the same with fewer entanglers.

    The result is never worse than the input, once that is in the gate set. Measurements, channels,
    conditions, directives and free parameters keep their meaning, and no wire changes its place.
    On Ctrl-C, the `KeyboardInterrupt` carries the best so far as `.result`.

    Args:
        gateset: gates, or names as Qiskit spells them. By default only the circuit's own.
        coupling: as for `synthesize`, and the circuit must already keep to it. By default the
            pairs of wires that the circuit joins, in the directions in which it does.
        hardware: a `Hardware`, in the place of those two.
        max_error: the spectral norm that the difference may have; by default 1e-8.
        objective: the "count" of entanglers, their "depth", or the "error" of all gates. That is
            the default for hardware with error rates, and otherwise the count is.
        timeout: the seconds for the search. Translating and writing come on top.
        tries: the budget in descents, or in as much other work. With no `timeout` either, a few
            seconds' worth for a hundred entanglers.

    The other arguments are those of `synthesize`.

    >>> import tnvm
    >>> toffoli = "ccx q[0], q[1], q[2];"
    >>> circuit = tnvm.qasm.loads(f"qreg q[4]; {toffoli} cx q[2], q[3]; {toffoli}")
    >>> tnvm.optimize(circuit, gateset=["u3", "cx"], seed=0).entanglers
    7
    """
    circuit = as_circuit(circuit, "optimize")
    budget = as_budget(tries, timeout, threads, executor, progress, callback)
    error = DEFAULT_ERROR if max_error is None else as_max_error(max_error)
    hardware = _hardware_from(circuit, gateset, coupling, hardware)
    cost = Cost(Basis(hardware), as_objective(objective, hardware))
    with one_blas_thread(), hardware.explaining_bounds():
        return run_pipeline(circuit, cost, error, as_key(seed), budget, callback)


def translate(circuit: Circuit, gateset: Any, coupling: Any) -> Circuit:
    """The circuit that `optimize` starts from: in these gates, and with no pass run."""
    cost = Cost(Basis(hardware_for(circuit, gateset, coupling)), "count")
    source = Source(circuit, cost, DEFAULT_ERROR)
    return source.best_output([source.translated(math.inf)]).circuit


def _hardware_from(circuit: Circuit, gateset: Any, coupling: Any, hardware: Any) -> Hardware:
    if hardware is None:
        return hardware_for(circuit, gateset, coupling)
    if gateset is not None or coupling is not None:
        raise InvalidValueError("hardware has its own gateset and coupling; give it or them")
    return fitted_to(as_hardware(hardware), circuit)


def as_circuit(circuit: Any, taker: str) -> Circuit:
    if not isinstance(circuit, Circuit):
        refuse_qiskit(circuit, "the circuit")
        raise InvalidTypeError(
            f"{taker} takes a Circuit, not {show(circuit)}; see tnvm.qasm.load for a file, and "
            "tnvm.synthesize for a matrix"
        )
    return circuit


def as_objective(objective: Any, hardware: Hardware) -> Any:
    if objective is None:
        return "error" if hardware.errors else "count"
    if as_choice(objective, "objective", OBJECTIVES) == "error" and not hardware.errors:
        raise InvalidValueError("objective='error' needs hardware=Hardware(..., errors=...)")
    return objective
