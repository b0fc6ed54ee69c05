"""An array from whatever `--input` names."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.binary import NPY_MAGIC, ZIP_MAGICS, read_npy, read_npz, read_raw
from emu.files.cells import is_number
from emu.files.grid import parse_grid
from emu.files.nested import parse_nested
from emu.files.shapes import check_shape
from emu.files.streams import STDIN, opened, standard_input, usable_path
from emu.files.text import text_of
from emu.values.units import format_shape
from emu.values.untyped import Untyped

_LITERAL = "the input"
_MEMBER = re.compile(r"(.+?\.npz):(.*)", re.IGNORECASE | re.DOTALL)
_OPENS_JSON = re.compile(r"\s*[\[{]")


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
            return _reshaped(_read(file, STDIN, "", None, shape, notify), shape, STDIN)
    path, key = source, None
    if not os.path.lexists(usable_path(source)):
        if member := _MEMBER.fullmatch(source):
            path, key = member.groups()
        elif (literal := _as_literal(source)) is not None:
            return _reshaped(parse_nested(literal, _LITERAL).view(Untyped), shape, _LITERAL)
    suffix = os.path.splitext(path)[1].lower()
    with opened(path) as file:
        if suffix in (".bin", ".raw", ".dat") and shape is not None and raw_dtype is not None:
            return read_raw(file, path, shape, np.dtype(raw_dtype))
        if suffix in (".bin", ".raw") or (suffix == ".dat" and not _is_plain_text(file)):
            raise EmuError(f"{path} is a raw dump, which holds no shape or dtype. Give both --shape and --dtype.")
        return _reshaped(_read(file, path, suffix, key, shape, notify), shape, path)


def _as_literal(source: str) -> str | None:
    """`source` as nested lists, if it is data rather than the name of a missing file."""
    if _OPENS_JSON.match(source) and not os.path.splitext(source)[1][1:].isalpha():
        return source
    if is_number(source) and "," not in source:
        return f'"{source.strip()}"'
    cells = source.split("," if "," in source else None)
    return f"[{','.join(cells)}]" if cells and all(map(is_number, cells)) else None


def _is_plain_text(file: IO[bytes]) -> bool:
    """A .dat file is as often a table as a dump."""
    if not file.seekable():
        return False
    sample = file.read(4096)
    file.seek(0)
    return bool(re.fullmatch(rb"(?=.*[0-9])(?=.*\n)[\t\n\r -~]+", sample, re.DOTALL))


def _read(
    file: IO[bytes],
    name: str,
    suffix: str,
    key: str | None,
    shape: tuple[int, ...] | None,
    notify: Callable[[str], None],
) -> NDArray[Any]:
    head = file.read(len(NPY_MAGIC))
    if head.startswith(ZIP_MAGICS) or (suffix == ".npz" and head != NPY_MAGIC) or key is not None:
        return read_npz(file, name, head, key)
    if head == NPY_MAGIC or suffix == ".npy":
        return read_npy(file, name, head)
    text = text_of(file, name, head)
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
