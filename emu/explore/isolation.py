"""Runs tasks in a forked process, so that a kernel that crashes it costs one task and not the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from emu.runtime.crash import describe_crash
from emu.runtime.processes import Worker


def run_isolated(
    call: Callable[[Any], Any], tasks: Sequence[Any], crashed: Callable[[Any, str], Any]
) -> Iterator[tuple[int, Any]]:
    """Yields each task's position and result. For a task that crashes, that is `crashed(task, why)`."""

    def attempt(position: int) -> tuple[bool, Any]:
        try:
            return False, call(tasks[position])
        except BaseException:
            return True, None

    position = 0
    while (first := position) < len(tasks):
        worker = Worker(attempt)
        try:
            while position < len(tasks) and (answer := _answer(worker, position)):
                # An exception would arrive without its traceback, which names the user's line. It is raised anew.
                raised, result = answer
                yield position, call(tasks[position]) if raised else result
                position += 1
            # An earlier task may have damaged the memory, so only one that crashes a fresh process is blamed.
            if position == first:
                yield position, crashed(tasks[position], describe_crash(worker.wait()))
                position += 1
        finally:
            worker.kill()


def _answer(worker: Worker, position: int) -> tuple[bool, Any] | None:
    """None if the worker has ended."""
    try:
        worker.pipe.send(position)
        return worker.pipe.recv()
    except (EOFError, OSError):
        return None
