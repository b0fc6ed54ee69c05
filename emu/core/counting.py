"""How a core logs its own work: a primitive by saying what it did, plain code by the counters compiled into it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from emu.compiler.decorators import INTERNAL, Misuse, routine
from emu.compiler.pointers import HALF, view
from emu.log.counts import CHARGED_WORK, DTYPES, MEASURE, MEASURES, OP, PRIMITIVE_WORK, TALLY
from emu.log.events import PRIMITIVE
from emu.machine.state import FAULT, State, fail, unchecked
from emu.machine.tallies import is_open, last_event, new_tally, open_event

_CALL, _STEP, _READ, _WRITTEN = MEASURE.call, MEASURE.step, MEASURE.read_bytes, MEASURE.written_bytes
_ADD, _MULTIPLY, _CONVERT, _DIVIDE, _OPS = OP.add, OP.multiply, OP.convert, OP.divide, len(OP)
_MEASURE_OF = np.array(
    [[getattr(MEASURE, f"{dtype}_{op}", None) or MEASURES.index(f"fp32_{op}") for op in OP._fields] for dtype in DTYPES]
)
"""By dtype and operation. A function of integers is computed in fp32."""
_ADD_LATENCY = MEASURE.int32_add_latency
_FEW_TALLIES = 64

ROW = np.dtype([("measure", np.uint16), ("counter", np.uint16), ("site", np.uint32), ("amount", np.float64)])
"""What one count of a piece's counter stands for. A counted kernel holds a table of these for each piece."""


class Counting(State):
    def record(self, read_bytes: int, written_bytes: int, steps: int = 0) -> None:
        """In a primitive: logs a call, with the bytes of L2 that it moves and its steps on single elements."""
        record(self, PRIMITIVE.primitive, read_bytes, written_bytes, steps)

    def count(self, operation: int, number: int, dtype: Any) -> None:
        """Adds `number` of an `emu.OP` in `dtype` to the call last recorded. They overlap its loads and stores."""
        count(self, operation, number, dtype_code(dtype))


def _code(dtype: np.dtype[Any]) -> int:
    """Twice the index in DTYPES of the dtype that the work is done in, and one more if it is complex."""
    if dtype.kind in "fc":
        return 2 * DTYPES.index("fp64" if np.finfo(dtype).bits == 64 else "fp32") + (dtype.kind == "c")
    return 2 * DTYPES.index(f"int{8 * dtype.itemsize}")


def dtype_code(dtype: Any) -> int:
    return _code(np.dtype(dtype))


@overload(dtype_code, strict=False, jit_options=INTERNAL)
def _dtype_code(dtype: Any) -> Any:
    if not isinstance(dtype, types.DTypeSpec):
        raise Misuse("core.count takes a dtype, such as np.float32 or a buffer's .dtype.")
    code = _code(np.dtype("float16" if dtype.dtype == HALF else str(dtype.dtype)))
    return lambda dtype: code


@unchecked
@routine
def add_tally(core: State, measure: int, amount: int) -> None:
    if amount < 0:
        fail(core, FAULT.negative, amount, 0, 0)
    if amount:
        new_tally(core, measure, amount, PRIMITIVE_WORK, 0, core._site)
        last_event(core)["count"] += 1


@unchecked
@routine
def record(core: State, primitive: int, read_bytes: int, written_bytes: int, steps: int) -> None:
    """Logs a vector primitive. `steps` counts work on single elements, which no vector unit speeds up."""
    open_event(core, primitive)
    add_tally(core, _CALL, 1)
    add_tally(core, _READ, read_bytes)
    add_tally(core, _WRITTEN, written_bytes)
    add_tally(core, _STEP, steps)


@unchecked
@routine
def count_chain(core: State, number: int) -> None:
    """Adds to the call last recorded so many integer operations, of which each waits for the one before."""
    add_tally(core, _ADD_LATENCY, number)


@unchecked
@routine
def count(core: State, operation: int, number: int, code: int) -> None:
    if not 0 <= operation < _OPS:
        fail(core, FAULT.outside_buffer, operation, _OPS, 0)
    if not is_open(core) or last_event(core)["primitive"] == PRIMITIVE.code:
        record(core, PRIMITIVE.primitive, 0, 0, 0)
    dtype = code >> 1
    if not code & 1:
        add_tally(core, _MEASURE_OF[dtype, operation], number)
    elif operation != _MULTIPLY and operation <= _CONVERT:
        add_tally(core, _MEASURE_OF[dtype, operation], 2 * number)
    else:  # a complex quotient or function is a product of two real ones' results
        add_tally(core, _MEASURE_OF[dtype, _MULTIPLY], 4 * number)
        add_tally(core, _MEASURE_OF[dtype, _ADD], 2 * number)
        add_tally(core, _MEASURE_OF[dtype, operation], 2 * number * (operation >= _DIVIDE))


@routine
def flush(core: State, table: int, size: int, counters: int, piece: int, origin: int, site: int) -> None:
    """Logs a piece of plain code, from the addresses of its `size` ROWs and of its counters."""
    rows, counts, ran = view(table, size, ROW), view(counters, size, np.int64), 0
    for i in range(size):
        ran |= counts[rows[i]["counter"]]
    if not ran:
        return
    priced = origin != CHARGED_WORK
    if priced and not (is_open(core) and last_event(core)["primitive"] == PRIMITIVE.code):
        open_event(core, PRIMITIVE.code)
        last_event(core)["site"], core._pieces_logged = site, 0
    first = last_event(core)["offset"] if priced else core._phase_tallied
    may_repeat = core._pieces_logged >> piece % 63 & 1
    core._pieces_logged |= 1 << piece % 63
    # A recursion flushes at each call, and must not fill the host's memory.
    if may_repeat and core._tallied - first > _FEW_TALLIES:
        logged = view(core._tallies, core._tallied, TALLY)
        for last in range(core._tallied - 1, first - 1, -1):
            if logged[last]["piece"] == piece:
                for i in range(size):
                    logged[last + 1 - size + i]["amount"] += rows[i]["amount"] * counts[rows[i]["counter"]]
                return
    for i in range(size):
        row = rows[i]
        new_tally(core, row["measure"], row["amount"] * counts[row["counter"]], origin, piece, row["site"])
    if priced:
        last_event(core)["count"] += size
