"""Arrays from .npy, .npz and raw dumps. A header's size is checked before any memory is allocated."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.shapes import check_shape
from emu.files.streams import bytes_left, read_up_to
from emu.limits import MAX_TENSOR_BYTES
from emu.values.units import exact_bytes, format_shape

NPY_MAGIC = npy.MAGIC_PREFIX
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_MAX_HEADER_BYTES = 2**16


def read_numpy(file: IO[bytes], name: str, head: bytes, archive: bool, key: str | None) -> NDArray[Any]:
    """A .npy file, or a member of an `archive`. The first bytes, `head`, have been read already."""
    if bytes_left(file) is None or file.tell() != len(head):
        file = io.BytesIO(head + read_up_to(file, MAX_TENSOR_BYTES + _MAX_HEADER_BYTES))
    if not archive:
        with _refusing(f"{name} is not a .npy file, or its header is damaged", "numpy.save"):
            return _load(file, name, file.seek(0, io.SEEK_END))
    with _refusing(f"{name} is a damaged or encrypted archive", "numpy.savez"), zipfile.ZipFile(file) as members:
        key = _choose([entry[:-4] for entry in members.namelist() if entry.endswith(".npy")], key, name)
        with members.open(f"{key}.npy") as member:
            return _load(member, f"{name}:{key}", members.getinfo(f"{key}.npy").file_size)


def read_raw(file: IO[bytes], name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    nbytes, remedy = check_shape(shape, dtype.itemsize, name), "Correct --shape or --dtype."
    if (found_bytes := bytes_left(file)) is not None:
        _require_size(name, shape, dtype, found_bytes, remedy)
    data = read_up_to(file, nbytes + 1)
    _require_size(name, shape, dtype, len(data), remedy, more=len(data) > nbytes)
    return np.frombuffer(data, dtype).reshape(shape)


def _load(file: IO[bytes], name: str, file_bytes: int) -> NDArray[Any]:
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file, max_header_size=_MAX_HEADER_BYTES)
    if dtype.kind not in "biufc" or dtype.char in "gG":
        held = "records" if dtype.names else f"values of dtype {dtype.str!r}"
        held = "pickled objects, which are never loaded" if dtype.kind == "O" else held
        raise EmuError(f"{name} holds {held}. Save an array of numbers, as with array.astype('float32').")
    _require_size(name, shape, dtype, file_bytes - file.tell(), "Its header does not match its data: save it again.")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False, max_header_size=_MAX_HEADER_BYTES)


def _require_size(
    name: str, shape: tuple[int, ...], dtype: np.dtype[Any], found_bytes: int, remedy: str, more: bool = False
) -> None:
    if found_bytes != (nbytes := check_shape(shape, dtype.itemsize, name)):
        wanted, found = f"{format_shape(shape)} {dtype.name}", "more" if more else exact_bytes(found_bytes)
        raise EmuError(f"{name}: {wanted} takes {exact_bytes(nbytes)}, but the file has {found}. {remedy}")


def _choose(keys: list[str], key: str | None, name: str) -> str:
    if not keys:
        raise EmuError(
            f"{name} is an archive with no NumPy array in it. If it is a spreadsheet, save it as CSV; "
            "if a PyTorch tensor, with numpy.save."
        )
    if key is None and len(keys) == 1:
        return keys[0]
    if key is None or key not in keys:
        cause = "holds several arrays" if key is None else f"has no array {key!r}"
        listed = ", ".join(keys[:20]) + (", ..." if len(keys) > 20 else "")
        raise EmuError(f"{name} {cause}. It has {listed}. Name one, as in {name}:{keys[0]}.")
    return key


@contextmanager
def _refusing(cause: str, writer: str) -> Iterator[None]:
    """NumPy parses a header as Python, so a damaged one can raise or warn of nearly anything."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (EmuError, MemoryError):
        raise
    except Exception as error:
        raise EmuError(f"{cause} ({str(error)[:80]}). Save it again with {writer}.") from None
