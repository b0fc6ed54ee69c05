"""`emu ops`"""

from __future__ import annotations

from typing import Annotated

import emu.cli.options as options
from emu.cli.commands import as_command
from emu.cli.terminal import console, print_json
from emu.errors import EmuError


def ops(
    chip: Annotated[
        str | None, options.option("--chip", "Show only what this chip can run: a name or a chip file.", "CHIP")
    ] = None,
    as_json: options.Json = False,
    header: Annotated[bool, options.option("--header", "Print the C header of the vendor's functions.")] = False,
    as_markdown: Annotated[bool, options.option("--markdown", "Print the manual's tables.")] = False,
) -> None:
    """List the operators of the library, and the dtypes that they take."""
    from emu.chips import load_chip, shipped_chips

    formats = {"--json": as_json, "--header": header, "--markdown": as_markdown}
    if len(given := [flag for flag, is_given in formats.items() if is_given]) > 1:
        raise EmuError(f"{given[0]} and {given[1]} are two formats. Give one of them.")
    chips = shipped_chips() if chip is None else (load_chip(chip),)
    if header:
        from emu.cabi import function, generated

        print(generated.header(function.installed_functions().values(), chips[0]), end="")
        return
    from emu.operators.registry import installed_operators
    from emu.render.operators import c_markdown, describe, facts, markdown

    found = [facts(name, operator, chips) for name, operator in installed_operators().items()]
    if as_json:
        print_json(found)
    elif as_markdown:
        print(markdown(found), c_markdown(installed_operators().values()), sep="\n", end="")
    else:
        console().print(describe(found, chips))


command = as_command("ops", ops, "emu ops --chip MT7004")
command.extra_argument_hint = "To read about one operator, write `emu run OP --help`."
