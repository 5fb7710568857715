"""The plug-in: BQSKit's `Instantiater` interface, over `tnvm.instantiate`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from bqskit import ir
from bqskit.ir.opt.instantiater import Instantiater as BqskitInstantiater
from bqskit.qis import StateSystem, StateVector, UnitaryMatrix
from numpy.typing import ArrayLike

from tnvm.circuit.circuit import Circuit
from tnvm.errors import InvalidValueError
from tnvm.fit.instantiate import instantiate
from tnvm.fit.targets import StateMap
from tnvm.interop.bqskit.conversions import convert_gate, convert_template
from tnvm.support.checks import Array, as_float, as_int, as_parameters

_Target: TypeAlias = UnitaryMatrix | StateVector | StateSystem | ArrayLike


class Instantiater(BqskitInstantiater):
    """Pass an instance as `method=` to `Circuit.instantiate`, or in a pass's `instantiate_options`.

    Args:
        tol: the cost at which a fit stops. BQSKit's passes accept one below 1e-8.
        starts: how many random starts a fit may take, if `multistarts` allows fewer. A search
            that misses a fit goes on to longer circuits, which costs more than these do.
        warm_start: first try the parameters that the circuit holds, unless they are all zero.
        seed: by default the starts follow BQSKit's `seed=`. An integer gives every fit the same.

    >>> from bqskit.ir import Circuit, gates
    >>> circuit, target = Circuit(1), gates.HGate().get_unitary()
    >>> _ = circuit.append_gate(gates.U3Gate(), 0)
    >>> _ = circuit.instantiate(target, method=Instantiater(), multistarts=4)
    >>> bool(circuit.get_unitary().get_distance_from(target) < 1e-5)
    True
    """

    # It is pickled for every candidate circuit, so it holds configuration only.
    def __init__(
        self, tol: float = 1e-12, starts: int = 4, warm_start: bool = True, seed: int | None = None
    ) -> None:
        self.tol, self.starts = as_float(tol, "tol", 0), as_int(starts, "starts", 1)
        self.warm_start = bool(warm_start)
        self.seed = None if seed is None else as_int(seed, "seed", 0)

    def instantiate(self, circuit: ir.Circuit, target: _Target, x0: ArrayLike) -> Array:
        """The parameters that one descent from `x0` reaches. The circuit is not changed."""
        x0 = as_parameters(x0, circuit.num_params, what="x0")
        return self._fit(circuit.radixes, list(circuit), target, x0, 1)

    def multi_start_instantiate_inplace(
        self, circuit: ir.Circuit, target: _Target, num_starts: int
    ) -> None:
        """Give the circuit the best parameters found. The starts end at the first success."""
        starts = max(as_int(num_starts, "multistarts", 1), self.starts)
        # BQSKit's iterator and set_params take several times as long as a small fit, so this
        # reads its grid, which has an operation in the cell of each of its wires.
        operations = [
            op
            for cycle in circuit._circuit
            for wire, op in enumerate(cycle)
            if op is not None and op._location._location[0] == wire
        ]
        held = [value for op in operations for value in op._params] if self.warm_start else []
        x0 = np.array(held, float) if any(held) else None
        fitted = self._fit(circuit.radixes, operations, target, x0, starts + any(held)).tolist()
        start = 0
        for op in operations:
            op._params, start = fitted[start : start + len(op._params)], start + len(op._params)

    async def multi_start_instantiate_async(
        self, circuit: ir.Circuit, target: _Target, num_starts: int
    ) -> Any:
        """Fit in this process: sending a start to a worker would take longer than running it."""
        self.multi_start_instantiate_inplace(circuit, target, num_starts)
        return circuit

    def _fit(
        self, radices: Sequence[int], operations: list[Any], target: _Target, x0: Any, starts: int
    ) -> Array:
        template, encode, decode = convert_template(radices, operations)
        assert isinstance(template, Circuit)
        # BQSKit hands its seed to instantiaters through NumPy's global generator.
        seed = int(np.random.random() * 2**53) if self.seed is None else self.seed
        x0 = None if x0 is None else encode(x0)
        result = instantiate(template, _as_target(target), starts, seed, self.tol, x0)
        return decode(result.params)

    @staticmethod
    def is_capable(circuit: ir.Circuit) -> bool:
        return not violations(circuit)

    @staticmethod
    def get_violation_report(circuit: ir.Circuit) -> str:
        if not (found := violations(circuit)):
            raise InvalidValueError("tnvm can instantiate this circuit, so there is no report")
        return f"tnvm cannot instantiate this circuit: {'; '.join(found)}."

    @staticmethod
    def get_method_name() -> str:
        return "tnvm"

    def __repr__(self) -> str:
        return f"Instantiater({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def violations(circuit: Any) -> list[str]:
    """The reason for each gate of the circuit that tnvm cannot fit."""
    found = []
    for gate in circuit._gate_info:
        try:
            convert_gate(gate, False)
        except InvalidValueError as error:
            found.append(str(error))
    return found


def _as_target(target: Any) -> Any:
    if isinstance(target, UnitaryMatrix | StateVector):
        return target.numpy
    if isinstance(target, Mapping):
        system = StateSystem(target)
        return StateMap(np.column_stack(list(system)), np.column_stack(list(system.values())))
    return target
