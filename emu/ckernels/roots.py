"""The pointer that an address was worked out from: an argument, a variable, or one that came from data."""

from __future__ import annotations

import re

from emu.compiler.ir import NAME, Function

_OFFSET_GLOBAL = re.compile(rf"getelementptr [^@]*ptr (@{NAME})")


def root_of(function: Function, pointer: str) -> str:
    """Where ways from different roots meet, it is the pointer there."""
    pointer, found, seen, pending = _base(function, pointer), set(), set(), [pointer]
    while pending:
        if (value := _base(function, pending.pop())) not in seen:
            seen.add(value)
            if (made := function.defs.get(value)) and made.opcode in ("phi", "select"):
                pending += [each.value for each in made.args[made.opcode == "select" :]]
            else:
                found.add(value)
    return found.pop() if len(found) == 1 else pointer


def _base(function: Function, pointer: str) -> str:
    while (made := function.defs.get(pointer)) and made.opcode == "getelementptr":
        pointer = made.args[0].value
    return match[1] if (match := _OFFSET_GLOBAL.match(pointer)) else pointer
