"""A user's C program as a process of its own, with the chip's memory mapped into it and its calls served from here."""

from __future__ import annotations

import contextlib
import os
import platform
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from emu.cabi.function import installed_functions
from emu.cabi.link import Caller, CallerGone, CallMessage, requests
from emu.chips import Chip
from emu.errors import EmuError
from emu.runtime.memory import DeviceMemory

if TYPE_CHECKING:
    from emu.runtime.device import Device
    from emu.runtime.run import Run


def require_linux() -> None:
    if sys.platform != "linux":
        raise EmuError(
            f"emu cc needs Linux, to map the chip's memory at its real addresses, and this host is {sys.platform}. "
            "Use a Linux container or WSL 2, or call the same functions from Python: see emu.cabi."
        )


class HostProgram:
    """Leaving its `with` block ends the program and the processes that it forked."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._fault_address: int | None = None
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> HostProgram:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def load(self, executable: Path) -> None:
        """Holds the file open, so that it can be deleted before the program starts and is never left behind."""
        self._executable = os.open(executable, os.O_RDONLY)
        self._resources.callback(os.close, self._executable)

    def start(self, argv: list[str]) -> None:
        file, (lifeline, our_end) = os.memfd_create("emu-memory"), os.pipe()
        for descriptor in (file, lifeline, our_end):
            self._resources.callback(os.close, descriptor)
        self._memory = DeviceMemory(self._chip, file)
        os.ftruncate(file, self._memory.nbytes)
        ends = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._channel, far_end = map(self._resources.enter_context, ends)

        descriptors = far_end.fileno(), lifeline, file
        windows = [n for w in self._chip.windows for n in (w.address, w.nbytes, self._memory.file_offset(w))]
        environment = os.environ | {"EMU_CC": " ".join(map(str, (*descriptors, *windows)))}
        try:
            self._process = subprocess.Popen(
                argv,
                executable=f"/proc/self/fd/{self._executable}",
                env=environment,
                pass_fds=(*descriptors, self._executable),
            )
        except OSError as error:
            raise EmuError(
                f"Cannot run the compiled program: {error.strerror}. CC must compile for this host "
                f"({platform.machine()}), and TMPDIR must allow programs to run."
            ) from None
        self._resources.callback(self._process.wait)
        self._resources.callback(self._process.kill)

    def serve(self, on_call: Callable[[str, Run], None]) -> int:
        """Serves calls until the program ends, and gives its exit status, or minus the signal that ended it.

        The caller waits while `on_call` gets the function's name and its run.
        """
        threading.Thread(target=self._shut_channel_at_exit, daemon=True).start()
        for request in requests(self._channel):
            if request.caller:
                with contextlib.suppress(CallerGone):
                    on_call(request.function, self._run(request, request.caller))
                    request.caller.resume()
            elif request.pid == self._process.pid:
                self._fault_address = request.arguments[0] % 2**64
        return self._process.wait()

    def describe_end(self, number: int) -> str:
        """What to tell the user of a program that a signal ended."""
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        cause = f"{name} ({signal.strsignal(number)})"
        if number not in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT):
            return f"The program was ended by {cause}."
        if self._fault_address is None:
            return f"The program crashed in its own code with {cause}. CC='cc -fsanitize=undefined' may show where."
        return (
            f"The program crashed in its own code with {cause}: there is no memory at {self._fault_address:#x}. "
            f"{self._chip.name} has {self._memory.describe()}."
        )

    def _run(self, request: CallMessage, caller: Caller) -> Run:
        function = installed_functions()[request.function]
        try:
            return function.serve(self._device, request.values(function.arguments(self._chip)), caller)
        except EmuError:
            if request.pid != self._process.pid:
                self._process.kill()  # or it would carry on as soon as its child had stopped
            self._channel.shutdown(socket.SHUT_RD)
            caller.stop()
            raise

    @cached_property
    def _device(self) -> Device:
        from emu.runtime.device import Device  # a program that makes no call need not wait for Numba

        device = Device(self._chip)
        device.memory = self._memory
        return device

    def _shut_channel_at_exit(self) -> None:
        self._process.wait()
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RD)
