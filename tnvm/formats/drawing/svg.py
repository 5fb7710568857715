"""A circuit as an SVG picture, for notebooks."""

import html
import itertools
from collections.abc import Iterator

from tnvm.circuit.contents import Contents
from tnvm.formats.drawing.layout import DrawingLayout, Mark, Shape, lay_out, text_width

# In pixels. A monospaced letter is about 0.6 of its font's size wide.
_PAGE_WIDTH, _PITCH, _GAP, _BOX_HEIGHT = 960, 44, 12, 32
_FONT, _SMALL_FONT, _LETTER, _NUMBER = 13, 10, 0.62, 12
_INK, _FAINT = "#1f2933", "#6b7785"
_FILLS = {Shape.GATE: "#dbeafe"} | dict.fromkeys((Shape.CHANNEL, Shape.START, Shape.END), "#fde9c8")
_FILLS |= {Shape.DELAY: "#eceff3"}


def as_svg(circuit: Contents) -> str:
    layout = lay_out(circuit)
    margin = 2 * _GAP + max(_extent(row.label, _FONT) for row in layout.rows)
    widths = [
        _GAP + max(_width(mark) for figure in column for mark in figure.values())
        for column in layout.columns
    ]
    parts: list[str] = []
    width, height = 2 * _GAP + max((_extent(n, _FONT) for n in layout.notes), default=0), 0
    for page in _fold(widths, _PAGE_WIDTH - margin):
        edges = list(itertools.accumulate([widths[k] for k in page], initial=margin + _GAP // 2))
        parts += _page(layout, page, edges, height)
        width = max(width, edges[-1] + 2 * _GAP)
        height += len(layout.rows) * _PITCH + 2 * _GAP
    for note in layout.notes:
        parts.append(_text(note, _GAP, height - _GAP // 2, _FONT, _FAINT, "start"))
        height += _FONT + _GAP // 2
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="monospace" role="img">\n'
        f'<rect width="{width}" height="{height}" rx="6" fill="white"/>\n'  # for dark themes
        + "\n".join(parts)
        + "\n</svg>"
    )


def _fold(widths: list[int], room: int) -> list[range]:
    starts, used = [0], 0
    for column, width in enumerate(widths):
        if used and used + width > room:
            starts.append(column)
            used = 0
        used += width
    return [range(*ends) for ends in itertools.pairwise([*starts, len(widths)])]


def _page(layout: DrawingLayout, page: range, edges: list[int], top: int) -> Iterator[str]:
    """The SVG of the columns between `edges`: first the wires, then the figures over them."""
    centres = [(left + right) // 2 for left, right in itertools.pairwise(edges)]
    stops = [edges[0] - _GAP // 2, *centres, edges[-1] + _GAP]
    heights = [top + _GAP // 2 + _PITCH // 2 + _PITCH * row for row in range(len(layout.rows))]
    for index, (row, y) in enumerate(zip(layout.rows, heights, strict=True)):
        yield _text(row.label, stops[0] - _GAP // 2, y, _FONT, _INK, "end")
        live = itertools.compress(
            itertools.pairwise(stops), layout.live_segments(index)[page.start :]
        )
        for (left, right), shift in itertools.product(live, (-2, 2) if row.classical else (0,)):
            yield _line(left, y + shift, right, y + shift, _FAINT)
    for column, x in zip(page, centres, strict=True):
        for figure in layout.columns[column]:
            if len(figure) > 1:
                yield _line(x, heights[min(figure)], x, heights[max(figure)], _INK)
            yield from _figure({heights[row]: mark for row, mark in figure.items()}, x)


def _figure(marks: dict[int, Mark], x: int) -> Iterator[str]:
    """The SVG of one operation, from its marks by height. A gate is one box with numbered wires."""
    boxed = {y: mark for y, mark in marks.items() if mark.shape in _FILLS}
    others = {y: mark for y, mark in marks.items() if y not in boxed}
    # A control between the gate's wires must stay in sight, so there each wire has a box.
    is_split = len(boxed) > 1 and any(min(boxed) < y < max(boxed) for y in others)
    for group in [{y: mark} for y, mark in boxed.items()] if is_split else [boxed] * bool(boxed):
        yield from _gate_box(group, x)
    yield from (_mark(mark, x, y) for y, mark in others.items())


def _gate_box(marks: dict[int, Mark], x: int) -> Iterator[str]:
    top, bottom, first = min(marks), max(marks), next(iter(marks.values()))
    y, width = (top + bottom) // 2, _width(first)
    yield _box(x, y, width, _BOX_HEIGHT + bottom - top, 4, _FILLS[first.shape])
    centre = x if first.place is None else x + _NUMBER // 2
    yield _text(first.text, centre, y - 6 * bool(first.detail), _FONT)
    if first.detail:
        yield _text(first.detail, centre, y + 8, _SMALL_FONT)
    for height, mark in marks.items() if first.place is not None else ():
        yield _text(str(mark.place), x - width // 2 + 3, height, _SMALL_FONT, _FAINT, "start")


def _mark(mark: Mark, x: int, y: int) -> str:
    match mark.shape:
        case Shape.CONTROL if mark.text in ("", "0"):
            return _circle(x, y, 5, "white" if mark.text else _INK)
        case Shape.CONTROL:
            return _box(x, y, _width(mark), 18, 9, "white") + _text(mark.text, x, y, _SMALL_FONT)
        case Shape.FLIP:
            cross = _line(x - 10, y, x + 10, y, _INK) + _line(x, y - 10, x, y + 10, _INK)
            return _circle(x, y, 10, "white") + cross
        case Shape.SWAP:
            return "".join(_line(x - 6, y - rise, x + 6, y + rise, _INK) for rise in (-6, 6))
        case Shape.RECORD:
            return f'<path d="M{x - 5} {y - 10}h10l-5 9z" fill="{_INK}"/>'
    top, style = y - _PITCH // 2, f'fill="none" stroke="{_FAINT}" stroke-width="2"'
    label = _text(mark.text, x, top + 3, _SMALL_FONT) if mark.text else ""
    if mark.shape is Shape.BARRIER:
        gap = 12 * bool(label)
        return f'<path d="M{x} {top + gap}v{_PITCH - gap}" {style} stroke-dasharray="7 4"/>' + label
    tip = 6 if mark.shape is Shape.OPEN else -6
    return f'<path d="M{x + tip} {y - 12}h{-tip}v24h{tip}" {style}/>' + label


def _width(mark: Mark) -> int:
    if mark.shape not in _FILLS:
        return max(18, _extent(mark.text, _SMALL_FONT) + 10)
    inside = max(_extent(mark.text, _FONT), _extent(mark.detail, _SMALL_FONT))
    return max(_BOX_HEIGHT, inside + 10 + _NUMBER * (mark.place is not None))


def _extent(text: str, size: int) -> int:
    return round(text_width(text) * size * _LETTER)


def _text(text: str, x: int, y: int, size: int, colour: str = _INK, anchor: str = "middle") -> str:
    return (
        f'<text x="{x}" y="{y + size // 3}" font-size="{size}" fill="{colour}" '
        f'text-anchor="{anchor}">{html.escape(text)}</text>'
    )


def _line(x1: int, y1: int, x2: int, y2: int, colour: str) -> str:
    return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{colour}" stroke-width="1.2"/>'


def _circle(x: int, y: int, radius: int, fill: str) -> str:
    return f'<circle cx="{x}" cy="{y}" r="{radius}" fill="{fill}" stroke="{_INK}"/>'


def _box(x: int, y: int, width: int, height: int, corner: int, fill: str) -> str:
    return (
        f'<rect x="{x - width / 2}" y="{y - height / 2}" width="{width}" height="{height}" '
        f'rx="{corner}" fill="{fill}" stroke="{_INK}"/>'
    )
