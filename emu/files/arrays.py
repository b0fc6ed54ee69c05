"""An array from whatever `--input` names."""

from __future__ import annotations

import codecs
import io
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files import ccs
from emu.files.binary import NPY_MAGIC, ZIP_MAGICS, read_numpy, read_raw
from emu.files.cells import is_number
from emu.files.grid import parse_grid
from emu.files.nested import parse_nested
from emu.files.shapes import check_shape
from emu.files.streams import STDIN, bytes_left, opened, standard_input, usable_path
from emu.files.text import text_of
from emu.values.units import format_shape
from emu.values.untyped import Untyped

_LITERAL = "the input"
_MEMBER = re.compile(r"(.+?\.npz):(.*)", re.IGNORECASE | re.DOTALL)
_OPENS_JSON = re.compile(r"\s*[\[{]")
_SAMPLE_BYTES = 4096
_LOOKS_LIKE_TEXT = re.compile(
    rb"(?=.*[0-9])(?=.*\n)[\t\n\r -~]+"  # lines of ASCII
    rb"|(?:[^\0-\x08\x0e-\x1f]*\n)?[-+.e]*[0-9][-+.e0-9]*[\s,;]+[-+.0-9][-+.e0-9\s,;]*",  # or numbers, under any title
    re.DOTALL,
)
_MATLAB = "In MATLAB, save the array with writematrix(x, 'x.csv'); or in Python, scipy.io.loadmat and numpy.save it."
_REMEDIES: dict[bytes | tuple[bytes, ...], str] = {
    b"MATLAB": _MATLAB,
    b"\x89HDF": "It is HDF5: read the array with h5py, and save it with numpy.save.",
    b"\xd0\xcf\x11\xe0": "If it is an Excel workbook, save the sheet as CSV.",
    (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc", b"Rar!"): "It is compressed: unpack it first.",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "Pickles are never loaded: save the array with numpy.save.",
    b"": "If it is a raw dump, name it .bin and give --shape and --dtype. If not, save it as .npy or as CSV.",
}


def read_array(
    source: str,
    *,
    shape: tuple[int, ...] | None = None,
    raw_dtype: np.dtype[Any] | None = None,
    notify: Callable[[str], None],
) -> NDArray[Any]:
    """The array in a file, in `FILE.npz:KEY`, on standard input (`-`) or in `source` itself.

    Binary sources keep their dtype, and text comes back `Untyped`. A raw dump needs `shape` and `raw_dtype`; any
    other source is reshaped to `shape`. `notify` is told of each line that is skipped.
    """
    if source == "-":
        with standard_input() as file:
            return _reshaped(_read(file, STDIN, "", None, shape, raw_dtype, notify), shape, STDIN)
    path, key = source, None
    if not os.path.lexists(usable_path(source)):
        if member := _MEMBER.fullmatch(source):
            path, key = member.groups()
        elif (literal := _as_literal(source)) is not None:
            return _reshaped(parse_nested(literal, _LITERAL).view(Untyped), shape, _LITERAL)
    suffix = os.path.splitext(path)[1].lower()
    with opened(path) as file:
        # A .dat file is as often a table as a dump.
        if suffix in (".bin", ".raw") or (suffix == ".dat" and not _looks_like_text(file)):
            return _read_dump(file, path, shape, raw_dtype, notify)
        try:
            return _reshaped(_read(file, path, suffix, key, shape, raw_dtype, notify), shape, path)
        except EmuError as error:
            if suffix != ".dat" or shape is None:
                raise
            raise EmuError(f"{error} It was read as text: if it is a raw dump, name it .bin.") from None


def _as_literal(source: str) -> str | None:
    """`source` as nested lists, if it is data rather than the name of a missing file."""
    if _OPENS_JSON.match(source) and not os.path.splitext(source)[1][1:].isalpha():
        return source
    if is_number(source) and "," not in source:
        return f'"{source.strip()}"'
    cells = source.split("," if "," in source else None)
    return f"[{','.join(cells)}]" if cells and all(map(is_number, cells)) else None


def _looks_like_text(file: IO[bytes]) -> bool:
    assert isinstance(file, io.BufferedReader)
    sample = file.peek(_SAMPLE_BYTES)[:_SAMPLE_BYTES].removeprefix(codecs.BOM_UTF8)
    wide = sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return bool(_LOOKS_LIKE_TEXT.fullmatch(sample[2:].replace(b"\0", b"") if wide else sample))


def _read_dump(
    file: IO[bytes],
    name: str,
    shape: tuple[int, ...] | None,
    dtype: np.dtype[Any] | None,
    notify: Callable[[str], None],
) -> NDArray[Any]:
    if shape is None or dtype is None:
        raise EmuError(f"{name} is a raw dump, which holds no shape or dtype. Give both --shape and --dtype.")
    if _looks_like_text(file):
        if bytes_left(file) and math.prod(shape) > 1:
            with suppress(EmuError):  # bytes do not spell just the right number of values by chance
                array = _reshaped(_read(file, name, "", None, shape, dtype, notify), shape, name)
                notify(f"{name} is text, and was read as text.")
                return array
            file.seek(0)
        notify(f"{name} looks like text, but its suffix says raw bytes. If it is text, name it .txt.")
    return read_raw(file, name, shape, np.dtype(dtype))


def _read(
    file: IO[bytes],
    name: str,
    suffix: str,
    key: str | None,
    shape: tuple[int, ...] | None,
    dtype: np.dtype[Any] | None,
    notify: Callable[[str], None],
) -> NDArray[Any]:
    head = file.read(len(NPY_MAGIC))
    archive = head.startswith(ZIP_MAGICS) or (suffix == ".npz" and head != NPY_MAGIC) or key is not None
    if archive or head == NPY_MAGIC or suffix == ".npy":
        return read_numpy(file, name, head, archive, key)
    remedy = _MATLAB if suffix == ".mat" else next(way for magic, way in _REMEDIES.items() if head.startswith(magic))
    text = text_of(file, name, head, remedy)
    if header := ccs.HEADER.match(text):
        return ccs.parse_dump(header, name, dtype, notify)
    if suffix == ".json" or (_OPENS_JSON.match(text) and suffix not in (".csv", ".tsv")):
        return parse_nested(text, name).view(Untyped)
    array = parse_grid(text, name, notify)
    if array.size == 0 and shape is None:
        raise EmuError(f"{name} is empty. If an empty array is meant, give its --shape.")
    return array.view(Untyped)


def _reshaped(array: NDArray[Any], shape: tuple[int, ...] | None, name: str) -> NDArray[Any]:
    if shape is None:
        return array
    check_shape(shape, array.itemsize, name)
    if math.prod(shape) != array.size:
        raise EmuError(
            f"{name} holds {array.size:,} values ({format_shape(array.shape)}), but the shape {format_shape(shape)} "
            f"needs {math.prod(shape):,}. Correct --shape, or leave it out."
        )
    return array.reshape(shape)
