"""Packs what another process needs, with the code of users' files, which it may not be able to read."""

from __future__ import annotations

import contextlib
import hashlib
import io
import linecache
import marshal
import pickle
import platform
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from emu.errors import EmuError
from emu.operators.registry import users_modules
from emu.values.version import __version__


def pack(value: Any) -> bytes:
    with contextlib.ExitStack() as stack:
        try:
            cloudpickle = import_module("cloudpickle")
        except ImportError:  # it comes with Dask; plain pickle does for all that is installed
            pickler = pickle.Pickler
        else:
            pickler = _keeping_file_names(cloudpickle)
            for module in users_modules():
                stack.enter_context(_by_value(cloudpickle, module))
        try:
            pickler(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
            return pickle.dumps((_setup(), data.getvalue()))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise EmuError(
                f"The work cannot be sent to another process: {error}. Install the operator there, or run it here."
            ) from error


def _keeping_file_names(cloudpickle: Any) -> Any:
    """cloudpickle drops the name of a function's file, by which reports and faults name a line."""

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, CodeType):
                return _code_with_source, (marshal.dumps(value), linecache.getlines(value.co_filename))
            return super().reducer_override(value)

    return Pickler


def _code_with_source(data: bytes, lines: list[str]) -> CodeType:
    """A report takes the names of arrays from the source's text, so that must be there without its file."""
    code: CodeType = marshal.loads(data)
    if lines and not Path(code.co_filename).exists():
        linecache.cache[code.co_filename] = (0, None, lines, code.co_filename)
    return code


@contextlib.contextmanager
def _by_value(cloudpickle: ModuleType, module: ModuleType) -> Iterator[None]:
    """Functions go by value if their module is registered, and kernels and operators if it has no spec."""
    spec, module.__spec__ = module.__spec__, None
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)
        module.__spec__ = spec


def unpack(payload: bytes) -> Any:
    """Another Python would crash on the sender's bytecode, and another ft-emu would give other figures."""
    senders, data = pickle.loads(payload)
    require_same_setup(senders, _setup(), f"A worker on {platform.node()}")
    try:
        return pickle.loads(data)
    except (ImportError, AttributeError) as error:
        raise EmuError(f"A worker cannot load the work: {error}. Install the same packages on each machine.") from None


def require_same_setup(ours: Mapping[str, str | None], theirs: Mapping[str, str | None], worker: str) -> None:
    for name, version in ours.items():
        if version and theirs.get(name) not in (None, version):
            raise EmuError(
                f"{worker} has {name} {theirs[name]}, but the work comes from {name} {version}. "
                "Install the same on each machine, and start the workers again."
            )


@cache
def _setup() -> dict[str, str]:
    """Two clones may differ and still have one version number."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes().replace(b"\r", b"") for path in sources)).hexdigest()
    return {"Python": sysconfig.get_python_version(), "ft-emu": f"{__version__} (sources {digest[:8]})"}
