"""Put the plug-in into every pass of a BQSKit workflow that instantiates."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bqskit.compiler import BasePass, Workflow
from bqskit.ir.opt import cost

from tnvm.errors import InvalidTypeError
from tnvm.interop.bqskit.instantiater import Instantiater, violations
from tnvm.support.checks import as_items, show

_OUR_COSTS = (cost.HilbertSchmidtCostGenerator, cost.HilbertSchmidtResidualsGenerator)


def accelerate(
    workflow: BasePass | Iterable[BasePass], instantiater: Instantiater | None = None
) -> Workflow:
    """A copy of a pass, a list of passes or a `Workflow`, as a `Workflow` that fits with tnvm.

    A circuit that tnvm cannot fit still goes to the pass's own method. A pass that minimises a
    cost of its own, not the Hilbert-Schmidt distance, is left as it is.

    >>> from bqskit.passes import QSearchSynthesisPass
    >>> accelerate(QSearchSynthesisPass())[0].instantiate_options["method"].get_method_name()
    'tnvm'
    """
    passes = workflow if isinstance(workflow, Workflow) else as_items(workflow)
    if not passes or not all(isinstance(step, BasePass) for step in passes):
        raise InvalidTypeError(
            f"accelerate takes a BQSKit pass, a list of them or a Workflow, not {show(workflow)}"
        )
    if not isinstance(instantiater, Instantiater | None):
        raise InvalidTypeError(f"instantiater must be tnvm's, or None, not {show(instantiater)}")
    accelerated = Workflow(copy.deepcopy(passes))
    for step in _passes_in(accelerated, set()):
        options = getattr(step, "instantiate_options", None)
        if isinstance(options, Mapping) and _has_our_cost(options):
            if isinstance(method := options.get("method"), _WithFallback):
                options = method.options
            strict = min(1e-12, getattr(step, "success_threshold", 1) / 100)
            method = _WithFallback(instantiater or Instantiater(strict), options)
            step.instantiate_options = {**options, "method": method}
    return accelerated


def _has_our_cost(options: Mapping[str, Any]) -> bool:
    owner = vars(options["method"]) if hasattr(options.get("method"), "cost_fn_gen") else options
    return "cost_fn_gen" not in owner or type(owner["cost_fn_gen"]) in _OUR_COSTS


def _passes_in(holder: Any, seen: set[int]) -> Iterator[Any]:
    """Every pass within. Passes keep others in attributes, under names of their own."""
    if id(holder) in seen:
        return
    if isinstance(holder, BasePass):
        yield holder
        members = list(vars(holder).values())
    elif isinstance(holder, list | tuple | dict):
        members = list(holder.values() if isinstance(holder, dict) else holder)
    else:
        return
    seen.add(id(holder))
    for member in members:
        yield from _passes_in(member, seen)


class _WithFallback(Instantiater):
    """The plug-in where it is capable, and elsewhere what a pass's `options` asked for."""

    def __init__(self, settings: Instantiater, options: Mapping[str, Any]) -> None:
        super().__init__(settings.tol, settings.starts, settings.warm_start, settings.seed)
        self.options = dict(options)

    @staticmethod
    def is_capable(circuit: Any) -> bool:
        return True

    def multi_start_instantiate_inplace(self, circuit: Any, target: Any, num_starts: int) -> None:
        if violations(circuit):
            circuit.instantiate(target, **self.options | {"multistarts": num_starts})
        else:
            super().multi_start_instantiate_inplace(circuit, target, num_starts)
