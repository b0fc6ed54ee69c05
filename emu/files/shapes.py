"""The limits on a shape that a file or the user claims."""

from __future__ import annotations

import math
from collections.abc import Sequence

from emu.errors import EmuError
from emu.limits import MAX_RANK, MAX_TENSOR_BYTES
from emu.values.units import exact_bytes, format_shape


def check_shape(shape: Sequence[int], itemsize: int, name: str) -> int:
    """The bytes that an array of this shape takes, if it is within the limits."""
    if len(shape) > MAX_RANK:
        raise EmuError(f"{name} has more than {MAX_RANK} dimensions, the limit. Merge some of them.")
    described = f"{name}: the shape {format_shape(tuple(shape))}"
    if any(length < 0 for length in shape):
        raise EmuError(f"{described} has a negative length. Give every length in full.")
    nbytes = math.prod(shape) * itemsize
    # NumPy multiplies the other lengths of an empty array too.
    if nbytes > MAX_TENSOR_BYTES or math.prod(filter(None, shape)) * itemsize >= 2**63:
        raise EmuError(f"{described} is past the limit of {exact_bytes(MAX_TENSOR_BYTES)} a tensor. Split the data.")
    return nbytes
