"""What a one_hot tiling needs, and which one to use when the caller names none."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import emu
from emu.library import Chip, Estimator, even_sizes_from
from kernels.onehot.layout import ROW_BYTES, Layout, boxes, ceil_div, cut, start_of
from kernels.sizing import aligned, first_without_flaw

_PATCH_LINES = 256
_LEAST_TILE_BYTES = 256
"""To share out less saves no time, and cuts the output into rows that waste their bursts."""


class Problem(NamedTuple):
    shape: tuple[int, int, int]
    """The output as (outer, depth, inner)."""
    itemsize: int
    wraps: bool
    cores: int

    def layout(self, tiling: emu.Tiling) -> Layout:
        if tiling.algorithm != "patch":
            return cut(self.shape, tiling.tile_bytes or 0, self.itemsize, self.wraps)
        outer, depth, inner = self.shape
        lines = min(_PATCH_LINES, ceil_div(outer * inner, self.cores))
        return boxes(self.shape, (max(lines // inner, 1), depth, min(inner, lines)), self.wraps)

    @lru_cache(maxsize=256)  # noqa: B019
    def l2_bytes(self, tiling: emu.Tiling) -> int:
        layout, buffers = self.layout(tiling), tiling.buffers or 1
        lines = layout.tile_outer * layout.tile_inner
        if tiling.algorithm == "patch":
            streamed = min((tiling.tile_bytes or 0) // self.itemsize, math.prod(self.shape)) * self.itemsize
            return max(streamed, aligned(self.itemsize, buffers * lines * 4, lines * 8))
        indices = [buffers * lines * 4] * (2 if tiling.algorithm == "scatter" else 1)
        return aligned(buffers * lines * layout.tile_depth * self.itemsize, *indices)

    def events(self, tiling: emu.Tiling) -> int:
        tiles = self.layout(tiling).tiles
        if tiling.algorithm == "patch":
            streamed = ceil_div(math.prod(self.shape), (tiling.tile_bytes or 0) // self.itemsize)
            return 2 * streamed + 4 * tiles + self.shape[0] * self.shape[2] + 4 * self.cores
        return tiles * ((7 if tiling.algorithm == "scatter" else 5) + self.wraps) + self.cores

    @lru_cache(maxsize=256)  # noqa: B019
    def default(self, chip: Chip, algorithm: str | None, l2_free_bytes: int) -> emu.Tiling:
        depth, estimator = self.shape[1], Estimator(chip, self.cores)
        line_bytes, share_bytes = depth * self.itemsize, math.prod(self.shape) * self.itemsize / self.cores
        # Cycles are for one index. compare computes its whole line; scatter finds, sets and unsets one element.
        comparing = estimator.compute_cycles(read_bytes=4 * depth, written_bytes=line_bytes)
        scattering = estimator.compute_cycles(lone_access=2, read_bytes=12, written_bytes=4 + 2 * self.itemsize)
        algorithm = algorithm or ("compare" if comparing < scattering else "scatter")
        if algorithm == "compare":
            working = first_tile = comparing
        else:
            working, first_tile = scattering, estimator.compute_cycles(written_bytes=line_bytes) + scattering * 2 / 3
        moving = estimator.channel_cycles(line_bytes + 4, dmas=0)

        about = estimator.best_tile_bytes(share_bytes, first_tile / line_bytes, dmas_per_tile=2)
        if working > moving:  # then set-up is free, once a tile's work is long enough to hide it
            about = min(about, estimator.channel_cycles(0, dmas=2) / (working - moving) * line_bytes)
            about = max(about, estimator.best_tile_bytes(share_bytes, moving / line_bytes, dmas_per_tile=0.2))
        # Block comes first, since a core's next box often needs the same indices.
        sizes = (self._best_box(chip, size) for size in even_sizes_from(share_bytes, about))
        tilings = (emu.Tiling(size, schedule, 2, algorithm) for size in sizes for schedule in ("block", "cyclic"))
        # One that is too large for L2 would be shrunk with no regard for banks.
        return first_without_flaw(
            tilings, lambda tiling: self.l2_bytes(tiling) > l2_free_bytes or self._collides(chip, tiling)
        )

    def _best_box(self, chip: Chip, tile_bytes: int) -> int:
        sizes = self._whole_boxes(max(tile_bytes, _LEAST_TILE_BYTES))
        return min(sizes, key=lambda size: self._channel_cycles(chip, size)) if len(sizes) > 1 else sizes[0]

    def _collides(self, chip: Chip, tiling: emu.Tiling) -> bool:
        """Whether the cores' stores meet in a bank of DDR."""
        layout = cut(self.shape, tiling.tile_bytes or 0, self.itemsize, self.wraps)
        cores = min(self.cores, layout.tiles)
        each, extra = divmod(layout.tiles, cores)
        # Under block, the first cores have a tile more than the rest, and so lie further apart.
        runs = [(1, cores)] if tiling.schedule == "cyclic" else [(each + 1, extra + 1), (each, cores - extra)]
        return any(emu.collides(chip, start_of(layout, tiles) * self.itemsize, count) for tiles, count in runs)

    def _whole_boxes(self, tile_bytes: int) -> list[int]:
        """Sizes near `tile_bytes` that `cut` does not round down into more boxes.

        The first cuts the (depth, inner) slabs as little as it can. The second, if that would leave the cores
        unequal shares, cuts each into as many pieces as makes them equal.
        """
        outer, depth, inner = self.shape
        row_bytes, slab_bytes = inner * self.itemsize, depth * inner * self.itemsize

        def piece_bytes(pieces: int) -> int:
            # Boxes are whole rows if those are short, and else span the whole depth if they can.
            size = ceil_div(slab_bytes, pieces)
            if row_bytes < 2 * ROW_BYTES:
                grain = row_bytes
            elif size >= depth * ROW_BYTES:
                grain = 64 * depth
            else:
                grain = ROW_BYTES
            return min(ceil_div(size, grain) * grain, slab_bytes)

        pieces, step = max(round(slab_bytes / tile_bytes), 1), self.cores // math.gcd(outer, self.cores)
        least = piece_bytes(pieces) if slab_bytes > tile_bytes else ceil_div(tile_bytes, slab_bytes) * slab_bytes
        if pieces % step == 0 or tile_bytes > 8 * slab_bytes:
            return [least]
        return [least, piece_bytes(ceil_div(pieces, step) * step)]

    def _channel_cycles(self, chip: Chip, tile_bytes: int) -> float:
        """Of the core that gets the most tiles."""
        layout = cut(self.shape, tile_bytes, self.itemsize, self.wraps)
        box_bytes = layout.tile_outer * layout.tile_depth * layout.tile_inner * self.itemsize
        return ceil_div(layout.tiles, self.cores) * Estimator(chip, self.cores).channel_cycles(box_bytes)
