"""`emu chips`"""

from __future__ import annotations

from typing import Annotated

import typer

import emu.cli.options as options
from emu.cli.terminal import console, print_json
from emu.errors import EmuError


def chips(
    name: Annotated[str | None, typer.Argument(help="A chip's name or a chip file.", show_default=False)] = None,
    as_json: options.Json = False,
    toml: Annotated[bool, options.option("--toml", "Print a chip file to start your own from.")] = False,
) -> None:
    """Show the chips' figures, memory maps and dtypes. With a name, each figure's source too."""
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


command = options.as_command("chips", chips, "emu chips --toml > board.toml")
