"""The messages between a program and `emu cc`. runtime.c is the other end."""

from __future__ import annotations

import contextlib
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from emu.cabi.declaration import LONGEST_NAME, MOST_ARGUMENTS, CArgument

_REQUEST = struct.Struct(f"={LONGEST_NAME}sq{MOST_ARGUMENTS}q")
_ORDER = struct.Struct("=3Q")
_RETURN, _READ, _WRITE, _STOP = range(4)
_EXIT_SECONDS = 2.0


class CallerGone(Exception):
    """The process that made a call ended before the call did."""


class Caller:
    """A thread of the program, which waits in a call and meanwhile does as it is told."""

    def __init__(self, line: socket.socket) -> None:
        self._line = line

    def read(self, address: int, nbytes: int) -> bytes | None:
        data = self._ask(nbytes, _ORDER.pack(_READ, address, nbytes))
        return data if len(data) == nbytes else None  # a failure is one byte, and no read is that short

    def write(self, address: int, data: bytes) -> bool:
        return self._ask(1, _ORDER.pack(_WRITE, address, len(data)), data) == b"y"

    def resume(self) -> None:
        with contextlib.suppress(ConnectionError):
            self._line.send(_ORDER.pack(_RETURN, 0, 0))

    def stop(self) -> None:
        """Makes the process call `exit`, which flushes its files, and gives it a moment to do so."""
        self._line.settimeout(_EXIT_SECONDS)
        with contextlib.suppress(CallerGone, TimeoutError):
            self._ask(1, _ORDER.pack(_STOP, 0, 0))

    def _ask(self, nbytes: int, *messages: bytes) -> bytes:
        with contextlib.suppress(ConnectionError):
            for message in messages:
                self._line.send(message)
            if answer := self._line.recv(nbytes):
                return answer
        raise CallerGone


class CallMessage(NamedTuple):
    function: str
    pid: int
    arguments: list[int]
    caller: Caller | None
    """None for word of a crash, whose first argument is the address at fault."""

    def values(self, declared: list[CArgument]) -> list[int | float]:
        """Each argument came in 64 bits with a sign, and a float as a double."""
        return [
            struct.unpack("=Q" if each.is_pointer else "=d" if each.is_float else "=q", struct.pack("=q", word))[0]
            for each, word in zip(declared, self.arguments, strict=False)
        ]


def requests(channel: socket.socket) -> Iterator[CallMessage]:
    """Each request in turn, until the channel is shut."""
    while True:
        message, descriptors, _, _ = socket.recv_fds(channel, _REQUEST.size, 1)
        if not message:
            return
        if len(message) == _REQUEST.size:  # else the program wrote to a descriptor that is not its own
            function, pid, *arguments = _REQUEST.unpack(message)
            with socket.socket(fileno=descriptors[0]) if descriptors else contextlib.nullcontext() as line:
                yield CallMessage(
                    function.rstrip(b"\0").decode("latin-1"), pid, arguments, Caller(line) if line else None
                )
