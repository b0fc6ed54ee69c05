"""With a cold cache, other processes fill it: one with the timing engine, and one for each host core with kernels.

Numba compiles under one lock, so threads would not help. What a process fails to compile is compiled here as usual.
"""

from __future__ import annotations

import atexit
import contextlib
import itertools
import logging
import multiprocessing
import multiprocessing.connection
import os
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from emu.compiler.cache import can_keep, log
from emu.compiler.decorators import DISABLED
from emu.compiler.libraries import between_compilations
from emu.runtime.kernel import Kernel
from emu.runtime.processes import Worker
from emu.timing.engine import replay

_TIME_AN_EMPTY_JOB = "import sys; sys.path[:0] = sys.argv[1:]; import emu\nwith emu.Device().job(): pass"
_MOST_WORKERS = 8
"""Each compiles the core's routines for itself, and takes some 300 MB."""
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


def kernels(
    wanted: Iterable[tuple[Any, tuple[Any, ...]]],
    checked: bool,
    progress: Callable[[str, int, int], None] | None = None,
) -> None:
    """Compiles a dry run's kernels, each with the forms of its arguments. One that fails is left to its phase."""
    missing = [
        (kernel, forms)
        for kernel, forms in wanted
        if not DISABLED and isinstance(kernel, Kernel) and kernel.awaits_caching(forms, checked)
    ]
    if not missing:
        return

    def compile_one(index: int) -> None:
        with contextlib.suppress(Exception):
            missing[index][0].entry(missing[index][1], checked)

    start()
    log.info("compiling %d kernels", len(missing))
    # Kernels are often closures, which only a fork can hand over.
    can_fork = sys.platform == "linux" and can_keep() and not multiprocessing.current_process().daemon
    workers = min(len(os.sched_getaffinity(0)), len(missing), _MOST_WORKERS) if can_fork else 1
    finished = _in_workers(compile_one, len(missing), workers) if workers > 1 else map(compile_one, range(len(missing)))
    for done, _ in enumerate(itertools.chain([None], finished)):
        if progress:
            progress("Compiling", done, len(missing))


def _in_workers(call: Callable[[int], None], tasks: int, count: int) -> Iterator[None]:
    """Yields as each task ends. A worker is sent the next as it reports the last."""

    def quietly(task: int) -> None:
        logging.disable()  # the terminal is the parent's
        warnings.simplefilter("ignore")
        call(task)

    waiting = list(reversed(range(tasks)))
    workers: list[Worker] = []
    busy: list[Any] = []
    try:
        with contextlib.suppress(OSError), between_compilations():
            for _ in range(count):
                workers.append(worker := Worker(quietly))
                worker.pipe.send(waiting.pop())
                busy.append(worker.pipe)
        while busy:
            pipe: Any = multiprocessing.connection.wait(busy)[0]
            try:
                pipe.recv()
                yield
                pipe.send(waiting.pop())
            except (EOFError, OSError, IndexError):
                busy.remove(pipe)
    finally:
        for worker in workers:
            worker.kill()


def wait() -> None:
    for process in _started:
        process.wait()


def _stop() -> None:
    for process in _started:
        process.kill()
        process.wait()
