"""Packs what another process needs, with the code of users' files, which it may not be able to read."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from emu.errors import EmuError
from emu.operators.registry import users_modules


def pack(value: Any) -> bytes:
    with contextlib.ExitStack() as stack:
        try:
            pickler = import_module("cloudpickle")
        except ImportError:  # it comes with Dask; plain pickle does for all that is installed
            pickler = pickle
        else:
            for module in users_modules():
                stack.enter_context(_by_value(pickler, module))
        try:
            return pickler.dumps(value, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise EmuError(
                f"The work cannot be sent to another process: {error}. Install the operator there, or run it here."
            ) from error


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


def unpack(parcel: bytes) -> Any:
    try:
        return pickle.loads(parcel)
    except (ImportError, AttributeError) as error:
        raise EmuError(f"A worker cannot load the work: {error}. Install the same packages on each machine.") from None
