"""The vendor's C interface. Each function takes a device, then the vendor's arguments, and returns the `Run`.

The functions are those that the installed operators declare, and are looked up when first named.
"""

from typing import Any

from emu.cabi.declaration import NAME as _NAME
from emu.cabi.function import installed_functions as _installed


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return list(_installed())
    if _NAME.fullmatch(name) and name in _installed():
        return _installed()[name]
    raise AttributeError(f"module 'emu.cabi' has no attribute {name!r}. `emu ops --header` lists its functions.")


def __dir__() -> list[str]:
    return list(_installed())
