"""Forked processes: to compile on several host cores, and to outlive a kernel that crashes. Linux only."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from emu.runtime.crash import leave_to_parent

if TYPE_CHECKING:
    from multiprocessing.connection import Connection


class Child:
    """Making one forks. The child ends when its parent does, and leaves Ctrl-C and the report of a crash to it."""

    def __init__(self) -> None:
        lifeline, self._held = os.pipe()
        self._status: int | None = None
        _flush()
        earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns that the other threads stay behind
                self.pid = os.fork()
                """0 in the child itself."""
            if self.pid:
                os.close(lifeline)
            else:
                os.close(self._held)
                signal.signal(signal.SIGINT, lambda *_: None)
                leave_to_parent()
                threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)

    def wait(self) -> int:
        """Its exit status, or minus the number of the signal that ended it."""
        if self._status is None:
            try:
                self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            except ChildProcessError:  # the program ignores SIGCHLD, so no status is kept
                self._status = 0
            os.close(self._held)
        return self._status

    def kill(self) -> None:
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.wait()


class Worker(Child):
    """A child that answers each value sent down `pipe` with `call(value)`. The call need not be picklable."""

    def __init__(self, call: Callable[[Any], Any]) -> None:
        from multiprocessing import Pipe  # a plain run forks too, and need not import this

        self.pipe, theirs = Pipe()
        super().__init__()
        if not self.pid:
            _serve(call, theirs)
        theirs.close()

    def kill(self) -> None:
        super().kill()
        self.pipe.close()


def _serve(call: Callable[[Any], Any], pipe: Connection) -> None:
    try:
        signal.set_wakeup_fd(-1)
        # A progress bar's thread has not come along, and may have held the bar's lock at the fork.
        sys.stdout, sys.stderr = (getattr(stream, "rich_proxied_file", stream) for stream in (sys.stdout, sys.stderr))
        while True:
            answer = call(pipe.recv())
            _flush()
            pipe.send(answer)
    finally:
        os._exit(1)


def _flush() -> None:
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGKILL)
