"""Puts a finished phase's faults and warnings into words."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from emu.check.races import find_race
from emu.errors import EmuError, KernelFault
from emu.limits import MAX_CHARGED_CYCLES, MAX_EVENTS
from emu.log import sites
from emu.log.events import KINDS, LOAD, STORE
from emu.machine.state import FAULT
from emu.runtime.group import Group
from emu.runtime.kernel import Kernel
from emu.runtime.operands import Placed
from emu.values.units import exact_bytes

Span = tuple[int, int]

UNWRITTEN = "L2 is read that nothing in this job has written (uninitialised); fill it, or use only the loaded part"
_NEVER_WAITED = "a DMA is never waited for; end the kernel with core.wait_all()"


def core_names(cores: Sequence[int]) -> str:
    return f"core{'s' * (len(cores) > 1)} {', '.join(map(str, cores))}"


def kernel_fault(
    kind: str,
    cores: Sequence[int],
    phase: str,
    site: sites.Site | None,
    text: str,
    tensor: Any = None,
    span: Any = None,
) -> KernelFault:
    others = f" (also on {core_names(cores[1:])})" if cores[1:] else ""
    message = f"{kind} on {core_names(cores[:1])} in phase {phase!r}{others}: {text}"
    if site is None:
        return KernelFault(message, kind, tuple(cores), phase, tensor, span)
    return KernelFault(f"{message}\n  {site.quote()}", kind, tuple(cores), phase, tensor, span, *site)


@dataclass
class Verdict:
    group: Group
    kernel: Kernel
    phase: str
    tensors: Sequence[Placed]

    def enforce(self, raised: dict[int, Exception]) -> None:
        """Raises for the lowest core that faulted or raised, and then for a race."""
        faults = self.group.states["_fault"].tolist()
        if sum(self.group.ends[-1]) > MAX_EVENTS:
            raise EmuError(f"The run logs more than {MAX_EVENTS:,} events, which is emu's limit. Use larger tiles.")
        if FAULT.host_memory in faults:
            raise EmuError("The host has no memory left for the event log. Use larger tiles.")
        if raised or any(faults):
            ranks = [rank for rank, fault in enumerate(faults) if fault or rank in raised]
            if faults[ranks[0]]:
                raise self._core_fault([rank for rank in ranks if faults[rank] == faults[ranks[0]]])
            error = raised[ranks[0]]
            raise self._exception([rank for rank in ranks if not faults[rank]], error) from error
        if self.group.checked and (race := self._race()):
            raise race

    def warnings(self) -> Iterator[str]:
        """What the checker finds doubtful: one message for each kind and line."""
        found: dict[tuple[str, int], list[int]] = {}
        for rank, state in enumerate(self.group.states):
            events = self.group.events(rank)
            never_waited = events[state["_issued"] - 1]["site"] if state["_issued"] > state["_waited"] else 0
            doubts = [(UNWRITTEN, site) for site in self.group.unwritten_sites(rank)]
            for doubt, site in doubts + [(_NEVER_WAITED, int(never_waited))] * bool(never_waited):
                found.setdefault((doubt, site), []).append(rank)
        for (doubt, site), ranks in found.items():
            yield f"In phase {self.phase!r} on {self._cores(ranks)}, {doubt} ({sites.decode(site)})."

    def _cores(self, ranks: Sequence[int]) -> str:
        return core_names([self.group.cores[rank] for rank in ranks])

    def _fault(
        self, kind: str, ranks: Sequence[int], site: sites.Site | None, text: str, tensor: Any = None, span: Any = None
    ) -> KernelFault:
        return kernel_fault(kind, [self.group.cores[rank] for rank in ranks], self.phase, site, text, tensor, span)

    def _exception(self, ranks: Sequence[int], error: Exception) -> KernelFault:
        files = self.kernel.fingerprint.files
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        site = sites.Site(frames[-1].filename, frames[-1].lineno or 0) if frames else None
        return self._fault("exception", ranks, site, f"the kernel raised {type(error).__name__}: {error}".rstrip(": "))

    def _core_fault(self, ranks: Sequence[int]) -> KernelFault:
        state = self.group.states[ranks[0]]
        fault, a, b, c = (int(state[field]) for field in ("_fault", "_fault_a", "_fault_b", "_fault_c"))
        site = sites.decode(state["_fault_site"])
        if fault in (FAULT.read_in_flight, FAULT.written_in_flight):
            return self._fault("missing-wait", ranks, site, *self._in_flight(ranks[0], fault, a, (b, c)))
        if fault == FAULT.l2_overflow:
            text = (
                f"alloc needs {exact_bytes(a + b)} of L2 in all, and the core has "
                f"{exact_bytes(int(state['_l2_limit']))} free. Use smaller or fewer buffers."
            )
            return self._fault("l2-overflow", ranks, site, text)
        if fault in (FAULT.outside_tensor, FAULT.read_only, FAULT.outside_l2, FAULT.uneven_rows, FAULT.wrong_rank):
            tensor = self.tensors[a].placement
            name, size = tensor.name, tensor.nbytes // tensor.itemsize
            text = {
                FAULT.outside_tensor: f"a DMA reaches {name}[{b}:{c}], and {name} has {size} elements.",
                FAULT.read_only: f"a store to {name}[{b}:{c}], which is read-only. Store to an output, or pass a copy.",
                FAULT.outside_l2: f"the buffer of a DMA for {name}[{b}:{c}] is not in L2. Get it from core.alloc.",
                FAULT.uneven_rows: f"a strided DMA for {name} cannot cut {b} elements into {c} equal rows.",
                FAULT.wrong_rank: f"a block of {name} needs a corner for each of its axes, and a buffer of no more; "
                f"the corner has {b} and the buffer {c}.",
            }[fault]
            return self._fault("out-of-bounds", ranks, site, text, name, None if fault >= FAULT.uneven_rows else (b, c))
        text = {
            FAULT.outside_buffer: f"the index {a} is outside a buffer of {b} elements.",
            FAULT.outside_buffers: f"an access to byte {a:,} of L2 is outside the {b:,} bytes of the core's buffers.",
            FAULT.bad_charge: f"a charge must be a finite number, and a core's may add up to {MAX_CHARGED_CYCLES:,}.",
            FAULT.unknown_ticket: f"wait({a}) names no DMA. Pass what a load or a store returned.",
            FAULT.sizes_differ: f"a vector primitive needs a buffer of {a} elements, and got one of {b}.",
            FAULT.shapes_differ: f"{divmod(a, 2**32)} times {divmod(b, 2**32)} is not {divmod(c, 2**32)} in shape.",
            FAULT.overlap: "the sums of a product overlap one of its factors. Give them a buffer of their own.",
            FAULT.negative: f"{a} is too small for a size or a number of cycles.",
        }[fault]
        return self._fault(
            "out-of-bounds", ranks, site, text, None, (a, a + 1) if fault == FAULT.outside_buffer else None
        )

    def _in_flight(self, rank: int, fault: int, ticket: int, touched: Span) -> tuple[str, str, Span]:
        dma = self.group.events(rank)[ticket - 1]
        tensor = self.tensors[dma["tensor"]].placement
        l2_offset, row_bytes, rows = int(dma["l2_offset"]), int(dma["row_bytes"]), int(dma["rows"])
        pitch = row_bytes + int(dma["l2_gap"])
        ends = max(touched[0] - l2_offset, 0), min(touched[1] - l2_offset, (rows - 1) * pitch + row_bytes) - 1
        first, last = sorted(
            int(dma["offset"] + byte // pitch * dma["stride"] + min(byte % pitch, row_bytes - 1)) // tensor.itemsize
            for byte in ends
        )
        verb = "read" if fault == FAULT.read_in_flight else "written"
        text = (
            f"the buffer for {tensor.name}[{first}:{last + 1}] is {verb} "
            f"while its {KINDS[dma['kind']]}, started at {sites.decode(dma['site'])}, is in flight. "
            "Call core.wait on that DMA's ticket first."
        )
        return text, tensor.name, (first, last + 1)

    def _race(self) -> KernelFault | None:
        logs = self.group.last_phase_events()
        used = {int(i) for log in logs for i in np.unique(log["tensor"][log["kind"] <= STORE])}
        race = find_race(logs, {i: self.tensors[i] for i in used})
        if race is None:
            return None
        tensor = self.tensors[race.pair[0][1]["tensor"]]
        name, itemsize = tensor.placement.name, tensor.placement.itemsize
        first, stop = race.first // itemsize, -(-race.stop // itemsize)
        mine, theirs = (
            f"{self._cores([rank])} {'reads' if dma['kind'] == LOAD else 'writes'}" for rank, dma in race.pair
        )
        text = (
            f"{mine} {name}[{first}:{stop}], which {theirs} at {sites.decode(race.pair[1][1]['site'])}. "
            "Give each core its own elements, or put the two in different phases."
        )
        return self._fault("race", race.ranks, sites.decode(race.pair[0][1]["site"]), text, name, (first, stop))
