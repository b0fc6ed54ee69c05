"""Packs what another process needs, with the code of users' files, which it may not be able to read."""

from __future__ import annotations

import pickle
from typing import Any

from emu.errors import EmuError
from emu.operators.registry import users_modules


def pack(value: Any) -> bytes:
    try:
        import cloudpickle
    except ImportError:  # it comes with Dask; plain pickle does for all that is installed
        dumps = pickle.dumps
    else:
        dumps = cloudpickle.dumps
        for module in users_modules():
            cloudpickle.register_pickle_by_value(module)
    try:
        return dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise EmuError(
            f"The work cannot be sent to another process: {error}. Install the operator as a package, or run it here."
        ) from error


def unpack(parcel: bytes) -> Any:
    try:
        return pickle.loads(parcel)
    except (ImportError, AttributeError) as error:
        raise EmuError(f"A worker cannot load the work: {error}. Install the same packages on each machine.") from None
