"""What to tell a user whose kernel took the process with it."""

from __future__ import annotations

import signal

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
