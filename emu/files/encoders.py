"""An array as a file in each format."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_PIECE_ELEMENTS = 2**16


def encode(file: BinaryIO, suffix: str, array: NDArray[Any]) -> None:
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    if suffix == ".npy":
        # Given a real file, NumPy cannot write to a pipe, and reports a full disk without its errno.
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
    elif suffix == ".bin":
        file.write(array.reshape(-1).data)
    elif suffix == ".csv":
        if array.size:
            for piece in _pieces(array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)):
                np.savetxt(file, piece.astype(object), "%r", ",")
    elif array.ndim == 0:
        file.write(_json(array) + b"\n")
    else:
        file.write(b"[")
        for index, piece in enumerate(_pieces(array)):
            if index:
                file.write(b", ")
            file.write(_json(piece)[1:-1])
        file.write(b"]\n")


def loss(suffix: str, array: NDArray[Any]) -> str | None:
    """What a file with this suffix does not keep of `array`, and what to do about it."""
    shape = ",".join(map(str, array.shape)) or "()"
    if suffix == ".bin":
        return f"holds bare little-endian {array.dtype.name} values. Their shape is {shape}."
    csv_keeps_shape = array.size > 0 and (array.ndim == 1 or (array.ndim == 2 and 1 not in array.shape))
    if (suffix == ".csv" and not csv_keeps_shape) or (suffix == ".json" and 0 in array.shape[:-1]):
        return f"holds the values but not their shape, {shape}. Read it back with --shape, or write .npy."
    return None


def _json(array: NDArray[Any]) -> bytes:
    """JSON has no complex numbers, NaN or infinities, so those become strings."""
    values = array.astype(object)
    quoted = ~np.isfinite(array) | (array.dtype.kind == "c")
    values[quoted] = [repr(value).strip("()") for value in values[quoted]]
    return json.dumps(values.tolist()).encode()


def _pieces(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Cuts an array into pieces, because its values take ten times the memory once they are Python objects."""
    rows = max(1, _PIECE_ELEMENTS // max(1, math.prod(array.shape[1:])))
    return (array[start : start + rows] for start in range(0, len(array), rows))
