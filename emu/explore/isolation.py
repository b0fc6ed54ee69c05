"""Runs tasks in a forked process, so that a kernel that crashes it costs one task and not the rest."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from emu.runtime.crash import describe_crash, leave_to_parent


def run_isolated(
    call: Callable[[Any], Any], tasks: Sequence[Any], crashed: Callable[[Any, str], Any]
) -> Iterator[tuple[int, Any]]:
    """Yields each task's position and result. For a task that crashes, that is `crashed(task, why)`."""
    context, position = multiprocessing.get_context("fork"), 0
    while (first := position) < len(tasks):
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=_serve, args=(call, tasks[first:], writer))
        process.start()
        writer.close()
        try:
            for raised, result in _received(reader):
                # An exception would arrive without its traceback, which names the user's line. It is raised anew.
                yield position, call(tasks[position]) if raised else result
                position += 1
            process.join()
        finally:
            process.kill()
            process.join()
            reader.close()
        # An earlier task may have damaged the memory, so only one that crashes a fresh process is blamed.
        if position == first:
            yield position, crashed(tasks[position], describe_crash(process.exitcode or 0))
            position += 1


def _received(reader: Connection) -> Iterator[Any]:
    while True:
        try:
            yield reader.recv()
        except (EOFError, OSError):
            return


def _serve(call: Callable[[Any], Any], tasks: Sequence[Any], writer: Connection) -> None:
    # Ctrl-C is the parent's to handle, and so is a progress bar, whose thread has not come along.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.stdout, sys.stderr = (getattr(stream, "rich_proxied_file", stream) for stream in (sys.stdout, sys.stderr))
    leave_to_parent()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        for task in tasks:
            result = call(task)
            sys.stdout.flush()
            writer.send((False, result))
    except BaseException:
        writer.send((True, None))


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
