"""The vendor's nonzero, which is `where` with int32 coordinates."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import emu
from emu.library import MAX_RANK, CFunction, VendorCall

_INT = np.dtype(np.int32)


def _nonzero(
    call: VendorCall, input: Any, output: Any, non_zero_num: Any, dim_strides: Any, shape: Any, rank: int, length: int
) -> emu.Run:
    """`input` and `output` are device addresses. `dim_strides` and `shape` are device addresses, lists or arrays.

    The count is written to `non_zero_num`: a device address, or an int32 array.
    """
    extents = call.shape("shape", shape, call.within("input_rank", rank, 0, MAX_RANK))
    if length != math.prod(extents):
        raise emu.EmuError(f"length is {length}, but the shape {extents} has {math.prod(extents)} elements. Pass that.")
    strides = call.values("dim_strides", dim_strides, rank, _INT)
    given, row_major = strides.array.tolist(), [math.prod(extents[axis + 1 :]) for axis in range(rank)]
    if length and given != row_major:
        raise emu.EmuError(
            f"{strides.label} is {given}, which contradicts the shape {extents}. "
            f"Pass its row-major strides, in elements: {row_major}."
        )

    source, counter = call.operand("input", input, extents), call.counter("non_zero_num", non_zero_num)
    # Counted here only to check the room: the operator knows neither these names nor the other pointers.
    call.output("output", output, (int(np.count_nonzero(source)), rank), _INT)
    run = call.run(source, index_dtype=_INT)

    if earlier := counter.array.item():
        run.report.warnings.append(
            f"{counter.label} was {earlier}, not 0, before the call. It now holds the right count, but the vendor's "
            "library needs it zeroed: set it to 0 before each call."
        )
    counter.array[...] = len(run.output)
    call.write_back(counter)
    return run


NONZERO = CFunction(
    "nonzero",
    "T *input, int *output, int *non_zero_num, int *dim_strides, int *shape, int input_rank, int length",
    _nonzero,
    "documented",
)
