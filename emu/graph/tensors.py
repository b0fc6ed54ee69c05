"""Arrays from ONNX's tensors: in a model, in files beside it, or in a `.pb` file."""

from __future__ import annotations

import math
import os
import re
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.streams import opened

Stamp = tuple[str, int, int, int, int]


def stamp_of(path: str) -> Stamp:
    """What changes when a file does. The time of the last change comes last."""
    status = os.stat(path)
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def dtype_of(code: int) -> np.dtype[Any] | None:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
    except KeyError:
        return None


def _packed_bytes(tensor: onnx.TensorProto) -> int:
    """Types of fewer than 8 bits share their bytes."""
    if (dtype := dtype_of(tensor.data_type)) is None:
        return 0
    narrow = re.match(r"(?:u?int|float)([246])(?:_|$)", dtype.name)
    bits = int(narrow[1]) if narrow else 8 * dtype.itemsize
    return max(-(-math.prod(tensor.dims) * bits // 8), 0)


class TensorReader:
    def __init__(self, path: str | None) -> None:
        """`path` is of the file that holds the tensors, if one does."""
        self._path = path
        self.stamps: dict[str, Stamp] = {}
        """Of the files of external data that it has read."""

    def array(self, tensor: onnx.TensorProto, raw: bytes | None = None) -> NDArray[Any]:
        """`raw` is its `raw_data`, if the caller has it: each look at that field makes a copy."""
        if tensor.data_location == tensor.EXTERNAL:
            raw = self._external({entry.key: entry.value for entry in tensor.external_data}, _packed_bytes(tensor))
        try:
            if min(tensor.dims, default=0) < 0 or (dtype := dtype_of(tensor.data_type)) is None:
                raise ValueError("it has no valid shape and dtype")
            if raw and dtype.isbuiltin == 1 and dtype.kind in "biufc":
                return np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(tensor.dims)
            if raw is not None and (raw or tensor.data_location == tensor.EXTERNAL):
                tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)
            return onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, RuntimeError) as error:
            raise EmuError(f"Its data is damaged ({error}). Export it again.") from None

    def _external(self, entries: dict[str, str], nbytes: int) -> bytes:
        """Without a length, the tensor takes the `nbytes` that its shape needs: others may follow it in the file."""
        location = entries.get("location", "")
        if self._path is None:
            raise EmuError(f"Its data is in the file {location!r}. Give the model's path, or load it with its data.")
        # A download cache links a model and its data into one other folder.
        folder, linked = os.path.dirname(self._path), os.path.dirname(os.path.realpath(self._path))
        is_plain = location and "\0" not in location and not os.path.isabs(location)
        path = os.path.join(folder, location)
        real = os.path.realpath(path) if is_plain and os.path.normpath(location).split(os.sep)[0] != ".." else ""
        if not (real.startswith(os.path.join(os.path.realpath(folder), "")) or os.path.dirname(real) == linked):
            raise EmuError(
                f"Its external data, {location!r}, lies outside the model's folder, and is not read. "
                "Save the model with its data beside it."
            )
        if not os.path.isfile(path):
            raise EmuError(f"Its external data, {path}, is missing or no file. Copy it beside the model.")
        size = self.stamps.setdefault(path, stamp_of(path))[2]
        numbers = [entries.get(key, "0") for key in ("offset", "length")]
        offset, length = (int(text) if text.isdecimal() and len(text) < 20 else size + 1 for text in numbers)
        if offset + length > size:
            raise EmuError(f"Its external data runs past the end of {path}. Copy the whole file, or export it again.")
        with opened(path) as file:
            file.seek(offset)
            return file.read(length if "length" in entries else min(nbytes, size))


def read_tensor(path: str) -> NDArray[Any]:
    with opened(path) as file:
        try:
            return TensorReader(path).array(onnx.TensorProto.FromString(file.read()))
        except (DecodeError, EmuError) as error:
            raise EmuError(f"{path} is no ONNX tensor: {error}") from None
