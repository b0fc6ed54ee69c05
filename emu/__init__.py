"""An emulator of multi-core DSPs: exact values, cycle estimates and per-core traces."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from emu.errors import EmuError, KernelFault
from emu.moved import MOVED, Redirect
from emu.runtime.tiling import Tiling
from emu.values.version import __version__ as __version__

__all__ = [
    "OP",
    "Core",
    "Device",
    "EmuError",
    "Job",
    "KernelFault",
    "Report",
    "Run",
    "Tensor",
    "Tiling",
    "calibrate",
    "collides",
    "compare",
    "compile_c",
    "elementwise",
    "kernel",
    "operator",
    "primitive",
    "reduction",
    "rowwise",
    "run_model",
    "sweep",
    "tune",
    "tune_model",
    "validate",
]

if TYPE_CHECKING:
    from emu.calibration.calibrate import calibrate
    from emu.calibration.validate import validate
    from emu.ckernels.library import compile_c
    from emu.core import Core
    from emu.core.tensor import Tensor
    from emu.explore.sweep import sweep
    from emu.explore.tune import tune
    from emu.graph.running import run_model
    from emu.graph.tuning import tune_model
    from emu.log.counts import OP
    from emu.operators.declare import operator
    from emu.operators.families.elementwise import elementwise
    from emu.operators.families.reduction import reduction
    from emu.operators.families.rowwise import rowwise
    from emu.render.trace import compare
    from emu.runtime.device import Device
    from emu.runtime.job import Job
    from emu.runtime.kernel import kernel, primitive
    from emu.runtime.report import Report
    from emu.runtime.run import Run
    from emu.timing.distances import collides

# Numba takes longer to import than most commands take to run, so each name is imported when first used.
_HOMES = {
    "OP": "log.counts",
    "Core": "core",
    "Device": "runtime.device",
    "Job": "runtime.job",
    "Report": "runtime.report",
    "Run": "runtime.run",
    "Tensor": "core.tensor",
    "calibrate": "calibration.calibrate",
    "collides": "timing.distances",
    "compare": "render.trace",
    "run_model": "graph.running",
    "tune_model": "graph.tuning",
    "compile_c": "ckernels.library",
    "sweep": "explore.sweep",
    "tune": "explore.tune",
    "validate": "calibration.validate",
    "kernel": "runtime.kernel",
    "primitive": "runtime.kernel",
    "operator": "operators.declare",
    "elementwise": "operators.families.elementwise",
    "reduction": "operators.families.reduction",
    "rowwise": "operators.families.rowwise",
}

sys.meta_path.append(Redirect())


def __getattr__(name: str) -> Any:
    if name in ("cabi", "cases", "chips", "library", "math") or f"emu.{name}" in MOVED:
        return import_module(f"emu.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'emu' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"emu.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
