"""Keeps a parent beside the command, since a process that a kernel has crashed cannot say what happened."""

from __future__ import annotations

import os
import signal
import threading
from contextvars import ContextVar

from emu.cli.terminal import FAILED, SIGNALLED, notify
from emu.runtime.crash import CRASHES, describe_crash, leave_to_parent, signal_name

isolating_runs = ContextVar("isolating_runs", default=False)
"""Whether a command may fork for its runs. Called inside another program, whose threads it would lose, it may not."""


def continue_in_child() -> int:
    """Returns in a forked child only, with the signal that now stands for Ctrl-C. The parent ends as the child does.

    Ctrl-C may reach both processes or only the parent. To act on it once, the child hears of it from the parent alone.
    """
    interrupt = signal.SIGUSR1
    signal.signal(interrupt, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, a child leaves no status
    lifeline, held = os.pipe()
    earlier_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    child = os.fork()
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, lambda *_: os.kill(child, interrupt) if child else None)
    signal.pthread_sigmask(signal.SIG_SETMASK, earlier_mask)
    if not child:
        os.close(held)
        leave_to_parent()
        threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
        return interrupt
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if signal_name(status) in (*CRASHES, "SIGKILL"):
        notify(f"fault: {describe_crash(status)}")
        status = FAILED
    os._exit(status if status >= 0 else SIGNALLED - status)


def _end_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.kill(os.getpid(), signal.SIGKILL)
