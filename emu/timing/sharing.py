"""A memory that DMAs share. When the load of its flows passes 1, they all slow down together.

So it keeps a clock of its own, on which every flow takes just the time that it would take alone.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.compiler.decorators import inlined
from emu.timing import ddr
from emu.timing.lane import EPSILON, LOADS

SIDE = np.dtype([("flows", np.int64), ("banked", np.int64)] + [(name, np.float64) for name in LOADS])
"""The sums over the reads, or over the writes, that flow in one memory."""
MEMORY = np.dtype([(name, np.float64) for name in ("clock", "since", "load", "speed", "next_end", "busy_cycles")])
"""`clock` is as it stood at the cycle `since`, when a flow last started or ended. It has run at `speed` from then."""


@inlined
def count_in(side: Any, lane: Any, sign: int) -> None:
    side["flows"] += sign
    keep = 1.0 if side["flows"] else 0.0  # no rounding error outlives the last flow
    side["bus"] = keep * (side["bus"] + sign * lane["bus"])
    side["collision"] = keep * (side["collision"] + sign * lane["collision"])
    side["opening"] = keep * (side["opening"] + sign * lane["opening"])
    side["rate"] = keep * (side["rate"] + sign * lane["rate"])
    if lane["bank"]:
        side["banked"] += sign
        keep = 1.0 if side["banked"] else 0.0
        side["bank"] = keep * (side["bank"] + sign * lane["bank"])
        side["bank_spread"] = keep * (side["bank_spread"] + sign * lane["bank_spread"])
        side["bank_own"] = keep * (side["bank_own"] + sign * lane["bank_own"])


@inlined
def _busiest_bank(side: Any) -> float:
    """One flow's whole load, and what each of the others adds. The heavier a flow, the likelier it is that one."""
    return side["bank_spread"] + side["bank_own"] / side["bank"] if side["bank"] > EPSILON else 0.0


@inlined
def ddr_load(rates: Any, reads: Any, writes: Any, turnaround: float) -> float:
    flows = reads["flows"] + writes["flows"]
    bus = reads["bus"] + writes["bus"]
    if flows > 1:
        bus += rates["ddr_collision_share"] * (reads["collision"] + writes["collision"])
    if reads["flows"]:
        bus += turnaround * writes["bus"]
    # Writes go in batches of their own, so their time in a bank does not overlap the reads'.
    return ddr.combine(bus, reads["opening"] + writes["opening"], _busiest_bank(reads) + _busiest_bank(writes), flows)


@inlined
def take_load(memory: Any, now: float, load: float, first_due: float) -> None:
    """`first_due` is when the first of its flows will end, on its own clock."""
    stretch = max(load, 1.0)
    memory["busy_cycles"] += (now - memory["since"]) * min(memory["load"], 1.0)
    memory["since"], memory["load"], memory["speed"] = now, load, 1 / stretch
    memory["next_end"] = now + max(first_due - memory["clock"], 0.0) * stretch
