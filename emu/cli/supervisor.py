"""Runs the command in a child process, so that the parent can say what happened if a kernel crashes it."""

from __future__ import annotations

import os
import signal
from contextvars import ContextVar

from emu.cli.terminal import FAILED, SIGNALLED, notify
from emu.runtime.crash import CRASHES, describe_crash, signal_name
from emu.runtime.processes import Child

isolating_runs = ContextVar("isolating_runs", default=False)
"""Whether a command may fork for its runs. Called inside another program, whose threads it would lose, it may not."""


def continue_in_child() -> int:
    """Returns in a forked child only, with the signal that now stands for Ctrl-C. The parent ends as the child does.

    Ctrl-C may reach both processes or only the parent. To act on it once, the child hears of it from the parent alone.
    """
    interrupt = signal.SIGUSR1
    signal.signal(interrupt, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, a child leaves no status
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    child = Child()
    if child.pid and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os.kill(child.pid, interrupt))
    signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
    if not child.pid:
        return interrupt
    status = child.wait()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if signal_name(status) in (*CRASHES, "SIGKILL"):
        notify(f"fault: {describe_crash(status)}")
        status = FAILED
    os._exit(status if status >= 0 else SIGNALLED - status)
