"""What a core's own work is counted in. Plain code and primitives log the same measures, with no prices."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

INTEGERS = ("int8", "int16", "int32", "int64")
FLOATS = ("fp32", "fp64")
"""fp16 is computed in fp32, and a complex operation is counted as the real ones that it takes."""
DTYPES = (*INTEGERS, *FLOATS)

INSTRUCTIONS = ("add", "multiply", "compare", "convert")
"""`add` is also a subtraction, a shift, logic and a choice between two values."""
FUNCTIONS = (
    *("divide", "reciprocal", "sqrt", "rsqrt", "exp", "exp2", "exp10", "log", "log2", "log10", "pow"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    "special",  # erf, gamma and the like
)


def functions_of(dtype: str) -> tuple[str, ...]:
    return FUNCTIONS if dtype in FLOATS else FUNCTIONS[:1]


OPERATIONS = tuple(f"{dtype}_{name}" for dtype in DTYPES for name in (*INSTRUCTIONS, *functions_of(dtype)))
FAR_BYTES = tuple(f"far_{region}_{way}_bytes" for region in ("l2", "ddr", "smc") for way in ("read", "write"))
"""What a C kernel's plain loads and stores move outside its core's own L2, in the order of the regions."""
LINE_BYTES = tuple(name.replace("far", "line") for name in FAR_BYTES)
"""The same on a chip with caches, where whole lines move, and the stalls have the price."""
IN_DDR = (
    *("ddr_uncached", "ddr_miss", "ddr_burst", "ddr_prefetched", "ddr_prefetched_burst"),
    *("read_victim", "write_miss", "write_victim"),
)
ON_THE_CHIP = (
    "l2_read",
    "l2_burst",
    "smc_miss",
    "smc_burst",
    "smc_prefetched",
    "remote_read",
    "operation",
    "operation_line",
)
"""These and those in DDR each stall the core for the figure `cache.NAME_cycles`."""
STALLS = (
    *FAR_BYTES,
    *LINE_BYTES,
    *IN_DDR,
    *ON_THE_CHIP,
    "buffer_full",  # cycles
    "delay",  # cycles of a delay loop's trips that were not run
    *("l1d_hits", "l1d_misses", "l2_hits", "l2_misses", "uncached_accesses"),
    *("would_miss", "would_prefetch", "pitch_bytes"),  # for the advice: if DDR were cached; the stride of a conflict
)
"""What plain accesses outside a core's own L2 count."""
STALL: Any = ModuleType(f"{__name__}.STALL")
"""Each one's index there, by its name."""
vars(STALL).update({name: index for index, name in enumerate(STALLS)})
MISS_KINDS = 4
COLD, CONFLICT, ACROSS, FULL = range(MISS_KINDS)
"""A stall's `piece`: its line is new, or was pushed out by a conflict, or by a full cache. ACROSS is the last for an
access that steps over whole lines."""
SCHEDULES = ("c_schedule", "python_schedule")
"""Runs of a basic block of a loop's graph. Such a tally's `site` is the key of a counter in emu.log.loops."""
MEASURES = (
    "call",  # starting a primitive, or a loop that lies in no other
    "loop",  # filling and draining an inner loop's pipeline
    "loop_lane_bytes",  # the same, where a vector of outer trips shares it: each trip counts the bytes of its lane
    "step",  # work on one element, which no vector unit speeds up
    "branch",
    "read_bytes",
    "written_bytes",
    "reread_bytes",  # that another trip reads too, so that tuned code keeps some in registers
    "rewritten_bytes",
    "lone_access",  # a load or a store with no neighbour to share a vector with
    "load_latency",
    "uncounted",  # a call into code that cannot be seen. It has no price, and gets a warning
    "unrecorded",  # a call of a primitive that logged nothing. The same
    "store_latency",
    "call_and_return",
    "convert_call",  # a conversion that C's run-time library does
    *SCHEDULES,
    *OPERATIONS,
    # An instruction on a chain of dependent ones; a function's scalar routine, which nothing overlaps.
    *(f"{dtype}_{name}_latency" for dtype in DTYPES for name in INSTRUCTIONS),
    *(f"{dtype}_{name}_call" for dtype in DTYPES for name in functions_of(dtype)),
    *STALLS,
)
Measure = NamedTuple("Measure", [(name, int) for name in MEASURES])  # type: ignore[misc]
MEASURE: Any = Measure(*range(len(MEASURES)))

Op = NamedTuple("Op", [(name, int) for name in (*INSTRUCTIONS, *FUNCTIONS)])  # type: ignore[misc]
OP: Any = Op(*range(len(INSTRUCTIONS) + len(FUNCTIONS)))
"""What `core.count` can count."""

PRIMITIVE_WORK, PLAIN_WORK, CHARGED_WORK = range(3)
"""Where a tally comes from. The plain code of a kernel that calls `charge` is counted, but no event holds it."""

TALLY = np.dtype(
    [
        ("measure", np.uint8),  # an index into MEASURES
        ("origin", np.uint8),
        ("piece", np.uint16),  # neighbours of one piece, such as a loop's body, overlap in time
        ("site", np.uint32),
        ("amount", np.float64),
    ]
)
