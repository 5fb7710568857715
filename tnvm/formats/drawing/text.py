"""A circuit as lines of text."""

from tnvm.circuit.contents import Contents
from tnvm.formats.drawing.layout import DrawingLayout, Figure, Mark, Shape, lay_out, text_width

_PAGE_WIDTH = 100
_SYMBOLS = {
    Shape.CONTROL: "●",
    Shape.FLIP: "⊕",
    Shape.SWAP: "×",
    Shape.RECORD: "╩",
    Shape.BARRIER: "░",
    Shape.OPEN: "⟦",
    Shape.CLOSE: "⟧",
}


def as_text(circuit: Contents) -> str:
    layout = lay_out(circuit)
    margin = max(text_width(row.label) for row in layout.rows)
    labels = []
    for row in layout.rows:
        labels += [" " * (margin - text_width(row.label)) + row.label + ": ", " " * (margin + 2)]
    pages = _fold(_strips(layout), _PAGE_WIDTH - margin - 3)
    drawn = []
    for page in pages:
        lines = ["".join(parts) for parts in zip(labels, *page, strict=True)]
        if page is not pages[-1]:
            lines[::2] = [line + "»" for line in lines[::2]]
        drawn.append("\n".join(line.rstrip() for line in lines[:-1]))
    return "\n\n".join([*drawn, "\n".join(layout.notes)]).rstrip()


def _strips(layout: DrawingLayout) -> list[list[str]]:
    """Each column as a stack of cells of one width, for the rows and the gaps between them."""
    strokes = [
        [("═" if row.classical else "─") if live else " " for live in layout.live_segments(index)]
        for index, row in enumerate(layout.rows)
    ]
    return [
        _strip(column, [(line[k], line[k + 1]) for line in strokes])
        for k, column in enumerate(layout.columns)
    ] or [[cell for line in strokes for cell in (line[0] * 3, "")]]


def _strip(column: list[Figure], strokes: list[tuple[str, str]]) -> list[str]:
    texts = {row: _text(mark) for figure in column for row, mark in figure.items()}
    joined = {row for figure in column for row in range(min(figure), max(figure))}
    width = max(map(text_width, texts.values())) + 2
    cells = []
    for row, (before, after) in enumerate(strokes):
        crossing = {"─": "┼", "═": "╪", " ": "│"}[before] if row in joined else ""
        cells.append(_centred(texts.get(row, crossing), width, before, after))
        cells.append(_centred("│" if row in joined else "", width, " ", " "))
    return cells


def _text(mark: Mark) -> str:
    if mark.shape is Shape.CONTROL and mark.text:
        return "○" if mark.text == "0" else f"({mark.text})"
    name = mark.text if mark.place is None else f"{mark.text}:{mark.place}"
    return _SYMBOLS.get(mark.shape, "") + name + (f"({mark.detail})" if mark.detail else "")


def _centred(text: str, width: int, before: str, after: str) -> str:
    room = width - text_width(text)
    return before * (room // 2) + text + after * (room - room // 2)


def _fold(strips: list[list[str]], room: int) -> list[list[list[str]]]:
    pages: list[list[list[str]]] = [[]]
    used = 0
    for strip in strips:
        width = text_width(strip[0])
        if used and used + width > room:
            pages.append([])
            used = 0
        pages[-1].append(strip)
        used += width
    return pages
