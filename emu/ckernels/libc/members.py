"""Chooses the C library's files that a program needs, and compiles them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

from emu.ckernels.calls import PACKED, Service
from emu.ckernels.libc import host
from emu.compiler import ir

_MEMBERS = "channels csl cache dialect omp time stdio stdlib numbers sorting string ctype math errno registers"
"""Each may use only those after it."""
_DEFINED = re.compile(r"\bDEFAULT\b[^(;=]*?(\w+)\s*[(;=]")


@cache
def _definitions() -> dict[Path, set[str]]:
    paths = [Path(__file__).with_name(f"{name}.c") for name in _MEMBERS.split()]
    return {path: set(_DEFINED.findall(path.read_text())) for path in paths}


def names() -> list[str]:
    """The standard functions that the library has. Clang must leave their calls as they are, and add none."""
    return sorted(name for defined in _definitions().values() for name in defined if name.islower())


def macros() -> dict[str, object]:
    return {**{service.name: service.value for service in Service}, **host.NUMBERS, "PACKED": PACKED}


def control_registers() -> set[str]:
    return _definitions()[Path(__file__).with_name("registers.c")]


def needed_by(modules: Sequence[str], compile_: Callable[[bytes], str]) -> Iterable[str]:
    """The IR to link after `modules`. The linker takes from it only what is used, and prefers the program's own."""
    wanted = {name for module in modules for name in ir.undefined_in(module)}
    for path, defined in _definitions().items():
        if wanted & defined:
            module = ir.linked_on_demand(compile_(f'#include "{path}"'.encode()))
            wanted |= set(ir.undefined_in(module))
            yield module
