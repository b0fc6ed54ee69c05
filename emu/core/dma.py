"""L2 allocation and DMA: the only way for bytes to reach a core."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types
from numpy.typing import NDArray

from emu.compiler.decorators import Misuse, routine, twin_of
from emu.compiler.pointers import address_of, copy_bytes, flat, measure, view
from emu.compiler.vector import LINE_BYTES, fence, stream_bytes
from emu.core.state import FAULT, State, append, fail
from emu.core.tensor import Tensor, matching
from emu.log.events import EVENT, LOAD, STORE, WAIT

ALIGN_BYTES = 64
_UNCACHED_BYTES = 2**25
"""A tensor this large will not stay in the host's caches, so reading its lines in only to overwrite them is waste."""


class Dma(State):
    """A core has one DMA queue, served in order. Each DMA returns a ticket for `wait`.

    Offsets and strides count elements. `tile` names the tile that a DMA belongs to, if not the current one.
    """

    def alloc(self, shape: int | tuple[int, ...], dtype: Any) -> NDArray[Any]:
        """A buffer in this core's L2, 64-byte aligned. Each phase starts at the same offset, and L2 keeps its bytes."""
        return view(_reserve(self, *measure(shape, dtype)), shape, dtype)

    def load(self, buffer: NDArray[Any], tensor: Tensor, start: int, tile: int = -1) -> int:
        """Starts to fill `buffer` from `tensor[start:]`."""
        source = matching(tensor, buffer)
        return transfer(self, LOAD, address_of(flat(buffer)), buffer.size, source, _index(start), 1, 0, tile)

    def store(self, tensor: Tensor, start: int, buffer: NDArray[Any], tile: int = -1) -> int:
        """Starts to write `buffer` to `tensor[start:]`."""
        target = matching(tensor, buffer)
        return transfer(self, STORE, address_of(flat(buffer)), buffer.size, target, _index(start), 1, 0, tile)

    def load_strided(
        self, buffer: NDArray[Any], tensor: Tensor, start: int, rows: int, stride: int, tile: int = -1
    ) -> int:
        """Starts to fill `buffer` with `rows` rows of equal length, which start `stride` apart in `tensor`."""
        source, l2 = matching(tensor, buffer), address_of(flat(buffer))
        return transfer(self, LOAD, l2, buffer.size, source, _index(start), _index(rows), _index(stride), tile)

    def store_strided(
        self, tensor: Tensor, start: int, buffer: NDArray[Any], rows: int, stride: int, tile: int = -1
    ) -> int:
        """Starts to write `buffer` as `rows` rows of equal length, which start `stride` apart in `tensor`."""
        target, l2 = matching(tensor, buffer), address_of(flat(buffer))
        return transfer(self, STORE, l2, buffer.size, target, _index(start), _index(rows), _index(stride), tile)

    def wait(self, ticket: int | None) -> None:
        """Stalls until that DMA is done, and with it all earlier ones. None, 0 and -1 stand for no DMA."""
        _wait(self, _ticket(ticket))

    def wait_all(self) -> None:
        """Stalls until the queue is empty."""
        _wait(self, self._issued)


def _plain_index(value: Any) -> int:
    return value.__index__()


@twin_of(_plain_index)
def _index(typingctx: Any, value: Any) -> Any:
    _require_integer(value)
    return types.int64(types.int64), lambda context, builder, signature, args: args[0]


@twin_of(lambda ticket: 0 if ticket is None else _plain_index(ticket))
def _ticket(typingctx: Any, ticket: Any) -> Any:
    if ticket != types.none:
        _require_integer(ticket)
    optional = types.Optional(types.int64)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = context.make_helper(builder, optional, args[0])
        return builder.select(cgutils.as_bool_bit(builder, given.valid), given.data, given.data.type(0))

    return types.int64(optional), lower


def _require_integer(kind: Any) -> None:
    if not isinstance(kind.type if isinstance(kind, types.Optional) else kind, types.Integer):
        raise Misuse(f"An offset, a stride, a row count or a ticket must be an integer, not {kind}.")


@routine
def _reserve(core: State, nbytes: float, least_extent: int) -> int:
    if least_extent < 0:
        fail(core, FAULT.negative, least_extent, 0, 0)
    start = -(-core._l2_used // ALIGN_BYTES) * ALIGN_BYTES if nbytes else core._l2_used
    if start + nbytes > core._l2_limit:
        fail(core, FAULT.l2_overflow, int(min(nbytes, 2.0**62)), start, 0)
    core._l2_used = start + int(nbytes)
    if core._heap_bytes:
        core._heap_peak = max(core._heap_peak, core._heap_bytes + core._l2_used)
    return core._l2 + start


@routine
def transfer(
    core: State, kind: int, l2: int, size: int, tensor: Tensor, start: int, rows: int, stride: int, tile: int
) -> int:
    """The bytes move at once. When they would have arrived is for the timing engine and the checker to say."""
    if size == 0:
        return 0
    if rows < 1 or size % rows:
        fail(core, FAULT.uneven_rows, tensor._index, size, rows)
    row = size // rows
    if rows == 1 or stride == row:
        rows, row, stride = 1, size, size
    reach = (rows - 1) * max(-(2**34), min(stride, 2**34))  # clamped, so that it cannot wrap back inside
    first, stop = start + min(reach, 0), min(start, 2**62) + max(reach, 0) + row
    if start < 0 or first < 0 or stop > tensor.size:
        fail(core, FAULT.outside_tensor, tensor._index, first, stop)
    if kind == STORE and not tensor._writable:
        fail(core, FAULT.read_only, tensor._index, first, stop)
    itemsize = tensor.itemsize
    if l2 < core._l2 or l2 + size * itemsize > core._l2 + core._l2_used:
        fail(core, FAULT.outside_l2, tensor._index, first, stop)

    row_bytes = row * itemsize
    streaming = kind == STORE and tensor.size * itemsize >= _UNCACHED_BYTES and row_bytes >= 8 * LINE_BYTES
    for i in range(rows):
        near, far = l2 + i * row_bytes, tensor._host + (start + i * stride) * itemsize
        if streaming:
            head, tail = -far & (LINE_BYTES - 1), (far + row_bytes) & (LINE_BYTES - 1)
            copy_bytes(far, near, head)
            stream_bytes(far + head, near + head, row_bytes - head - tail)
            copy_bytes(far + row_bytes - tail, near + row_bytes - tail, tail)
        else:
            copy_bytes(near if kind == LOAD else far, far if kind == LOAD else near, row_bytes)
    if streaming:
        fence()

    event = append(core, kind)
    event["tensor"], event["region"], event["l2_offset"] = tensor._index, tensor._region, l2 - core._l2
    event["offset"], event["stride"] = start * itemsize, stride * itemsize
    event["rows"], event["row_bytes"] = rows, row_bytes
    if tile >= 0:
        event["tile"] = tile
    core._issued = core._logged
    return core._issued


@routine
def _wait(core: State, ticket: int) -> None:
    if ticket <= core._waited:
        return
    if ticket > core._issued or view(core._log, core._logged, EVENT)[ticket - 1]["kind"] > STORE:
        fail(core, FAULT.unknown_ticket, ticket, 0, 0)
    append(core, WAIT)["count"] = ticket
    core._waited = ticket
