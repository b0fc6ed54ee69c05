"""`printf`, whose pointers are device addresses and so cannot go to the host's."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|l|z|j|t|L)?([diouxXeEfFgGaAcspn%])")
_BITS = {"hh": 8, "h": 16, None: 32}
_WIDEST = 4096


def formatted(pattern: str, values: Iterator[int], string_at: Callable[[int, int | None], str]) -> str:
    """`values` are the arguments' 64 bits. `string_at` takes an address and the most bytes to read."""

    def number(text: str) -> int:
        return max(-_WIDEST, min(next(values, 0) if text == "*" else int(text[:9] or 0), _WIDEST))

    def convert(found: re.Match[str]) -> str:
        flags, width, precision, length, kind = found.groups()
        if kind == "%":
            return "%"
        start = f"%{flags}{number(width) or ''}"
        most = None if precision is None or (digits := number(precision)) < 0 else digits
        word, point = next(values, 0), "" if most is None else f".{most}"
        if kind == "n":
            return ""
        if kind in "csp":
            return f"{start}s" % (
                string_at(word, most) if kind == "s" else chr(word & 255) if kind == "c" else hex(word)
            )
        if kind in "eEfFgGaA":
            real: float = struct.unpack("d", struct.pack("q", word))[0]
            return f"{start}s" % real.hex() if kind in "aA" else f"{start}{point}{kind}" % real
        span = 2 ** _BITS.get(length, 64)
        return f"{start}{point}{kind}" % ((word + span // 2) % span - span // 2 if kind in "di" else word % span)

    return _CONVERSION.sub(convert, pattern)
