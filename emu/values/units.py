"""Sizes, times and whole numbers, as people type and read them."""

from __future__ import annotations

import contextlib
import operator
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from emu.errors import EmuError

_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) *(?:([KMG])(?:i?B)?|B)?", re.IGNORECASE | re.ASCII)
_SCALES = {"G": 2**30, "M": 2**20, "K": 2**10}


def whole(value: Any, name: str) -> int:
    """`value` as an int, if it is of an integer type."""
    if type(value) is int:
        return value
    if not isinstance(value, bool):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise EmuError(f"{name} must be an integer, not {value!r}.")


def as_shape(shape: Any) -> tuple[int, ...]:
    if type(shape) is int:
        return (shape,)
    return tuple([whole(extent, "A dimension") for extent in (shape if isinstance(shape, tuple | list) else [shape])])


def parse_size(text: str) -> int:
    """Bytes from `65536`, `64K` or `64KiB`. K, M and G are powers of 1,024."""
    if match := _SIZE.fullmatch(text.strip()):
        size = Fraction(match[1]) * _SCALES.get((match[2] or "").upper(), 1)
        if size.denominator == 1:
            return int(size)
    raise EmuError(f"{text!r} is not a size. Write whole bytes, as in 65536, 64K or 64KiB.")


def size_flag(nbytes: int) -> str:
    """The shortest spelling that `parse_size` reads back exactly."""
    for suffix, scale in _SCALES.items():
        if nbytes and nbytes % scale == 0:
            return f"{nbytes // scale}{suffix}"
    return str(nbytes)


def format_bytes(nbytes: int) -> str:
    for suffix, scale in _SCALES.items():
        if nbytes >= scale:
            return f"{(nbytes * 10 + scale // 2) // scale / 10:,.1f}".removesuffix(".0") + f" {suffix}iB"
    return f"{nbytes} B"


def exact_bytes(nbytes: int) -> str:
    """Formats a size for an error message, in which two sizes that round alike must still look different."""
    return f"{nbytes:,} bytes" + (f" ({format_bytes(nbytes)})" if 1024 <= nbytes < 2**70 else "")


def format_seconds(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= scale:
            return f"{seconds / scale:.4g} {unit}"
    return f"{seconds / 1e-9:.4g} ns"


def format_shape(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) if shape else "scalar"


def as_axis(axis: Any, rank: int) -> int:
    """Returns the axis counted from 0. A negative `axis` counts from the last."""
    if not -rank <= (axis := whole(axis, "axis")) < rank:
        raise EmuError(
            f"axis is {axis}. For rank {rank}, " + (f"use {-rank} to {rank - 1}." if rank else "there is none.")
        )
    return axis % rank


def as_axes(axes: Any, rank: int) -> tuple[int, ...]:
    """Returns the axes counted from 0. `axes` is one axis, several, or None for all."""
    if axes is None:
        return tuple(range(rank))
    given = axes if isinstance(axes, Sequence) or getattr(axes, "ndim", 0) > 0 else [axes]
    if len(set(found := tuple(as_axis(axis, rank) for axis in given))) < len(found):
        raise EmuError(f"The axes {tuple(given)} name one twice. Give each once.")
    return found
