"""`patch`: streams off to DDR in long contiguous runs, then writes each on value with a DMA of its own."""

from typing import Any

import numpy as np

import emu
from kernels.onehot.layout import NO_FEED, Layout, box_at, fetch
from kernels.onehot.primitives import ravel


@emu.kernel
def stream(core: emu.Core, output: emu.Tensor, off: Any, tiling: Any) -> None:
    """The buffer never changes, so one is enough to keep the queue full."""
    tiles = core.tiles(output.size, tiling.tile_bytes // output.itemsize, tiling)
    values = core.alloc(tiles[0].size, output.dtype)
    for tile in tiles:
        if tile.turn == 0:
            core.fill(values, off)
        core.store(output, tile.start, values[: tile.size])
        if tiling.buffers == 1:
            core.wait_all()
    core.wait_all()


@emu.kernel
def patch(core: emu.Core, indices: emu.Tensor, output: emu.Tensor, layout: Layout, on: Any, tiling: Any) -> None:
    """Its boxes span the whole depth, and never come into L2."""
    tiles = core.tiles(layout.tiles, 1, tiling)
    if not len(tiles):
        return
    line_count = layout.tile_outer * layout.tile_inner
    value = core.alloc(1, output.dtype)
    lines = core.alloc((tiling.buffers, line_count), np.int32)
    offsets = core.alloc(line_count, np.int64)

    core.fill(value, on)
    feed = NO_FEED
    for tile in tiles:
        box = box_at(layout, tile.index)
        loaded, feed = fetch(core, lines, indices, layout, tiles, tile.turn, feed)
        for hit in range(ravel(core, offsets, loaded, box.block, box.first)):
            row, column = divmod(offsets[hit], box.block[2])
            core.store(output, box.start + row * layout.inner + column, value)
    core.wait_all()
