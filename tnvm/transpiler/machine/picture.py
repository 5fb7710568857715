"""A picture of a machine's coupling graph, with the wires and edges that a circuit uses."""

import itertools
from collections import Counter
from typing import Any

import numpy as np

from tnvm.circuit.circuit import Circuit
from tnvm.circuit.coupling import Edge
from tnvm.circuit.gates.gate import Gate
from tnvm.fit.plot import as_axes
from tnvm.support.checks import Array
from tnvm.transpiler.machine.hardware import Hardware

_ITERATIONS = 100


def plot_layout(hardware: Hardware, circuit: Circuit, layout: Edge, ax: Any) -> Any:
    """A chosen wire has the number of the input's wire that starts on it, and any other its own."""
    ax, size = as_axes(ax), len(hardware.radices)
    pairs = itertools.combinations(range(size), 2) if hardware.edges is None else hardware.edges
    edges = sorted({tuple(sorted(pair)) for pair in pairs})
    uses = Counter(tuple(sorted(o.wires)) for o in circuit if isinstance(o.gate, Gate))
    points, scale = _positions(size, edges), min(1.0, 6 / size**0.5)
    most = max([uses[edge] for edge in edges], default=0)
    for edge in edges:
        color, width = ("C0", 2 + 6 * scale * uses[edge] / most) if uses[edge] else ("0.85", 1.5)
        ax.plot(*points[[*edge]].T, color=color, linewidth=width, zorder=1)
    used = {wire for operation in circuit for wire in operation.wires}
    colors = [
        "C0" if k in layout else "lightsteelblue" if k in used else "0.92" for k in range(size)
    ]
    ax.scatter(*points.T, s=500 * scale**2, c=colors, zorder=2)
    for wire, point in enumerate(points):
        text, color = (layout.index(wire), "white") if wire in layout else (wire, "0.45")
        ax.text(*point, text, color=color, size=11 * scale, ha="center", va="center_baseline")
    title = "Blue: where the input's wires start. The width of an edge shows its gates."
    ax.set(aspect="equal", xticks=[], yticks=[], frame_on=False)
    ax.set_title(title, fontsize=9)
    return ax


def _positions(size: int, edges: list[Edge]) -> Array:
    """By stress majorisation (Gansner, Koren and North), starting from classical scaling."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import shortest_path

    graph = csr_array((np.ones(len(edges)), np.reshape(edges, (-1, 2)).T.astype(int)), (size, size))
    lengths = shortest_path(graph, directed=False)
    lengths[np.isinf(lengths)] = lengths[np.isfinite(lengths)].max() + 1
    centring = np.eye(size) - 1 / size
    values, vectors = np.linalg.eigh(centring @ lengths**2 @ centring / -2)
    points = np.random.default_rng(0).normal(0, 1e-2, (size, 2))
    points[:, : min(size, 2)] += (vectors * np.sqrt(np.abs(values)))[:, :-3:-1]
    weights = (1 - np.eye(size)) / np.maximum(lengths, 1) ** 2
    inverse = np.linalg.pinv(np.diag(weights.sum(1)) - weights, hermitian=True)
    for _ in range(_ITERATIONS):
        pulls = weights * lengths / (np.linalg.norm(points[:, None] - points, axis=2) + 1e-9)
        points = inverse @ ((np.diag(pulls.sum(1)) - pulls) @ points)
    return np.asarray(points)
