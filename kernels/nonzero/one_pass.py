"""`one_pass`: reads the input once and keeps its marks in L2, or in DDR once L2 is full. Then it writes their rows."""

from typing import Any

import numpy as np

import emu
from kernels.nonzero.primitives import mark_nonzero
from kernels.nonzero.stages import Sizes, alloc_kept_marks, fetch, span_of, store_count
from kernels.nonzero.staging import EMPTY, emit, flush


@emu.kernel
def mark(
    core: emu.Core, condition: emu.Tensor, counts: emu.Tensor, spill: emu.Tensor, sizes: Sizes, tiling: Any
) -> None:
    tiles = core.tiles(condition.size, sizes.tile, tiling)
    if not len(tiles):
        return
    kept, tally = alloc_kept_marks(core, sizes)
    spill_buffer = core.alloc((min(sizes.tile_marks, sizes.spill_marks), 2), np.uint32)
    inputs = core.alloc((tiling.buffers, sizes.tile), condition.dtype)
    batch = core.alloc(sizes.batch, np.int64)

    pending = spilling = in_l2 = in_ddr = 0
    for tile in tiles:
        loaded, pending = fetch(core, inputs, condition, tiles, tile, pending)
        if in_l2 + sizes.tile_marks <= len(kept):
            found, hits = mark_nonzero(core, kept[in_l2 : in_l2 + sizes.tile_marks], loaded, tile.start)
            in_l2 += found
        else:
            core.wait(spilling)
            found, hits = mark_nonzero(core, spill_buffer, loaded, tile.start)
            spilling = core.store(spill, 2 * (core.rank * sizes.spill_marks + in_ddr), spill_buffer[:found])
            in_ddr += found
        store_count(core, batch, counts, tiles, tile, hits)
    core.fill(tally[:1], in_l2)
    core.fill(tally[1:], in_ddr)


@emu.kernel
def write(
    core: emu.Core,
    size: int,
    spill: emu.Tensor,
    offsets: emu.Tensor,
    extents: emu.Tensor,
    output: emu.Tensor,
    sizes: Sizes,
    tiling: Any,
) -> None:
    tiles = core.tiles(size, sizes.tile, tiling)
    if not len(tiles):
        return
    kept, tally = alloc_kept_marks(core, sizes)
    spill_buffer = core.alloc((min(sizes.tile_marks, sizes.spill_marks), 2), np.uint32)
    batch = core.alloc((sizes.batch, 2), np.int64)
    shape = core.alloc(extents.size, np.uint32)
    staging = core.alloc((tiling.buffers, sizes.staged_rows, extents.size), output.dtype)

    core.wait(core.load(shape, extents, 0, -1))
    marks, fetched, cursor = kept[: tally[0]], 0, EMPTY
    for tile in tiles:
        start, rows = span_of(core, batch, offsets, tiles, tile)
        while rows:
            if not len(marks):
                marks = spill_buffer[: tally[1] - fetched]
                core.wait(core.load(marks, spill, 2 * (core.rank * sizes.spill_marks + fetched), -1))
                fetched += len(marks)
            cursor, used, written = emit(core, staging, output, cursor, marks, shape, (start, rows))
            marks, start, rows = marks[used:], start + written, rows - written
    flush(core, staging, output, cursor, 0)
    core.wait_all()
