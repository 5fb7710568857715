"""The plan for a general network: the order in which its operands are contracted in pairs."""

import inspect
import math
import random
from collections.abc import Callable, Iterable
from typing import Any

from tnvm.compiler.graph import Contraction, Path
from tnvm.compiler.networks.trees import HOPELESS, annealed, cost_of, eliminated
from tnvm.errors import InvalidTypeError, InvalidValueError
from tnvm.support.checks import as_choice, as_int, as_items, show

STRATEGIES = ("auto", "direct", "greedy", "optimal")
_MAX_SEARCHED = 2000  # operands; beyond it a greedy search takes longer than it saves
_MAX_OPTIMAL, _EXHAUSTIVE = 12, 6
MOVE = 1000  # the multiply-adds that a network must cost, for each move of annealing
_REUSED_MOVE, _REUSED_MOVES = 10, 400_000
_FIRST_SWEEPS, _MOST_MOVES = 32, 4_000_000
_ONE_NETWORK = (
    "Most optimisers serve only one network; use a new one, or cotengra.ReusableHyperOptimizer"
)

Optimizer = Callable[..., Iterable[Iterable[int]]]  # as opt_einsum defines it
Optimize = str | bool | Optimizer | Iterable[Any]


def as_optimize(optimize: Any) -> str | Optimizer:
    """The name of a strategy, or a function that gives a path in opt_einsum's form."""
    if isinstance(optimize, bool):
        return "auto" if optimize else "direct"
    if isinstance(optimize, list | tuple):
        steps = [step for step in optimize if not (isinstance(step, str) and step == "einsum_path")]
        return lambda *_: steps
    if isinstance(optimize, type):
        raise InvalidTypeError(f"optimize needs an instance, as in {optimize.__name__}()")
    return optimize if callable(optimize) else as_choice(optimize, "optimize", STRATEGIES)


def plan_path(network: Contraction, strategy: str | Optimizer) -> Path:
    if network.path is not None:
        return network.path
    if not isinstance(strategy, str):
        return _search(network, strategy)
    count = len(network.labels)
    direct = tuple([(count + k - 1 if k else 0, k + 1) for k in range(count - 1)])
    if count <= 2 or strategy == "direct":
        return direct
    if strategy == "optimal" and count > _MAX_OPTIMAL:
        raise InvalidValueError(
            f"optimize='optimal' searches at most {_MAX_OPTIMAL} operands, and this network has "
            f"{count}; use 'auto' or 'greedy'"
        )
    if strategy != "auto":
        return _search(network, "dp" if strategy == "optimal" else "greedy")
    paths = [direct]
    if count <= _MAX_SEARCHED:
        paths.append(_search(network, "dp" if count <= _EXHAUSTIVE else "greedy"))
    best = min(paths, key=lambda path: cost_of(network, path))
    return best if count <= _EXHAUSTIVE else improved(network, best, is_reused=True)


def improved(
    network: Contraction, best: Path, most_moves: float = math.inf, is_reused: bool = False
) -> Path:
    """Anneal in ever longer runs, for about as long as the best path would take to contract.

    A network that `is_reused` gets as long as a few hundred contractions, up to about 0.3 s.
    """
    cost, rng, sweeps, moves = cost_of(network, best), random.Random(0), _FIRST_SWEEPS, 0
    while True:
        affordable = max(cost // MOVE, min(cost // _REUSED_MOVE, _REUSED_MOVES) * is_reused)
        if (moves := moves + sweeps * len(best)) > min(affordable, most_moves, _MOST_MOVES):
            return best
        start = min(best, eliminated(network, rng), key=lambda path: cost_of(network, path))
        if cost_of(network, start) > HOPELESS:
            return start
        path = annealed(network, start, sweeps, rng)
        cost, best = min([(cost_of(network, p), p) for p in (start, path)])
        sweeps *= 2


def _search(network: Contraction, method: str | Optimizer) -> Path:
    from opt_einsum import get_symbol
    from opt_einsum.paths import get_path_fn

    optimizer = get_path_fn(method) if isinstance(method, str) else method
    arguments = (
        [frozenset(map(get_symbol, term)) for term in network.labels],
        frozenset(map(get_symbol, network.output)),
        {get_symbol(label): extent for label, extent in enumerate(network.extents)},
        None,  # the memory limit, which some of cotengra's do not take
    )
    try:
        kinds = [parameter.kind for parameter in inspect.signature(optimizer).parameters.values()]
        found = optimizer(
            *arguments[: 3 + (kinds[3:4] == [inspect.Parameter.POSITIONAL_OR_KEYWORD])]
        )
    except (TypeError, ValueError) as error:
        raise InvalidValueError(f"the path optimiser failed: {error}. {_ONE_NETWORK}") from error
    count = len(network.labels)
    waiting, path = list(range(count)), list[tuple[int, int]]()
    for step in as_items(found):
        positions = [as_int(k, "a position in a path", 0, len(waiting) - 1) for k in as_items(step)]
        if not 0 < len(set(positions)) == len(positions):
            raise InvalidValueError(
                f"a step of a path names distinct operands, unlike {show(step)}"
            )
        result, *others = [waiting.pop(position) for position in sorted(positions, reverse=True)]
        for other in others:
            path.append((other, result))
            result = count + len(path) - 1
        waiting.append(result)
    if len(waiting) > 1:
        raise InvalidValueError(
            f"this path leaves {len(waiting)} of the network's {count} operands apart; as in "
            "opt_einsum, each step takes some positions out of the list and appends their "
            "product. " + _ONE_NETWORK
        )
    return tuple(path)
