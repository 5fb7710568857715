"""`Simulator`: a state vector that gates, circuits and measurements act on."""

import math
import threading
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tnvm.circuit.circuit import Circuit, require_circuit, split_final_measurements
from tnvm.circuit.contents import derived, graph_of
from tnvm.circuit.evaluation import trajectory
from tnvm.circuit.evaluation.states import points_for
from tnvm.circuit.gates.gate import Gate
from tnvm.compiler.graph import Graph
from tnvm.compiler.observables import Hermitian
from tnvm.compiler.staging import TILE
from tnvm.devices.cpu import CpuState
from tnvm.devices.registry import Device, find_device, new_state
from tnvm.devices.state import State
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.observables.observable import ObservableLike, as_terms
from tnvm.sim import sampling
from tnvm.sim.shots import Outcome, Shots
from tnvm.support.checks import (
    Array,
    Integers,
    Seed,
    as_array,
    as_generator,
    as_int,
    as_items,
    as_parameters,
    as_precision,
    as_radices,
    as_threads,
    as_wires,
    show,
)
from tnvm.support.isometry import ROUNDED
from tnvm.support.recent import footprint, remembered

_PRINTED = 16  # amplitudes
_PRINT_SCAN = 1 << 22  # the largest state that printing will copy
_BYTES_PER_PLAN = 1 << 14
Digits = tuple[int, ...]


class Simulator:
    """A state on wires of any radices. It starts as |0...0>; wire 0 is the most significant digit.

    Args:
        radices: a number of qubits, or the number of levels of each wire.
        device: "cpu", "opencl", or one of `tnvm.devices()`. There is no fall-back.
        seed: fixes the whole sequence of measurements and samples.
        threads: for a large state on the CPU; None is every core.

    >>> from tnvm import Simulator, gates
    >>> sim = Simulator(2, seed=0)
    >>> sim.apply(gates.H, 0)
    >>> sim.apply(gates.X, 1, controls=0)
    >>> print(sim)
    |00>  +0.7071+0.0000i  50.00%
    |11>  +0.7071+0.0000i  50.00%
    """

    def __init__(
        self,
        radices: Integers,
        device: str | Device = "cpu",
        seed: Seed = None,
        dtype: DTypeLike = np.complex128,
        *,
        threads: int | None = None,
    ) -> None:
        self._generator = as_generator(seed)
        self._settings = device, as_radices(radices), as_precision(dtype), as_threads(threads)
        self._start()

    def _start(self) -> None:
        self._held, self._lock = new_state(*self._settings), threading.RLock()
        self._unfinished: Shots | None = None

    def __getstate__(self) -> tuple[Any, ...]:
        return self._settings, self._generator, self.state()

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        self._settings, self._generator, amplitudes = saved
        self._start()
        self._state.reset(amplitudes)

    @property
    def radices(self) -> tuple[int, ...]:
        return self._held.radices

    @property
    def device(self) -> Device:
        return find_device(self._settings[0], self.dtype)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._held.dtype

    def reset(self, state: ArrayLike | None = None) -> None:
        """Start again in |0...0>, or in `state`: a flat unit vector."""
        if state is not None:
            state = as_array(state, "the state")
            if state.shape != (self._held.size,):
                raise InvalidValueError(
                    f"the state must have shape ({self._held.size},), not {state.shape}"
                )
            norm = math.sqrt(abs(np.vdot(state, state)))
            if not abs(norm - 1) <= ROUNDED:
                raise InvalidValueError(
                    f"the state must have norm 1, not {norm:.6g}; divide it by that"
                )
            state = state if abs(norm - 1) < 1e-14 else state / norm
        with self._lock:
            self._unfinished = None
            self._held.reset(state)

    def apply(
        self,
        gate: Gate,
        wires: Integers,
        params: ArrayLike = (),
        controls: Integers = (),
        levels: int | Iterable[Integers] | None = None,
    ) -> None:
        """Apply a gate where the `controls` are on their highest levels, or else on `levels`."""
        if not isinstance(gate, Gate):
            raise InvalidTypeError(
                f"apply takes a Gate, not {show(gate)}; use run for circuits and channels"
            )
        x = as_parameters(as_items(params), gate.num_params, what=f"params for {gate.name}")
        controls = as_items(controls)
        everything = as_wires(controls + as_items(wires), len(self.radices))
        if levels is not None:
            control_radices = [self.radices[wire] for wire in everything[: len(controls)]]
            if not controls:
                raise InvalidValueError("levels are those of controls, and no controls were given")
            gate, controls = gate.controlled(control_radices, levels), ()
        graph = _placed(gate, self.radices, everything, len(controls)).graph
        with self._lock:
            self._state.evolve(graph, x)

    def run(self, circuit: Circuit, x: ArrayLike = ()) -> Digits:
        """Run a circuit on the current state, and return its dits.

        A discarded wire stays at the level it was measured in; an initialized one is reset.
        """
        x = self._parameters(circuit, x)
        with self._lock:
            return tuple(trajectory.follow(self._state, circuit, x, self._choose))

    def counts(self, circuit: Circuit, shots: int, x: ArrayLike = ()) -> Counter[Digits]:
        """How often a circuit's dits hold each value, in `shots` runs from |0...0>.

        Shots share the work that they have in common. The state is left as some branch made it,
        before its final measurements.
        """
        x, shots = self._parameters(circuit, x), _as_shots(shots)
        if not circuit.dits:
            raise InvalidValueError("this circuit has no dits to count; use run, and then sample")
        body, final = derived(circuit, "final", lambda: split_final_measurements(circuit))
        wires = tuple(dict.fromkeys(operation.wires[0] for operation in final))
        records = [(o.dit, wires.index(o.wires[0])) for o in final if o.dit is not None]
        found: Counter[Digits] = Counter()
        with self._lock:
            for dits, digits, count in self._shots(Shots(body, x, wires, shots, self._generator)):
                for dit, position in records:
                    dits[dit] = digits[position]
                found[tuple(dits)] += count
        return found

    def state(self) -> Array:
        """A copy of the amplitudes, of shape (D,)."""
        with self._lock:
            return self._state.read()

    def probabilities(self, wires: Integers | None = None) -> Array:
        """The flat distribution of `wires` (by default all), the first most significant."""
        with self._lock:
            return self._state.probabilities(self._wires(wires))

    def expectation(self, observable: ObservableLike) -> float:
        """The mean of an `Observable`, a Hermitian matrix, or Pauli terms such as `{"ZI": -1}`."""
        checked = Hermitian(
            self.radices, as_terms(observable, self.radices, range(len(self.radices)))
        )
        with self._lock:
            return self._state.expectation(checked)

    def measure(self, wires: Integers | None = None) -> Digits:
        """Measure `wires`, by default all, and collapse the state."""
        checked = self._wires(wires)
        with self._lock:
            (digits,) = sampling.sample(self._state, checked, 1, self._generator)
            self._state.collapse(checked, digits)
        return digits

    def sample(self, shots: int, wires: Integers | None = None) -> Counter[Digits]:
        """How often `wires` show each value in `shots` measurements. The state does not change."""
        with self._lock:
            return sampling.sample(
                self._state, self._wires(wires), _as_shots(shots), self._generator
            )

    def __repr__(self) -> str:
        return (
            f"<Simulator: radices {show(self.radices)}, {self.dtype}, device {self._settings[0]}>"
        )

    def __str__(self) -> str:
        """The largest amplitudes, with their probabilities."""
        if self._held.size > _PRINT_SCAN:
            return repr(self)
        state = self.state()
        weights = np.abs(state) ** 2
        visible = np.flatnonzero(weights > 1e-12)
        largest = np.sort(
            visible[np.argsort(-weights[visible].round(12), kind="stable")[:_PRINTED]]
        )
        joiner = "" if max(self.radices) <= 10 else ","
        lines = [
            f"|{joiner.join(map(str, np.unravel_index(index, self.radices)))}>  "
            f"{state[index].real:+z.4f}{state[index].imag:+z.4f}i  {weights[index]:6.2%}"
            for index in largest
        ]
        hidden = len(visible) - len(largest)
        return "\n".join(lines + [f"... and {hidden:,} more"] * (hidden > 0))

    @property
    def _state(self) -> State:
        """The current state. After shots from a density matrix, one branch is run to produce it."""
        with self._lock:
            if unfinished := self._unfinished:
                self._unfinished = None
                deque(unfinished.by_replay(self._held), 0)
            return self._held

    def _shots(self, shots: Shots) -> Iterable[Outcome]:
        if not shots.number:
            return ()
        self._unfinished = None
        if isinstance(self._held, CpuState) and (graph := shots.density_graph()):
            outcomes = shots.by_density(graph, self._held.threads)
            self._unfinished = shots.another()
            return outcomes
        return shots.by_branches(self._held)

    def _wires(self, wires: Any) -> tuple[int, ...]:
        count = len(self.radices)
        return tuple(range(count)) if wires is None else as_wires(wires, count)

    def _parameters(self, circuit: Any, x: Any) -> Array:
        if require_circuit(circuit, "the simulator").radices != self.radices:
            raise InvalidValueError(
                f"the circuit has radices {show(circuit.radices)}, "
                f"and the simulator {show(self.radices)}"
            )
        return points_for(circuit, x, batch=False)

    def _choose(self, weights: Array) -> int:
        return int(sampling.split_shots(weights, 1, self._generator)[0][0])


def _as_shots(shots: Any) -> int:
    return as_int(shots, "shots", 0, 1 << 62)


class _Placed(NamedTuple):
    graph: Graph
    nbytes: int  # with the plan that it will come to hold


@remembered
def _placed(
    gate: Gate, radices: tuple[int, ...], wires: tuple[int, ...], num_controls: int
) -> _Placed:
    """A gate on a simulator's wires, with free parameters so that new values compile nothing."""
    circuit = Circuit(radices)
    controls = [radices[wire] for wire in wires[:num_controls]]
    circuit.append(gate.controlled(controls) if controls else gate, wires)
    tile = 16 * min(math.prod(radices), TILE)
    return _Placed(graph_of(circuit), _BYTES_PER_PLAN + tile + 2 * footprint(gate))
