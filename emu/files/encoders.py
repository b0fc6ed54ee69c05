"""An array as the bytes of a file, a piece at a time, so that writing needs little memory."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PIECE_ELEMENTS = 2**16


def loss(suffix: str, array: NDArray[Any]) -> str | None:
    """What a file with this suffix does not keep of `array`, and what to do about it."""
    shape = ",".join(map(str, array.shape)) or "()"
    if suffix == ".bin":
        return f"holds bare little-endian {array.dtype.name} values. Their shape is {shape}."
    csv_keeps_shape = array.size > 0 and (array.ndim == 1 or (array.ndim == 2 and 1 not in array.shape))
    if (suffix == ".csv" and not csv_keeps_shape) or (suffix == ".json" and 0 in array.shape[:-1]):
        return f"holds the values but not their shape, {shape}. Read it back with --shape, or write .npy."
    return None


def _npy(array: NDArray[Any]) -> Iterator[bytes]:
    # np.save cannot write to a pipe, and reports a full disk without its errno.
    header = io.BytesIO()
    fields = {"descr": array.dtype.newbyteorder("<").str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(header, fields)
    yield header.getvalue()
    yield from _raw(array)


def _raw(array: NDArray[Any]) -> Iterator[bytes]:
    for piece in _pieces(array.reshape(-1)):
        yield piece.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def _csv(array: NDArray[Any]) -> Iterator[bytes]:
    if array.size:
        for piece in _pieces(array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)):
            yield "".join(",".join(map(repr, row)) + "\n" for row in piece.tolist()).encode()


def _json(array: NDArray[Any]) -> Iterator[bytes]:
    if array.ndim == 0:
        yield _json_text(array) + b"\n"
        return
    yield b"["
    for index, piece in enumerate(_pieces(array)):
        yield (b", " if index else b"") + _json_text(piece)[1:-1]
    yield b"]\n"


def _json_text(array: NDArray[Any]) -> bytes:
    """JSON has no complex numbers, NaN or infinities, so those become strings."""
    values = array.astype(object)
    quoted = ~np.isfinite(array) | (array.dtype.kind == "c")
    values[quoted] = [repr(value).strip("()") for value in values[quoted]]
    return json.dumps(values.tolist()).encode()


def _pieces(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    rows = max(1, _PIECE_ELEMENTS // max(1, math.prod(array.shape[1:])))
    return (array[start : start + rows] for start in range(0, len(array), rows))


ENCODERS = {".npy": _npy, ".csv": _csv, ".json": _json, ".bin": _raw}
