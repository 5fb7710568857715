"""Contraction trees for costly networks: found by variable elimination, and then annealed.

The annealing is that of Kalachev, Panteleev and Yung, arXiv:2108.05665.
"""

import functools
import heapq
import math
import operator
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tnvm.compiler.graph import Contraction, Path

MOVE_COST = 8  # of writing and permuting one entry, in multiply-adds
MAX_COST = 10**15  # of a contraction in slices: days on one core
HOPELESS = MAX_COST * 10**6  # no annealing would bring it within that
_COLDEST, _HOTTEST = 0.02, 0.35  # in the logarithm of the cost of two nodes
_WIDEST = 900  # doublings of a size that a float can hold


def steps_of(network: Contraction, path: Path) -> Iterator[tuple[set[int], set[int]]]:
    """For each pair: all of their labels, and those of their product."""
    terms = [set(term) for term in network.labels]
    uses = Counter(label for term in (*terms, network.output) for label in term)
    terms = [{label for label in term if uses[label] > 1} for term in terms]
    for first, second in path:
        joined, shared = terms[first] | terms[second], terms[first] & terms[second]
        uses.subtract(shared)
        terms.append(joined - {label for label in shared if uses[label] == 1})
        yield joined, terms[-1]


def size_of(network: Contraction, labels: set[int]) -> int:
    return math.prod([network.extents[label] for label in labels])


def cost_of(network: Contraction, path: Path) -> int:
    """In multiply-adds, with a charge for each entry written. Counting ends past `HOPELESS`."""
    total = 0
    for every, kept in steps_of(network, path):
        total += size_of(network, every) + MOVE_COST * size_of(network, kept)
        if total > HOPELESS:
            break
    return total


def eliminated(network: Contraction, rng: random.Random) -> Path:
    """Sum one index at a time: always the one that leaves the smallest tensor."""
    bits, terms = [math.log2(extent) for extent in network.extents], [*map(set, network.labels)]
    holders, path = defaultdict[int, set[int]](set), list[tuple[int, int]]()
    for number, term in enumerate(terms):
        for label in term:
            holders[label].add(number)
    left, output, scores = set(range(len(terms))), set(network.output), dict[int, float]()
    waiting: list[tuple[float, int]] = []

    def rate(label: int) -> None:
        if label not in output and len(holders[label]) > 1:
            around = set().union(*[terms[number] for number in holders[label]])
            kept = [k for k in around if k in output or not holders[k] <= holders[label]]
            scores[label] = sum([bits[k] for k in kept]) + rng.random()
            heapq.heappush(waiting, (scores[label], label))

    def join(numbers: set[int]) -> None:
        first, *others = sorted(numbers, key=lambda number: (len(terms[number]), number))
        for second in others:
            path.append((first, second))
            joined, pair, first = terms[first] | terms[second], {first, second}, len(terms)
            for label in joined:
                holders[label] -= pair
            terms.append({label for label in joined if holders[label] or label in output})
            for label in terms[first]:
                holders[label].add(first)
            left.difference_update(pair)
            left.add(first)

    for label in [*holders]:
        rate(label)
    while waiting:
        score, label = heapq.heappop(waiting)
        if score > math.log2(HOPELESS):
            break
        if score == scores[label] and len(holders[label]) > 1:
            join(holders[label])
            for neighbour in terms[-1]:
                rate(neighbour)
    join(left)
    return tuple(path)


def annealed(network: Contraction, path: Path, sweeps: int, rng: random.Random) -> Path:
    """Each move turns (A B) C into (A C) B, and is accepted by the Metropolis rule."""
    legs, sizes = _masks(network, path)
    count, chance = len(network.labels), rng.random
    children = [[0, 0]] * count + [[*pair] for pair in path]
    for sweep in range(sweeps):
        heat = _HOTTEST * (_COLDEST / _HOTTEST) ** (sweep / sweeps)
        for top in range(count, len(children)):
            pair, luck = children[top], chance()
            side = luck < 0.5
            side = side if pair[side] >= count else not side
            middle, other = pair[side], pair[not side]
            if middle < count:
                continue
            inner, turn = children[middle], luck % 0.5 < 0.25
            a, b, c, old = legs[inner[not turn]], legs[inner[turn]], legs[other], legs[middle]
            new = (a | c) & (b | legs[top])
            before = sizes[(a | b).bit_count()] + sizes[(old | c).bit_count()]
            after = sizes[(a | c).bit_count()] + sizes[(new | b).bit_count()]
            before += MOVE_COST * sizes[old.bit_count()]
            after += MOVE_COST * sizes[new.bit_count()]
            if after * chance() ** heat <= before:
                inner[turn], pair[not side], legs[middle] = other, inner[turn], new
    return _as_path(children, count, legs)


def _masks(network: Contraction, path: Path) -> tuple[list[int], list[float]]:
    """The labels of each node as bits, with more for a longer index; and a size for each count."""
    unit = math.log2(min([extent for extent in network.extents if extent > 1], default=2))
    masks, used = [], 0
    for extent in network.extents:
        width = round(math.log2(extent) / unit)
        masks.append((1 << width) - 1 << used)
        used += width
    nodes = [*network.labels, *[kept for _, kept in steps_of(network, path)]]
    legs = [functools.reduce(operator.or_, [masks[k] for k in node], 0) for node in nodes]
    return legs, [2.0 ** min(unit * bits, _WIDEST) for bits in range(used + 1)]


def _as_path(children: Sequence[Sequence[int]], count: int, legs: Sequence[int]) -> Path:
    """Depth first, and the larger child first, so that few large tensors wait."""
    order, waiting = list[int](), [len(children) - 1]
    while waiting:
        if (node := waiting.pop()) >= count:
            order.append(node)
            waiting += sorted(children[node], key=lambda child: -legs[child].bit_count())
    numbers = {node: number for number, node in enumerate(reversed(order), count)}
    pairs = (children[node] for node in reversed(order))
    return tuple([(numbers.get(a, a), numbers.get(b, b)) for a, b in pairs])
