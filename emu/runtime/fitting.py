"""Makes a default tiling fit, and tells a caller whose tiling does not fit which one would."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from emu.chips import Chip
from emu.errors import EmuError, Unsupported
from emu.limits import MAX_EVENTS, MAX_TENSOR_BYTES
from emu.runtime.tiling import FALLBACK, Tiling
from emu.values.units import exact_bytes, size_flag

Need = Callable[[Tiling], int]


class Needs(NamedTuple):
    """What a tiling would need, where the operator says."""

    l2_bytes: Need | None
    events: Need | None
    element_bytes: int


class Capacity(NamedTuple):
    chip: Chip
    l2_free_bytes: int
    memory: str


def fit(asked: Tiling, default: Tiling, needs: Needs, capacity: Capacity) -> Tiling:
    tiling, free = asked.over(default).over(FALLBACK), capacity.l2_free_bytes
    l2_bytes, events, element_bytes = needs
    assert tiling.tile_bytes is not None
    if tiling.tile_bytes < element_bytes:
        raise EmuError(
            f"A tile of {tiling.tile_bytes} bytes holds no element. Use --tile-bytes {element_bytes} or more."
        )
    if l2_bytes and (needed := l2_bytes(tiling)) > free:
        smaller = _largest_fitting(tiling, l2_bytes, free, element_bytes)
        if smaller is None or asked.tile_bytes is not None:
            one_buffer_fits = tiling.buffers == 2 and l2_bytes(replace(tiling, buffers=1)) <= free
            raise too_large(capacity, needed, smaller, one_buffer_fits)
        tiling = smaller
    if events and events(tiling) > MAX_EVENTS:
        raise _too_fine(tiling, events, lambda larger: not l2_bytes or l2_bytes(larger) <= free)
    return tiling


def _largest_fitting(tiling: Tiling, l2_bytes: Need, free: int, element_bytes: int) -> Tiling | None:
    """Of the sizes 2^n and 3 * 2^n under this tiling's."""
    assert tiling.tile_bytes is not None
    sizes = (factor << shift for shift in range(tiling.tile_bytes.bit_length(), -1, -1) for factor in (3, 2))
    smaller = (replace(tiling, tile_bytes=size) for size in (*sizes, 1) if element_bytes <= size < tiling.tile_bytes)
    return next((candidate for candidate in smaller if l2_bytes(candidate) <= free), None)


def too_large(capacity: Capacity, needed: int, smaller: Tiling | None, one_buffer_fits: bool) -> Unsupported:
    ways = [f"--tile-bytes {size_flag(smaller.tile_bytes or 0)}"] if smaller else []
    if one_buffer_fits:
        ways.append("--buffers 1")
    if capacity.memory == "private":
        ways.append("--memory shared")
    operands = capacity.chip.l2_free_bytes - capacity.l2_free_bytes
    included = ", operands included" if operands else ""
    return Unsupported(
        f"This tiling needs {exact_bytes(needed + operands)} of L2{included}; "
        f"a core of {capacity.chip.name} has {exact_bytes(capacity.chip.l2_free_bytes)} free. "
        f"Use {' or '.join(ways) or 'smaller blocks, or a chip with more L2'}."
    )


def _too_fine(tiling: Tiling, events: Need, fits: Callable[[Tiling], bool]) -> EmuError:
    sizes = range(tiling.tile_bytes or 1, MAX_TENSOR_BYTES)
    found = bisect.bisect_left(sizes, True, key=lambda size: events(replace(tiling, tile_bytes=size)) <= MAX_EVENTS)
    way = "No tile is large enough for this algorithm: use another --algorithm, or split the work."
    if found < len(sizes) and fits(replace(tiling, tile_bytes=sizes[found])):
        way = f"The smallest tile that would do is --tile-bytes {size_flag(sizes[found])}."
    return EmuError(f"This tiling could log {events(tiling):,} events; the limit is {MAX_EVENTS:,}. {way}")
