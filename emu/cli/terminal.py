"""The command's streams, and how it ends: with a message and a status, never a traceback."""

from __future__ import annotations

import contextlib
import errno
import io
import json
import locale
import logging
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

from emu.errors import EmuError, KernelFault, escaped

if TYPE_CHECKING:
    from rich.console import Console

FAILED, REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
SIGNALLED = 128
"""A shell adds the signal's number to this for a process that a signal ended."""
_PATIENCE_SECONDS = 3
_ERASE_LINE = "\r\x1b[K"

showing_progress = ContextVar("showing_progress", default=False)
"""Whether a progress bar is on the last line of standard error."""


def prepare_streams() -> None:
    _stand_in_for_closed_streams()
    # Python writes UTF-8 even in the C locale, where a terminal may not show it.
    chosen = any(name in os.environ for name in ("PYTHONIOENCODING", "PYTHONUTF8"))
    encoding = None if chosen or os.name == "nt" else locale.getencoding()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    compiling = logging.getLogger("emu.compile")
    compiling.setLevel(logging.INFO)
    compiling.addHandler(_SayOnce())


def _stand_in_for_closed_streams() -> None:
    """The next file to be opened would otherwise take a closed stream's number, and get what is printed."""
    for name, access in ("stdin", os.O_WRONLY), ("stdout", os.O_RDONLY), ("stderr", os.O_WRONLY):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)  # the wrong way round, so that it fails as a closed one does
            os.set_inheritable(descriptor, True)
            if name != "stdin":
                setattr(sys, name, os.fdopen(descriptor, "w", closefd=False))


def watch_for_interrupts(interrupt: int = signal.SIGINT) -> None:
    """Python sees Ctrl-C only once compiled code returns, and a kernel that loops for ever does not."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while signals := reader.recv(64):
            if interrupt in signals and (threads := sys.modules.get("emu.compiler.threads")):
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while threads.is_running():
                    if time.monotonic() > deadline:
                        notify("Interrupted inside a kernel that did not return.")
                        os._exit(INTERRUPTED)
                    time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()


class _SayOnce(logging.Handler):
    """Tells the user that there is compiling to wait for, but not of each function."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[int] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno not in self._said:
            self._said.add(record.levelno)
            first = record.levelno == logging.INFO
            notify("Compiling what this run needs. Later runs will reuse it." if first else record.getMessage())


def console(stderr: bool = False) -> Console:
    """Strings stay text: names from users' files are never read as markup."""
    from emu.values.console import PlainConsole

    return PlainConsole(stderr=stderr, markup=False, highlight=False, emoji=False)


def notify(message: str) -> None:
    # rich prints above its bar, but a forked worker writes to the terminal directly.
    if showing_progress.get() and not hasattr(sys.stderr, "rich_proxied_file"):
        sys.stderr.write(_ERASE_LINE)
    print(escaped(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        notify(f"warning: {warning}")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


@contextlib.contextmanager
def keeping_stdout(needed: bool) -> Iterator[None]:
    """With `--json`, what a user's kernel prints must not reach standard output."""
    with contextlib.redirect_stdout(sys.stderr) if needed else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    try:
        try:
            yield
        except SystemExit:
            sys.stdout.flush()
            raise
        sys.stdout.flush()
    except KernelFault as fault:
        _end(FAILED, f"fault: {fault}")
    except EmuError as error:
        _end(REFUSED, f"error: {error}")
    except KeyboardInterrupt:
        _end(INTERRUPTED, "Interrupted.")
    except MemoryError:
        _end(REFUSED, "error: The host is out of memory. Free some, or use a smaller input.")
    except BrokenPipeError:
        _drop_stdout()
        sys.exit(PIPE_CLOSED)
    except Exception as error:
        if file := _users_file(error):
            from emu.operators.registry import user_error

            _end(REFUSED, f"error: {user_error(error, file)}")
        if not isinstance(error, OSError):
            raise
        _drop_stdout()
        if error.errno == errno.EBADF and not error.filename:
            _end(REFUSED, "error: Standard output is closed. To discard what is printed, send it to /dev/null.")
        _end(REFUSED, f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")


def _users_file(error: Exception) -> str | None:
    from emu.operators.origins import USER_PREFIX

    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(USER_PREFIX):
            return frame.f_code.co_filename
    return None


def _drop_stdout() -> None:
    """Python would try again at exit to write what could not be written."""
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _end(status: int, message: str) -> NoReturn:
    with contextlib.suppress(OSError):
        notify(message)
    sys.exit(status)
