"""Without `board`, finds the lines of a source that would mean something else with it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from emu.ckernels import clang
from emu.ckernels.toolchain import ti
from emu.ckernels.toolchain.listing import files_in, users_code
from emu.ckernels.toolchain.unsupported import listed
from emu.compiler import ir
from emu.log import sites
from emu.log.sites import Site

_REMEDY = "To compile as the board's toolchain does, give --board, or board=True in Python."
_HOSTS_MACRO = r"_*(?:linux|unix|gnu_linux__|GNUC\w*|clang\w*|LP64_*|ARM_\w+|AARCH64\w+)"
_CONDITION = re.compile(r"\s*#\s*(?:el)?if(?:n?def)?\b((?:[^/]|/(?![/*]))*)")
_SECTION = re.compile(r"#\s*pragma\s+(?:(?:SET_)?DATA_SECTION|LOCATION)\b|__attribute__\s*\(\(\s*_*section")
_DECLARATION = re.compile(r"\b(?:(?:long|double|signed|unsigned|int|const|volatile)\b\s*)+")
_SIZEOF = re.compile(r"\bsizeof\b(?!\s*\(\s*(?:(?:float|double|unsigned|int|short|char|[uU]?[iI]nt\d+(?:_t)?)\s*)+\))")
_ONLY_ALLOTS = re.compile(r"\b(?:\w*alloc|mem[a-z]+|qsort|bsearch)\s*\(")
"""A size that goes to one of these is right in either data model."""


def may_be_in(text: bytes) -> bool:
    """A quick look, which spares most kernels a run of the preprocessor. It covers ignored pragmas too."""
    return any(
        re.search(r"long|sizeof|SECTION|section|LOCATION|STRUCT_|\bomp|_Pragma", code) for _, code in users_code(text)
    )


def warnings(texts: Sequence[bytes], expanded: Sequence[bytes], macros: clang.Macros) -> Iterator[str]:
    """`expanded` are those of the texts that a difference `may_be_in`, after the preprocessor."""
    code = [line for text in expanded for line in users_code(text)]
    sized = {site for site, line in code if _SIZEOF.search(line) and not _ONLY_ALLOTS.search(line)}
    widths = [site for site, line in code if _has_plain_long(line)]
    if widths := sorted({*widths, *(site for text in texts for site in _with_other_numbers(text, macros, sized))}):
        yield f"long and pointers have 64 bits here and 32 on a board, which changes {listed(widths)}. {_REMEDY}"
    if tests := [site for text in texts for site in _tests_of_macros(text, macros)]:
        yield f"A board's compiler defines other macros, so it may take the other branch at {listed(tests)}. {_REMEDY}"
    if placed := [site for site, line in code if _SECTION.search(line)]:
        yield (
            f"A variable's section is not modelled without a linker command file, so {listed(placed)} has no effect: "
            "each core has its own copy of a global, priced as L2. Give the project's .cmd file as one of the sources."
        )


def _has_plain_long(code: str) -> bool:
    return any(words.count("long") == 1 and "double" not in words for words in _DECLARATION.findall(code))


def _tests_of_macros(text: bytes, macros: clang.Macros) -> Iterator[Site]:
    """The preprocessor leaves no condition as it was written, so the files are read."""
    differing = re.compile(rf"\b(?:{'|'.join([_HOSTS_MACRO, *(name for name in ti.MACROS if name not in macros)])})\b")
    for file in sorted(files_in(text)):
        for number, line in sites.source_lines(file).items():
            if (condition := _CONDITION.match(line)) and differing.search(condition[1]):
                yield Site(file, number)


def _with_other_numbers(text: bytes, macros: clang.Macros, suspects: set[Site]) -> list[Site]:
    """Those of the lines whose constants differ when the text is compiled for a board."""
    if not {site.file for site in suspects} & files_in(text):
        return []
    try:
        here, there = (_numbers(clang.to_ir(text, macros, board)) for board in (False, True))
    except clang.CompileError:
        return []
    return [site for site in suspects if here.get(site) != there.get(site)]


def _numbers(module: str) -> dict[Site | None, Counter[int | None]]:
    found: dict[Site | None, Counter[int | None]] = {}
    for function in ir.Module(module).functions:
        for each in function:
            if each.opcode != "getelementptr" and not (each.callee or "").startswith("llvm."):
                numbers = [number for _, value in each.args if (number := ir.integer(value))]
                found.setdefault(sites.decode(each.site), Counter()).update(numbers)
    return found
