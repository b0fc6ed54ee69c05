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
import signal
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

    def compile_one(place: int) -> None:
        with contextlib.suppress(Exception):
            missing[place][0].entry(missing[place][1], checked)

    start()
    log.info("compiling %d kernels", len(missing))
    # Kernels are often closures, which only a fork can hand over.
    can_fork = sys.platform == "linux" and can_keep() and not multiprocessing.current_process().daemon
    workers = min(len(os.sched_getaffinity(0)), len(missing), _MOST_WORKERS) if can_fork else 1
    finished = _in_workers(compile_one, len(missing), workers) if workers > 1 else map(compile_one, range(len(missing)))
    for done, _ in enumerate(itertools.chain([None], finished)):
        if progress:
            progress("Compiling", done, len(missing))


def _in_workers(call: Callable[[int], None], tasks: int, workers: int) -> Iterator[None]:
    """Yields as each task ends. A worker is sent the next as it reports the last, and ends when its pipe closes."""
    context, waiting = multiprocessing.get_context("fork"), list(reversed(range(tasks)))
    processes = []
    pipes: list[Any] = []
    try:
        with contextlib.suppress(OSError), between_compilations(), warnings.catch_warnings(action="ignore"):
            for _ in range(workers):
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(call, theirs, [ours, *pipes]), daemon=True)
                process.start()
                processes.append(process)
                theirs.close()
                ours.send(waiting.pop())
                pipes.append(ours)
        while pipes:
            pipe: Any = multiprocessing.connection.wait(pipes)[0]
            try:
                pipe.recv()
                yield
                pipe.send(waiting.pop())
            except (EOFError, OSError, IndexError):
                pipes.remove(pipe)
                pipe.close()
    finally:
        for process in processes:
            process.kill()
            process.join()


def _serve(call: Callable[[int], None], pipe: Any, parents_ends: list[Any]) -> None:
    """Ctrl-C and the terminal are the parent's, whose other threads may have held their locks at the fork."""
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.disable()
        warnings.simplefilter("ignore")
        for end in parents_ends:
            end.close()
        while True:
            call(pipe.recv())
            pipe.send(None)
    finally:
        os._exit(0)


def wait() -> None:
    for process in _started:
        process.wait()


def _stop() -> None:
    for process in _started:
        process.kill()
        process.wait()
