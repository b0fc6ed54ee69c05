"""Puts the faults and warnings of a finished kernel into words, by the table in emu.machine.faults."""

from __future__ import annotations

import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from emu.chips.masks import cores_of
from emu.errors import EmuError, KernelFault
from emu.limits import MAX_EVENTS
from emu.log import sites
from emu.machine.faults import BYTES, CACHED, CLASH, ELEMENTS, FAULT, FAULTS, LIMIT, Dialect, Finding
from emu.machine.machine import Machine
from emu.machine.memory import Placed
from emu.machine.state import Record
from emu.values.units import exact_bytes

_ROWS = list(FAULTS.values())
_RACES = (FAULT.read_race, FAULT.write_race)


def core_names(cores: Sequence[int]) -> str:
    return f"core{'s' * (len(cores) > 1)} {', '.join(map(str, cores))}"


class _Where(NamedTuple):
    text: str
    first: str
    """The description of the first element alone."""
    tensor: str | None = None
    elements: tuple[int, int] | None = None


class _Other(NamedTuple):
    core: int
    of_core: str
    does: str
    line: sites.Site | None


class _Party(NamedTuple):
    who: str
    line: sites.Site | None
    level: str

    @classmethod
    def unpacked(cls, party: int) -> _Party:
        who = f"{'a DMA of ' if party >> 40 else ''}core {party >> 33 & 127}"
        return cls(who, sites.decode(party % 2**32), "L2" if party >> 32 & 1 else "L1d")


class _Wording(string.Formatter):
    """A field's format may say what its integer stands for."""

    def __init__(self, tensors: Sequence[Placed]) -> None:
        self._forms = {
            "bytes": exact_bytes,
            "address": lambda address: f"{address % 2**64:#x}",
            "site": sites.decode,
            "shape": lambda packed: divmod(packed, 2**32),
            "cores": lambda mask: core_names(cores_of(mask % 2**64)),
            "tensor": lambda index: tensors[index].placement.name,
        }

    def format_field(self, value: Any, form: str) -> str:
        return str(self._forms[form](value)) if form in self._forms else format(value, form)


@dataclass
class Verdict:
    machine: Machine
    phase: str
    dialect: Dialect
    tensors: Sequence[Placed]
    """All the tensors of the job."""
    arguments: Sequence[Placed]
    """The tensors that this kernel was given."""

    def enforce(self, raised: dict[int, tuple[Exception, sites.Site | None]]) -> None:
        """Raises for the lowest core that faulted or `raised`. A race or a deadlock may follow from another fault."""
        machine = self.machine
        if machine.events_logged > MAX_EVENTS:
            raise EmuError(FAULTS["log_full"].text)
        if not (raised or machine.states["_fault"].any()):
            return
        faults = {core: fault for core in range(len(machine.cores)) if (fault := machine.fault_of(core)).fault}
        for row in (_ROWS[fault.fault] for fault in faults.values()):
            if row.kind == LIMIT:
                raise EmuError(row.text)
        first = min({*faults, *raised}, key=lambda core: (core in faults and self._may_follow(faults[core]), core))
        if first not in faults:
            error, site = raised[first]
            text = f"the kernel raised {type(error).__name__}: {error}".rstrip(": ")
            raise self._fault("exception", [core for core in raised if core not in faults], site, text) from error
        if faults[first].fault in _RACES:
            raise self._race({core: fault for core, fault in faults.items() if fault.fault in _RACES})
        alike = [core for core in faults if faults[core].fault == faults[first].fault]
        text, where = self._words(first, faults[first])
        raise self._fault(_ROWS[faults[first].fault].kind, alike, sites.decode(faults[first].site), text, where)

    def warnings(self) -> Iterator[str]:
        """One for each kind and line."""
        machine, found = self.machine, dict[tuple[int, int], dict[int, Finding]]()
        warnings = [(core, warning) for (core, _, _), warning in machine.warnings.items()]
        for core in range(len(machine.cores)) if machine.checker else ():
            warnings += [(core, warning) for warning in machine.checker.warnings(core)]  # type: ignore[union-attr]
        for core, warning in sorted(warnings, key=lambda each: each[0]):
            found.setdefault((warning.fault, warning.site), {})[core] = warning
        machine.warnings.clear()
        for (fault, site), by_core in found.items():
            cores, (text, _) = [machine.cores[core] for core in by_core], self._words(*min(by_core.items()))
            if _ROWS[fault].about == CACHED:
                text = f"if L1D caches the SMC, as it does after a reset, then {text.removesuffix('.')}"
            yield f"In phase {self.phase!r} on {core_names(cores)}, {text} ({sites.decode(site)})."

    @staticmethod
    def _may_follow(fault: Finding) -> bool:
        return _ROWS[fault.fault].kind in ("race", "deadlock")

    def _fault(
        self, kind: str, indices: Sequence[int], site: sites.Site | None, text: str, where: _Where | None = None
    ) -> KernelFault:
        cores = tuple(sorted(self.machine.cores[index] for index in indices))
        others = f" (also on {core_names(cores[1:])})" if cores[1:] else ""
        message = f"{kind} on {core_names(cores[:1])} in phase {self.phase!r}{others}: {text}"
        tensor, elements = (where.tensor, where.elements) if where else (None, None)
        if site is None:
            return KernelFault(message, kind, cores, self.phase, tensor, elements)
        return KernelFault(f"{message}\n  {site.quote()}", kind, cores, self.phase, tensor, elements, *site)

    def _race(self, races: dict[int, Finding]) -> KernelFault:
        """Words a race as the lowest core of all sees it, though the later of its two cores found it."""
        assert self.machine.checker
        records = {core: self.machine.checker.record(race.c) for core, race in races.items()}
        core = min(races, key=lambda core: (min(core, records[core]["core"]), core))
        race, record, ids = races[core], records[core], self.machine.cores
        sides = [
            (core, race.site, race.fault == FAULT.write_race),
            (int(record["core"]), int(record["site"]), bool(record["write"])),
        ]
        (mine, site, writes), (theirs, their_site, they_write) = sorted(sides)
        where = self._of_bytes(race.a, race.b)
        other = _Other(ids[theirs], "", "writes" if they_write else "reads", sites.decode(their_site))
        row = FAULTS["write_race" if writes else "read_race"]
        text = row.text.format(core=ids[mine], where=where.text, other=other, race=self.dialect.race)
        racing = {*races, *(int(record["core"]) for record in records.values())}
        return self._fault("race", list(racing), sites.decode(site), text, where)

    def _words(self, core: int, finding: Finding) -> tuple[str, _Where | None]:
        machine, (fault, _, a, b, c) = self.machine, finding
        row, where = _ROWS[fault], None
        facts: dict[str, Any] = {"a": a, "b": b, "c": c, **self.dialect._asdict()}
        facts["memories"] = f"{machine.chip.name}'s memory, which has {machine.memory.describe()}"
        if row.about == ELEMENTS:
            tensor = self.tensors[a].placement
            where = _of_elements(tensor.name, b, c)
            facts |= {"name": tensor.name, "size": tensor.nbytes // tensor.itemsize}
        elif row.about == BYTES:
            where = self._of_bytes(a, b)
            facts |= {"nbytes": b - a, "line": sites.decode(c)}
        elif row.about == CLASH:
            assert machine.checker
            record = machine.checker.record(c)
            other = machine.cores[record["core"]]
            of_core = "" if record["core"] == core else f" of core {other}"
            does = "writes" if record["write"] else "reads"
            facts["other"] = _Other(other, of_core, does, sites.decode(record["site"]))
            where = self._of_buffer(record, a, b) or self._of_bytes(a, b)
        elif row.about == CACHED:
            where, facts["other"] = self._of_address(a), _Party.unpacked(c)
        elif fault == FAULT.outside_buffer:
            where = _Where("", "", None, (a, a + 1))
        elif "{a:tensor}" in row.text:
            where = _Where("", "", self.tensors[a].placement.name)
        if where:
            facts |= {"where": where.text, "element": where.first}
        return _Wording(self.tensors).format(row.text, **facts), where

    def _of_bytes(self, start: int, stop: int) -> _Where:
        """Describes a range of host addresses."""
        for tensor in self.arguments:
            if tensor.span[0] <= start < tensor.span[1]:
                first, last = sorted(tensor.element_at(host) for host in (start, min(stop, tensor.span[1]) - 1))
                return _of_elements(tensor.placement.name, first, last + 1)
        named = next(each for each in reversed(self.machine.names) if each.start <= start < each.stop)
        text = f"{named.address + start - named.start:#x} in {named.name}"
        return _Where(text, text)

    def _of_address(self, address: int) -> _Where:
        """Describes a device address in DDR or the SMC."""
        for tensor in (self.tensors[each.index].placement for each in self.arguments):
            if 0 <= address - tensor.address < tensor.nbytes:
                element = (address - tensor.address) // tensor.itemsize
                return _of_elements(tensor.name, element, element + 1)
        host = self.machine.memory.bytes_at(address, 1, 0, "A line", by_host=False).ctypes.data
        return self._of_bytes(host, host + 1)

    def _of_buffer(self, record: Record, start: int, stop: int) -> _Where | None:
        """Describes the tensor's elements that those bytes stand for, if they are a DMA's end in L2."""
        dma = self.machine.events(record["core"])[record["ticket"] - 1]
        first_byte = int(self.machine.states[record["core"]]["_l2"] + dma["l2_offset"])
        row_bytes, pitch = int(dma["row_bytes"]), int(dma["row_bytes"] + dma["l2_gap"])
        reach = (int(dma["rows"]) - 1) * pitch + row_bytes
        is_of_argument = any(tensor.index == dma["tensor"] for tensor in self.arguments)
        if not is_of_argument or dma["l2_offset"] < 0 or pitch <= 0 or not 0 <= start - first_byte < reach:
            return None
        tensor = self.tensors[dma["tensor"]].placement
        first, last = sorted(
            int(dma["offset"] + byte // pitch * dma["stride"] + min(byte % pitch, row_bytes - 1)) // tensor.itemsize
            for byte in (start - first_byte, min(stop - first_byte, reach) - 1)
        )
        where = _of_elements(tensor.name, first, last + 1)
        return where._replace(text=f"the buffer for {where.text}")


def _of_elements(name: str, first: int, stop: int) -> _Where:
    return _Where(f"{name}[{first}:{stop}]", f"{name}[{first}]", name, (first, stop))
