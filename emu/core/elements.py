"""One element of an operand, which may be a buffer or a scalar, and may be fp16.

Each function's body is what it does with the JIT off. Its overload does the same by types.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numpy.typing import NDArray

from emu.compiler.decorators import INTERNAL, Misuse, routine
from emu.compiler.pointers import HALF, address_of, as_stored, copy_bytes, reallocate, view
from emu.compiler.pointers import wide as wide
from emu.core import half
from emu.core.tensor import type_name
from emu.machine.state import FAULT, State, fail

_INLINE = {"jit_options": {**INTERNAL, "_nrt": False}, "strict": False}
_MAKES_ARRAY = {"jit_options": {**INTERNAL, "_nrt": True}, "strict": False}
_TOO_LARGE = "A scalar does not fit the dtype of the primitive's buffer. Use a wider buffer."

unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
"""An unsigned index spares Numba the test for a negative one."""


def get(operand: Any, i: int | np.uint64) -> Any:
    """Element `i` of a buffer, or a scalar itself. fp16 is widened to fp32."""
    element = operand[i] if isinstance(operand, np.ndarray) else operand
    return np.float32(element) if isinstance(element, np.float16) else element


@overload(get, **_INLINE)
def _get(operand: Any, i: Any) -> Any:
    if operand == HALF:
        return lambda operand, i: half.decode(operand["fp16_bits"])
    if not isinstance(operand, types.Array):
        return lambda operand, i: operand
    if operand.dtype == HALF:
        return lambda operand, i: half.decode(operand[i]["fp16_bits"])
    return lambda operand, i: operand[i]


def put(buffer: NDArray[Any], i: int | np.uint64, value: Any) -> None:
    """Sets element `i`. An integer wraps; a float rounds, or saturates if the buffer holds integers."""
    as_stored(buffer)[i] = value


@overload(put, **_INLINE)
def _put(buffer: Any, i: Any, value: Any) -> Any:
    if _kind(value) == "c" and _kind(buffer.dtype) != "c":
        raise Misuse(f"A {type_name(buffer.dtype)} buffer cannot hold a complex value.")

    encode, exact = (half.encode_fp32, np.float32) if value == types.float32 else (half.encode, np.float64)

    def put_half(buffer: Any, i: int, value: Any) -> None:
        buffer[i]["fp16_bits"] = encode(exact(value))

    def put_plain(buffer: Any, i: int, value: Any) -> None:
        buffer[i] = value

    return put_half if buffer.dtype == HALF else put_plain


def like(operand: Any, buffer: NDArray[Any]) -> Any:
    """A scalar in `buffer`'s precision, as NumPy takes a Python number; a buffer of that dtype as it is."""
    if isinstance(operand, np.ndarray):
        if operand.dtype != buffer.dtype:
            raise TypeError(_mixed(operand.dtype, buffer.dtype))
        return operand
    if _narrows(np.asarray(operand).dtype.kind, buffer.dtype.kind):
        raise TypeError(_mixed(type(operand).__name__, buffer.dtype))
    if buffer.dtype.kind in "iu" and not np.iinfo(buffer.dtype).min <= int(operand) <= np.iinfo(buffer.dtype).max:
        raise OverflowError(_TOO_LARGE)
    return get(np.asarray([operand]).astype(buffer.dtype), 0)


@overload(like, **_INLINE)
def _like(operand: Any, buffer: Any) -> Any:
    if not isinstance(buffer, types.Array):
        raise Misuse(f"Expected an L2 buffer, not {buffer}.")
    element, given = buffer.dtype, operand.dtype if isinstance(operand, types.Array) else operand
    if given != element if isinstance(operand, types.Array) else _narrows(_kind(given), _kind(element)):
        raise Misuse(_mixed(type_name(given), type_name(element)))
    if isinstance(operand, types.Array):
        return lambda operand, buffer: operand
    if operand == HALF:
        return lambda operand, buffer: half.decode(operand["fp16_bits"])
    if element == HALF:
        return lambda operand, buffer: _to_half(np.float64(operand))
    if (
        isinstance(element, types.Integer)
        and isinstance(operand, types.Integer)
        and types.unliteral(operand) != element
    ):
        return lambda operand, buffer: _fitted(operand, element(operand))
    return lambda operand, buffer: element(operand)


@routine
def _to_half(value: float) -> np.float32:
    return half.decode(half.encode(value))


@routine
def _fitted(given: int, held: int) -> int:
    if wide(given) != wide(held) or (given < 0) != (held < 0):
        raise OverflowError(_TOO_LARGE)
    return held


def comparable(operand: Any, buffer: NDArray[Any]) -> Any:
    """As `like`, but an integer keeps its value, which need not fit the buffer to be compared with it."""
    is_integer = isinstance(operand, int | np.integer) and buffer.dtype.kind in "biu"
    return int(operand) if is_integer else like(operand, buffer)


@overload(comparable, **_INLINE)
def _comparable(operand: Any, buffer: Any) -> Any:
    if isinstance(operand, types.Integer) and isinstance(getattr(buffer, "dtype", None), types.Integer | types.Boolean):
        return lambda operand, buffer: operand
    return _like(operand, buffer)


def apart(core: State, operand: Any, out: NDArray[Any], slot: int) -> Any:
    """The operand, or a copy if writing `out` element by element would change what is still to be read."""
    return _buffer_apart(core, operand, out, slot) if isinstance(operand, np.ndarray) else operand


def _buffer_apart(core: State, operand: Any, out: NDArray[Any], slot: int) -> Any:
    in_place = address_of(operand) == address_of(out) and operand.itemsize == out.itemsize
    target = 0 if in_place else address_of(out)
    address = _unshared(
        core, address_of(operand), operand.size * operand.itemsize, target, out.size * out.itemsize, slot
    )
    return view(address, operand.size, operand.dtype)


@overload(apart, **_MAKES_ARRAY)
def _apart(core: Any, operand: Any, out: Any, slot: Any) -> Any:
    return _buffer_apart if isinstance(operand, types.Array) else lambda core, operand, out, slot: operand


def copied(core: State, operand: Any, out: NDArray[Any], slot: int) -> Any:
    """The buffer, or a copy if it shares any byte with `out`."""
    return _copied(core, operand, out, slot).view(type(operand))  # with the JIT off, its class may be the checker's


def _copied(core: State, operand: Any, out: NDArray[Any], slot: int) -> Any:
    nbytes = operand.size * operand.itemsize
    address = _unshared(core, address_of(operand), nbytes, address_of(out), out.size * out.itemsize, slot)
    return view(address, operand.size, operand.dtype)


overload(copied, **_MAKES_ARRAY)(lambda core, operand, out, slot: _copied)


@routine
def _unshared(core: State, source: int, nbytes: int, target: int, target_bytes: int, slot: int) -> int:
    """A primitive's copies lie in slots on the host, all of which the first makes room for."""
    if source + nbytes <= target or target + target_bytes <= source:
        return source
    slot_bytes = max(nbytes, 16 * target_bytes)
    copy = host_scratch(core, 3 * slot_bytes) + slot * (core._spare_bytes // 3)
    copy_bytes(copy, source, nbytes)
    return copy


@routine
def host_scratch(core: State, nbytes: int) -> int:
    """The address of that much of the host's memory, which is the core's until the next call for more."""
    if core._spare_bytes < nbytes:
        spare = reallocate(core._spare, nbytes)
        if not spare:
            fail(core, FAULT.host_memory, 0, 0, 0)
        core._spare, core._spare_bytes = spare, nbytes
    return core._spare


def bytes_of(core: State, operand: Any, size: int) -> int:
    """What reading the operand moves through L2. A buffer must have `size` elements."""
    if not isinstance(operand, np.ndarray):
        return 0
    return _buffer_bytes(core, operand, size)


def _buffer_bytes(core: State, operand: Any, size: int) -> int:
    if operand.size != size:
        fail(core, FAULT.sizes_differ, size, operand.size, 0)
    return size * operand.itemsize


@overload(bytes_of, **_INLINE)
def _bytes_of(core: Any, operand: Any, size: Any) -> Any:
    return _buffer_bytes if isinstance(operand, types.Array) else lambda core, operand, size: 0


def require_contiguous(
    core: State, out: Any = 0, a: Any = 0, b: Any = 0, mask: Any = 0, source: Any = 0, buffer: Any = 0, offsets: Any = 0
) -> None:
    """Faults at the kernel's line, with the operand's name, for one that is a view with gaps."""
    _require_contiguous(core, out, FAULT.strided_out)
    _require_contiguous(core, a, FAULT.strided_a)
    _require_contiguous(core, b, FAULT.strided_b)
    _require_contiguous(core, mask, FAULT.strided_mask)
    _require_contiguous(core, source, FAULT.strided_source)
    _require_contiguous(core, buffer, FAULT.strided_buffer)
    _require_contiguous(core, offsets, FAULT.strided_offsets)


def _require_contiguous(core: State, operand: Any, fault: int) -> None:
    if isinstance(operand, np.ndarray):
        _require_no_gaps(core, operand, fault)


def _require_no_gaps(core: State, operand: NDArray[Any], fault: int) -> None:
    if operand.size and not operand.flags.c_contiguous:
        fail(core, fault, 0, 0, 0)


def _may_have_gaps(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.layout != "C"


@overload(require_contiguous, **_MAKES_ARRAY)
def _compiled_require_contiguous(
    core: Any, out: Any = 0, a: Any = 0, b: Any = 0, mask: Any = 0, source: Any = 0, buffer: Any = 0, offsets: Any = 0
) -> Any:
    if any(map(_may_have_gaps, (out, a, b, mask, source, buffer, offsets))):
        return require_contiguous
    return lambda core, out=0, a=0, b=0, mask=0, source=0, buffer=0, offsets=0: None


overload(_require_contiguous, **_MAKES_ARRAY)(
    lambda core, operand, fault: _require_no_gaps if _may_have_gaps(operand) else lambda core, operand, fault: None
)


@routine
def require_room(core: State, size: int, needed: int) -> None:
    """Faults unless a buffer of `size` elements has that many."""
    if size < needed:
        fail(core, FAULT.sizes_differ, needed, size, 0)


@routine
def require_size(core: State, size: int, least: int) -> None:
    if size < least:
        fail(core, FAULT.negative, size, 0, 0)


def _kind(element: Any) -> str:
    if element == HALF or isinstance(element, types.Float):
        return "f"
    return "c" if isinstance(element, types.Complex) else "i"


def _narrows(given: str, wanted: str) -> bool:
    return "fc".find(given) > "fc".find(wanted)


def _mixed(given: Any, wanted: Any) -> str:
    return f"A vector primitive works in one dtype, but got {given} with {wanted}. Convert with core.copy first."
