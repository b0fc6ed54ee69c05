"""A chip: its figures, its dtype table and its memory map."""

from __future__ import annotations

import hashlib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emu.chips.figures import SPECS
from emu.errors import EmuError, Unsupported
from emu.values import dtypes

FORMAT_VERSION = 1
UNCERTAIN = ("proxy", "assumed")


@dataclass(frozen=True)
class Figure:
    value: Any
    standing: str
    """`documented` for this chip, `proxy` from a related one, `assumed`, or `calibrated` to a user's timings."""
    source: str
    range: tuple[float, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        span = {"range": list(self.range)} if self.range else {}
        return {"value": self.value, "standing": self.standing, **span, "source": self.source}


class Window(NamedTuple):
    """A range of device addresses."""

    region: str
    """`ddr`, `smc` or `l2`."""
    address: int
    nbytes: int
    core: int | None = None
    """Whose L2 a global window shows. The local window has None: it shows the running core's own."""

    @property
    def end(self) -> int:
        return self.address + self.nbytes

    @property
    def label(self) -> str:
        return self.region.upper() if self.core is None else f"core {self.core}'s L2"


@dataclass(frozen=True, eq=False)
class Chip:
    name: str
    figures: Mapping[str, Figure]
    """By dotted name, as in `ddr.peak_gbps`; and `dtypes`, whose value is a list of names."""
    mask_note: str = ""
    """Added to the warning for a mask with bits past the last core."""
    l2_cache_bytes: int | None = None
    """How much of the top of L2 a run finds to be cache, with DDR cacheable. None is the state after a reset."""

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Chip:
        """The chip in a document that is known to be valid."""
        figures = {}
        for name in ("dtypes", *SPECS):
            table, _, key = name.rpartition(".")
            if (entry := (document.get(table, {}) if table else document).get(key)) is not None:
                span = entry.get("range")
                figures[name] = Figure(entry["value"], entry["standing"], entry["source"], span and tuple(span))
        return cls(document["name"], figures, document.get("mask_note", ""))

    def to_dict(self) -> dict[str, Any]:
        """The chip as its file holds it."""
        document: dict[str, Any] = {"version": FORMAT_VERSION, "name": self.name}
        if self.mask_note:
            document["mask_note"] = self.mask_note
        for name, figure in self.figures.items():
            table, _, key = name.rpartition(".")
            (document.setdefault(table, {}) if table else document)[key] = figure.to_dict()
        return document

    def with_figures(self, figures: Mapping[str, Figure]) -> Chip:
        return replace(self, figures={**self.figures, **figures})

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    @cached_property
    def values(self) -> dict[str, Any]:
        return {name: figure.value for name, figure in self.figures.items()}

    def __repr__(self) -> str:
        return f"<Chip {self.name} {self.digest}>"

    @property
    def cores(self) -> int:
        return self["core.count"]

    @property
    def dtypes(self) -> list[str]:
        return self["dtypes"]

    @cached_property
    def l2_free_bytes(self) -> int:
        """What kernels and private operands may use of a core's L2."""
        return self.l2_memory_bytes - self["l2.reserved_bytes"]

    @property
    def l2_memory_bytes(self) -> int:
        """The part of L2 that is not cache."""
        return self["l2.bytes"] - (self.l2_cache_bytes or 0)

    @property
    def has_caches(self) -> bool:
        return "cache.l1d_bytes" in self.figures

    @property
    def l2_cache_sizes(self) -> list[int]:
        least = self["cache.l2_least_bytes"]
        return [0, *(least << doubling for doubling in range(max(self["l2.bytes"] // least, 1).bit_length()))]

    def with_l2_cache(self, nbytes: int) -> Chip:
        if not self.has_caches:
            raise Unsupported(f"{self.name}'s file gives it no caches. Leave the L2 cache's size out.")
        sizes = [size for size in self.l2_cache_sizes if size < self["l2.bytes"] - self["l2.reserved_bytes"]]
        if nbytes not in sizes:
            choices = ", ".join(f"{size // 1024}K" if size else "0" for size in sizes)
            raise EmuError(f"{self.name}'s L2 cache cannot have {nbytes:,} bytes. Choose from {choices}.")
        return replace(self, l2_cache_bytes=nbytes)

    @cached_property
    def digest(self) -> str:
        """A hash that changes with any value or range, and with nothing else."""
        numbers = {
            name: [float(n) for n in (f.value, *(f.range or ()))] for name, f in self.figures.items() if name in SPECS
        }
        return hashlib.sha256(json.dumps([sorted(self.dtypes), numbers], sort_keys=True).encode()).hexdigest()[:16]

    @cached_property
    def assumed(self) -> tuple[str, ...]:
        return tuple(name for name, figure in self.figures.items() if figure.standing in UNCERTAIN)

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        regions = [region for region in ("l2", "smc", "ddr") if f"{region}.address" in self.figures]
        windows = [Window(region, self[f"{region}.address"], self[f"{region}.bytes"]) for region in regions]
        if "l2.global_address" in self.figures:
            first, stride = self["l2.global_address"], self["l2.global_stride"]
            windows += [Window("l2", first + core * stride, self["l2.bytes"], core) for core in range(self.cores)]
        return tuple(sorted(windows, key=lambda window: window.address))

    def window_at(self, address: int) -> Window | None:
        return next((window for window in self.windows if window.address <= address < window.end), None)

    def require(self, spec: Any, advice: str = "") -> np.dtype[Any]:
        """The NumPy dtype that `spec` names, if this chip has it."""
        dtype = dtypes.parse(spec)
        name = dtypes.name_of(dtype)
        if name in self.dtypes:
            return dtype
        others = [chip.name for chip in shipped_chips() if name in chip.dtypes]
        elsewhere = f"{' and '.join(others)} {'has' if len(others) == 1 else 'have'}" if others else "No chip has"
        message = f"{self.name} does not support {name}. It has {', '.join(self.dtypes)}. {elsewhere} {name}. {advice}"
        raise Unsupported(message.strip())


@cache
def shipped_chips() -> tuple[Chip, ...]:
    """The chips that come with emu, the default first.

    The tests validate these files, which keeps pydantic's import off the path of a plain run.
    """
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return tuple(Chip.from_dict(tomllib.loads(path.read_text(encoding="utf-8"))) for path in paths)
