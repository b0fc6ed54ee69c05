"""What it costs to start cores, and to hold them at a barrier."""

from __future__ import annotations

from typing import Any

from emu.compiler.decorators import inlined
from emu.timing.core_timeline import round_up


@inlined
def launch_cycles(rates: Any, cores: int, launched: bool) -> int:
    return round_up(rates["sync_launch_cycles"] * cores) if launched else 0


@inlined
def barrier_cycles(rates: Any, cores: int) -> int:
    return round_up(rates["sync_barrier_cycles"]) if cores > 1 else 0


@inlined
def sync_cycles(rates: Any, cores: int, launched: bool, phases: int) -> int:
    """Of a whole run."""
    return launch_cycles(rates, cores, launched) + max(phases - 1, 0) * barrier_cycles(rates, cores)
