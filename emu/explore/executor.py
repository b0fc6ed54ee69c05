"""Where many small jobs run: in this process, on any `concurrent.futures` executor, or on a Dask cluster."""

from __future__ import annotations

import contextlib
import itertools
import sys
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from emu.errors import EmuError
from emu.explore.serialize import pack, unpack
from emu.runtime.crash import STRAY_INDEX

Shared = TypeVar("Shared")
Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_PENDING = 256


class InProcess(Executor):
    """Runs each call at once, on the caller's thread: a run already spreads its cores over the host's."""

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


class Isolated(InProcess):
    """Makes `run_all` work in a forked process, so that a crash in a task does not end the caller."""


@contextlib.contextmanager
def open_executor(scheduler: str | None, isolated: bool = False) -> Iterator[Executor]:
    """The Dask cluster whose scheduler is at this address, or this host for None."""
    if scheduler is None:
        yield Isolated() if isolated else InProcess()
        return
    from emu.explore.cluster import connect

    with connect(scheduler) as client:
        yield client.get_executor(pure=False)


def run_all(
    executor: Executor,
    function: Callable[[Shared, Task], Result],
    shared: Shared,
    tasks: Iterable[Task],
    crashed: Callable[[Task, str], Result] | None = None,
) -> Generator[tuple[int, Result], None, None]:
    """Yields each task's position and `function(shared, task)`, as they finish.

    `shared` travels once, not with each task. When the consumer stops, or a call raises, the rest is cancelled.
    `crashed(task, why)` stands in for the result of a task that crashed an `Isolated` process.
    """
    call = partial(function, shared)
    if isinstance(executor, Isolated) and crashed:
        from emu.explore.isolation import run_isolated

        yield from run_isolated(call, list(tasks), crashed)
    elif isinstance(executor, InProcess):
        yield from enumerate(map(call, tasks))
    elif isinstance(executor, getattr(sys.modules.get("distributed.cfexecutor"), "ClientExecutor", ())):
        from emu.explore.cluster import run_on

        yield from run_on(executor._client, pack(call), tasks)  # type: ignore[attr-defined]
    elif isinstance(executor, ProcessPoolExecutor):
        with tempfile.TemporaryDirectory(prefix="emu-") as folder:
            path = Path(folder, "shared")
            path.write_bytes(pack(call))
            yield from _as_completed(executor, partial(_call_from_file, path), tasks)
    else:
        yield from _as_completed(executor, call, tasks)


def _as_completed(
    executor: Executor, call: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[tuple[int, Result]]:
    waiting = enumerate(tasks)
    pending: dict[Future[Result], int] = {}
    try:
        while True:
            for position, task in itertools.islice(waiting, _MOST_PENDING - len(pending)):
                pending[executor.submit(call, task)] = position
            if not pending:
                return
            for future in sorted(wait(pending, return_when=FIRST_COMPLETED).done, key=pending.__getitem__):
                yield pending.pop(future), future.result()
    except BrokenExecutor as error:
        raise EmuError(f"The executor is broken: {error} Start another. {STRAY_INDEX}") from None
    finally:
        for future in pending:
            future.cancel()


@lru_cache(maxsize=1)
def _read_call(path: Path) -> Any:
    return unpack(path.read_bytes())


def _call_from_file(path: Path, task: Any) -> Any:
    return _read_call(path)(task)
