"""Names all that a project needs and emu lacks, at once and with lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from emu.ckernels.toolchain.headers import Missing
from emu.ckernels.toolchain.listing import lines_of, users_code
from emu.errors import EmuError
from emu.log.sites import Site

ASSEMBLY = "Assembly is not supported. Write it in C."
CPP = "C++ is not supported. Write it in C."
BIOS = "SYS/BIOS, its XDC tools and its IPC are not supported. Call the tasks' functions from main."
EDMA3 = "EDMA3's registers, and the drivers built on them, are not supported. Use EdmaMgr or dma_trans."
_OBJECTS = "Compiled libraries and objects are not supported. Give their C sources, or name their folder with -L."

_BY_SUFFIX = {
    **dict.fromkeys((".asm", ".sa", ".s", ".s62", ".s64", ".s66", ".s67"), ASSEMBLY),
    **dict.fromkeys((".cpp", ".cc", ".cxx", ".c++"), CPP),
    **dict.fromkeys((".cfg", ".tcf"), BIOS),
    **dict.fromkeys((".lib", ".obj", ".o", ".a", ".so", ".ae66", ".a66", ".out"), _OBJECTS),
}
_BY_HEADER = {
    r"(^|/)(sysbios|xdc|ti/bios|ti/ipc|sdo/ipc)/": BIOS,
    r"edma": EDMA3,
    r"^[a-z_]+$|\.hpp$": CPP,
    r"dsplib|mathlib|imglib|(^|/)dspf?_": (
        "'{}' file not found. Name the folder of your own copy of TI's library: -L FOLDER, or libraries=[FOLDER]."
    ),
    r"(^|/)(cslr?_|ti/(csl|drv|platform|ndk)/)": (
        "These headers of TI's drivers are not supported. Of the chip support library, emu has the cache, the "
        "semaphores, the timer and the core's number. Leave the rest out, as under #ifndef FT_EMU."
    ),
    r"^(setjmp|signal|wchar|wctype|locale|fenv|pthread|unistd|fcntl|windows|conio|sys/\w+)\.h$": (
        "These headers are not part of emu's C library. Leave them out, as under #ifndef FT_EMU."
    ),
    r"": "'{}' file not found. Check the header's name, or give its folder: -I FOLDER, or include=[FOLDER] in Python.",
}
# `asm("name")` after a declarator only names a symbol.
_ASM = re.compile(r"(?:^|[;{})]|\belse|:)\s*_*asm_*\b(?:\s*_*volatile_*)?\s*\(")
_SYMBOL_NAME = re.compile(rb'\)\s*_*asm_*\s*\(\s*"[\w.]+"\s*\)')
_EDMA3_POINTER = re.compile(r"\*\s*\)[\s(]*0x0?27[0-9a-f]{5}[ul]*\b", re.IGNORECASE)
_IGNORED = {
    r"#\s*pragma\s+omp\b|\bomp_[gs]et_\w+\s*\(": (
        "OpenMP is not supported: each core runs the whole of a parallel region by itself, as a team of one thread. "
        "Share the work out by DNUM."
    ),
    r"#\s*pragma\s+STRUCT_ALIGN\b": (
        "STRUCT_ALIGN has no effect, so the struct is neither aligned nor padded. Give it __attribute__((aligned(N)))."
    ),
}
_MOST_LINES = 8


class Lack(NamedTuple):
    message: str
    where: Site | str | None


def of_file(path: str) -> Lack | None:
    message = _BY_SUFFIX.get(PurePath(path).suffix.lower())
    return Lack(message, path) if message else None


def of_header(header: Missing) -> Lack:
    name = header.name.replace("\\", "/").lower()
    message = next(said for pattern, said in _BY_HEADER.items() if re.search(pattern, name))
    return Lack(message.format(header.name[:200]), header.site)


def of_name(undefined: str, site: Site | None) -> Lack | None:
    if re.match(r"ti_sysbios_|xdc_|(BIOS|Task|Hwi|Swi|Semaphore|Ipc|MessageQ)_[a-z]", undefined):
        return Lack(BIOS, site)
    return Lack(EDMA3, site) if undefined.startswith(("CSL_edma3", "EDMA3_DRV_")) else None


def in_code(preprocessed: bytes) -> Iterator[Lack]:
    if not re.search(rb"asm|0[xX]0?27", preprocessed):
        return
    labels = {site for site, line in lines_of(preprocessed) if _SYMBOL_NAME.search(line)}
    for site, code in users_code(preprocessed):
        if _ASM.search(code) and site not in labels:
            yield Lack(ASSEMBLY, site)
        if _EDMA3_POINTER.search(code):
            yield Lack(EDMA3, site)


def looks_like_cpp(clangs_errors: str) -> bool:
    return bool(re.search(r"unknown type name '(class|namespace|template|using)'|\| .*\bstd::", clangs_errors))


def described(lacks: Iterable[Lack]) -> str:
    """Each message once, with its lines under it."""
    places: dict[str, list[Site | str]] = {}
    for message, where in dict.fromkeys(lacks):
        places.setdefault(message, []).extend([where] if where else [])
    lines = []
    for message, found in places.items():
        lines += [message, *(f"  {each.quote() if isinstance(each, Site) else each}" for each in found[:_MOST_LINES])]
        if len(found) > _MOST_LINES:
            lines.append(f"  and {len(found) - _MOST_LINES} more")
    return "\n".join(lines)


def refuse(lacks: Iterable[Lack]) -> None:
    if message := described(lacks):
        raise EmuError(message)


def warnings(preprocessed: Sequence[bytes]) -> Iterator[str]:
    """For what a program can run without."""
    code = [line for text in preprocessed if re.search(rb"omp[ _]|STRUCT_ALIGN", text) for line in users_code(text)]
    for pattern, message in _IGNORED.items():
        if sites := [site for site, line in code if re.search(pattern, line)]:
            yield f"{message} It is used at {listed(sites)}."


def listed(sites: Iterable[Site]) -> str:
    found = list(dict.fromkeys(sites))
    more = f" and {len(found) - _MOST_LINES} more lines" if len(found) > _MOST_LINES else ""
    return ", ".join(map(str, found[:_MOST_LINES])) + more
