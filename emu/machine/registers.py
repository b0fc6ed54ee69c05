"""The chip's registers: a table of the devices that are modelled. Any other register keeps what is written to it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from emu.compiler.pointers import host_address
from emu.log import sites
from emu.machine import services
from emu.machine.cache_control import EVERYTHING, Caches
from emu.machine.caches import L1D, L2_CACHE
from emu.machine.coherence import INVALIDATE, OF_L2, WRITE_BACK
from emu.machine.faults import FAULT
from emu.machine.machine import Machine
from emu.machine.memory import Named
from emu.machine.pages import zero_pages
from emu.machine.scheduler import Scheduler

_WORD_BYTES = 4
_MOST_LISTED = 8
_NO_EDMA3 = "No peripheral runs, and EDMA3's registers start no transfer: use dma_trans or EdmaMgr."

# Offsets and fields are those of TI's KeyStone guides: SPRUGS3A for the semaphores, and SPRUGW0C for the caches.
_SEM_DIRECT, _SEM_QUERY, _SEMAPHORES, _FREE = 0x100, 0x300, 64, 1
_SIZES = {0x0000: (L2_CACHE, 2**14), 0x0040: (L1D, 2**11)}
"""L2CFG and L1DCFG. Their mode n selects that many bytes times 2 to the n, and 0 none."""
_BOTH = WRITE_BACK | INVALIDATE
_ON_RANGES = {0x4000: OF_L2 | WRITE_BACK, 0x4010: OF_L2 | _BOTH, 0x4018: OF_L2 | INVALIDATE}
_ON_RANGES |= {0x4030: _BOTH, 0x4040: WRITE_BACK, 0x4048: INVALIDATE}
"""Each of these registers takes an address. The next takes a count of words, which starts the operation."""
_ON_ALL = {0x5000: OF_L2 | WRITE_BACK, 0x5004: OF_L2 | _BOTH, 0x5008: OF_L2 | INVALIDATE}
_ON_ALL |= {0x5040: WRITE_BACK, 0x5044: _BOTH, 0x5048: INVALIDATE}
_MAR, _MARS = 0x8000, 256


class Device(NamedTuple):
    """Both take the core's index and the offset from the device's start. They give None for what they do not model."""

    addresses: range
    read: Callable[[int, int], int | None]
    write: Callable[[int, int, int], int | None]


class Registers:
    """During one job. Cores are named by their index among the job's."""

    def __init__(self, machine: Machine, caches: Caches | None, on_resize: Callable[[int], None]) -> None:
        self._machine, self._caches, self._on_resize, chip = machine, caches, on_resize, machine.chip
        self._devices: list[Device] = []
        if start := chip.values.get("registers.semaphores"):
            self._devices.append(Device(range(start, start + 0x400), self._read_semaphore, self._write_semaphore))
        if caches and (start := chip.values.get("registers.caches")):
            self._devices.append(Device(range(start, start + 0x8400), self.read_caches, self.write_caches))
        self._pages, self.ranges = [], list[Named]()
        for part in ("", "external_") if "registers.address" in chip.figures else ():
            self._pages.append(pages := zero_pages(chip[f"registers.{part}bytes"]))
            start = host_address(pages)
            self.ranges.append(Named(start, start + len(pages), chip[f"registers.{part}address"], "the registers"))
        machine.names += self.ranges
        self._owners: dict[int, int] = {}
        self._range_starts: dict[tuple[int, int], int] = {}
        self._unmodelled: dict[int, int] = {}
        """It maps the address of each register that is not modelled to the first site that touched it."""
        self._last: dict[int, tuple[int, int]] = {}
        """It maps each core to the site and the address of its last access."""

    def serve(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        scheduler.services[services.AWAIT_REGISTER] = self._await
        scheduler.services[services.READ_REGISTER] = lambda core, address, _: self._access(core, address, None)
        scheduler.services[services.WRITE_REGISTER] = self._access

    def _access(self, core: int, address: int, value: int | None) -> int:
        """-1 if the register is not modelled."""
        site, answer = int(self._machine.states[core]["_site"]), None
        self._last[core] = site, address
        for device in (each for each in self._devices if address in each.addresses):
            offset = address - device.addresses.start
            answer = device.read(core, offset) if value is None else device.write(core, offset, value % 2**32)
        if answer is None:
            self._unmodelled.setdefault(address, site)
        return -1 if answer is None else answer

    def _semaphore_at(self, offset: int) -> int | None:
        first = next(
            (each for each in (_SEM_DIRECT, _SEM_QUERY) if 0 <= offset - each < _WORD_BYTES * _SEMAPHORES), None
        )
        return first and (offset - first) // _WORD_BYTES

    def _await(self, core: int, address: int, _: int) -> int:
        """Runs before a semaphore is read. Cores ask in the order of their clocks, and after its last change."""
        offset = address - self._machine.chip.values.get("registers.semaphores", 0)
        if (number := self._semaphore_at(offset)) is None:
            return 0
        is_new = self._last.get(core) != (int(self._machine.states[core]["_site"]), address)
        if is_new or (offset < _SEM_QUERY and number not in self._owners):
            self._scheduler.await_turn(core)
        return self._scheduler.read_flag(core, ~number, 1)

    def _read_semaphore(self, core: int, offset: int) -> int | None:
        if (number := self._semaphore_at(offset)) is None:
            return None
        if number in self._owners:
            return self._machine.cores[self._owners[number]] << 8
        if offset < _SEM_QUERY:
            self._owners[number] = core
            self._scheduler.set_flag(core, ~number, 1)
        return _FREE

    def _write_semaphore(self, core: int, offset: int, value: int) -> int | None:
        if (number := self._semaphore_at(offset)) is not None and self._owners.get(number) == core and value & _FREE:
            del self._owners[number]
            self._scheduler.set_flag(core, ~number, 1)
        return None if number is None else 0

    def read_caches(self, core: int, offset: int) -> int | None:
        """Each operation has ended by the time that its register is read."""
        if not self._caches:
            return 0
        if offset in _SIZES:
            number, unit = _SIZES[offset]
            return max((self._caches.size(core, number) // unit).bit_length() - 1, 0)
        if 0 <= offset - _MAR < _WORD_BYTES * _MARS:
            return int(self._caches.is_cacheable(core, (offset - _MAR) // _WORD_BYTES))
        return 0 if offset in _ON_ALL or offset & ~_WORD_BYTES in _ON_RANGES else None

    def write_caches(self, core: int, offset: int, value: int) -> int | None:
        if not (caches := self._caches):
            return 0
        if offset in _SIZES:
            number, unit = _SIZES[offset]
            caches.resize(core, number, unit << (value & 7) if value & 7 else 0)
            self._on_resize(core)
        elif 0 <= offset - _MAR < _WORD_BYTES * _MARS:
            caches.set_cacheable(core, (offset - _MAR) // _WORD_BYTES, bool(value & 1))
        elif offset in _ON_ALL:
            caches.operate(core, _ON_ALL[offset], *EVERYTHING)
        elif offset in _ON_RANGES:
            self._range_starts[core, offset] = value
        elif (first := offset - _WORD_BYTES) in _ON_RANGES:
            start = self._range_starts.get((core, first), 0)
            caches.operate(core, _ON_RANGES[first], start, start + _WORD_BYTES * value)
        else:
            return None
        return 0

    def name_polled(self) -> None:
        """A core that is stuck on a register which is not modelled is told so."""
        for core, (site, address) in self._last.items():
            fault = self._machine.fault_of(core)
            if (fault.fault, fault.site) == (FAULT.no_flag, site) and address in self._unmodelled:
                self._machine.fail(core, fault._replace(fault=FAULT.polled_register, a=address))

    def warnings(self) -> Iterator[str]:
        listed = [f"{address:#010x} ({sites.decode(site)})" for address, site in self._unmodelled.items()]
        if listed:
            more = f" and {len(listed) - _MOST_LISTED:,} more" if listed[_MOST_LISTED:] else ""
            yield (
                "These registers are not modelled, so each only keeps what is written to it: "
                f"{', '.join(listed[:_MOST_LISTED])}{more}. {_NO_EDMA3}"
            )
        self._unmodelled.clear()
