"""Finds an operator: by its name in the entry-point group `emu.operators`, or as `FILE.py:NAME`."""

from __future__ import annotations

import importlib.util
import sys
import traceback
import zlib
from difflib import get_close_matches
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType

from emu.errors import EmuError
from emu.operators.declare import Operator
from emu.operators.origins import USER_PREFIX, command_for_file, installed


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
    entries = installed()
    if spec not in entries:
        next_step = "`emu ops` lists the operators. Name one of your own as FILE.py:NAME."
        if close := get_close_matches(spec.lower(), entries):
            next_step = f"Did you mean {' or '.join(close)}?\n{next_step}"
        raise EmuError(f"Unknown operator {spec!r}. {command_for_file(spec) or next_step}")
    return _load(entries[spec])


def installed_operators() -> dict[str, Operator]:
    """By name, in alphabetical order."""
    return {name: _load(entry) for name, entry in sorted(installed().items())}


def _load(entry: EntryPoint) -> Operator:
    try:
        found = entry.load()
    except Exception as error:
        raise EmuError(f"The operator {entry.name} failed to load: {type(error).__name__}: {error}") from error
    if not isinstance(found, Operator):
        raise EmuError(f"The entry point {entry.value} is not an operator. Declare it with @emu.operator.")
    return found


def load_file(path: Path) -> ModuleType:
    """Runs a user's file as a module, from its source and never from stale bytecode. It may import its neighbours."""
    path = path.resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise EmuError(f"Cannot read {path}: {error.strerror}.") from None
    name = f"{USER_PREFIX}{zlib.crc32(bytes(path) + source):08x}"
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


def users_modules() -> list[ModuleType]:
    """The files that `load_file` ran, and the neighbours that they could import. No other machine has them."""
    files = {name: Path(file) for name, m in list(sys.modules.items()) if (file := getattr(m, "__file__", None))}
    folders = {file.parent for name, file in files.items() if name.startswith(USER_PREFIX)}
    everywhere = {"emu", "__main__", "__mp_main__", *(e.module.partition(".")[0] for e in installed().values())}

    def is_users(name: str, file: Path) -> bool:
        top = name.partition(".")[0]
        beside = any(file == folder / f"{top}.py" or file.is_relative_to(folder / top) for folder in folders)
        return name.startswith(USER_PREFIX) or (beside and top not in everywhere)

    return [sys.modules[name] for name, file in files.items() if is_users(name, file)]


def user_error(error: Exception, file: str) -> EmuError:
    """An exception from a user's own Python, with the last line of `file` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return EmuError(f"{file}{f':{line}' if line else ''}: {type(error).__name__}: {error}")
