"""Runs each core on a thread of its own, so that it can pause anywhere. Exactly one of them runs at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable


class CoreThread:
    """`work` calls `pause` to hand the host back."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self.done, self._started = work, False, False
        self._resumed, self._paused = threading.Lock(), threading.Lock()
        self._resumed.acquire()
        self._paused.acquire()
        self._thread = threading.Thread(target=self._run, name="emu-core", daemon=True)

    def _run(self) -> None:
        try:
            self._work()
        finally:
            self.done = True
            _release(self._paused)

    def resume(self) -> None:
        """Returns once the core has paused or ended. The wait can be interrupted."""
        if self._started:
            self._resumed.release()
        else:
            self._started = True
            self._thread.start()
        while not self._paused.acquire(timeout=0.1):  # a signal that reached another thread does not wake this one
            pass

    def pause(self) -> None:
        _release(self._paused)
        self._resumed.acquire()

    def end(self) -> None:
        """The core must have been told to stop. Its memory may not be freed before it has, whatever interrupts."""
        while self._thread.is_alive() and not self.done:
            try:
                _release(self._resumed)
                self._paused.acquire(timeout=0.01)
            except KeyboardInterrupt:
                continue
        del self._work  # it refers to the kernel's arguments


def _release(lock: threading.Lock) -> None:
    if lock.locked():
        lock.release()
