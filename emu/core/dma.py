"""L2 allocation and DMA: the only way for bytes to reach a core."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from emu.compiler.decorators import Misuse, routine, twin_of
from emu.compiler.pointers import address_of, flat, integer_or_zero, measure, stack_words, view
from emu.core.elements import require_contiguous
from emu.core.tensor import Tensor, extents_address, matching
from emu.core.transfer import MOST_AXES, move_box, transfer
from emu.log.events import LOAD, STORE
from emu.machine.dma import wait_for
from emu.machine.memory import ALIGN_BYTES as ALIGN_BYTES
from emu.machine.state import FAULT, State, fail


class Dma(State):
    """A core has one DMA queue, served in order. Each DMA returns a ticket for `wait`.

    Offsets and strides count elements. `tile` names the tile that a DMA belongs to, if not the current one.
    """

    def alloc(self, shape: int | tuple[int, ...], dtype: Any) -> NDArray[Any]:
        """A buffer in this core's L2, 64-byte aligned. Each phase starts at the same offset, and L2 keeps its bytes."""
        return view(reserve(self, *measure(shape, dtype)), shape, dtype)

    def load(self, buffer: NDArray[Any], tensor: Tensor, start: int, tile: int = -1) -> int:
        """Starts to fill `buffer` from `tensor[start:]`."""
        require_contiguous(self, buffer=buffer)
        source = matching(tensor, buffer)
        return transfer(self, LOAD, address_of(flat(buffer)), buffer.size, source, _index(start), 1, 0, 0, tile)

    def store(self, tensor: Tensor, start: int, buffer: NDArray[Any], tile: int = -1) -> int:
        """Starts to write `buffer` to `tensor[start:]`."""
        require_contiguous(self, buffer=buffer)
        target = matching(tensor, buffer)
        return transfer(self, STORE, address_of(flat(buffer)), buffer.size, target, _index(start), 1, 0, 0, tile)

    def load_strided(
        self, buffer: NDArray[Any], tensor: Tensor, start: int, rows: int, stride: int, tile: int = -1
    ) -> int:
        """Starts to fill `buffer` with `rows` rows of equal length, which start `stride` apart in `tensor`."""
        require_contiguous(self, buffer=buffer)
        source, l2 = matching(tensor, buffer), address_of(flat(buffer))
        return transfer(self, LOAD, l2, buffer.size, source, _index(start), _index(rows), _index(stride), 0, tile)

    def store_strided(
        self, tensor: Tensor, start: int, buffer: NDArray[Any], rows: int, stride: int, tile: int = -1
    ) -> int:
        """Starts to write `buffer` as `rows` rows of equal length, which start `stride` apart in `tensor`."""
        require_contiguous(self, buffer=buffer)
        target, l2 = matching(tensor, buffer), address_of(flat(buffer))
        return transfer(self, STORE, l2, buffer.size, target, _index(start), _index(rows), _index(stride), 0, tile)

    def load_block(self, buffer: NDArray[Any], tensor: Tensor, corner: tuple[int, ...], tile: int = -1) -> int:
        """Starts to fill `buffer` with the block of `tensor` that has its shape and begins at `corner`.

        What lies outside the tensor is left as it is. The chip needs a DMA for each plane: the ticket is the last's.
        """
        return _block(self, LOAD, buffer, matching(tensor, buffer), corner, tile)

    def store_block(self, tensor: Tensor, corner: tuple[int, ...], buffer: NDArray[Any], tile: int = -1) -> int:
        """Starts to write `buffer` to the block of `tensor` that begins at `corner`, as far as that lies inside."""
        return _block(self, STORE, buffer, matching(tensor, buffer), corner, tile)

    def wait(self, ticket: int | None) -> None:
        """Stalls until that DMA is done, and with it all earlier ones. None, 0 and -1 stand for no DMA."""
        wait_for(self, integer_or_zero(ticket), 0)

    def wait_all(self) -> None:
        """Stalls until the queue is empty."""
        wait_for(self, self._issued, 0)


def _plain_index(value: Any) -> int:
    return value.__index__()


@twin_of(_plain_index)
def _index(typingctx: Any, value: Any) -> Any:
    _require_integer(value)
    return types.int64(types.int64), lambda context, builder, signature, args: args[0]


def _require_integer(kind: Any) -> None:
    if not isinstance(kind.type if isinstance(kind, types.Optional) else kind, types.Integer):
        raise Misuse(f"An offset, a stride or a row count must be an integer, not {kind}.")


@routine
def reserve(core: State, nbytes: float, least_extent: int) -> int:
    if least_extent < 0:
        fail(core, FAULT.negative, least_extent, 0, 0)
    start = -(-core._l2_used // ALIGN_BYTES) * ALIGN_BYTES if nbytes else core._l2_used
    if start + nbytes > core._l2_limit:
        fail(core, FAULT.l2_overflow, int(min(nbytes, 2.0**62)) + start, core._l2_limit, 0)
    core._l2_used = start + int(nbytes)
    if core._heap_bytes:
        core._heap_peak = max(core._heap_peak, core._heap_bytes + core._l2_used)
    return core._l2 + start


@routine
def _block(core: State, kind: int, buffer: Any, tensor: Tensor, corner: tuple[int, ...], tile: int) -> int:
    rank, missing = tensor.ndim, tensor.ndim - buffer.ndim
    if len(corner) != rank or missing < 0:
        fail(core, FAULT.wrong_rank, tensor._index, len(corner), buffer.ndim)
    shape, box = view(extents_address(tensor), rank, np.int64), stack_words(MOST_AXES, 3)
    l2, start, stride = address_of(buffer), 0, 1
    for axis in range(rank - 1, -1, -1):
        size, step = (buffer.shape[axis - missing], buffer.strides[axis - missing]) if axis >= missing else (1, 0)
        first, stop = max(corner[axis], 0), min(corner[axis] + size, shape[axis])
        box[axis, 0], box[axis, 1], box[axis, 2] = stop - first, step // buffer.itemsize, stride
        l2, start, stride = l2 + (first - corner[axis]) * step, start + first * stride, stride * shape[axis]
    return move_box(core, kind, l2, tensor, start, box[:rank], tile)
