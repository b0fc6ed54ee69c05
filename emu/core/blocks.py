"""A kernel's side of the block pipeline. emu.blocks plans it and moves the blocks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import register_model
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL, jit, routine
from emu.compiler.iterators import Walk, constructor
from emu.compiler.pointers import view, views
from emu.compiler.prebuilt import call_at
from emu.compiler.structs import Struct, StructModel, StructType
from emu.machine.state import State

FIRST, LAST = 2, 4
"""Bits of what a step returns. It returns 0 after the last."""


class Step(NamedTuple):
    first: bool
    last: bool
    """Of the steps along the inner axes: where an accumulation begins, and where it ends."""
    start: NDArray[np.int64]
    size: NDArray[np.int64]
    """Along each axis, in the order in which the specification first names them."""


class Grid(Struct):
    """How the result of `job.blocks` arrives in a kernel."""

    _advance: int  # the address of the function that takes a step
    _tables: int  # host address of rank 0's: each axis's start, each one's size, and then each block's view
    _table_bytes: int
    _axes: int

    def __init__(self, address: int, kinds: tuple[tuple[np.dtype[Any], int], ...]) -> None:
        super().__init__(address)
        self.views = kinds


class GridType(StructType):
    def __init__(self, views: tuple[types.Array, ...]) -> None:
        self.views = views
        super().__init__(f"Blocks[{', '.join(map(str, views))}]", Grid.FIELDS)


register_model(GridType)(StructModel)


@routine
def _advance(core: State, function: int, table: int, turn: int) -> int:
    return call_at(function, core, (table, turn))


def _next_blocks(core: State, grid: Grid, turn: int) -> tuple[bool, Any]:
    table, axes = grid._tables + core.rank * grid._table_bytes, grid._axes
    marks = _advance(core, grid._advance, table, turn)
    start, size = view(table, axes, np.int64), view(table + 8 * axes, axes, np.int64)
    step = Step(marks & FIRST != 0, marks & LAST != 0, start, size)
    return marks != 0, (step,) + views(grid, table + 16 * axes)  # noqa: RUF005 (Numba lacks the other form)


class Steps(Walk):
    step = jit(_next_blocks, **INTERNAL)


_steps = constructor(Steps)


class Pipelining(State):
    def blocks(self, grid: Grid) -> Iterable[Any]:
        """This core's steps of a `job.blocks`: each a `Step`, then a buffer for each operand.

        Inputs are loaded, and outputs are stored when the loop moves on, so let it run to its end.
        """
        return _steps(self, grid)
