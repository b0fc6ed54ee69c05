"""A user's file: an operator with two inputs and no algorithms, a wrong twin, and one that stalls."""

import time
from pathlib import Path

import numpy as np

import emu


@emu.kernel
def add_tiles(core, x, y, out, tiling):
    size = tiling.tile_bytes // 4
    left, right = core.alloc(size, np.float32), core.alloc(size, np.float32)
    for tile in core.tiles(x.size, size, tiling):
        core.load(left[: tile.size], x, tile.start)
        core.wait(core.load(right[: tile.size], y, tile.start))
        for i in range(tile.size):
            left[i] += right[i]
        core.wait(core.store(out, tile.start, left[: tile.size]))


def _add(job, x, y):
    out = job.output(x.shape, x.dtype)
    job.phase(add_tiles, x, y, out, job.tiling(l2_bytes=lambda tiling: 2 * tiling.tile_bytes + 64, element_bytes=4))
    return out


@emu.operator(inputs=["x", "y"], reference=np.add)
def add(job, x, y):
    return _add(job, x, y)


@emu.operator(inputs=["x", "y"], reference=np.add)
def wrong_on_two_cores(job, x, y):
    return _add(job, x, x if len(job.cores) == 2 else y)


@emu.operator(inputs=["x", "y"], reference=np.add)
def stalls_on_three_cores(job, x, y, flag=""):
    if len(job.cores) == 3:
        Path(flag).touch()
        time.sleep(60)
    return _add(job, x, y)
