"""White-box case suites: `init`, `merge`, `expand` and `run`. docs/cases.md describes them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["expand", "init", "merge", "run"]

if TYPE_CHECKING:
    from emu.cases.expanding import expand
    from emu.cases.merging import merge
    from emu.cases.running import run
    from emu.cases.shipped import init

# These are imported on first use, because an operator that imports `emu.cases.hooks` should not wait for them.
_HOMES = {"expand": "expanding", "init": "shipped", "merge": "merging", "run": "running"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
