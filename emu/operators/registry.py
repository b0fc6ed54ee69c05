"""Finds an operator: by its name in the entry-point group `emu.operators`, or as `FILE.py:NAME`."""

from __future__ import annotations

import importlib.util
import sys
import traceback
import zlib
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from emu.errors import EmuError
from emu.operators.declare import Operator

GROUP = "emu.operators"


def find_operator(spec: str | Operator) -> Operator:
    if isinstance(spec, Operator):
        return spec
    if not isinstance(spec, str):
        raise EmuError(f"{spec!r} is not an operator. Declare it with @emu.operator.")
    file, _, name = spec.rpartition(":")
    if file.endswith(".py"):
        module = load_file(Path(file))
        found = getattr(module, name, None)
        if not isinstance(found, Operator):
            names = [key for key, value in vars(module).items() if isinstance(value, Operator)]
            there = f"It has {', '.join(names)}." if names else "Declare one with @emu.operator."
            raise EmuError(f"{file} has no operator {name!r}. {there}")
        return found
    installed = entry_points(group=GROUP)
    if spec not in installed.names:
        raise EmuError(f"Unknown operator {spec!r}. Use one of {', '.join(sorted(installed.names))}, or FILE.py:NAME.")
    try:
        found = installed[spec].load()
    except Exception as error:
        raise EmuError(f"The operator {spec} failed to load: {type(error).__name__}: {error}") from error
    if not isinstance(found, Operator):
        raise EmuError(f"The entry point {installed[spec].value} is not an operator. Declare it with @emu.operator.")
    return found


def load_file(path: Path) -> ModuleType:
    """Runs a user's file as a module, from its source and never from stale bytecode. It may import its neighbours."""
    path = path.resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise EmuError(f"Cannot read {path}: {error.strerror}.") from None
    name = f"emu_user_{zlib.crc32(bytes(path) + source):08x}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(importlib.util.decode_source(source), path, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise user_error(error, str(path)) from error
    return sys.modules[name]


def user_error(error: Exception, file: str) -> EmuError:
    """An exception from a user's own Python, with the last line of `file` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return EmuError(f"{file}{f':{line}' if line else ''}: {type(error).__name__}: {error}")
