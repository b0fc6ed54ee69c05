"""Runs tasks on a Dask cluster. Dask runs a dead worker's tasks again on the others."""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future
from functools import lru_cache
from typing import Any

from emu.errors import EmuError, missing_extra
from emu.explore.serialize import require_same_setup, unpack
from emu.runtime.crash import STRAY_INDEX

try:
    import dask
    import distributed
except ImportError:
    raise missing_extra("--scheduler needs Dask", "distributed") from None

CONNECT_SECONDS = 5.0
WORKERLESS_SECONDS = 30.0
"""Long enough for a dead worker's nanny to start another."""
_POLL_SECONDS = 1.0


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    if not isinstance(address, str) or not address.strip():
        raise EmuError(f"{address!r} is not a scheduler's address. Write it as in tcp://HOST:8786.")
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)  # it logs a traceback for each failure that is also raised
    try:
        try:
            client = _client(address)
        except Exception as error:
            raise EmuError(
                f"No Dask scheduler answers at {address} ({str(error) or 'timed out'}). "
                "Start one with `dask scheduler`, and give the address that it prints."
            ) from None
        try:
            yield client
        finally:
            with contextlib.suppress(TimeoutError, OSError):
                client.close(timeout=CONNECT_SECONDS)
    finally:
        log.setLevel(level)


def _client(address: str) -> Any:
    """Dask's own timeout does not cover a port that accepts and then stays silent."""
    made: Future[Any] = Future()

    def make() -> None:
        try:
            made.set_result(distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            made.set_exception(error)

    threading.Thread(target=make, daemon=True).start()
    return made.result(timeout=2 * CONNECT_SECONDS)


def run_on(client: Any, payload: bytes, tasks: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """`payload` is a packed function of one task."""
    address, name = client.scheduler.address, uuid.uuid4().hex
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pending: dict[Any, int] = {}
    try:
        _check_versions(client)
        # As a task's result, the payload can be made again from the scheduler's copy. Scattered, it would die with
        # the workers that hold it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            held = client.submit(_Payload, payload, key=f"emu-shared-{name}")
        # Dask would search a bare task for keys and calls of its own.
        sealed = [dask.core.literal(task) for task in tasks]
        keys = [f"emu-task-{name}-{position}" for position in range(len(sealed))]
        for position, future in enumerate(client.map(_call, sealed, key=keys, payload=held)):
            pending[future] = position
            future.add_done_callback(finished.put)
        while pending:
            future = _next_finished(client, finished, address)
            result = _fetch(client, future, address)
            yield pending.pop(future), result
    except distributed.KilledWorker:
        _check_versions(client)
        raise EmuError(
            f"One task killed each worker that tried it. {STRAY_INDEX} If that finds nothing, see the workers' logs: "
            "they may need more memory."
        ) from None
    except (CancelledError, distributed.comm.CommClosedError):
        raise _lost(address) from None
    finally:
        for future in pending:  # Dask drops what no client wants; unlike a cancel, this waits for no answer
            future.release()


def _check_versions(client: Any) -> None:
    """A worker that joins later checks for itself, as it opens the payload."""
    try:
        versions = client.sync(lambda: client.get_versions(packages=["ft-emu"]), callback_timeout=_patience_seconds())
    except OSError:
        raise _lost(client.scheduler.address) from None
    for worker, found in versions["workers"].items():
        require_same_setup(_setup(versions["client"]), _setup(found), f"The worker at {worker}")


def _setup(versions: dict[str, Any]) -> dict[str, str | None]:
    packages = versions["packages"]
    return {"Python": ".".join(packages["python"].split(".")[:2]), "ft-emu": packages.get("ft-emu")}


def _next_finished(client: Any, finished: queue.SimpleQueue[Any], address: str) -> Any:
    last_seen = time.monotonic()
    while True:
        with contextlib.suppress(queue.Empty):
            return finished.get(timeout=_POLL_SECONDS)
        last_seen = _require_workers(client, address, last_seen)


def _fetch(client: Any, future: Any, address: str) -> Any:
    """A result lies on its worker until it is fetched. If that worker dies, Dask waits for another to make it anew."""
    last_seen = time.monotonic()
    while True:
        try:
            return future.result(timeout=_patience_seconds())
        except TimeoutError:
            if future.status == "error":  # the task's own
                raise
        last_seen = _require_workers(client, address, last_seen)


def _require_workers(client: Any, address: str, last_seen: float) -> float:
    """When a worker was last seen, unless that was too long ago."""
    if client.status != "running":
        raise _lost(address)
    try:
        if client.nthreads(callback_timeout=_patience_seconds()):
            return time.monotonic()
    except OSError:
        raise _lost(address) from None
    if time.monotonic() - last_seen > WORKERLESS_SECONDS:
        raise EmuError(f"The scheduler at {address} has no workers. Start one with `dask worker {address}`.")
    return last_seen


def _patience_seconds() -> float:
    return WORKERLESS_SECONDS + CONNECT_SECONDS


def _lost(address: str) -> EmuError:
    return EmuError(f"The scheduler at {address} stopped answering, or cancelled the work. Check it and try again.")


class _Payload:
    """Moves between workers as bytes, and is opened once on each."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    def __sizeof__(self) -> int:
        return len(self.data)


@lru_cache(maxsize=1)
def _opened(payload: _Payload) -> Any:
    return unpack(payload.data)


def _call(task: Any, payload: _Payload) -> Any:
    return _opened(payload)(task())
