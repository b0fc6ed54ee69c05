"""With a cold cache, a second process compiles the timing engine while this one compiles the kernels.

Numba compiles under one lock, so a thread would not help. If the process fails, the engine is compiled here as usual.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from emu.compiler.cache import can_keep
from emu.compiler.decorators import DISABLED
from emu.timing.engine import replay

_TIME_AN_EMPTY_JOB = "import sys; sys.path[:0] = sys.argv[1:]; import emu\nwith emu.Device().job(): pass"
_started: list[subprocess.Popen[bytes]] = []


@cache
def start() -> None:
    if DISABLED or (os.cpu_count() or 1) < 2 or getattr(sys, "frozen", False):
        return
    if replay.threaded._cache.is_filled() or not can_keep():
        return
    with contextlib.suppress(OSError):
        command = [sys.executable, "-P", "-c", _TIME_AN_EMPTY_JOB, str(Path(__file__).parents[2])]
        quiet = subprocess.DEVNULL
        _started.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))
        atexit.register(_stop)


def wait() -> None:
    for process in _started:
        process.wait()


def _stop() -> None:
    for process in _started:
        process.kill()
        process.wait()
