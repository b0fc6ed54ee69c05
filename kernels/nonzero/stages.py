"""What both algorithms do: fetch tiles, count for each tile, and sum the counts across cores."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu


class Sizes(NamedTuple):
    """Of the buffers in L2."""

    tile: int
    """Elements."""
    tile_marks: int
    """The most marks that a tile can have."""
    batch: int
    """Tiles whose counts or offsets go to or from DDR in one DMA."""
    kept_marks: int
    """Marks that stay in L2 from the first phase to the last."""
    spill_marks: int
    """Marks that a core may put in DDR."""
    staged_rows: int


@emu.kernel
def fetch(
    core: emu.Core, inputs: NDArray[Any], condition: emu.Tensor, tiles: Any, tile: Any, pending: int
) -> tuple[NDArray[Any], int]:
    """This tile's elements, in L2. With two buffers it also asks for the next tile's, and returns that ticket."""
    ticket = pending
    if tile.turn == 0 or len(inputs) == 1:
        ticket = core.load(inputs[tile.slot, : tile.size], condition, tile.start, tile.index)
    if len(inputs) == 2:
        ahead = tiles[tile.turn + 1]
        pending = core.load(inputs[ahead.slot, : ahead.size], condition, ahead.start, ahead.index)
    core.wait(ticket)
    return inputs[tile.slot, : tile.size], pending


@emu.kernel
def store_count(core: emu.Core, batch: NDArray[Any], counts: emu.Tensor, tiles: Any, tile: Any, hits: int) -> None:
    """`counts` is in the order of the tiles, whichever core each falls to."""
    entry = tile.turn % len(batch)
    core.fill(batch[entry : entry + 1], hits)
    if entry + 1 == len(batch) or tile.turn + 1 == len(tiles):
        first = tiles[tile.turn - entry].index
        core.wait(core.store_strided(counts, first, batch[: entry + 1], entry + 1, tiles[1].index - tiles[0].index))


@emu.kernel
def span_of(core: emu.Core, batch: NDArray[Any], offsets: emu.Tensor, tiles: Any, tile: Any) -> tuple[int, int]:
    """The tile's first row of the output, and its number of rows."""
    entry = tile.turn % len(batch)
    if entry == 0:
        rows = min(len(batch), len(tiles) - tile.turn)
        core.wait(core.load_strided(batch[:rows], offsets, tile.index, rows, tiles[1].index - tiles[0].index))
    return batch[entry, 0], batch[entry, 1] - batch[entry, 0]


@emu.kernel
def alloc_kept_marks(core: emu.Core, sizes: Sizes) -> tuple[NDArray[Any], NDArray[Any]]:
    """The marks that outlive a phase, and how many were kept and spilled. Each phase allocates these first."""
    return core.alloc((sizes.kept_marks, 2), np.uint32), core.alloc(2, np.int64)


@emu.kernel
def scan(core: emu.Core, counts: emu.Tensor, offsets: emu.Tensor, sizes: Sizes) -> None:
    """The first core turns each tile's count into its offset. One more offset, the last, is the total."""
    if core.rank:
        return
    alloc_kept_marks(core, sizes)
    chunk = sizes.batch * core.group_size
    buffer = core.alloc(chunk + 1, np.int64)
    total = 0
    for start in range(0, counts.size, chunk):
        size = min(chunk, counts.size - start)
        core.wait(core.load(buffer[:size], counts, start, -1))
        total = core.prefix_sum(buffer[:size], total)
        core.fill(buffer[size : size + 1], total)
        core.wait(core.store(offsets, start, buffer[: size + 1]))
