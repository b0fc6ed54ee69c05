"""Makes a default tiling fit, and tells a caller whose tiling does not fit which one would."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from emu.errors import EmuError, Unsupported
from emu.limits import MAX_TENSOR_BYTES
from emu.runtime.tiling import FALLBACK, Tiling
from emu.values.units import exact_bytes, size_flag

if TYPE_CHECKING:
    from emu.runtime.job import Job

Need = Callable[[Tiling], int]


def fit(job: Job, default: Tiling, l2_bytes: Need | None, events: Need | None, element_bytes: int) -> Tiling:
    tiling = job.requested.over(default).over(FALLBACK)
    assert tiling.tile_bytes is not None
    if tiling.tile_bytes < element_bytes:
        raise EmuError(
            f"A tile of {tiling.tile_bytes} bytes holds no element. Use --tile-bytes {element_bytes} or more."
        )
    free = job.l2_free_bytes
    if l2_bytes and (needed := l2_bytes(tiling)) > free:
        smaller = _largest_fitting(tiling, l2_bytes, free, element_bytes)
        if smaller is None or job.requested.tile_bytes is not None:
            single = tiling.buffers == 2 and l2_bytes(replace(tiling, buffers=1)) <= free
            raise too_large(job, needed, smaller, single)
        tiling = smaller
    job.declared_events = events(tiling) if events else 0
    if events and job.declared_events > job.most_events:
        raise _too_fine(job, tiling, events, lambda larger: not l2_bytes or l2_bytes(larger) <= free)
    return tiling


def _largest_fitting(tiling: Tiling, l2_bytes: Need, free: int, element_bytes: int) -> Tiling | None:
    """Of the sizes 2^n and 3 * 2^n under this tiling's."""
    assert tiling.tile_bytes is not None
    sizes = (factor << shift for shift in range(tiling.tile_bytes.bit_length(), -1, -1) for factor in (3, 2))
    smaller = (replace(tiling, tile_bytes=size) for size in (*sizes, 1) if element_bytes <= size < tiling.tile_bytes)
    return next((candidate for candidate in smaller if l2_bytes(candidate) <= free), None)


def too_large(job: Job, needed: int, smaller: Tiling | None, single: bool) -> Unsupported:
    ways = [f"--tile-bytes {size_flag(smaller.tile_bytes or 0)}"] if smaller else []
    ways += ["--buffers 1"] * single + ["--memory shared"] * (job.memory == "private")
    operands = job.chip.l2_free_bytes - job.l2_free_bytes
    return Unsupported(
        f"This tiling needs {exact_bytes(needed + operands)} of L2{', operands included' * bool(operands)}; "
        f"a core of {job.chip.name} has {exact_bytes(job.chip.l2_free_bytes)} free. "
        f"Use {' or '.join(ways) or 'a chip with more L2'}."
    )


def _too_fine(job: Job, tiling: Tiling, events: Need, fits: Callable[[Tiling], bool]) -> EmuError:
    sizes = range(tiling.tile_bytes or 1, MAX_TENSOR_BYTES)
    place = bisect.bisect_left(
        sizes, True, key=lambda size: events(replace(tiling, tile_bytes=size)) <= job.most_events
    )
    way = "No tile is large enough for this algorithm: use another --algorithm, or split the work."
    if place < len(sizes) and fits(replace(tiling, tile_bytes=sizes[place])):
        way = f"The smallest tile that would do is --tile-bytes {size_flag(sizes[place])}."
    return EmuError(f"This tiling could log {job.declared_events:,} events; the limit is {job.most_events:,}. {way}")
