"""The tile iterator: which of a tensor's tiles fall to this core, under a tiling's schedule."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, make_attribute_wrapper, models, overload, register_model

from emu.compiler.decorators import routine, twin_of
from emu.core.state import CORE, FAULT, State, fail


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


class Tiles:
    """One core's tiles. Iterating marks the core's events with their tile.

    `tiles[turn]` looks ahead, for a prefetch. Past the end it gives an empty tile, whose DMA does nothing.
    """

    def __init__(self, core: State, share: Share) -> None:
        self._core, self._share = core, share

    def __len__(self) -> int:
        return self._share.turns

    def __getitem__(self, turn: int) -> Tile:
        return _tile_at(self._share, turn)

    def __iter__(self) -> Iterator[Tile]:
        turn = 0
        while (tile := _enter(self._core, self._share, turn)).size:
            yield tile
            turn += 1


class Scheduling(State):
    def tiles(self, total: int, tile_size: int, tiling: KernelTiling) -> Tiles:
        """This core's share of `total` elements, cut into tiles of `tile_size`."""
        return _tiles(self, _share_of(self, total, tile_size, tiling))


@routine
def _share_of(core: State, total: int, tile_size: int, tiling: KernelTiling) -> Share:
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
def _enter(core: State, share: Share, turn: int) -> Tile:
    tile = _tile_at(share, turn)
    core._tile = tile.index
    core._tiles = max(core._tiles, min(turn + 1, share.turns))
    return tile


# What follows teaches Numba the class Tiles.

_TILE = types.NamedUniTuple(types.int64, len(Tile._fields), Tile)
_SHARE = types.NamedUniTuple(types.int64, len(Share._fields), Share)


class _TilesIterator(types.SimpleIteratorType):
    pass


class _TilesType(types.SimpleIterableType):
    pass


_ITERATOR = _TilesIterator("iter(Tiles)", _TILE)
_TILES = _TilesType("Tiles", _ITERATOR)


@register_model(_TilesType)
@register_model(_TilesIterator)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("core", CORE), ("share", _SHARE), ("turn", types.CPointer(types.int64))])


make_attribute_wrapper(_TilesType, "share", "_share")


@twin_of(Tiles)
def _tiles(typingctx: Any, core: Any, share: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tiles = context.make_helper(builder, _TILES)
        tiles.core, tiles.share = args
        return tiles._getvalue()

    return _TILES(CORE, _SHARE), lower


@overload(len, strict=False)
def _len(tiles: Any) -> Any:
    return (lambda tiles: tiles._share.turns) if tiles == _TILES else None


@overload(operator.getitem, strict=False)
def _getitem(tiles: Any, turn: Any) -> Any:
    return (lambda tiles, turn: _tile_at(tiles._share, turn)) if tiles == _TILES else None


@lower_builtin("getiter", _TilesType)
def _getiter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    iterator = context.make_helper(builder, _ITERATOR, args[0])
    iterator.turn = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
    return iterator._getvalue()


@lower_builtin("iternext", _TilesIterator)
@iternext_impl(RefType.UNTRACKED)
def _iternext(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    iterator = context.make_helper(builder, _ITERATOR, args[0])
    turn = builder.load(iterator.turn)
    enter = types.Dispatcher(_enter)
    call = enter.get_call_type(context.typing_context, (CORE, _SHARE, types.int64), {})
    tile = context.get_function(enter, call)(builder, [iterator.core, iterator.share, turn])
    size = builder.extract_value(tile, Tile._fields.index("size"))
    result.set_valid(builder.icmp_signed(">", size, size.type(0)))
    result.yield_(tile)
    builder.store(builder.add(turn, turn.type(1)), iterator.turn)
