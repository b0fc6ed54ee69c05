"""`printf` and `scanf` by the host's C library. Their pointers are the chip's, so it gets one conversion at a time."""

from __future__ import annotations

import ctypes
import re
import struct
from typing import Protocol

LIBC = ctypes.CDLL(None)
LIBC.snprintf.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p
LIBC.fscanf.argtypes = ctypes.c_void_p, ctypes.c_char_p
EOF = -1

_PRINTED = re.compile(rb"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([diouxXeEfFgGaAcspn%])")
_SCANNED = re.compile(rb"%(\*?)(\d*)(hh|h|ll|l|z|j|t|L)?([diouxXeEfFgGaAcspn]|\[\^?\]?[^\]]*\])|(?:[^%]|%%)+")
_REAL = b"eEfFgGaA"
_WIDEST = 4096
_LONGEST_WORD = 2**16


class Memory(Protocol):
    def read(self, address: int, nbytes: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...

    def string(self, address: int, most: int | None = None) -> bytes: ...


class Arguments:
    """Those of a call with `...`, as toolchain.calls packs them. A pointer and a `long` take one word."""

    def __init__(self, memory: Memory, address: int, word_bytes: int) -> None:
        self.memory, self._next, self.word_bytes = memory, address, word_bytes

    def take(self, nbytes: int) -> bytes:
        slot_bytes = max(nbytes, self.word_bytes)
        address = self._next + -self._next % slot_bytes
        self._next = address + slot_bytes
        return self.memory.read(address, nbytes)

    def integer(self, nbytes: int = 4, signed: bool = True) -> int:
        return int.from_bytes(self.take(nbytes), "little", signed=signed)

    def pointer(self) -> int:
        return self.integer(self.word_bytes, signed=False)

    def bytes_of(self, length: bytes | None) -> int:
        """Of an integer with that length modifier."""
        return {b"hh": 1, b"h": 2, None: 4, b"ll": 8, b"j": 8, b"L": 8}.get(length, self.word_bytes)


def printed(pattern: bytes, arguments: Arguments) -> bytes:
    text, end = bytearray(), 0
    for conversion in _PRINTED.finditer(pattern):
        text += pattern[end : conversion.start()]
        end = conversion.end()
        if conversion[5] == b"n":
            arguments.memory.write(
                arguments.pointer(), struct.pack("<q", len(text))[: arguments.bytes_of(conversion[4])]
            )
        else:
            text += b"%" if conversion[5] == b"%" else _converted(conversion, arguments)
    return bytes(text) + pattern[end:]


def _converted(conversion: re.Match[bytes], arguments: Arguments) -> bytes:
    def number(text: bytes) -> int:
        return max(-_WIDEST, min(arguments.integer() if text == b"*" else int(text[:9] or 0), _WIDEST))

    flags, width_text, precision_text, length, kind = conversion.groups()
    width, precision = number(width_text), -1 if precision_text is None else number(precision_text)
    value: object
    if kind in _REAL:
        value = ctypes.c_double.from_buffer_copy(arguments.take(8))
    elif kind == b"s":
        value = arguments.memory.string(arguments.pointer(), None if precision < 0 else precision)
    elif kind == b"p":
        kind, value = b"s", hex(arguments.pointer()).encode()
    elif kind == b"c":
        value = arguments.integer()
    else:
        kind, value = b"ll" + kind, ctypes.c_int64(arguments.integer(arguments.bytes_of(length), kind in b"di"))
    call = b"%" + flags + b"*.*" + kind, width, precision, value
    text = ctypes.create_string_buffer(LIBC.snprintf(None, 0, *call) + 1)
    LIBC.snprintf(text, len(text), *call)
    return text.raw[:-1]


def scan(file: int, pattern: bytes, arguments: Arguments) -> int:
    """Reads from a FILE of the host, and gives what `fscanf` would."""
    assigned = consumed = 0
    for directive in _SCANNED.finditer(pattern):
        skips, width, length, kind = directive.groups()
        if kind == b"n":
            if not skips:
                arguments.memory.write(arguments.pointer(), struct.pack("<q", consumed)[: arguments.bytes_of(length)])
            continue
        host_directive, nbytes = directive[0], 0
        if kind:
            most = min(int(width[:9] or 0) or (1 if kind == b"c" else _LONGEST_WORD), _LONGEST_WORD)
            host_length, nbytes = _scanned_type(kind, length, most, arguments)
            host_directive = b"%%%d%s%s" % (most, host_length, kind)
        value, count = ctypes.create_string_buffer(max(nbytes, 8)), ctypes.c_int(-1)
        status = LIBC.fscanf(file, host_directive + b"%n", *([value] if kind else []), ctypes.byref(count))
        if count.value < 0:
            return EOF if status == EOF and not assigned else assigned
        consumed += count.value
        if kind and not skips:
            is_string = kind[:1] in b"s["
            arguments.memory.write(arguments.pointer(), value.value + b"\0" if is_string else value.raw[:nbytes])
            assigned += 1
    return assigned


def _scanned_type(kind: bytes, length: bytes | None, most: int, arguments: Arguments) -> tuple[bytes, int]:
    """The host's length modifier for a conversion, and the most bytes that the program gets from it."""
    if kind[:1] in b"s[c":
        return b"", most + (kind != b"c")
    if kind in _REAL:
        return (b"l", 8) if length else (b"", 4)
    return (b"", arguments.word_bytes) if kind == b"p" else (b"ll", arguments.bytes_of(length))
