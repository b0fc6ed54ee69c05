"""What a where tiling needs, and which one to use when the caller names none. Neither may look at the values."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import emu
from emu.library import Chip, Estimator, even_sizes_from
from emu.library.primitives import GROUP
from kernels.nonzero.stages import Sizes
from kernels.sizing import aligned, first_without_flaw

_MARK_BYTES = 8
_BATCH_TILES = 256
_STAGING_BYTES = 32 * 1024
_LIKELY_DENSITY = 0.1
"""The default cannot know the density. A tile sized for this one is near the best from 0 to 1."""


class Problem(NamedTuple):
    size: int
    itemsize: int
    rank: int
    index_bytes: int
    cores: int
    l2_spare_bytes: int
    """The L2 that buffers can count on: in the private form, what the largest possible output would leave."""

    def tiles(self, tiling: emu.Tiling) -> int:
        return math.ceil(self.size / self._tile(tiling))

    def _tile(self, tiling: emu.Tiling) -> int:
        return min((tiling.tile_bytes or 0) // self.itemsize, self.size)

    @lru_cache(maxsize=256)  # noqa: B019
    def least_sizes(self, tiling: emu.Tiling) -> Sizes:
        """With no marks kept in L2."""
        tile, turns = self._tile(tiling), math.ceil(self.tiles(tiling) / self.cores)
        tile_marks = math.ceil(tile / GROUP)
        staging_bytes = min(_STAGING_BYTES, self.l2_spare_bytes // 8)
        staged_rows = min(max(staging_bytes // max(self.rank * self.index_bytes, 1), GROUP), self.size)
        batch = min(turns, _BATCH_TILES, max(self.l2_spare_bytes // 1024, 8))
        spill_marks = turns * tile_marks if tiling.algorithm == "one_pass" else 0
        return Sizes(tile, tile_marks, batch, 0, spill_marks, staged_rows)

    @lru_cache(maxsize=256)  # noqa: B019
    def sizes(self, tiling: emu.Tiling) -> Sizes:
        """one_pass keeps marks in all the L2 that is left. It spills only once less than a tile's room remains."""
        sizes = self.least_sizes(tiling)
        room = max(self.l2_spare_bytes - self.l2_bytes(tiling) - 64, 0) // _MARK_BYTES
        if room >= sizes.spill_marks:
            return sizes._replace(kept_marks=sizes.spill_marks, spill_marks=0)
        return sizes._replace(
            kept_marks=room, spill_marks=sizes.spill_marks - room // sizes.tile_marks * sizes.tile_marks
        )

    @lru_cache(maxsize=256)  # noqa: B019
    def l2_bytes(self, tiling: emu.Tiling) -> int:
        sizes, buffers = self.least_sizes(tiling), tiling.buffers or 1
        inputs, marks = buffers * sizes.tile * self.itemsize, sizes.tile_marks * _MARK_BYTES
        writing = 16 * sizes.batch, 4 * self.rank, buffers * sizes.staged_rows * self.rank * self.index_bytes
        scanning = aligned(16, 8 * (sizes.batch * self.cores + 1))
        if tiling.algorithm == "two_pass":
            return max(aligned(inputs, marks, *writing), scanning)
        return max(aligned(16, marks, inputs, 8 * sizes.batch), aligned(16, marks, *writing), scanning)

    @lru_cache(maxsize=256)  # noqa: B019
    def events(self, tiling: emu.Tiling) -> int:
        sizes, tiles = self.least_sizes(tiling), self.tiles(tiling)
        flushes = min(self.size // max(sizes.staged_rows - GROUP, sizes.staged_rows // 2, 1), 2**18)
        return 13 * tiles + 8 * math.ceil(tiles / sizes.batch) + 3 * flushes + 16 * self.cores

    @lru_cache(maxsize=256)  # noqa: B019
    def default(self, chip: Chip, algorithm: str | None, operand_free_bytes: int) -> emu.Tiling:
        share_bytes = self.size * self.itemsize / self.cores
        tight = self.l2_spare_bytes < 64 * 1024 or operand_free_bytes < self.size * (1 + self.rank)
        algorithm = algorithm or ("two_pass" if tight else "one_pass")
        estimator = Estimator(chip, self.cores)
        hits = _LIKELY_DENSITY / self.itemsize  # for each byte of the input
        exposed = estimator.compute_cycles(read_bytes=1, written_bytes=hits * self.rank * self.index_bytes)
        # A tile's hits are stored apart from the next one's, since they belong elsewhere in the output.
        about = estimator.best_tile_bytes(share_bytes, exposed, dmas_per_tile=2)
        most, grain = max(self.l2_spare_bytes // 4, 512), GROUP * self.itemsize
        sizes = (math.ceil(size / grain) * grain for size in even_sizes_from(share_bytes, about, most))
        tile_bytes = first_without_flaw(sizes, lambda size: emu.collides(chip, size, self.cores))
        # Under block, clustered hits would all fall to one core. With one core, or one tile each, the two are alike.
        schedule = "cyclic" if self.cores > 1 and share_bytes > tile_bytes else "block"
        return emu.Tiling(tile_bytes, schedule, 2, algorithm)
