"""An emulator of multi-core DSPs: exact values, cycle estimates and per-core traces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from emu.errors import EmuError, KernelFault
from emu.tiling import Tiling

__version__ = "0.1.0"
__all__ = [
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
    "compare",
    "kernel",
    "operator",
    "sweep",
    "tune",
    "validate",
]

if TYPE_CHECKING:
    from emu.core import Core
    from emu.core.tensor import Tensor
    from emu.device import Device
    from emu.explore.calibrate import calibrate
    from emu.explore.sweep import sweep
    from emu.explore.tune import tune
    from emu.explore.validate import validate
    from emu.job import Job
    from emu.launch.kernel import kernel
    from emu.operators.declare import operator
    from emu.render.trace import compare
    from emu.report import Report
    from emu.run import Run

# Numba takes longer to import than most commands take to run, so each name is imported when first used.
_HOMES = {
    "Core": "core",
    "Device": "device",
    "Job": "job",
    "Report": "report",
    "Run": "run",
    "Tensor": "core.tensor",
    "calibrate": "explore.calibrate",
    "compare": "render.trace",
    "sweep": "explore.sweep",
    "tune": "explore.tune",
    "validate": "explore.validate",
    "kernel": "launch.kernel",
    "operator": "operators.declare",
}


def __getattr__(name: str) -> Any:
    if name in ("cabi", "cases"):
        return import_module(f"emu.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'emu' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"emu.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
