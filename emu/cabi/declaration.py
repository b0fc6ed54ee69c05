"""How an operator declares one of the vendor's C functions, in its `c=`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from emu.errors import EmuError
from emu.values import dtypes

NAME = re.compile(rf"\b(?:{'|'.join(row.c_prefix for row in dtypes.TABLE)})_\w+_[sp]\b")
"""What every function's name looks like."""
MOST_ARGUMENTS, LONGEST_NAME = 16, 64
"""What a request of runtime.c holds."""
STANDINGS = {
    "documented": "the vendor's manual gives it",
    "seen": "its prototype is in public code",
    "inferred": "public code shows its name and the order of its arguments, but not their C types",
}
_ELEMENTS = {"i8": "int8_t", "i16": "int16_t", "i32": "int", "hp": "half", "fp": "float", "dp": "double"}
_ELEMENTS |= {"c64": "float", "c128": "double"}
_ARGUMENT = re.compile(r"\s*(?:([\w ]+?) ?\*|(T|int|float|double) )(\w+)\s*")


class CArgument(NamedTuple):
    type: str
    """Of the number, or of what the pointer points at."""
    is_pointer: bool
    name: str

    @property
    def is_float(self) -> bool:
        return not self.is_pointer and self.type in ("float", "double")

    def __str__(self) -> str:
        return f"{self.type} {'*' * self.is_pointer}{self.name}"


@dataclass(frozen=True)
class CFunction:
    """It stands for `<prefix>_<name>_p` and `<prefix>_<name>_s`, which takes `int core_mask` too."""

    name: str
    prototype: str
    """As in `T *x, T *out, int length`, where `T` is the prefix's element type. By value, a half is a float."""
    body: Callable[..., Any]
    """Takes a `VendorCall` and then the arguments, and returns the `Run`. Every check comes before the first write."""
    standing: str
    """One of `STANDINGS`."""
    prefixes: str = " ".join(_ELEMENTS)
    chip: str | None = None
    """The one chip whose library has it in this form."""

    def __post_init__(self) -> None:
        parts = self.prototype.split(",")
        if not all(map(_ARGUMENT.fullmatch, parts)) or len(parts) >= MOST_ARGUMENTS:
            raise EmuError(
                f"{self.prototype!r} is no prototype that emu can serve. List up to {MOST_ARGUMENTS - 1} pointers, "
                "and numbers of the types T, int, float and double, as in 'T *x, int length'."
            )
        if not re.fullmatch(rf"\w{{1,{LONGEST_NAME - 8}}}", self.name, re.ASCII):
            raise EmuError(f"{self.name!r} is no name for a C function. Use up to {LONGEST_NAME - 8} letters.")
        for given, known in (([self.standing], STANDINGS), (self.prefixes.split(), _ELEMENTS)):
            if unknown := set(given) - set(known):
                raise EmuError(f"The C function {self.name} names {min(unknown)!r}. Use one of {', '.join(known)}.")

    def arguments(self, prefix: str, private: bool) -> list[CArgument]:
        found = []
        for pointee, number, name in _ARGUMENT.findall(self.prototype):
            kind = _ELEMENTS[prefix] if "T" in (pointee, number) else pointee or number
            found.append(CArgument("float" if number and kind == "half" else kind, bool(pointee), name))
        return found if private else [*found, CArgument("int", False, "core_mask")]
