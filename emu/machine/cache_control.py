"""The state of a job's caches, and what a program can do to it: sizes, cacheable regions, write-backs, invalidates."""

from __future__ import annotations

import contextlib

import numpy as np

from emu.chips import Chip
from emu.compiler.decorators import compiled
from emu.compiler.pointers import host_address
from emu.log.counts import MISS_KINDS, STALLS
from emu.machine.caches import CACHES, FILL, HISTORY_BITS, L1D, L2_CACHE, LOST, MOST_LINE_BYTES, REGIONS, WAY
from emu.machine.coherence import INVALIDATE, OF_L2, WRITE_BACK, operate
from emu.machine.machine import Machine
from emu.machine.pages import zero_pages
from emu.machine.state import Counts, Stop, core_at
from emu.machine.tallies import add_stalls

EVERYTHING = 0, 2**48
_LOST_LINES = 4096


@compiled
def _operate(address: int, counts: Counts, operation: int, start: int, stop: int) -> None:
    core = core_at(address)
    operate(core, counts, operation, start, stop)
    for of_ddr in range(2):
        add_stalls(core, counts, core._site, of_ddr != 0)


class Caches:
    """Cores are named by their index among the job's."""

    def __init__(self, machine: Machine) -> None:
        self._machine, chip = machine, machine.chip
        self.states = np.zeros(len(machine.cores), CACHES)
        states, levels = self.states, self.states["levels"]
        states["first"] = host_address(states)
        states["slots"], states["entries"] = chip["cache.prefetch_slots"], chip["cache.buffer_entries"]
        for field, figure in (("slot", "prefetch_bytes"), ("entry", "buffer_entry_bytes"), ("region", "region_bytes")):
            states[f"{field}_shift"] = chip[f"cache.{figure}"].bit_length() - 1
        states["drain_cycles"] = [chip[f"cache.{target}_drain_cycles"] for target in ("ddr", "ddr", "smc", "l2")]
        states["buffered"], states["streams"][:, :, 0] = -1, -2
        self._ways, self._histories = [], zero_pages(levels.size * FILL.itemsize << HISTORY_BITS)
        offsets = (FILL.itemsize << HISTORY_BITS) * np.arange(levels.size).reshape(levels.shape)
        levels["history_at"] = host_address(self._histories) + offsets
        for number, (line_bytes, ways, most_bytes) in enumerate(_geometry(chip)):
            self._ways.append(pages := zero_pages(len(states) * (most_bytes // line_bytes) * WAY.itemsize))
            levels["ways_at"][:, number] = host_address(pages) + len(pages) // len(states) * np.arange(len(states))
            levels["ways"][:, number], levels["line_bytes"][:, number] = ways, line_bytes
            levels["line_shift"][:, number] = line_bytes.bit_length() - 1
        levels["sets"][:, LOST] = _LOST_LINES
        for core in range(len(states)):
            self._set_size(core, L1D, chip["cache.l1d_bytes"])
            self._set_size(core, L2_CACHE, chip.l2_cache_bytes or 0)
        states["cacheable"] = states["is_turned_on"] = chip.l2_cache_bytes is not None
        self._counts = np.zeros((MISS_KINDS, len(STALLS)), np.int64)

    def address(self, core: int) -> int:
        return host_address(self.states[core:])

    def forget_lines(self) -> None:
        """A kernel of another language has run, around which a run-time would write back and invalidate."""
        for pages in self._ways:
            pages.fill(0)

    def size(self, core: int, number: int) -> int:
        level = self.states[core]["levels"][number]
        return int(level["sets"] * level["ways"] * level["line_bytes"])

    def _set_size(self, core: int, number: int, nbytes: int) -> None:
        level = self.states[core]["levels"][number]
        level["sets"] = nbytes // (level["ways"] * level["line_bytes"])

    def resize(self, core: int, number: int, nbytes: int) -> None:
        """Gives the level the largest of its sizes that is at most `nbytes`. What it held is written back."""
        most_bytes = _geometry(self._machine.chip)[number][2]
        while most_bytes > nbytes:
            most_bytes //= 2
        if most_bytes < self.states[core]["levels"][number]["ways"] * MOST_LINE_BYTES:
            most_bytes = 0
        if most_bytes != self.size(core, number):
            self.operate(core, WRITE_BACK | INVALIDATE | (OF_L2 if number == L2_CACHE else 0), *EVERYTHING)
            self._set_size(core, number, most_bytes)
        self.states[core]["is_turned_on"] |= nbytes > 0

    def is_cacheable(self, core: int, register: int) -> bool:
        return bool(self.states[core]["cacheable"][register % REGIONS])

    def set_cacheable(self, core: int, register: int, is_cacheable: bool) -> None:
        self.states[core]["cacheable"][register % REGIONS] = is_cacheable
        self.states[core]["is_turned_on"] |= is_cacheable

    def operate(self, core: int, operation: int, start: int, stop: int) -> None:
        """A fault is left in the core's state, and stops it."""
        with contextlib.suppress(Stop):
            _operate(host_address(self._machine.states[core:]), self._counts, operation, start, stop)
        self._machine.states[core]["_stop"] |= self._machine.states[core]["_fault"] != 0


def _geometry(chip: Chip) -> list[tuple[int, int, int]]:
    """Gives, for each level, the bytes of a line, the number of ways and the largest size in bytes."""
    return [
        (chip["cache.l1d_line_bytes"], chip["cache.l1d_ways"], chip["cache.l1d_bytes"]),
        (chip["cache.l2_line_bytes"], chip["cache.l2_ways"], chip.l2_cache_sizes[-1]),
        (MOST_LINE_BYTES, 1, _LOST_LINES * MOST_LINE_BYTES),
    ]
