"""Turn a benchmark's rows into the tables of docs/performance.md."""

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
    """One table for each run of rows that have the same columns. `_` hides a column."""
    tables, rows = [], [{k: v for k, v in row.items() if k[:1] != "_"} for row in rows]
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
