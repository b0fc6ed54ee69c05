"""A memory that DMAs share. When the load of its flows passes 1, they all slow down together.

So it keeps a clock of its own, on which every flow takes just the time that it would take alone.

Identical cores would stay in lock step for ever here, and leave the memory idle whenever they set up or compute. Real
ones drift apart as they queue, so that one flows while another does not. Hence credit: once flows have queued, part of
the memory's idle time serves the next flows. It gives the overlap without making the cycles depend on how DMAs line up.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from emu.compiler.decorators import inlined
from emu.timing import ddr
from emu.timing.core_timeline import EPSILON, LOADS

SIDE = np.dtype([(name, np.int64) for name in ("flows", "banked")] + [(name, np.float64) for name in LOADS])
"""The sums over the reads, or over the writes, that flow in one memory."""
_OF_THE_PHASE = ("queued_cycles", "credit_cycles", "buffer_cycles")
MEMORY = np.dtype(
    [(name, np.float64) for name in ("clock", "since", "load", "speed", "next_end", "busy_cycles", *_OF_THE_PHASE)]
)
"""`clock` is as it stood at the cycle `since`, when a flow last started or ended. It runs at `speed` once the credit is
spent. `queued_cycles` is how much it has lost in this phase, and `buffer_cycles` the work that the controller holds."""

_DRIFT = 0.03
"""How far cores drift apart for each cycle that they queue."""
_OVERLAP = 0.7
"""The share of its idle time that cores which have drifted apart can fill."""
_IN_STEP = 0.02
"""Flows that would end this close together, as a share of their length, end together."""


@inlined
def start_phase(memory: Any, buffer_cycles: float) -> None:
    """A barrier puts the cores back in step."""
    memory["queued_cycles"], memory["credit_cycles"], memory["buffer_cycles"] = 0.0, 0.0, buffer_cycles


@inlined
def due_of(memory: Any, core: Any, last_due: float) -> float:
    """When a flow that starts now will end, on the memory's clock.

    A full memory multiplies one core's lead with each DMA. The credit already stands for that, and a lead of a cycle
    must not decide the run, so a flow keeps pace with one that is nearly level. It asks the same work of the memory.
    """
    due = memory["clock"] + core["alone"]
    if not 0 < abs(due - last_due) < min(_IN_STEP * core["alone"], memory["queued_cycles"]):
        return due
    pace = core["alone"] / (last_due - memory["clock"])
    core["bus"] *= pace
    core["collision"] *= pace
    core["opening"] *= pace
    core["clash"] *= pace
    core["rate"] *= pace
    core["bank"] *= pace
    core["bank_spread"] *= pace
    core["bank_own"] *= pace * pace
    return last_due


@inlined
def count_in(side: Any, core: Any, sign: int) -> None:
    side["flows"] += sign
    keep = 1.0 if side["flows"] else 0.0  # no rounding error outlives the last flow
    side["bus"] = keep * (side["bus"] + sign * core["bus"])
    side["collision"] = keep * (side["collision"] + sign * core["collision"])
    side["opening"] = keep * (side["opening"] + sign * core["opening"])
    side["rate"] = keep * (side["rate"] + sign * core["rate"])
    side["clash"] = keep * (side["clash"] + sign * core["clash"])
    if core["bank"]:
        side["banked"] += sign
        keep = 1.0 if side["banked"] else 0.0
        side["bank"] = keep * (side["bank"] + sign * core["bank"])
        side["bank_spread"] = keep * (side["bank_spread"] + sign * core["bank_spread"])
        side["bank_own"] = keep * (side["bank_own"] + sign * core["bank_own"])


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
    bank = _busiest_bank(reads) + _busiest_bank(writes)
    clash = reads["clash"] + writes["clash"] if flows > 1 else 0.0
    return ddr.combine(bus, reads["opening"] + writes["opening"], max(bank, clash), flows)


@inlined
def pass_time(memory: Any, now: float) -> float:
    """Runs the memory's clock until the cycle `now`, and returns how far it went."""
    spell, load, credit = now - memory["since"], memory["load"], memory["credit_cycles"]
    progress = min(spell, (spell + credit) * memory["speed"])
    queued = memory["queued_cycles"] + spell - progress
    if load > 1:
        credit = max(credit + spell - progress * load, 0.0)
    else:
        credit = min(credit + _OVERLAP * spell * (1 - load), queued, memory["buffer_cycles"] + _DRIFT * queued)
    memory["clock"] += progress
    memory["busy_cycles"] += progress * load
    memory["queued_cycles"], memory["credit_cycles"] = queued, credit
    return progress


@inlined
def take_load(memory: Any, now: float, load: float, first_due: float) -> None:
    """`first_due` is when the first of its flows will end, on its own clock."""
    stretch, left = max(load, 1.0), max(first_due - memory["clock"], 0.0)
    memory["since"], memory["load"], memory["speed"] = now, load, 1 / stretch
    memory["next_end"] = now + max(left, left * stretch - memory["credit_cycles"])
