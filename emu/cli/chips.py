"""`emu chips`"""

from __future__ import annotations

from typing import Annotated

import typer

import emu.cli.options as options
from emu.cli.commands import as_command
from emu.cli.terminal import console, print_json
from emu.errors import EmuError


def chips(
    name: Annotated[str | None, typer.Argument(metavar="[CHIP]")] = None,
    as_json: options.Json = False,
    toml: Annotated[bool, options.option("--toml", "Print the chip file, as a start for your own.")] = False,
) -> None:
    """Show the timings, memory maps and dtypes of the chips.

    CHIP is the name of one chip, or a chip file. With it, the source of each figure is shown too.
    """
    from emu.chips import load_chip, shipped_chips

    if as_json and toml:
        raise EmuError("--json and --toml are two formats. Give one of them.")
    shown = shipped_chips() if name is None else (load_chip(name),)
    if toml:
        from emu.chips.file import to_toml

        print(to_toml(shown[0]), end="")
    elif as_json:
        print_json([chip.to_dict() for chip in shown] if name is None else shown[0].to_dict())
    else:
        from emu.render.chips import describe

        console().print(describe(shown))


command = as_command("chips", chips, "emu chips --toml > board.toml")
