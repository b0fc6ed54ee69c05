"""The disk cache of compiled code: one checksummed file for each function and signature, named by its content.

Numba's own cache misses edits to a callee, leaves compile options out of its key, shares an index file between
processes, and raises when no folder is writable.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import time
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import caching, compiler, config, serialize, sigutils, types
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")
_KEEP_SECONDS = 60 * 24 * 3600
_CHECKSUM_BYTES = 32
_NEVER_COMPILED = ("cli", "render", "graph", "cases", "explore", "calibration", "cabi", "files")

log = logging.getLogger("emu.compile")


def cache_folder() -> Path:
    if folder := os.environ.get("EMU_CACHE_DIR"):
        return Path(folder)
    home = config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "ft-emu")


def _digest_of_sources() -> str:
    """Any module of emu may give compiled code a constant or a layout, but for those that only use its results."""
    root = Path(__file__).parents[1]
    paths = sorted(path for path in root.rglob("*.py") if path.relative_to(root).parts[0] not in _NEVER_COMPILED)
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


_TOOLCHAIN = (
    (sys.version, numba.__version__, np.__version__),
    [getattr(config, name) for name in _SETTINGS],
    _digest_of_sources(),  # on import: an upgrade under a running process must not file old code under new sources
)
"""All that shapes compiled code, apart from the function itself."""


def can_keep() -> bool:
    with contextlib.suppress(OSError):
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.access(cache_folder(), os.W_OK | os.X_OK)


def _digest(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def describe(kind: Any) -> str:
    """A Numba type's name, with the field names that it leaves out."""
    if isinstance(kind, types.BaseTuple):
        return f"{kind}{getattr(kind, 'fields', '')}[{', '.join(map(describe, kind))}]"
    return str(kind)


def path_for(identity: str, *details: object) -> Path:
    """The files of one identity share the first part of their names."""
    host = cpu_target.target_context.codegen().magic_tuple()
    return cache_folder() / f"{_prefix(identity)}-{_digest(details, host)}.emujit"


@cache
def _prefix(identity: str) -> str:
    return _digest(_TOOLCHAIN, identity)


def read(path: Path) -> Any:
    """What `write` left there. It is None if the file is missing or damaged, or needs a symbol that is not defined."""
    try:
        stored = path.read_bytes()
        payload = stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != stored[:_CHECKSUM_BYTES]:
            return None
        symbols, value = pickle.loads(payload)
    except (OSError, pickle.UnpicklingError, ImportError, AttributeError):
        return None
    # LLVM aborts the process over a missing symbol, and some are defined only in the course of compiling.
    return value if all(map(llvmlite.binding.address_of_symbol, symbols)) else None


def write(path: Path, value: object, symbols: Collection[str]) -> None:
    """`symbols` are the names that the code takes from the process. A failure costs only a later compilation."""
    draft = path.with_suffix(f".{os.urandom(6).hex()}.tmp")
    try:
        payload = serialize.dumps((symbols, value))
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(payload).digest() + payload)
        draft.replace(path)
        _prune(path.parent)
    except (OSError, pickle.PicklingError, TypeError) as error:
        log.warning("Compiled code cannot be kept (%s). Set EMU_CACHE_DIR to a writable folder.", type(error).__name__)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class DiskCache(caching.NullCache):
    """Stands in for a dispatcher's cache."""

    def __init__(self, name: str, identity: str) -> None:
        self._name, self._identity = name, identity

    def is_filled(self) -> bool:
        """Whether any signature of the function is on disk."""
        try:
            return any(cache_folder().glob(f"{_prefix(self._identity)}-*.emujit"))
        except OSError:
            return False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would import all of its lowering here, which takes longer than most runs.
        rtsys.initialize(target_context)
        if reduced := read(self._path(sig)):
            result = compiler.CompileResult._rebuild(target_context, *reduced)
            if result.signature.args == tuple(sigutils.normalize_signature(sig)[0]):
                return result
        log.info("compiling %s", self._name)
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if not (data.lifted or data.library.has_dynamic_globals):  # these hold addresses of this process
            write(self._path(sig), data._reduce(), data.library.outside_symbols())

    def _path(self, sig: Any) -> Path:
        return path_for(self._identity, *map(describe, sigutils.normalize_signature(sig)[0]))


@cache
def _prune(folder: Path) -> None:
    """Edits and upgrades leave files that nothing will ask for again."""
    with contextlib.suppress(OSError):
        for path in folder.glob("*.emujit"):
            if max((stat := path.stat()).st_atime, stat.st_mtime) < time.time() - _KEEP_SECONDS:
                path.unlink()
