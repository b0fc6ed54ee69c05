"""Modules that a release had at another path. Importing the old path gives the module itself."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "emu.cases.hooks": "emu.operators.hooks",
    "emu.cases.known": "emu.cases.model",
    "emu.cases.operator_names": "emu.cases.model",
    "emu.cases.trial": "emu.cases.judging",
    "emu.core.lent": "emu.core.plugin_primitives",
    "emu.core.state": "emu.machine.state",
    "emu.device": "emu.runtime.device",
    "emu.dtypes": "emu.values.dtypes",
    "emu.events": "emu.log.events",
    "emu.explore.calibrate": "emu.calibration.calibrate",
    "emu.explore.frugal": "emu.explore.timing_job",
    "emu.explore.parcel": "emu.explore.serialize",
    "emu.explore.validate": "emu.calibration.validate",
    "emu.job": "emu.runtime.job",
    "emu.masks": "emu.chips.masks",
    "emu.memory": "emu.runtime.memory",
    "emu.report": "emu.runtime.report",
    "emu.run": "emu.runtime.run",
    "emu.runtime.rehearsal": "emu.runtime.dry_run",
    "emu.tiling": "emu.runtime.tiling",
    "emu.timing.agenda": "emu.timing.event_queue",
    "emu.timing.crowds": "emu.timing.bank_conflicts",
    "emu.timing.lane": "emu.timing.core_timeline",
    "emu.units": "emu.values.units",
    "emu.untyped": "emu.values.untyped",
}


class Redirect:
    """A finder and a loader for `sys.meta_path`."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
