"""`one_pass`: reads the input once and keeps its marks in L2, or in DDR once L2 is full. Then it places them."""

from typing import Any

import numpy as np

import emu
from kernels.nonzero.drain import EMPTY, emit, flush
from kernels.nonzero.primitives import mark_nonzero
from kernels.nonzero.stages import Sizes, claim_kept, fetch, note_count, span_of


@emu.kernel
def mark(
    core: emu.Core, condition: emu.Tensor, counts: emu.Tensor, spill: emu.Tensor, sizes: Sizes, tiling: Any
) -> None:
    tiles = core.tiles(condition.size, sizes.tile, tiling)
    if not len(tiles):
        return
    kept, tally = claim_kept(core, sizes)
    staging = core.alloc((min(sizes.tile_marks, sizes.spill_marks), 2), np.uint32)
    inputs = core.alloc((tiling.buffers, sizes.tile), condition.dtype)
    ledger = core.alloc(sizes.ledger, np.int64)

    pending = spilling = in_l2 = in_ddr = 0
    for tile in tiles:
        loaded, pending = fetch(core, inputs, condition, tiles, tile, pending)
        if in_l2 + sizes.tile_marks <= len(kept):
            found, hits = mark_nonzero(core, kept[in_l2 : in_l2 + sizes.tile_marks], loaded, tile.start)
            in_l2 += found
        else:
            core.wait(spilling)
            found, hits = mark_nonzero(core, staging, loaded, tile.start)
            spilling = core.store(spill, 2 * (core.rank * sizes.spill_marks + in_ddr), staging[:found])
            in_ddr += found
        note_count(core, ledger, counts, tiles, tile, hits)
    core.fill(tally[:1], in_l2)
    core.fill(tally[1:], in_ddr)


@emu.kernel
def place(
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
    kept, tally = claim_kept(core, sizes)
    staging = core.alloc((min(sizes.tile_marks, sizes.spill_marks), 2), np.uint32)
    ledger = core.alloc((sizes.ledger, 2), np.int64)
    shape = core.alloc(extents.size, np.uint32)
    drain = core.alloc((tiling.buffers, sizes.drain_rows, extents.size), output.dtype)

    core.wait(core.load(shape, extents, 0, -1))
    marks, fetched, cursor = kept[: tally[0]], 0, EMPTY
    for tile in tiles:
        start, rows = span_of(core, ledger, offsets, tiles, tile)
        while rows:
            if not len(marks):
                marks = staging[: tally[1] - fetched]
                core.wait(core.load(marks, spill, 2 * (core.rank * sizes.spill_marks + fetched), -1))
                fetched += len(marks)
            cursor, used, written = emit(core, drain, output, cursor, marks, shape, (start, rows))
            marks, start, rows = marks[used:], start + written, rows - written
    flush(core, drain, output, cursor, 0)
    core.wait_all()
