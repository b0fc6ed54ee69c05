"""`compare`: computes every element. It does no work on single elements, which suits a small depth."""

from typing import Any

import numpy as np

import emu
from kernels.onehot.layout import NO_FEED, Layout, box_at, fetch, store_box
from kernels.onehot.primitives import select_equal


@emu.kernel
def compare(
    core: emu.Core, indices: emu.Tensor, output: emu.Tensor, layout: Layout, on: Any, off: Any, tiling: Any
) -> None:
    tiles = core.tiles(layout.tiles, 1, tiling)
    if not len(tiles):
        return
    line_count = layout.tile_outer * layout.tile_inner
    values = core.alloc((tiling.buffers, line_count * layout.tile_depth), output.dtype)
    lines = core.alloc((tiling.buffers, line_count), np.int32)

    feed, last_store, busy_store = NO_FEED, 0, 0
    for tile in tiles:
        box = box_at(layout, tile.index)
        loaded, feed = fetch(core, lines, indices, layout, tiles, tile.turn, feed)
        out = values[tile.slot, : box.size]
        core.wait(busy_store)
        select_equal(core, out, loaded, box.block, box.first, on, off)
        store = store_box(core, output, layout, box, out)
        last_store, busy_store = store, last_store if tiling.buffers == 2 else store
    core.wait_all()
