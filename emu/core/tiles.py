"""The tile iterator: which of a tensor's tiles fall to this core, under a tiling's schedule."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

from numba.extending import overload

from emu.compiler.decorators import routine
from emu.compiler.iterators import Walk, WalkType, constructor
from emu.machine.state import FAULT, State, fail


class KernelTiling(NamedTuple):
    """How an `emu.Tiling` arrives in a kernel."""

    tile_bytes: int
    buffers: int
    cyclic: int


class Tile(NamedTuple):
    index: int  # type: ignore[assignment]
    """Among all cores' tiles."""
    turn: int
    """Among this core's."""
    slot: int
    """The buffer whose turn it is: 0, or 0 and 1 by turns."""
    start: int
    size: int
    """In elements. The last tile may be short."""


class Share(NamedTuple):
    first: int
    step: int
    turns: int
    buffers: int
    tile_size: int
    total: int


@routine
def share_of(core: State, total: int, tile_size: int, tiling: KernelTiling) -> Share:
    if total < 0 or (total > 0 and tile_size < 1):
        fail(core, FAULT.negative, min(total, tile_size), 0, 0)
    each, extra = divmod(-(-total // max(tile_size, 1)), core.group_size)
    turns = each + (core.rank < extra)
    if tiling.cyclic:
        return Share(core.rank, core.group_size, turns, tiling.buffers, tile_size, total)
    return Share(core.rank * each + min(core.rank, extra), 1, turns, tiling.buffers, tile_size, total)


@routine
def _tile_at(share: Share, turn: int) -> Tile:
    slot = turn & (share.buffers - 1)
    if not 0 <= turn < share.turns:
        return Tile(-1, turn, slot, 0, 0)
    index = share.first + turn * share.step
    start = index * share.tile_size
    return Tile(index, turn, slot, start, min(share.tile_size, share.total - start))


@routine
def _enter(core: State, share: Share, turn: int) -> tuple[bool, Tile]:
    tile = _tile_at(share, turn)
    core._tile = tile.index
    core._tiles = max(core._tiles, min(turn + 1, share.turns))
    return tile.size > 0, tile


class Tiles(Walk):
    """One core's tiles. Iterating marks the core's events with their tile.

    `tiles[turn]` looks ahead, for a prefetch. Past the end it gives an empty tile, whose DMA does nothing.
    """

    step = _enter

    def __len__(self) -> int:
        return self._state.turns

    def __getitem__(self, turn: int) -> Tile:
        return _tile_at(self._state, turn)


_tiles = constructor(Tiles)


def _is_tiles(kind: Any) -> bool:
    return isinstance(kind, WalkType) and kind.cls is Tiles


overload(len, strict=False)(lambda tiles: Tiles.__len__ if _is_tiles(tiles) else None)
overload(operator.getitem, strict=False)(lambda tiles, turn: Tiles.__getitem__ if _is_tiles(tiles) else None)


class Scheduling(State):
    def tiles(self, total: int, tile_size: int, tiling: KernelTiling) -> Tiles:
        """This core's share of `total` elements, cut into tiles of `tile_size`."""
        return _tiles(self, share_of(self, total, tile_size, tiling))
