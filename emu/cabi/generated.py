"""The C that is written from the declarations: the header's prototypes, and the runtime's stubs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from emu.cabi.declaration import STANDINGS, CArgument
from emu.cabi.function import VendorFunction
from emu.chips import Chip

HEADER = Path(__file__).with_name("include") / "ft_dsp.h"
"""The types, and a line to mark where the prototypes go."""
_MARK = "/* `emu ops --header` prints this file with a chip's prototypes here. */\n"
_NUMBERS = {"int8_t": "signed char", "int16_t": "short"}


def header(functions: Iterable[VendorFunction], chip: Chip, named: bool = True) -> str:
    """Unless the arguments are `named`, no macro of a program's, such as -DN=64, can spoil it."""

    def lines() -> Iterator[str]:
        for form, members in groupby(functions, lambda function: function.form(chip)):
            yield f"\n/* {form.name}{f' on {form.chip}' if form.chip else ''}: {STANDINGS[form.standing]}. */\n"
            for function in members:
                arguments = (
                    str(each if named else each._replace(name="")).strip() for each in function.arguments(chip)
                )
                yield f"void {function.__name__}({', '.join(arguments).replace('bool *', 'emu_bool *')});\n"

    return HEADER.read_text().replace(_MARK, "".join(lines()).lstrip("\n"))


def stubs(functions: Iterable[VendorFunction], chip: Chip) -> str:
    """What runtime.c includes."""

    def declared(index: int, argument: CArgument) -> str:
        return f"{'void *' if argument.is_pointer else _NUMBERS.get(argument.type, argument.type)} a{index}"

    def sent(index: int, argument: CArgument) -> str:
        return f"{'bits_of' if argument.is_float else '(intptr_t)'}(a{index})"

    def stub(name: str, arguments: list[CArgument]) -> str:
        parameters, values = (", ".join(map(write, range(len(arguments)), arguments)) for write in (declared, sent))
        return f"DEFINE({name}, ({parameters}), {values})\n"

    return "".join(stub(function.__name__, function.arguments(chip)) for function in functions)
