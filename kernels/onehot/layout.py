"""Any one_hot output is an (outer, depth, inner) array, and a tile is a box in it."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

import emu
from kernels.onehot.primitives import wrap

ROW_BYTES = 2048
"""A strided tile keeps its rows about this long, if it can: then part-used bursts and page openings cost little."""


class Layout(NamedTuple):
    outer: int
    depth: int
    inner: int
    tile_outer: int
    tile_depth: int
    tile_inner: int
    tiles: int
    wraps: int
    """Whether a negative index counts from the end."""


class Box(NamedTuple):
    block: tuple[int, int, int]
    size: int
    first: int
    """Its first position along the depth axis."""
    start: int
    """Its first element in the output."""
    line: int
    lines: int
    """Its first index, and how many it needs."""


class Feed(NamedTuple):
    """The indices last asked for."""

    line: int
    slot: int
    ticket: int


NO_FEED = Feed(-1, 1, 0)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _even(extent: int, most: int) -> int:
    """The piece size that cuts `extent` into the fewest pieces of at most `most`, as nearly equal as can be."""
    return ceil_div(extent, ceil_div(extent, most))


def boxes(shape: tuple[int, int, int], tile: tuple[int, int, int], wraps: bool) -> Layout:
    pieces = [ceil_div(extent, piece) for extent, piece in zip(shape, tile, strict=True)]
    return Layout(*shape, *tile, pieces[0] * pieces[1] * pieces[2], int(wraps))


@lru_cache(maxsize=256)
def cut(shape: tuple[int, int, int], tile_bytes: int, itemsize: int, wraps: bool) -> Layout:
    """Boxes span the whole depth where rows stay long that way, since each index is then loaded only once."""
    outer, depth, inner = shape
    size = tile_bytes // itemsize
    if depth * inner <= size:
        return boxes(shape, (_even(outer, size // (depth * inner)), depth, inner), wraps)
    long_row = inner if inner * itemsize < 2 * ROW_BYTES else ROW_BYTES // itemsize
    most = min(max(size // depth, long_row), size)
    row = _even(inner, most)
    if (aligned := row + -row % max(64 // itemsize, 1)) <= most and row < inner:
        row = aligned
    return boxes(shape, (1, _even(depth, size // row), row), wraps)


def start_of(layout: Layout, index: int) -> int:
    """`box_at(layout, index).start`, for the host."""
    rest, d = divmod(index, ceil_div(layout.depth, layout.tile_depth))
    o, i = divmod(rest, ceil_div(layout.inner, layout.tile_inner))
    return (o * layout.tile_outer * layout.depth + d * layout.tile_depth) * layout.inner + i * layout.tile_inner


@emu.kernel
def box_at(layout: Layout, index: int) -> Box:
    """Tiles are numbered with depth fastest, so that a core's next tile often needs the same indices."""
    rest, d = divmod(index, -(-layout.depth // layout.tile_depth))
    o, i = divmod(rest, -(-layout.inner // layout.tile_inner))
    o, d, i = o * layout.tile_outer, d * layout.tile_depth, i * layout.tile_inner
    outer = min(layout.tile_outer, layout.outer - o)
    depth = min(layout.tile_depth, layout.depth - d)
    inner = min(layout.tile_inner, layout.inner - i)
    start = (o * layout.depth + d) * layout.inner + i
    return Box((outer, depth, inner), outer * depth * inner, d, start, o * layout.inner + i, outer * inner)


@emu.kernel
def fetch(
    core: emu.Core, lines: NDArray[Any], indices: emu.Tensor, layout: Layout, tiles: Any, turn: int, feed: Feed
) -> tuple[NDArray[Any], Feed]:
    """The indices of this turn's box, in L2. With two buffers, it also asks for the next turn's."""
    ready = feed
    for ahead in range(turn + len(lines) - 1 if turn else 0, min(turn + len(lines), len(tiles))):
        index = tiles[ahead].index
        box = box_at(layout, index)
        if box.line == feed.line:
            feed = Feed(feed.line, feed.slot, 0)
        else:
            slot = (feed.slot + 1) % len(lines)
            feed = Feed(box.line, slot, core.load(lines[slot, : box.lines], indices, box.line, index))
        if ahead == turn:
            ready = feed
    loaded = lines[ready.slot, : box_at(layout, tiles[turn].index).lines]
    core.wait(ready.ticket)
    if ready.ticket and layout.wraps:
        wrap(core, loaded, layout.depth)
    return loaded, feed


@emu.kernel
def store_box(core: emu.Core, output: emu.Tensor, layout: Layout, box: Box, values: NDArray[Any]) -> int:
    return core.store_strided(output, box.start, values, box.block[0] * box.block[1], layout.inner)
