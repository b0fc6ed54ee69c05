"""A kernel that takes the process with it: what is said as it does."""

from __future__ import annotations

import contextlib
import ctypes
import signal
import sys
from collections.abc import Iterator
from typing import Any

CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL", "SIGFPE", "SIGTRAP")
STRAY_INDEX = "The usual cause is a kernel's index outside its buffer. Run it with --check, which names the line."


def signal_name(status: int) -> str | None:
    """`status` is as `subprocess` gives it: minus the signal's number, if one ended the process."""
    return next((known.name for known in signal.Signals if known == -status), None)


def describe_crash(status: int) -> str:
    name = signal_name(status)
    if name in CRASHES:
        return f"The run crashed with {name} ({signal.strsignal(-status)}). {STRAY_INDEX}"
    if name == "SIGKILL":
        return "The run was killed (SIGKILL). If the host ran out of memory, free some or use a smaller input."
    return f"The run's process ended early, with {name or f'status {status}'}."


_libc: Any = ctypes.PyDLL(None) if sys.platform == "linux" else None
"""Its calls keep the GIL, so that a second core's fault cannot cut the message off."""
_earlier_action = ctypes.create_string_buffer(256)  # room for a struct sigaction
_unsaid = [f"fault: {describe_crash(-signal.SIGSEGV)} From Python, pass check=True.\n".encode()] if _libc else []


def leave_to_parent() -> None:
    """In a process whose parent will explain a crash."""
    _unsaid.clear()


@contextlib.contextmanager
def last_words() -> Iterator[None]:
    """Meanwhile, a stray access is explained before it ends the process. Only one thread may be inside."""
    if not _unsaid:
        yield
        return
    _libc.sigaction(signal.SIGSEGV, None, _earlier_action)
    _libc.signal(signal.SIGSEGV, _on_stray_access)
    try:
        yield
    finally:
        _libc.sigaction(signal.SIGSEGV, _earlier_action, None)


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _on_stray_access(number: int) -> None:
    """When it returns, the access faults again, and meets the earlier handler."""
    if _unsaid:
        _libc.write(2, (words := _unsaid.pop()), len(words))
    _libc.sigaction(number, _earlier_action, None)
