"""Arrays from .npy, .npz and raw dumps. No memory is taken on a header's word alone."""

from __future__ import annotations

import io
import lzma
import re
import zipfile
import zlib
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.shapes import check_shape
from emu.files.streams import bytes_left, read_up_to
from emu.limits import MAX_TENSOR_BYTES
from emu.values.units import exact_bytes, format_shape

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")

_HEADER_LENGTH_BYTES = {b"\x01\x00": 2, b"\x02\x00": 4, b"\x03\x00": 4}
_MAX_HEADER_BYTES = 2**16
_DESCR = re.compile(
    r"""['"]descr['"]: *(?:['"]([<>|=]?(?:b1|[iu][1248]|f[248]|c8|c16))['"]|(\[|['"][^'"]{1,20}['"]))"""
)
_FORTRAN_ORDER = re.compile(r"""['"]fortran_order['"]: *(True|False)""")
_SHAPE = re.compile(r"""['"]shape['"]: *\(((?: *[0-9]{1,40}L? *(?:,|(?=\))))*) *\)""")
_NOT_NUMBERS = {"O": "pickled objects, which are never loaded", "[": "records"}
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


def read_npy(file: IO[bytes], name: str, head: bytes) -> NDArray[Any]:
    """`head` is the first `len(NPY_MAGIC)` bytes, read already."""
    shape, dtype, order = _header(file, name, head)
    return _elements(file, name, shape, dtype, order, "Its header does not match its data: save it again.")


def read_npz(file: IO[bytes], name: str, head: bytes, key: str | None) -> NDArray[Any]:
    if not file.seekable():
        file = io.BytesIO(head + read_up_to(file, MAX_TENSOR_BYTES))
    try:
        with zipfile.ZipFile(file) as archive:
            key = _choose([entry[:-4] for entry in archive.namelist() if entry.endswith(".npy")], key, name)
            with archive.open(f"{key}.npy") as member:
                return read_npy(member, f"{name}:{key}", member.read(len(NPY_MAGIC)))
    except _ZIP_ERRORS as error:
        raise EmuError(f"{name} is a damaged or encrypted archive ({error}). Save it again with numpy.savez.") from None


def read_raw(file: IO[bytes], name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    return _elements(file, name, shape, dtype, "C", "Correct --shape or --dtype.")


def _choose(keys: list[str], key: str | None, name: str) -> str:
    if not keys:
        raise EmuError(f"{name} is an archive with no NumPy array in it. If it is a spreadsheet, save it as CSV.")
    if key is None and len(keys) == 1:
        return keys[0]
    if key is None or key not in keys:
        cause = "holds several arrays" if key is None else f"has no array {key!r}"
        listed = ", ".join(keys[:20]) + (", ..." if len(keys) > 20 else "")
        raise EmuError(f"{name} {cause}. It has {listed}. Name one, as in {name}:{keys[0]}.")
    return key


def _header(file: IO[bytes], name: str, head: bytes) -> tuple[tuple[int, ...], np.dtype[Any], Literal["C", "F"]]:
    # NumPy's reader evaluates the header as Python, and raises whatever that raises.
    header = ""
    if head == NPY_MAGIC and (width := _HEADER_LENGTH_BYTES.get(file.read(2))):
        length = int.from_bytes(file.read(width), "little")
        if length <= _MAX_HEADER_BYTES and len(data := file.read(length)) == length:
            header = data.decode("latin-1")
    descr, fortran_order, shape = (field.search(header) for field in (_DESCR, _FORTRAN_ORDER, _SHAPE))
    if not (descr and fortran_order and shape):
        raise EmuError(f"{name} is not a .npy file, or its header is damaged. Save it again with numpy.save.")
    if not descr[1]:
        held = _NOT_NUMBERS.get(descr[2].strip("'\"|"), f"values of dtype {descr[2]}")
        raise EmuError(f"{name} holds {held}. Save an array of numbers, as with array.astype('float32').")
    lengths = tuple(map(int, re.findall("[0-9]+", shape[1])))
    return lengths, np.dtype(descr[1]), "F" if fortran_order[1] == "True" else "C"


def _elements(
    file: IO[bytes], name: str, shape: tuple[int, ...], dtype: np.dtype[Any], order: Literal["C", "F"], remedy: str
) -> NDArray[Any]:
    """The rest of `file`, which must be exactly an array of this shape and dtype."""
    nbytes = check_shape(shape, dtype.itemsize, name)
    data: NDArray[np.uint8] | None
    found_bytes = bytes_left(file)
    if found_bytes is None:
        data = np.frombuffer(read_up_to(file, nbytes + 1), np.uint8)
        found = exact_bytes(data.size) if data.size <= nbytes else "more"
    else:
        data = np.fromfile(file, np.uint8, nbytes) if found_bytes == nbytes else None
        found = exact_bytes(found_bytes)
    if data is None or data.size != nbytes:
        raise EmuError(
            f"{name}: {format_shape(shape)} {dtype.name} takes {exact_bytes(nbytes)}, "
            f"but the file has {found}. {remedy}"
        )
    return data.view(dtype).reshape(shape, order=order)
