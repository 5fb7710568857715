"""Turn a benchmark's rows into the tables and the plot of docs/performance.md."""

import itertools
import math
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def cell(value: object) -> str:
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def markdown(rows: list[dict]) -> str:
    """One table for each run of rows that have the same columns."""
    tables = []
    for columns, run in itertools.groupby(rows, tuple):
        lines = [columns, ["---"] * len(columns), *([cell(v) for v in row.values()] for row in run)]
        tables.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(tables)


def save(name: str, rows: list[dict]) -> None:
    page = DOCS / "performance.md"
    slot = re.compile(f"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, count = slot.subn(
        lambda found: f"{found[1]}{markdown(rows)}\n{found[2]}", page.read_text()
    )
    if count != 1:
        raise SystemExit(f"{page.name} needs one '<!-- {name} -->' slot")
    page.write_text(text)
    if name == "instantiation":
        plot(rows[:-1])


def plot(rows: list[dict]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes, names = figure.subplots(), [row["workload"] for row in rows]
    series = {
        "tnvm": [row["tnvm ms"] for row in rows],
        "OpenQudit, same target again": [
            row["tnvm ms"] * (row["x OpenQudit, same again"] or math.nan) for row in rows
        ],
        "OpenQudit, new target": [
            row["tnvm ms"] * (row["x OpenQudit, new target"] or math.nan) for row in rows
        ],
        "BQSKit": [row["BQSKit ms"] for row in rows],
    }
    for (label, times), marker in zip(series.items(), "os^D", strict=True):
        axes.plot(times, names, marker, label=label)
    axes.set(xscale="log", xlabel="milliseconds per solved problem, one thread (lower is better)")
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9)
    figure.savefig(DOCS / "instantiation.png", dpi=110)
