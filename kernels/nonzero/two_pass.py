"""`two_pass`: counts, then reads the input again and writes. It keeps nothing, so it needs the least memory."""

from typing import Any

import numpy as np

import emu
from kernels.nonzero.primitives import mark_nonzero
from kernels.nonzero.stages import Sizes, fetch, span_of, store_count
from kernels.nonzero.staging import EMPTY, emit, flush


@emu.kernel
def count(core: emu.Core, condition: emu.Tensor, counts: emu.Tensor, sizes: Sizes, tiling: Any) -> None:
    tiles = core.tiles(condition.size, sizes.tile, tiling)
    if not len(tiles):
        return
    inputs = core.alloc((tiling.buffers, sizes.tile), condition.dtype)
    batch = core.alloc(sizes.batch, np.int64)

    pending = 0
    for tile in tiles:
        loaded, pending = fetch(core, inputs, condition, tiles, tile, pending)
        store_count(core, batch, counts, tiles, tile, core.count_nonzero(loaded))


@emu.kernel
def write(
    core: emu.Core,
    condition: emu.Tensor,
    offsets: emu.Tensor,
    extents: emu.Tensor,
    output: emu.Tensor,
    sizes: Sizes,
    tiling: Any,
) -> None:
    tiles = core.tiles(condition.size, sizes.tile, tiling)
    if not len(tiles):
        return
    inputs = core.alloc((tiling.buffers, sizes.tile), condition.dtype)
    marks = core.alloc((sizes.tile_marks, 2), np.uint32)
    batch = core.alloc((sizes.batch, 2), np.int64)
    shape = core.alloc(extents.size, np.uint32)
    staging = core.alloc((tiling.buffers, sizes.staged_rows, extents.size), output.dtype)

    core.wait(core.load(shape, extents, 0, -1))
    pending, cursor = 0, EMPTY
    for tile in tiles:
        span = span_of(core, batch, offsets, tiles, tile)
        loaded, pending = fetch(core, inputs, condition, tiles, tile, pending)
        if span[1]:
            found, _ = mark_nonzero(core, marks, loaded, tile.start)
            cursor, _, _ = emit(core, staging, output, cursor, marks[:found], shape, span)
    flush(core, staging, output, cursor, 0)
    core.wait_all()
