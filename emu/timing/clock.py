"""A running core's cycles so far, for a program that reads its own clock or asks for a semaphore.

Each core is timed as if it were alone, since what the others will do meanwhile is not yet known. So the reading leaves
out the cycles that cores and DMAs lose to each other in DDR and the SMC. It has the waits at barriers and for signals.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.compiler.decorators import compiled
from emu.compiler.pointers import address_of, plain_view, view, wide
from emu.log.counts import TALLY
from emu.log.events import CHARGE, COMPUTE, EVENT, STORE, WAIT, WAIT_SIGNAL, Log
from emu.machine.machine import Machine
from emu.timing import ddr
from emu.timing.compute import event_cycles
from emu.timing.core_timeline import alone_cycles, demand_of, round_up
from emu.timing.rates import RATES, rates_at
from emu.timing.schedule import with_schedules

_PROGRESS = np.dtype([(name, np.int64) for name in ("next", "clock", "queued", "tallied")])


@compiled
def _run(figures: Any, events: Any, tallies: Any, stop: int, progress: Any, ends: Any) -> None:
    """Goes up to that event, or to a wait for a signal."""
    rates, core = view(address_of(figures), 1, RATES)[0], progress[0]
    dram = ddr.dram_of(rates)
    while core["next"] < stop and events[core["next"]]["kind"] != WAIT_SIGNAL:
        event = events[core["next"]]
        if event["kind"] <= STORE:
            flowing = alone_cycles(rates, wide(event["rows"]) * event["row_bytes"], demand_of(rates, dram, event))
            core["queued"] = round_up(max(core["clock"], core["queued"]) + rates["dma_setup_cycles"] + flowing)
        elif event["kind"] == WAIT:
            core["clock"] = max(core["clock"], ends[event["count"] - 1])
        elif event["kind"] == COMPUTE or event["kind"] == CHARGE:
            core["clock"] += round_up(event_cycles(rates, tallies, event))
        ends[core["next"]] = core["queued"] if event["kind"] <= STORE else core["clock"]
        core["next"] += 1


class Clock:
    """Cores are named by their index among the job's."""

    def __init__(self, machine: Machine, launched: bool) -> None:
        self._machine, self._chip, cores = machine, machine.chip, len(machine.cores)
        self._progress = np.zeros(cores, _PROGRESS)
        self._progress["clock"] = round(self._chip["sync.launch_cycles"] * cores) if launched else 0
        self._ends = [np.zeros(0, np.int64) for _ in range(cores)]
        self._phase, self._rates = 0, rates_at(self._chip)
        self._loops: dict[int, Any] = {}

    def cycles(self, core: int) -> int:
        machine, progress = self._machine, self._progress
        for phase in range(self._phase, machine.phases):
            for each, stop in enumerate(machine.event_ends[phase + 1]):
                self._catch_up(each, stop)
            barrier = round(self._chip["sync.barrier_cycles"]) if len(machine.cores) > 1 else 0
            progress["clock"] = max(progress["clock"].max(), progress["queued"].max()) + barrier
        self._phase, events = machine.phases, machine.events(core)
        is_open = len(events) > progress[core]["next"] and events[-1]["kind"] in (COMPUTE, CHARGE)
        self._catch_up(core, len(events) - 1 if is_open else len(events))
        so_far = progress[core].copy()
        self._catch_up(core, len(events))  # the last event may yet grow, so it is timed again at the next reading
        now, progress[core] = int(progress[core]["clock"]), so_far
        return now

    def _catch_up(self, core: int, stop: int) -> None:
        progress, state = self._progress[core], self._machine.states[core]
        if progress["next"] >= stop:
            return
        events = self._machine.events(core)
        tallies = plain_view(state["_tallies"], state["_tallied"], TALLY) if state["_tallied"] else np.empty(0, TALLY)
        if len(self._ends[core]) < stop:
            self._ends[core] = np.resize(self._ends[core], 2 * stop)
        self._learn_loops(tallies[progress["tallied"] :])
        progress["tallied"] = len(tallies)
        while True:
            _run(self._rates, events, tallies, stop, self._progress[core:], self._ends[core])
            if progress["next"] >= stop:
                return
            sender, ticket = events[progress["next"]][["tensor", "count"]].tolist()
            self._catch_up(sender, ticket)
            arrival = self._ends[sender][ticket - 1] + round(self._chip["sync.signal_cycles"])
            self._ends[core][progress["next"]] = progress["clock"] = max(progress["clock"], arrival)
            progress["next"] += 1

    def _learn_loops(self, tallies: NDArray[np.void]) -> None:
        """The rates need the schedule of each loop that has run."""
        if not len(tallies):
            return
        bounds = np.array([[0], [len(tallies)]])
        log = Log(np.empty(0, EVENT), bounds, (), (), (), False, tallies, bounds)
        if not log.loop_counters.keys() <= self._loops.keys():
            self._loops = vars(log)["loop_counters"] = dict(sorted((self._loops | log.loop_counters).items()))
            self._rates = with_schedules(log, rates_at(self._chip)[np.newaxis])[0]
