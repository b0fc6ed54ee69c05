"""Puts a C kernel's faults and warnings into words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from emu.ckernels.addresses import STACK_BYTES
from emu.ckernels.board import GUARD_BYTES, Board
from emu.ckernels.calls import Service
from emu.ckernels.context import ARGUMENT, FAULT, HANDLES
from emu.ckernels.core import SERVICE_FAULTS, CCore
from emu.ckernels.dma import MOST_PITCH
from emu.ckernels.unit import Unit
from emu.ckernels.windows import Windows
from emu.errors import EmuError, KernelFault
from emu.limits import MAX_EVENTS
from emu.log import sites
from emu.machine.state import FAULT as CORE_FAULT
from emu.runtime.foreign import Launch
from emu.runtime.verdict import UNWRITTEN, core_names, kernel_fault
from emu.values.units import exact_bytes

_MOST_BARRIERS = 2**20
_PLAIN: dict[int, tuple[str, str]] = {
    SERVICE_FAULTS + Service.DIVIDED: ("exception", "an integer division by zero. Test the divisor first."),
    SERVICE_FAULTS + Service.ABORTED: ("exception", "an assertion failed, or the kernel called abort."),
    SERVICE_FAULTS + Service.UNDEFINED: (
        "exception",
        "the kernel does what C leaves undefined, such as to use a variable that has no value. Give each one a value.",
    ),
    SERVICE_FAULTS + Service.STACK_FULL: (
        "out-of-bounds",
        f"the stack overflows emu's {exact_bytes(STACK_BYTES)}. Bound the recursion, and put large arrays in L2.",
    ),
    SERVICE_FAULTS + Service.SPINS: (
        "deadlock",
        "this loop spins until another core changes memory, or for ever. Cores run in turn here, so it cannot end. "
        "Wait with C6678E_SyncN.",
    ),
    SERVICE_FAULTS + Service.NO_FUNCTION: ("out-of-bounds", "a call through a pointer that leads to no function."),
    SERVICE_FAULTS + Service.RELEASE: ("out-of-bounds", "free gets {a:#x}, which is no block from malloc, or is free."),
    FAULT.off_object: (
        "out-of-bounds",
        "an access of {b:,} bytes at byte {a:,} runs off a variable of {c:,} bytes. Check the index, or enlarge it.",
    ),
    FAULT.pitch: (
        "out-of-bounds",
        f"the pitch {{a:,}} does not fit in EdmaMgr's signed 16 bits. Keep it to {MOST_PITCH:,}, or copy line by line.",
    ),
    FAULT.negative: ("out-of-bounds", "{a:,} is too small for a size."),
    FAULT.no_handle: (
        "out-of-bounds",
        f"this is no open EdmaMgr handle. Get one from EdmaMgr_alloc, which has {HANDLES - 1} for each core.",
    ),
}


class Findings:
    def __init__(self, launch: Launch, board: Board, unit: Unit, windows: Windows, cores: Sequence[CCore]) -> None:
        self._launch, self._board, self._unit, self._windows, self._cores = launch, board, unit, windows, cores
        self._doubts: dict[tuple[str, int], dict[int, None]] = {}

    def _fault(self, kind: str, cores: Sequence[int], site: int, text: str, *where: Any) -> KernelFault:
        return kernel_fault(kind, cores, self._launch.phase, sites.decode(site), text, *where)

    def enforce(self, core: CCore) -> None:
        """Raises if the core has faulted."""
        if core.error:
            raise core.error
        if not (fault := int(core.state["_fault"])):
            return
        a, b, c, site = (int(core.state[f"_fault_{name}"]) for name in ("a", "b", "c", "site"))
        if fault == CORE_FAULT.log_full:
            raise EmuError(
                f"The run logs more than {MAX_EVENTS:,} events, which is emu's limit. Use larger tiles, or see that "
                f"the loop at {sites.decode(site)} ends: it cannot wait for another core."
            )
        if fault == CORE_FAULT.host_memory:
            raise EmuError("The host has no memory left for the event log. Use larger tiles.")
        if fault in _PLAIN:
            raise self._fault(_PLAIN[fault][0], [core.id], site, _PLAIN[fault][1].format(a=a, b=b, c=c))
        if fault in (FAULT.race, FAULT.in_flight):
            raise self._clash(core, site, a, b, c, fault == FAULT.race)
        raise self._fault("out-of-bounds", [core.id], site, *self._stray(core, fault, a, b, c))

    def _place(self, window: Any, address: int, nbytes: int) -> tuple[str, str | None, tuple[int, int] | None]:
        """In words, and as a tensor and its elements."""
        tensor = self._windows.placement(int(window["tensor"]))
        if not window["flags"] & ARGUMENT:
            return f"{address:#x} in {tensor.name}", None, None
        offset = address - int(window["origin"])
        first, stop = offset // tensor.itemsize, -(-(offset + nbytes) // tensor.itemsize)
        return f"{tensor.name}[{first}:{stop}]", tensor.name, (first, stop)

    def _stray(self, core: CCore, fault: int, address: int, nbytes: int, home: int) -> tuple[Any, ...]:
        if fault == FAULT.read_only:
            place, *where = self._place(core.window_at(address), address, nbytes)
            return f"a store to {place}, which is read-only. Store to an output, or pass a copy.", *where
        window = core.window_at(home) if fault == FAULT.off_window else _argument_beside(core, address)
        if window is None:
            return (
                f"{'a DMA' if home else 'an access'} of {nbytes:,} bytes at {address % 2**64:#x} is outside "
                f"{self._launch.chip.name}'s memory, which has {self._launch.memory.describe()}. "
                "Check the pointer. The chip's registers are not emulated.",
            )
        place, name, span = self._place(window, address, nbytes)
        if name is None:
            return (f"{nbytes:,} bytes at {place} run past {int(window['stop']):#x}, where its room ends. Use less.",)
        size = (window["stop"] - window["origin"]) // self._windows.placement(int(window["tensor"])).itemsize
        return f"the kernel reaches {place}, and {name} has {size} elements.", name, span

    def _clash(self, core: CCore, site: int, address: int, write: int, other: int, is_race: bool) -> KernelFault:
        assert self._board.acts is not None
        act, verbs = self._board.acts[other // 2], ("reads", "writes")
        place, *where = self._place(core.window_at(address), address, 1)
        mine, theirs = (
            (core.id, site, verbs[write]),
            (self._launch.group.cores[act["place"]], act["site"], verbs[other % 2]),
        )
        if not is_race:
            whose = "" if theirs[0] == core.id else f" of core {theirs[0]}"
            text = (
                f"{place} is {('read', 'written')[write]} while a DMA{whose} that {theirs[2]} it, started at "
                f"{sites.decode(act['site'])}, is in flight. Call EdmaMgr_wait on that DMA's handle first."
            )
            return self._fault("missing-wait", [core.id], site, text, *where)
        mine, theirs = sorted((mine, theirs))
        text = (
            f"core {mine[0]} {mine[2]} {place}, which core {theirs[0]} {theirs[2]} at {sites.decode(theirs[1])}. "
            "Give each core its own elements, or put a barrier between the two."
        )
        return self._fault("race", [mine[0], theirs[0]], mine[1], text, *where)

    def at_barrier(self, waiting: Sequence[CCore]) -> None:
        """Raises unless the cores that have not ended are just those that the barrier waits for."""
        ranks = [core.barrier[1] for core in waiting if core.barrier]
        for core in waiting:
            count, rank = core.barrier or (0, 0)
            site = int(core.state["_site"])
            if count != len(waiting):
                ended = [each.id for each in self._cores if each not in waiting]
                cause = f"{core_names(ended)} ended without it" if ended else f"the mask has {len(self._cores)}"
                text = (
                    f"a barrier for {count} cores is reached by {len(waiting)}: {cause}. "
                    "Have each masked core call C6678E_SyncN as often, with GetCoreNum(mask)."
                )
                raise self._fault(
                    "deadlock", [each.id for each in waiting if each.barrier and each.barrier[0] == count], site, text
                )
            if not 0 <= rank < count or ranks.count(rank) > 1:
                self._doubt(core, "a barrier gets a rank that is not the core's own; pass GetLogicCoreId's", site)
        if waiting and len(self._launch.group.ends) > _MOST_BARRIERS:
            raise EmuError(
                f"The run passes more than {_MOST_BARRIERS:,} barriers, which is emu's limit. "
                f"See that the loop at {sites.decode(waiting[0].state['_site'])} ends."
            )

    def _doubt(self, core: CCore, text: str, site: int) -> None:
        self._doubts.setdefault((text, site), {})[core.id] = None

    def warnings(self) -> Iterator[str]:
        """One for each kind and line."""
        for core in self._cores:
            context, acts = core.context, self._board.acts
            for site in core.clock_sites:
                self._doubt(core, "TSCL does not give cycles, and only grows; read the report's instead", site)
            for site in context["unwritten"][: context["unwritten_count"]].tolist():
                self._doubt(core, UNWRITTEN, site)
            for act in context["handles"]["act"].tolist():
                if act and acts is not None:
                    self._doubt(
                        core, "a DMA is never waited for; call EdmaMgr_wait before the end", int(acts[act]["site"])
                    )
        for (text, site), cores in self._doubts.items():
            yield f"In phase {self._launch.phase!r} on {core_names(list(cores))}, {text} ({sites.decode(site)})."
        unit = self._unit
        top = unit.map.private + STACK_BYTES
        most = max(top - int(core.context["stack_low"]) + core.private.heap.peak_bytes for core in self._cores)
        if (nbytes := most + unit.globals_bytes) > unit.map.reserved_bytes:
            yield (
                f"In phase {self._launch.phase!r}, globals, stack and heap take {exact_bytes(nbytes)} on a core, and "
                f"L2 keeps {exact_bytes(unit.map.reserved_bytes)} for them. They are priced as L2 all the same: on a "
                "board, leave them room there."
            )


def _argument_beside(core: CCore, address: int) -> Any:
    beside = (each for each in core.table if each["start"] - GUARD_BYTES <= address < each["stop"] + GUARD_BYTES)
    return next((window for window in beside if window["flags"] & ARGUMENT), None)
