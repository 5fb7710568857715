"""Slicing: a network as a sum of smaller ones, in each of which some indices are fixed.

One program serves every slice. It takes further parameters, a one-hot vector for each such index.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from tnvm.compiler.graph import Contraction, Entries, Graph
from tnvm.compiler.networks.paths import improved
from tnvm.compiler.networks.trees import size_of, steps_of

_MOVES = 150_000  # of annealing, after each index


def slicings(network: Contraction, may_reorder: bool) -> Iterator[tuple[list[int], Contraction]]:
    """Ever more indices to fix, each time with the network of one slice, for its sizes and path."""
    labels = list[int]()
    while True:
        assert network.path is not None
        yield labels, network
        steps = [*steps_of(network, network.path)]
        shares = Counter[int]()  # the work that involves each index
        for every, _ in steps:
            shares.update(dict.fromkeys(every, size_of(network, every)))
        inner = [kept.difference(network.output, labels) for _, kept in steps]
        sized = [
            (size_of(network, kept), free) for (_, kept), free in zip(steps, inner, strict=True)
        ]
        _, largest = max(
            [pair for pair in sized if pair[1]], key=lambda pair: pair[0], default=(0, ())
        )
        if not largest:
            return
        labels = [*labels, max(sorted(largest), key=shares.__getitem__)]
        extents = [1 if k == labels[-1] else n for k, n in enumerate(network.extents)]
        network = network._replace(extents=tuple(extents))
        if may_reorder and network.path:
            network = network._replace(path=improved(network, network.path, _MOVES))


def tensor_sizes(network: Contraction) -> list[int]:
    """The entries of each product along the path."""
    return [1, *[size_of(network, kept) for _, kept in steps_of(network, network.path or ())]]


def one_slice(graph: Graph, network: Contraction, labels: Sequence[int]) -> Graph:
    """The graph with these indices fixed by its last parameters. `network` has the path."""
    whole = graph.body
    assert isinstance(whole, Contraction) and network.path is not None
    selectors, count = dict[int, Entries](), graph.num_params
    for label in labels:
        selectors[label] = Entries(count, whole.extents[label], False)
        count += whole.extents[label]
    operands, terms, extents = [*whole.operands], [*whole.labels], [*whole.extents]
    hosts = []  # the operand that each further one closes an index of
    for number, term in enumerate(whole.labels):
        for label in selectors.keys() & term:
            terms[number] = tuple([len(extents) if k == label else k for k in terms[number]])
            operands.append(selectors[label])
            terms.append((len(extents),))
            extents.append(whole.extents[label])
            hosts.append(number)
    first, nodes, path = len(whole.operands), [*range(len(whole.operands))], list[tuple[int, int]]()
    for selector, host in enumerate(hosts, first):
        path.append((selector, nodes[host]))
        nodes[host] = len(operands) + len(path) - 1
    for left, right in network.path:
        path.append((nodes[left], nodes[right]))
        nodes.append(len(operands) + len(path) - 1)
    parts = tuple(operands), tuple(terms), whole.output, tuple(extents), tuple(path)
    body = Contraction(*parts, count - graph.num_params)
    return Graph(body, graph.shape, count)
