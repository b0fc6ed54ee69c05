"""The vendor's two argument lists, turned into calls of our operators. Every check comes before the first write."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from emu.cabi.call import VendorCall
from emu.errors import EmuError
from emu.limits import MAX_RANK
from emu.values.units import whole

if TYPE_CHECKING:
    from emu.runtime.run import Run

_INT, _LONG_LONG = np.dtype(np.int32), np.dtype(np.int64)


def one_hot(call: VendorCall, on_off: Any, indices: Any, output: Any, params: Any) -> Run:
    """`indices` and `output` are device addresses. `on_off` and `params` are device addresses, lists or arrays.

    `params` is axis, depth, support_neg_index, the indices' rank, and their shape: its address, or the shape itself.
    """
    if isinstance(params, list | tuple) and len(params) == 5:
        numbers, shape = call.values("params", params, 4, _LONG_LONG), params[4]
    else:
        numbers = call.values("params", params, 5, _LONG_LONG)
        shape = int(numbers.array[4])
    axis, depth, negative, rank = numbers.array[:4].tolist()
    _require(f"{numbers.label}: the rank (params[3])", rank, 0, MAX_RANK - 1)
    _require(f"{numbers.label}: axis (params[0]), for indices of rank {rank},", axis, -rank - 1, rank)
    _require(f"{numbers.label}: depth (params[1])", depth, 0, np.iinfo(np.int32).max)
    _require(f"{numbers.label}: support_neg_index (params[2])", negative, 0, 1)
    extents = _shape(call, "shape (params[4])", shape, rank)
    on, off = call.values("on_off", on_off, 2, call.dtype).array

    source, place = call.operand("indices", indices, extents, _INT), axis % (rank + 1)
    call.require_apart(call.operand("output", output, (*extents[:place], depth, *extents[place:]), call.dtype))
    parameters = {"depth": depth, "axis": axis, "on": on, "off": off, "support_neg_index": bool(negative)}
    return call.run("one_hot", source, output, dtype=call.dtype, **parameters)


def nonzero(
    call: VendorCall,
    input: Any,
    output: Any,
    non_zero_num: Any,
    dim_strides: Any,
    shape: Any,
    input_rank: Any,
    length: Any,
) -> Run:
    """`input` and `output` are device addresses. `dim_strides` and `shape` are device addresses, lists or arrays.

    The count is written to `non_zero_num`: a device address, or an int32 array.
    """
    rank = whole(input_rank, "input_rank")
    _require("input_rank", rank, 0, MAX_RANK)
    extents = _shape(call, "shape", shape, rank)
    if whole(length, "length") != math.prod(extents):
        raise EmuError(f"length is {length}, but the shape {extents} has {math.prod(extents)} elements. Pass that.")
    strides = call.values("dim_strides", dim_strides, rank, _INT)
    given, row_major = strides.array.tolist(), [math.prod(extents[axis + 1 :]) for axis in range(rank)]
    if length and given != row_major:
        raise EmuError(
            f"{strides.label} is {given}, which contradicts the shape {extents}. "
            f"Pass its row-major strides, in elements: {row_major}."
        )

    source, counter = call.operand("input", input, extents, call.dtype), call.counter("non_zero_num", non_zero_num)
    # Counted here only to check the room: the operator knows neither these names nor the other pointers.
    call.require_apart(call.operand("output", output, (int(np.count_nonzero(source.array)), rank), _INT))
    run = call.run("where", source, output, index_dtype=_INT)

    if earlier := counter.array.item():
        run.report.warnings.append(
            f"{counter.label} was {earlier}, not 0, before the call. It now holds the right count, but the vendor's "
            "library needs it zeroed: set it to 0 before each call."
        )
    counter.array[...] = len(run.output)
    call.write_back(counter)
    return run


def _require(what: str, value: int, least: int, most: int) -> None:
    if not least <= value <= most:
        raise EmuError(f"{what} is {value}. Use {least} to {most}.")


def _shape(call: VendorCall, name: str, pointer: Any, rank: int) -> tuple[int, ...]:
    shape = call.values(name, pointer, rank, _INT)
    extents = tuple(shape.array.tolist())
    if min(extents, default=0) < 0:
        raise EmuError(f"{shape.label} is {extents}. No dimension may be negative.")
    return extents
