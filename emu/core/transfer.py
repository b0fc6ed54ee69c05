"""A Python kernel's DMA, between a buffer and a tensor: from elements to the bytes that the machine moves."""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.compiler import pages
from emu.compiler.decorators import inlined, routine
from emu.compiler.pointers import copy_bytes, view
from emu.compiler.vector import LINE_BYTES, fence, prefetch, stream_bytes
from emu.core.tensor import Tensor, extents_address, host_run
from emu.limits import MAX_RANK
from emu.log.events import LOAD, STORE
from emu.machine.dma import log_dma, move
from emu.machine.state import FAULT, State, fail, unchecked

MOST_AXES = MAX_RANK
_UNCACHED_BYTES = 2**25
"""A tensor this large will not stay in the host's caches."""
_DISTANT_BYTES = 2**21
"""A tensor this large is in the host's last cache at best."""
_PREFETCHED_BYTES = 2048
"""How far a strided load looks ahead. The host's own prefetcher loses its way at each new row."""


@unchecked
@routine
def transfer(
    core: State, kind: int, l2: int, size: int, tensor: Tensor, start: int, rows: int, stride: int, gap: int, tile: int
) -> int:
    """The bytes move at once. When they would have arrived is for the timing engine and the checker to say.

    Rows start `stride` elements apart in the tensor, and have `gap` elements between them in L2.
    """
    if size == 0:
        return 0
    if rows < 1 or size % rows:
        fail(core, FAULT.uneven_rows, tensor._index, size, rows)
    row = size // rows
    if rows == 1 or (stride == row and not gap):
        rows, row, stride, gap = 1, size, size, 0
    reach = (rows - 1) * max(-(2**34), min(stride, 2**34))  # clamped, so that it cannot wrap back inside
    first, stop = start + min(reach, 0), min(start, 2**62) + max(reach, 0) + row
    if start < 0 or first < 0 or stop > tensor.size:
        fail(core, FAULT.dma_outside_tensor, tensor._index, first, stop)
    if kind == STORE and not tensor._writable:
        fail(core, FAULT.read_only, tensor._index, first, stop)
    itemsize = tensor.itemsize
    row_bytes, l2_step = row * itemsize, (row + gap) * itemsize
    last = l2 + (rows - 1) * l2_step
    if min(l2, last) < core._l2 or max(l2, last) + row_bytes > core._l2 + core._l2_used:
        fail(core, FAULT.outside_l2, tensor._index, first, stop)

    event = log_dma(core, kind, tensor._index, tensor._region, start * itemsize, rows, row_bytes, stride * itemsize)
    event["l2_offset"], event["l2_gap"] = l2 - core._l2, gap * itemsize
    if tile >= 0:
        event["tile"] = tile

    is_large = kind == STORE and tensor.size * itemsize >= _UNCACHED_BYTES and not (tensor._strided or core._shadow)
    streaming = is_large and _is_scattered(core, tensor, start, rows, row) and row_bytes >= 4 * LINE_BYTES
    is_distant = kind == LOAD and rows > 1 and tensor.size * itemsize >= _DISTANT_BYTES
    ahead = 1 + _PREFETCHED_BYTES // row_bytes if is_distant else rows
    for i in range(rows):
        near, far = l2 + i * l2_step, tensor._host + (start + i * stride) * itemsize
        if i + ahead < rows:
            prefetch(far + ahead * stride * itemsize, min(row_bytes, _PREFETCHED_BYTES))
        if tensor._strided:
            _move_strided(core, kind, near, tensor, start + i * stride, row)
        elif streaming:
            head, tail = -far & (LINE_BYTES - 1), (far + row_bytes) & (LINE_BYTES - 1)
            copy_bytes(far, near, head)
            stream_bytes(far + head, near + head, row_bytes - head - tail)
            copy_bytes(far + row_bytes - tail, near + row_bytes - tail, tail)
        else:
            _move(core, kind, near, far, row_bytes, tensor)
    if streaming:
        fence()
    return core._issued


@inlined
def _is_scattered(core: State, tensor: Tensor, start: int, rows: int, row: int) -> bool:
    """Whether a store's lines are out of the host's caches, so that reading them in to overwrite them is waste.

    One that follows on from the core's last lands in a page that the host has just cleared, and still holds.
    """
    first, nbytes = tensor._host + start * tensor.itemsize, tensor.size * tensor.itemsize
    jumps = rows > 1 or (first != core._stored_to and tensor._host < core._stored_to <= tensor._host + nbytes)
    core._stored_to = first + row * tensor.itemsize
    if jumps and core._committed != tensor._host:
        core._committed = tensor._host
        pages.commit(tensor._host, nbytes, core.rank, core.group_size)
    return jumps


@inlined
def _move(core: State, kind: int, near: int, far: int, nbytes: int, tensor: Tensor) -> None:
    """A load from a read-only tensor is not worth remembering."""
    is_load = kind == LOAD
    move(core, 0, near if is_load else far, far if is_load else near, nbytes, tensor._writable, 0)


@inlined
def _move_strided(core: State, kind: int, near: int, tensor: Tensor, element: int, count: int) -> None:
    """The device holds the array in row-major order and in its own byte order, wherever the host keeps it."""
    extents, itemsize = view(extents_address(tensor), 2 * tensor.ndim, np.int64), tensor.itemsize
    flip, far, left = max(tensor._swapped_bytes - 1, 0), 0, 0
    for i in range(count):
        if not left:
            offset, left = host_run(extents, element + i)
            far = tensor._host + offset
        _move(core, kind, near + i * itemsize, far, itemsize, tensor)
        target, source = (near + i * itemsize, far) if kind == LOAD else (far, near + i * itemsize)
        for byte in range(itemsize if flip else 0):
            copy_bytes(target + byte, source + (byte ^ flip), 1)
        far, left = far + (extents[len(extents) - 1] if len(extents) else 0), left - 1


@unchecked
@routine
def move_box(core: State, kind: int, l2: int, tensor: Tensor, start: int, box: Any, tile: int) -> int:
    """Moves a block by the fewest DMAs. For each axis, `box` has its size and its strides in L2 and in the tensor."""
    rank = 0
    for axis in range(len(box)):
        size, near, far = box[axis, 0], box[axis, 1], box[axis, 2]
        if size < 1:
            return 0
        if rank and size > 1 and box[rank - 1, 1] == size * near and box[rank - 1, 2] == size * far:
            rank, size = rank - 1, size * box[rank - 1, 0]
        if size > 1:
            box[rank, 0], box[rank, 1], box[rank, 2] = size, near, far
            rank += 1
    row = rows = planes = 1
    if rank and box[rank - 1, 1] == box[rank - 1, 2] == 1:
        rank, row = rank - 1, box[rank - 1, 0]
    longest = stride = gap = ticket = 0
    for axis in range(rank):
        planes *= box[axis, 0]
        if box[axis, 0] >= rows:
            longest, rows, gap, stride = axis, box[axis, 0], box[axis, 1] - row, box[axis, 2]
    for plane in range(planes // rows):
        near, far, rest = l2, start, plane
        for axis in range(rank - 1, -1, -1):
            if axis != longest:
                index, rest = rest % box[axis, 0], rest // box[axis, 0]
                near, far = near + index * box[axis, 1] * tensor.itemsize, far + index * box[axis, 2]
        ticket = transfer(core, kind, near, rows * row, tensor, far, rows, stride, gap, tile)
    return ticket
