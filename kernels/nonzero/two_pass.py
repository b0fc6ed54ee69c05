"""`two_pass`: counts, then reads the input again and writes. It keeps nothing, so it needs the least memory."""

from typing import Any

import numpy as np

import emu
from kernels.nonzero.drain import EMPTY, emit, flush
from kernels.nonzero.primitives import mark_nonzero
from kernels.nonzero.stages import Sizes, fetch, note_count, span_of


@emu.kernel
def count(core: emu.Core, condition: emu.Tensor, counts: emu.Tensor, sizes: Sizes, tiling: Any) -> None:
    tiles = core.tiles(condition.size, sizes.tile, tiling)
    if not len(tiles):
        return
    inputs = core.alloc((tiling.buffers, sizes.tile), condition.dtype)
    ledger = core.alloc(sizes.ledger, np.int64)

    pending = 0
    for tile in tiles:
        loaded, pending = fetch(core, inputs, condition, tiles, tile, pending)
        note_count(core, ledger, counts, tiles, tile, core.count_nonzero(loaded))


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
    ledger = core.alloc((sizes.ledger, 2), np.int64)
    shape = core.alloc(extents.size, np.uint32)
    drain = core.alloc((tiling.buffers, sizes.drain_rows, extents.size), output.dtype)

    core.wait(core.load(shape, extents, 0, -1))
    pending, cursor = 0, EMPTY
    for tile in tiles:
        span = span_of(core, ledger, offsets, tiles, tile)
        loaded, pending = fetch(core, inputs, condition, tiles, tile, pending)
        if span[1]:
            found, _ = mark_nonzero(core, marks, loaded, tile.start)
            cursor, _, _ = emit(core, drain, output, cursor, marks[:found], shape, span)
    flush(core, drain, output, cursor, 0)
    core.wait_all()
