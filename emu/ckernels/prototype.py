"""A C function's parameters: how Python's values become them, and the entry that passes them on."""

from __future__ import annotations

import math
import numbers
import re
import struct
from typing import Any, NamedTuple

import numpy as np

from emu.ckernels.calls import HOST, Service
from emu.compiler import ir
from emu.errors import EmuError

_FLOATS = ("half", "float", "double")


class Parameter(NamedTuple):
    name: str
    type: str

    @property
    def bits(self) -> int:
        return int(self.type[1:]) if self.type[1:].isdigit() else 64


class Prototype:
    """A function's parameters. Each argument takes one word of the block, and a float lies there as a double."""

    def __init__(self, function: ir.Function) -> None:
        self._name = function.name
        found = ir.DEFINITION.match(f"{function.header}\n}}\n")
        assert found
        parts = [part for part in ir.split(found[3]) if part != "..."]
        self.parameters = [Parameter(part.rpartition("%")[2].strip('"'), ir.leading_type(part)) for part in parts]
        self._result = found[1].split()[-1]
        self._attributes = " ".join(re.findall(r"#\d+", found[3]))
        by_value = any(re.search(r"\.coerce|sret|dead_on_return|\[| i128 ", f" {part}") for part in parts)
        if by_value or not re.fullmatch(r"void|ptr|i\d+|half|float|double", self._result):
            raise EmuError(f"{self._name} takes or returns a struct by value, which a kernel cannot. Pass a pointer.")

    def converted(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(args) != len(self.parameters):
            names = ", ".join(parameter.name for parameter in self.parameters)
            raise EmuError(f"The C function {self._name} takes ({names}), but got {len(args)} arguments.")
        return tuple(map(self._converted, self.parameters, args))

    def _converted(self, parameter: Parameter, value: Any) -> Any:
        subject, kind, bits = f"{self._name}'s {parameter.name}", parameter.type, parameter.bits
        if isinstance(value, np.ndarray) and (kind == "ptr" or (value.ndim and kind in ("i32", "i64"))):
            if not (value.flags.c_contiguous and value.dtype.isnative):
                raise EmuError(
                    f"{subject} is a pointer, so its array must be row-major and in the host's byte order. "
                    "Pass a contiguous copy."
                )
            is_struct = value.dtype.names and not value.dtype.hasobject
            return value.reshape(-1).view(np.uint8) if is_struct else value
        value = value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value
        if kind == "ptr":
            if value is None or (isinstance(value, int) and 0 <= value < 2**63):
                return int(value or 0)
            raise EmuError(f"{subject} is a pointer, and got {_named(value)}. Pass a NumPy array, an address or None.")
        if not isinstance(value, numbers.Real):
            raise EmuError(f"{subject} is a number, and got {_named(value)}. Pass the numbers one by one.")
        try:
            if kind in _FLOATS:
                return float(value)
            whole = int(bool(value) if bits == 1 else math.trunc(value))
            if whole in range(-(2 ** (bits - 1)), 2**bits):
                return (whole + 2**63) % 2**64 - 2**63
        except (OverflowError, ValueError):
            pass
        raise EmuError(f"{subject} is too narrow for {value}. Pass a smaller number, or widen the parameter.")

    def entry(self, name: str) -> str:
        """The IR of the function that has Numba's calling convention. Volatile, its loads stay apart from the C's."""
        lines, passed = [], []
        for index, (_, kind) in enumerate(self.parameters):
            word = "double" if kind in _FLOATS else "ptr" if kind == "ptr" else "i64"
            cast = "bitcast" if kind == word else "fptrunc" if kind in _FLOATS else "trunc"
            lines += [
                f"%at{index} = getelementptr i64, ptr %block, i64 {index}",
                f"%word{index} = load volatile {word}, ptr %at{index}",
                f"%argument{index} = {cast} {word} %word{index} to {kind}",
            ]
            passed.append(f"{kind} %argument{index}")
        call = f'call {self._result} @"{self._name}"({", ".join(passed)})'
        lines += self._as_word(call)
        lines.append(f"call i64 @{HOST}(i64 {Service.RETURN.value}, i64 %word, i64 0)")
        header = f'define i32 @"{name}"(ptr %result, ptr %raised, ptr %core, ptr %block) {self._attributes} {{'
        return "\n".join([header, *lines, "ret i32 0", "}\n"])

    def _as_word(self, call: str) -> list[str]:
        """The lines that give the call's result as `%word`. A float is there as a double."""
        kind = self._result
        if kind == "void":
            return [call, "%word = add i64 0, 0"]
        if kind in _FLOATS:
            widened = f"%wide = {'bitcast' if kind == 'double' else 'fpext'} {kind} %value to double"
            return [f"%value = {call}", widened, "%word = bitcast double %wide to i64"]
        cast = {"ptr": "ptrtoint", "i64": "bitcast", "i1": "zext"}.get(kind, "sext")
        return [f"%value = {call}", f"%word = {cast} {kind} %value to i64"]

    @property
    def returns_number(self) -> bool:
        return self._result not in ("void", "ptr")

    def returned(self, word: int, is_unsigned: bool) -> int | float:
        if self._result in _FLOATS:
            return struct.unpack("d", struct.pack("q", word))[0]
        return word % 2 ** int(self._result[1:]) if is_unsigned else word


def _named(value: Any) -> str:
    return repr(value) if isinstance(value, numbers.Number) else f"a {type(value).__name__}"
