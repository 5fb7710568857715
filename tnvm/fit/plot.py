"""A picture of how each start of a fit converged."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnvm.errors import InvalidTypeError
from tnvm.support.checks import Array, show
from tnvm.support.extras import require

_LEAST_COST = 1e-32  # a cost of exactly 0 has no place on a logarithmic axis


def as_axes(ax: Any) -> Any:
    """The given Matplotlib axes, or new ones for None."""
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise InvalidTypeError(f"ax must be a Matplotlib Axes or None, not {show(ax)}")
    return ax


def plot_history(history: Sequence[Array], ax: Any = None) -> Any:
    """Draw the cost at each iteration of each start, the best on top. Returns the Axes."""
    ax = as_axes(ax)
    curves = {
        start: np.maximum(costs, _LEAST_COST) for start, costs in enumerate(history) if len(costs)
    }
    ax.set(yscale="log", xlabel="iteration", ylabel="cost")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.grid(alpha=0.25)
    if not curves:
        return ax
    best = min(curves, key=lambda start: curves[start][-1])
    winner = curves.pop(best)
    style = {"marker": "o", "markevery": [-1]}
    others = [
        ax.plot(costs, color="0.55", alpha=0.6, linewidth=1, markersize=3, **style)[0]
        for costs in curves.values()
    ]
    label = f"best: start {best + 1}, cost {history[best][-1]:.2g}"
    ax.plot(winner, color="C0", linewidth=2, label=label, **style)
    if others:
        others[0].set_label(f"{len(others)} other start{'s' * (len(others) > 1)}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax
