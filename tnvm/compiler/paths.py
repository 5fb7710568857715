"""The plan for a general network: the order in which its operands are contracted in pairs."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence

from tnvm.errors import InvalidValueError

STRATEGIES = ("auto", "direct", "greedy", "optimal")
_MAX_SEARCHED = 2000  # operands; beyond it a greedy search takes longer than it saves
_MAX_OPTIMAL, _EXHAUSTIVE = 12, 6
_MOST_TRIALS, _MOST_SEARCHED = 128, 6000  # perturbed searches; and their operands in all
_SEARCHING = 1000  # multiply-adds that a network must cost, for each operand so searched

# Operands are numbered from 0, and the result of each pair takes the next number.
Path = list[tuple[int, int]]


def plan_path(
    labels: Sequence[Sequence[int]], output: Sequence[int], extents: Sequence[int], strategy: str
) -> Path:
    count = len(labels)
    direct = [(count + k - 1 if k else 0, k + 1) for k in range(count - 1)]
    if count <= 2 or strategy == "direct" or (strategy == "auto" and count > _MAX_SEARCHED):
        return direct
    if strategy == "optimal" and count > _MAX_OPTIMAL:
        raise InvalidValueError(
            f"optimize='optimal' searches at most {_MAX_OPTIMAL} operands, and this network has "
            f"{count}; use 'auto' or 'greedy'"
        )
    if strategy != "auto":
        return _search(labels, output, extents, "dp" if strategy == "optimal" else "greedy")
    searched = _search(labels, output, extents, "dp" if count <= _EXHAUSTIVE else "greedy")
    costed = [(_cost(path, labels, output, extents), path) for path in (direct, searched)]
    (cost, best), rng = min(costed, key=lambda pair: pair[0]), random.Random(0)
    for trial in range(min(_MOST_TRIALS, _MOST_SEARCHED // count) * (count > _EXHAUSTIVE)):
        if (trial + 1) * count * _SEARCHING > cost:
            break
        path = _search(labels, output, extents, "greedy", cost_fn=_perturbed(rng))
        if (path_cost := _cost(path, labels, output, extents)) < cost:
            cost, best = path_cost, path
    return best


def _perturbed(rng: random.Random) -> Callable[..., float]:
    """A randomised greedy score. On a lattice, the plain one can cost 1,000 times the best."""
    weight, noise = rng.uniform(0, 2), rng.uniform(0.05, 1)

    def score(result: int, first: int, second: int, *_: object) -> float:
        gain = min(result, 1e300) - weight * min(first + second, 1e300)
        return math.asinh(gain) + rng.gauss(0, noise)

    return score


def _search(
    labels: Sequence[Sequence[int]],
    output: Sequence[int],
    extents: Sequence[int],
    method: str,
    **options: object,
) -> Path:
    from opt_einsum import get_symbol
    from opt_einsum.paths import get_path_fn

    found = get_path_fn(method)(
        [frozenset(map(get_symbol, term)) for term in labels],
        frozenset(map(get_symbol, output)),
        {get_symbol(label): extent for label, extent in enumerate(extents)},
        None,
        **options,
    )
    waiting, path = list(range(len(labels))), list[tuple[int, int]]()
    for positions in found:
        result, *others = [waiting.pop(position) for position in sorted(positions, reverse=True)]
        for other in others:
            path.append((other, result))
            result = len(labels) + len(path) - 1
        waiting.append(result)
    return path


def _cost(
    path: Path, labels: Sequence[Sequence[int]], output: Sequence[int], extents: Sequence[int]
) -> int:
    terms = [set(term) for term in labels]
    uses = Counter(label for term in (*terms, output) for label in term)
    total = 0
    for first, second in path:
        joined = terms[first] | terms[second]
        total += math.prod([extents[label] for label in joined])
        shared = terms[first] & terms[second]
        uses.subtract(shared)
        terms.append(joined - {label for label in shared if uses[label] == 1})
    return total
