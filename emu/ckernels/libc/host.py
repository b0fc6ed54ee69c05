"""The services that the C library asks of the host: text, files and the calendar."""

from __future__ import annotations

import calendar
import contextlib
import ctypes
import errno
import os
import struct
import time
from collections.abc import Callable

from emu.ckernels.calls import Service
from emu.ckernels.libc import formats
from emu.ckernels.libc.folder import Folder
from emu.ckernels.libc.formats import EOF, LIBC, Arguments, Memory
from emu.ckernels.libc.streams import STDERR, Streams

_SERVICES: dict[str, Callable[..., int | None]] = {}
"""By the macro that names it in C. Each takes a `Caller`, and up to four unsigned 32-bit operands."""
_TM = struct.Struct("<9i")
LIBC.strtod.restype, LIBC.strtof.restype = ctypes.c_double, ctypes.c_float


class Caller:
    """The core that asks, and what its program has open."""

    def __init__(self, memory: Memory, word_bytes: int, streams: Streams, folder: Folder) -> None:
        self.memory, self.word_bytes, self.streams, self.folder = memory, word_bytes, streams, folder

    def serve(self, name: str, a: int, b: int) -> int:
        """C packs two operands in each of `a` and `b`."""
        service, operands = _SERVICES[name], struct.unpack("<4I", struct.pack("<2q", a, b))
        try:
            return service(self, *operands[: service.__code__.co_argcount - 1]) or 0
        except OSError as error:
            if name not in ("FOPEN", "REMOVE", "RENAME"):
                raise
            return -(error.errno or errno.EIO)

    def printed(self, pattern: int, values: int) -> bytes:
        return formats.printed(self.memory.string(pattern), Arguments(self.memory, values, self.word_bytes))


def _service(function: Callable[..., int | None]) -> Callable[..., int | None]:
    _SERVICES[function.__name__.strip("_").upper()] = function
    return function


def _signed(operand: int) -> int:
    return ctypes.c_int32(operand).value


@_service
def _print(caller: Caller, stream: int, pattern: int, values: int) -> int:
    text = caller.printed(pattern, values)
    return len(text) if caller.streams.write(stream, text) == len(text) else EOF


@_service
def _format(caller: Caller, target: int, room_bytes: int, pattern: int, values: int) -> int:
    text = caller.printed(pattern, values)
    if room_bytes:
        caller.memory.write(target, text[: room_bytes - 1] + b"\0")
    return len(text)


@_service
def _scan(caller: Caller, stream: int, pattern: int, targets: int) -> int:
    arguments = Arguments(caller.memory, targets, caller.word_bytes)
    return formats.scan(caller.streams.file(stream), caller.memory.string(pattern), arguments)


@_service
def _scan_text(caller: Caller, text: int, pattern: int, targets: int) -> int:
    data, arguments = caller.memory.string(text), Arguments(caller.memory, targets, caller.word_bytes)
    file = LIBC.fmemopen(data, len(data), b"r")
    try:
        return formats.scan(file, caller.memory.string(pattern), arguments) if file else EOF
    finally:
        if file:
            LIBC.fclose(file)


@_service
def _strtod(caller: Caller, text: int, end: int, result_bytes: int) -> int:
    """Answers with the bits of a double."""
    copy, stop = ctypes.create_string_buffer(caller.memory.string(text)), ctypes.c_void_p()
    value = (LIBC.strtod if result_bytes == 8 else LIBC.strtof)(copy, ctypes.byref(stop))
    if end:
        caller.memory.write(
            end, (text + (stop.value or 0) - ctypes.addressof(copy)).to_bytes(caller.word_bytes, "little")
        )
    return int(struct.unpack("q", struct.pack("d", value))[0])


@_service
def _perror(caller: Caller, subject: int, number: int) -> None:
    start = caller.memory.string(subject) if subject else b""
    caller.streams.write(STDERR, (start and start + b": ") + os.strerror(_signed(number)).encode() + b"\n")


@_service
def _fopen(caller: Caller, name: int, mode: int) -> int:
    letters = caller.memory.string(mode).decode("latin-1")
    return caller.streams.open(caller.folder.open(caller.memory.string(name), letters), letters)


@_service
def _fclose(caller: Caller, stream: int) -> int:
    return caller.streams.close(stream) if stream else EOF


@_service
def _remove(caller: Caller, name: int) -> None:
    os.unlink(caller.folder.path_of(caller.memory.string(name), follows_link=False))


@_service
def _rename(caller: Caller, old: int, new: int) -> None:
    os.rename(*(caller.folder.path_of(caller.memory.string(name), follows_link=False) for name in (old, new)))


@_service
def _fread(caller: Caller, target: int, item_bytes: int, count: int, stream: int) -> int:
    if data := caller.streams.read(stream, item_bytes * count):
        caller.memory.write(target, data)
    return len(data) // max(item_bytes, 1)


@_service
def _fwrite(caller: Caller, source: int, item_bytes: int, count: int, stream: int) -> int:
    if not item_bytes * count:
        return 0
    return caller.streams.write(stream, caller.memory.read(source, item_bytes * count)) // item_bytes


@_service
def _fgets(caller: Caller, target: int, room_bytes: int, stream: int) -> int:
    line = caller.streams.line(stream, room_bytes - 1)
    if has_line := bool(line) or room_bytes == 1:
        caller.memory.write(target, line + b"\0")
    return has_line


@_service
def _fputc(caller: Caller, character: int, stream: int) -> int:
    return character % 256 if caller.streams.write(stream, bytes([character % 256])) else EOF


@_service
def _ungetc(caller: Caller, character: int, stream: int) -> int:
    return int(LIBC.ungetc(_signed(character), caller.streams.file(stream)))


@_service
def _fseek(caller: Caller, stream: int, offset: int, whence: int) -> int:
    return int(LIBC.fseek(caller.streams.file(stream), _signed(offset), _signed(whence)))


def _of_one_stream(function: Callable[[int], int]) -> Callable[[Caller, int], int]:
    return lambda caller, stream: function(caller.streams.file(stream))


_SERVICES |= {
    name.upper(): _of_one_stream(getattr(LIBC, name)) for name in ("fgetc", "ftell", "feof", "ferror", "clearerr")
}


@_service
def _gmtime(caller: Caller, seconds: int, date: int) -> None:
    year, month, day, hour, minute, second, weekday, yearday, _ = time.gmtime(seconds)
    caller.memory.write(
        date, _TM.pack(second, minute, hour, day, month - 1, year - 1900, (weekday + 1) % 7, yearday - 1, 0)
    )


@_service
def _mktime(caller: Caller, date: int) -> int:
    second, minute, hour, day, month, year, *_ = _TM.unpack(caller.memory.read(date, _TM.size))
    with contextlib.suppress(ValueError, OverflowError):
        seconds = calendar.timegm((year + 1900 + month // 12, month % 12 + 1, day, hour, minute, second))
        if 0 <= seconds < 2**32:
            _gmtime(caller, seconds, date)
            return seconds
    return -1


@_service
def _strftime(caller: Caller, target: int, room_bytes: int, pattern: int, date: int) -> int:
    second, minute, hour, day, month, year, weekday, yearday, _ = _TM.unpack(caller.memory.read(date, _TM.size))
    fields = year + 1900, month + 1, day, hour, minute, second, (weekday - 1) % 7, yearday + 1, 0
    with contextlib.suppress(ValueError, OverflowError):
        text = os.fsencode(time.strftime(os.fsdecode(caller.memory.string(pattern)), fields))
        if len(text) < room_bytes:
            caller.memory.write(target, text + b"\0")
            return len(text)
    return 0


NUMBERS = {name: number for number, name in enumerate(_SERVICES, max(Service) + 1)}
