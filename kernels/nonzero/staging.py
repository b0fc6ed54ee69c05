"""Coordinates leave L2 through a buffer of fixed size, so that no density can overflow it."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray

import emu
from kernels.nonzero.primitives import unravel


class Cursor(NamedTuple):
    slot: int
    start: int
    """The output row at which the buffer's rows belong."""
    rows: int
    ticket: int
    """Of the last store."""


EMPTY = Cursor(0, 0, 0, 0)


@emu.kernel
def flush(core: emu.Core, staging: NDArray[Any], output: emu.Tensor, cursor: Cursor, next_row: int) -> Cursor:
    """Stores what has gathered, and waits until a buffer is free for the rows from `next_row` on."""
    if not cursor.rows:
        return Cursor(cursor.slot, next_row, 0, cursor.ticket)
    ticket = core.store(output, cursor.start * staging.shape[2], staging[cursor.slot, : cursor.rows])
    core.wait(cursor.ticket if len(staging) == 2 else ticket)
    return Cursor((cursor.slot + 1) % len(staging), next_row, 0, ticket)


@emu.kernel
def emit(
    core: emu.Core,
    staging: NDArray[Any],
    output: emu.Tensor,
    cursor: Cursor,
    marks: NDArray[Any],
    shape: NDArray[Any],
    span: tuple[int, int],
) -> tuple[Cursor, int, int]:
    """Writes the output rows of `span`, as far as `marks` go. Returns the numbers of marks used and of rows written."""
    start, wanted = span
    used = written = 0
    full = start != cursor.start + cursor.rows
    while written < wanted and used < len(marks):
        if full:
            cursor = flush(core, staging, output, cursor, start + written)
        left = wanted - written
        room = staging[cursor.slot, cursor.rows : cursor.rows + left]
        taken, rows = unravel(core, room, marks[used : used + left], shape)
        cursor = Cursor(cursor.slot, cursor.start, cursor.rows + rows, cursor.ticket)
        used, written, full = used + taken, written + rows, True
    return cursor, used, written
