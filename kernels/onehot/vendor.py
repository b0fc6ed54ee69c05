"""The vendor's one_hot."""

from __future__ import annotations

from typing import Any

import numpy as np

import emu
from emu.library import MAX_RANK, CFunction, VendorCall


def _one_hot(call: VendorCall, on_off: Any, indices: Any, output: Any, params: Any) -> emu.Run:
    """`indices` and `output` are device addresses. `on_off` and `params` are device addresses, lists or arrays.

    `params` is axis, depth, support_neg_index, the indices' rank, and their shape: its address, or the shape itself.
    """
    label, (axis, depth, negative, rank, shape) = call.fields("params", params, 5, np.int64, pointers=[4])
    call.within(f"{label}: the rank (params[3])", rank, 0, MAX_RANK - 1)
    call.within(f"{label}: axis (params[0]), for indices of rank {rank},", axis, -rank - 1, rank)
    call.within(f"{label}: depth (params[1])", depth)
    call.within(f"{label}: support_neg_index (params[2])", negative, 0, 1)
    extents = call.shape("shape (params[4])", shape, rank)
    on, off = call.values("on_off", on_off, 2, call.dtype).array

    source, new_axis = call.operand("indices", indices, extents, np.int32), axis % (rank + 1)
    call.output("output", output, (*extents[:new_axis], depth, *extents[new_axis:]))
    return call.run(source, depth=depth, axis=axis, on=on, off=off, dtype=call.dtype, support_neg_index=bool(negative))


ONE_HOT = CFunction("one_hot", "T *on_off, int *indices, T *output, long long *params", _one_hot, "documented")
