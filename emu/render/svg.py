"""A renderable as an SVG picture of a terminal, which needs nothing from elsewhere.

rich's own export links to a font on the network, and draws bars with that font. Here the marks are shapes, so they
meet without seams whichever monospace font sets the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape
from itertools import groupby

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.style import Style

from emu.render.glyphs import BARS, UNICODE
from emu.render.text import printable

_WIDTH, _HEIGHT, _MARGIN = 8, 17, 20
"""The size of a character cell, and the margin around the picture, in pixels."""
_PAPER, _INK, _DIM_INK = "#14181f", "#e6eaf0", "#8d96a5"
_FONTS = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono','Liberation Mono',monospace"

_STRIPS = {bar: [(_HEIGHT * (1 - level / 8), _HEIGHT * level / 8)] for level, bar in enumerate(BARS, 1)} | {
    UNICODE.rule: [(8, 1)],
    UNICODE.barrier: [(6, 1), (10, 1)],
}
"""Marks that run the width of their cell: the top and height of each strip."""
_SHAPES = {
    UNICODE.dma_wait: "m1 2h2v2h-2zm4 4h2v2h-2zm-4 4h2v2h-2zm4 4h2v2h-2z",
    UNICODE.tick: "m0 8h8v1h-8zm0-6h1v6h-1z",
    UNICODE.phase: "m1 8h7v1h-7zm-1-6h1v13h-1z",
    UNICODE.callout: "m1 8h7v1h-7zm-1 0h1v9h-1z",
}
for _level, _size in enumerate((1.5, 2.75, 4)):
    _SHAPES[UNICODE.load[_level]] = f"m{4 - _size} 8.5l{2 * _size} {-_size}v{2 * _size}z"
    _SHAPES[UNICODE.store[_level]] = f"m{4 + _size} 8.5l{-2 * _size} {-_size}v{2 * _size}z"
    _SHAPES[UNICODE.both[_level]] = f"m{4 - _size} 8.5l{_size} {-_size}l{_size} {_size}l{-_size} {_size}z"


def to_svg(renderable: RenderableType, columns: int, title: str) -> str:
    console = Console(width=columns, legacy_windows=False, force_jupyter=False)
    options = console.options.copy()
    options.encoding = "utf-8"
    lines = console.render_lines(renderable, options, pad=False)
    width, height = columns * _WIDTH + 2 * _MARGIN, len(lines) * _HEIGHT + 2 * _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'role="img" font-family="{_FONTS}" font-size="13.3" xml:space="preserve">',
        f"<title>{escape(printable(title))}</title>",
        f'<rect width="{width}" height="{height}" rx="10" fill="{_PAPER}"/>',
    ]
    for row, line in enumerate(lines):
        x = _MARGIN
        for text, style, _ in line:
            parts += _segment(text, style or Style(), x, _MARGIN + row * _HEIGHT)
            x += cell_len(text) * _WIDTH
    return "\n".join([*parts, "</svg>\n"])


def _segment(text: str, style: Style, x: int, y: int) -> Iterator[str]:
    ink = _DIM_INK if style.dim else _INK
    if style.color:
        ink = style.color.get_truecolor().hex
    if style.bgcolor:
        yield _strip(x, y, cell_len(text) * _WIDTH, _HEIGHT, style.bgcolor.get_truecolor().hex)
    for mark, group in groupby(text, lambda c: c if c in _STRIPS or c in _SHAPES else None):
        run = "".join(group)
        width = cell_len(run) * _WIDTH
        if mark in _STRIPS:
            yield from (_strip(x, y + top, width, height, ink) for top, height in _STRIPS[mark])
        elif mark:
            path = "".join(f"M{left} {y}{_SHAPES[mark]}" for left in range(x, x + width, _WIDTH))
            yield f'<path fill="{ink}" d="{path}"/>'
        else:
            # Each phrase is placed by itself, so that an axis keeps its scale in a viewer that ignores textLength.
            for phrase in re.finditer(r"[^ ]+( [^ ]+)*", run):
                left = x + cell_len(run[: phrase.start()]) * _WIDTH
                weight = ' font-weight="bold"' if style.bold else ""
                position = f'x="{left}" y="{y + 13}" textLength="{cell_len(phrase[0]) * _WIDTH}"'
                yield f'<text {position} fill="{ink}"{weight}>{escape(phrase[0], quote=False)}</text>'
        x += width


def _strip(x: int, y: float, width: int, height: float, colour: str) -> str:
    return f'<path fill="{colour}" shape-rendering="crispEdges" d="M{x} {y:.6g}h{width}v{height:g}h-{width}z"/>'
