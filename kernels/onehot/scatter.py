"""`scatter`: fills each buffer with off once. For each tile it sets the on values, stores, and later unsets them."""

from typing import Any, NamedTuple

import numpy as np

import emu
from kernels.onehot.layout import NO_FEED, Layout, box_at, fetch, store_box
from kernels.onehot.primitives import ravel


class Sent(NamedTuple):
    """What a buffer was last used for."""

    ticket: int
    hits: int


@emu.kernel
def scatter(
    core: emu.Core, indices: emu.Tensor, output: emu.Tensor, layout: Layout, on: Any, off: Any, tiling: Any
) -> None:
    tiles = core.tiles(layout.tiles, 1, tiling)
    if not len(tiles):
        return
    line_count = layout.tile_outer * layout.tile_inner
    values = core.alloc((tiling.buffers, line_count * layout.tile_depth), output.dtype)
    lines = core.alloc((tiling.buffers, line_count), np.int32)
    offsets = core.alloc((tiling.buffers, line_count), np.int32)

    feed, last, busy = NO_FEED, Sent(0, 0), Sent(0, 0)
    for tile in tiles:
        box = box_at(layout, tile.index)
        loaded, feed = fetch(core, lines, indices, layout, tiles, tile.turn, feed)
        out, hit_offsets = values[tile.slot], offsets[tile.slot]
        core.wait(busy.ticket)
        if tile.turn < tiling.buffers:
            core.fill(out, off)
        elif busy.hits:
            core.scatter(out, hit_offsets[: busy.hits], off)
        hits = ravel(core, hit_offsets, loaded, box.block, box.first)
        if hits:
            core.scatter(out, hit_offsets[:hits], on)
        sent = Sent(store_box(core, output, layout, box, out[: box.size]), hits)
        last, busy = sent, last if tiling.buffers == 2 else sent
    core.wait_all()
