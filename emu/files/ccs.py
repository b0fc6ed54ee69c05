"""Code Composer Studio's memory dumps: `1651 FORMAT ADDRESS PAGE LENGTH [STYLE]` in hex, then a value on each line."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.files.cells import Notation, excerpt
from emu.files.values import parse_cells
from emu.values.untyped import Untyped

HEADER = re.compile(r"\s*1651 +([1-49])(?: +\w+){2} +((?:0x)?[0-9a-f]+)(?: +\w+)? *\n(?=\s*\S+ *(?:\n|$))", re.I)
_HEX_WORD = re.compile(r"(?:0x)?([0-9a-f]{1,16})", re.I)
_SURELY_HEX = re.compile(r"^ *(?:0[0-9x]|[0-9a-f]*[a-f][0-9a-f]* *$)", re.I | re.M)


def parse_dump(
    header: re.Match[str], name: str, dtype: np.dtype[Any] | None, notify: Callable[[str], None]
) -> NDArray[Any]:
    """Hex words are the memory's bits, and take `dtype` as a raw dump does. Decimal values are text like any other."""
    body = header.string[header.end() :]
    words, length = body.split(), int(header[2], 16)
    if length not in (0, len(words)):
        counts = f"{name}: its Code Composer header says {length:,} values (in hex), and {len(words):,} follow."
        if length > len(words):
            raise EmuError(f"{counts} Save the memory again, or correct the header.")
        notify(f"{counts} Read them all.")
    # The styles of format 9 are numbered differently for each target, so only the words can tell.
    if header[1] != "1" and not (header[1] == "9" and _SURELY_HEX.search(body)):
        if header[1] == "9" and all(len(word) == 8 and word.isdigit() for word in words):
            raise EmuError(f"{name} may hold hex or decimal words. Set its header's second number to 1 or 2 to say so.")
        return parse_cells(words, Notation(), lambda index: f"{name}, value {index + 1}").view(Untyped)
    digits = [match[1] if (match := _HEX_WORD.fullmatch(word)) else "" for word in words]
    if "" in digits:
        index = digits.index("")
        raise EmuError(f"{name}, value {index + 1}: {excerpt(words[index])} is not a hex word. Save it as 32-bit hex.")
    values = np.array([int(word, 16) for word in digits], np.uint64)
    # Older versions put a zero before the four digits of a 16-bit word.
    needed_bytes = max(max(map(len, digits)) // 2, (int(values.max()).bit_length() + 7) // 8)
    word_bytes = next(nbytes for nbytes in (1, 2, 4, 8) if nbytes >= needed_bytes)
    dtype = np.dtype(dtype or f"i{word_bytes}")
    if values.size * word_bytes % dtype.itemsize:
        raise EmuError(f"{name}: {values.size:,} words of {word_bytes} bytes do not make whole {dtype.name} values.")
    notify(f"{name}: read its {8 * word_bytes}-bit hex words as the bits of {dtype.name}. --input-dtype names another.")
    return values.astype(f"<u{word_bytes}").view(dtype.newbyteorder("<"))
