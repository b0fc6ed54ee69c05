"""The options that several commands share, and how a function becomes a command."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

import typer

from emu.chips.masks import parse_cores, parse_mask
from emu.errors import EmuError
from emu.files.claims import claim


def option(flag: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=help, metavar=metavar, show_default=False)


Chip = Annotated[str | None, option("--chip", "A name from `emu chips`, by default the first, or a chip file.", "CHIP")]
Mask = Annotated[str | None, option("--mask", "Bit n selects core n: 0xff, 0b1010, 255 or all (the default).", "MASK")]
Cores = Annotated[str | None, option("--cores", "The mask by number, as in 0,2-3.", "LIST")]
Memory = Annotated[str, option("--memory", "shared (DDR, the default) or private (one core's L2).", "FORM")]
Background = Annotated[float, option("--background-gbps", "DDR load of the cores outside the mask.", "GB/S")]
TileBytes = Annotated[str | None, option("--tile-bytes", "Upper bound on a tile, as in 64K.", "SIZE")]
Schedule = Annotated[str | None, option("--schedule", "block or cyclic.", "NAME")]
Buffers = Annotated[int | None, option("--buffers", "1, or 2 to overlap DMA with compute.", "N")]
Algorithm = Annotated[str | None, option("--algorithm", "One of the operator's own.", "NAME")]
Check = Annotated[bool, option("--check", "Look for missing waits, races, stray indices and wrong results.")]
Scheduler = Annotated[str | None, option("--scheduler", "Run on the Dask cluster there.", "ADDRESS")]
Json = Annotated[bool, option("--json", "Print one JSON value and nothing else.")]


def core_mask(mask: str | None, cores: str | None) -> int | None:
    if mask is not None and cores is not None:
        raise EmuError("--mask and --cores say the same thing. Give one of them.")
    if cores is not None:
        return parse_cores(cores)
    return None if mask is None else parse_mask(mask)


def as_command(name: str, function: Callable[..., Any], example: str, **settings: Any) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name, epilog=f"Example: {example}", **settings)(function)
    return typer.main.get_command(app)


def claim_operator_file(spec: str) -> None:
    """The file of `FILE.py:NAME` is an input too."""
    file = spec.rpartition(":")[0]
    claim(file, file, "read")
