"""A program's open files, as FILEs of the host's C library."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from ctypes import c_char_p, c_int, c_long, c_size_t, c_void_p

from emu.ckernels.libc.formats import LIBC
from emu.files.text import decoded
from emu.machine.faults import FAULT, Faulted

STDOUT, STDERR, STDIN = 1, 2, 3
"""A `FILE *` is a small number. These are as in stdio.h."""

_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "fdopen": (c_void_p, c_int, c_char_p),
    "fmemopen": (c_void_p, c_char_p, c_size_t, c_char_p),
    "fread": (c_size_t, c_char_p, c_size_t, c_size_t, c_void_p),
    "fwrite": (c_size_t, c_char_p, c_size_t, c_size_t, c_void_p),
    "fseek": (c_int, c_void_p, c_long, c_int),
    "ftell": (c_long, c_void_p),
    "ungetc": (c_int, c_int, c_void_p),
    **dict.fromkeys(("fclose", "fflush", "fgetc", "feof", "ferror", "clearerr"), (c_int, c_void_p)),
}
for _name, (_result, *_parameters) in _SIGNATURES.items():
    getattr(LIBC, _name).restype, getattr(LIBC, _name).argtypes = _result, _parameters


class Streams:
    """All cores share them. They close with the job."""

    def __init__(self) -> None:
        self._files: dict[int, int] = {}
        self._last = STDIN
        self._unfinished = {STDOUT: b"", STDERR: b""}
        weakref.finalize(self, _close_all, self._files)

    def open(self, descriptor: int, mode: str) -> int:
        self._last += 1
        self._files[self._last] = LIBC.fdopen(descriptor, (mode[0] + "+" * ("+" in mode)).encode())
        return self._last

    def file(self, stream: int) -> int:
        if stream in (STDOUT, STDERR, STDIN) and stream not in self._files:  # only the input has anything to read
            descriptor = os.dup(0) if stream == STDIN else os.open(os.devnull, os.O_RDONLY)
            self._files[stream] = LIBC.fdopen(descriptor, b"r")
        if stream not in self._files:
            raise Faulted(FAULT.closed_file if stream else FAULT.null_file)
        return self._files[stream]

    def close(self, stream: int) -> int:
        file = self.file(stream)
        del self._files[stream]
        return int(LIBC.fclose(file))

    def write(self, stream: int, data: bytes) -> int:
        """Gives how many bytes were written."""
        if stream not in self._unfinished:
            written = LIBC.fwrite(data, 1, len(data), file := self.file(stream))
            return 0 if LIBC.fflush(file) else int(written)
        self._unfinished[stream] += data
        if len(data) > 1 or data.isascii():  # else it may be one byte of a longer character
            self.flush()
        return len(data)

    def flush(self) -> None:
        for stream, console in ((STDOUT, sys.stdout), (STDERR, sys.stderr)):
            if data := self._unfinished[stream]:
                self._unfinished[stream] = b""
                console.write(data.decode() if data.isascii() else decoded(data, likely="gbk"))

    def read(self, stream: int, most_bytes: int) -> bytes:
        """In parts, since a program may ask for far more than the file has."""
        data, part = bytearray(), ctypes.create_string_buffer(min(most_bytes, 2**20))
        while count := LIBC.fread(part, 1, min(most_bytes - len(data), len(part)), self.file(stream)):
            data += ctypes.string_at(part, count)
        return bytes(data)

    def line(self, stream: int, most_bytes: int) -> bytes:
        data, file = bytearray(), self.file(stream)
        while len(data) < most_bytes and not data.endswith(b"\n") and (byte := LIBC.fgetc(file)) >= 0:
            data.append(byte)
        return bytes(data)


def _close_all(files: dict[int, int]) -> None:
    for file in files.values():
        LIBC.fclose(file)
