"""The flags that several commands share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from emu.chips.masks import parse_cores, parse_mask
from emu.errors import EmuError
from emu.files.claims import claim


def option(flag: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(flag, help=help, metavar=metavar, show_default=False)


Chip = Annotated[str | None, option("--chip", "A name from `emu chips` (default: the first), or a chip file.", "CHIP")]
Mask = Annotated[
    str | None, option("--mask", "The cores to run on, one bit for each, as in 0x0f. Default: all.", "MASK")
]
Cores = Annotated[str | None, option("--cores", "The cores to run on, by number, as in 0,2-3.", "LIST")]
Memory = Annotated[
    str, option("--memory", "Where the operands are: shared (DDR, the default) or private (L2).", "WHERE")
]
OutputRegion = Annotated[
    str | None, option("--output-region", "Where the result goes: ddr (the default), or smc on the chip.", "WHERE")
]
Background = Annotated[float, option("--background-gbps", "The DDR traffic of the cores outside the mask.", "GB/S")]
TileBytes = Annotated[str | None, option("--tile-bytes", "The largest size of a tile, as in 64K.", "SIZE")]
Schedule = Annotated[
    str | None, option("--schedule", "block gives each core a run of tiles; cyclic deals them out in turn.", "NAME")
]
Buffers = Annotated[int | None, option("--buffers", "1, or 2 to overlap DMA with compute.", "N")]
Algorithm = Annotated[str | None, option("--algorithm", "Which algorithm to use, if the operator has several.", "NAME")]
Seed = Annotated[int, option("--seed", "The seed of the random data that is used without --input.", "N")]
Check = Annotated[bool, option("--check", "Look for missing waits, races, stray indices and wrong results.")]
Profile = Annotated[bool, option("--profile", "Show the cycles of each source line, and what limits it.")]
Output = Annotated[Path | None, option("--output", "Write the result to a .npy, .csv, .json or .bin file.", "FILE")]
Scheduler = Annotated[str | None, option("--scheduler", "Run on the Dask cluster at this address.", "ADDRESS")]
Json = Annotated[bool, option("--json", "Print JSON, and nothing else, on standard output.")]


def core_mask(mask: str | None, cores: str | None) -> int | None:
    if mask is not None and cores is not None:
        raise EmuError("--mask and --cores say the same thing. Give one of them.")
    if cores is not None:
        return parse_cores(cores)
    if mask is not None and "," in mask:
        raise EmuError(
            f"--mask takes one mask here, not {mask!r}. Name cores by number with --cores, "
            "or compare several masks with `emu sweep`."
        )
    return None if mask is None else parse_mask(mask)


def claim_operator_file(spec: str) -> None:
    """The file of `FILE.py:NAME` is an input too, which no output may overwrite."""
    file = spec.rpartition(":")[0]
    claim(file, file, "read")


def check_outputs(*paths: Path | None) -> None:
    """Refuses, before a long run, a file that cannot be written or that two flags name."""
    from emu.files.output import check_path

    seen = set()
    for path in filter(None, paths):
        check_path(path)
        if os.path.realpath(path) in seen:
            raise EmuError(f"Two flags name {path}, and one would overwrite the other. Give each its own file.")
        seen.add(os.path.realpath(path))


def numbered(path: Path, count: int) -> list[Path]:
    """The files for `count` results: `out.npy` for one, and `out_0.npy`, `out_1.npy` and so on for several."""
    if count == 1 or not path.name:
        return [path]
    return [path.with_stem(f"{path.stem}_{index}") for index in range(count)]
