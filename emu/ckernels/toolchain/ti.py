"""TI's C for the C6000, as its compiler guide SPRU187V describes it: data model, macros, keywords and pragmas."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import PurePath

from emu.ckernels.toolchain import command_file
from emu.ckernels.toolchain.linker import Variable
from emu.ckernels.toolchain.listing import lines_of, users_code
from emu.compiler import ir
from emu.errors import EmuError

MACROS = {
    **dict.fromkeys(("_TMS320C6X", "__TMS320C6X__", "_TMS320C6400", "_TMS320C6400_PLUS", "_TMS320C6600"), "1"),
    **dict.fromkeys(("_TMS320C6700", "_TMS320C6700_PLUS", "_TMS320C6740", "_LITTLE_ENDIAN", "_INLINE"), "1"),
    **dict.fromkeys(("__TI_EABI__", "__TI_32BIT_LONG__"), "1"),
    "__TI_COMPILER_VERSION__": "8000000",
    "__TI_WCHAR_T_BITS__": "16",
}
_CLANGS_MACROS = (
    "__clang__ __clang_major__ __clang_minor__ __clang_patchlevel__ __clang_version__ __llvm__ __VERSION__ __ELF__ "
    "_ILP32 __ILP32__ __riscv __riscv_xlen __riscv_flen __riscv_float_abi_double"
)
TARGET = (
    # Its data model is the C6000's: 32-bit long and pointers, and long long and double on 8 bytes.
    *("-target", "riscv32-unknown-elf", "-march=rv32imfd", "-mabi=ilp32d", "-fshort-wchar", "-fgnuc-version=0"),
    *(f"-U{name}" for name in _CLANGS_MACROS.split()),
    *(f"-D{name}={value}" for name, value in MACROS.items()),
)
"""Flags for Clang."""
LANGUAGE = (
    *(f"-D{prefix}{keyword}=" for keyword in ("far", "near", "cregister", "interrupt") for prefix in ("", "__")),
    *("-fcommon", "-Wno-implicit-function-declaration", "-Wno-incompatible-function-pointer-types"),
)
"""Further flags, for a source that has been preprocessed, so that its keywords can still be read from its text."""

COMPILERS_SECTIONS = {".bss", ".neardata", ".rodata", ".far", ".fardata", ".const"}

# c6x.h makes macros of DNUM, TSCL and TSCH, so a declaration of one may have been expanded.
_MODELLED_REGISTER = re.compile(rb"\b(?:\w+[ \t]+)*?_*cregister\b[^;{}\n]*\b(?:TSC[LH]|DNUM|emu_\w+)\b[^;{}\n]*;")
_DEFAULT_SECTION = re.compile(rb'^#pragma SET_DATA_SECTION *\( *(?:"([^"]*)")? *\).*', re.MULTILINE)
_LOCATED = re.compile(rb"(?<=\(\()\s*_*location_*\s*\(\s*(\w+)\s*\)")
_PLACING = re.compile(r"#pragma (DATA_SECTION|LOCATION) *\( *(\w+) *,(.*)\)")
_DISTANCE = re.compile(r"\b_*(far|near)\b[\w\s*]*?(\w+)\s*[\[=;,]")
_NOT_THE_PROGRAMS = re.compile(r"\.src[.\d]*|\d+")
"""What Clang leaves unused of its check of divisions."""
_AT = "@"
"""Starts a section's name that is an address."""
_ARRAY_ALIGNMENT = 8


def for_clang(text: bytes) -> bytes:
    """Spells in Clang's way what a macro cannot. `text` has been preprocessed."""
    text = _DEFAULT_SECTION.sub(_as_clangs_pragma, text)
    text = _LOCATED.sub(rb'section("%s\1")' % _AT.encode(), text)
    if b"cregister" in text and _MODELLED_REGISTER.search(text):
        text = b"#include <emu/counters.h>\n" + _MODELLED_REGISTER.sub(b"", text)
    return text


def _as_clangs_pragma(pragma: re.Match[bytes]) -> bytes:
    """Clang wants another name for each kind of data, so two of them end in spaces."""
    names = (pragma[1], pragma[1] + b" ", pragma[1] + b"  ") if pragma[1] else (b"", b"", b"")
    return b'#pragma clang section bss="%s" data="%s" rodata="%s"' % names


def with_sections(module_text: str, source: bytes) -> str:
    """Marks each variable of one source with its section and its file, which `variables` reads once all are linked."""
    module, named = ir.Module(module_text), _named_sections(source)
    distances = {name: word for _, code in users_code(source) for word, name in _DISTANCE.findall(code)}
    file = PurePath(next((site.file for site, _ in lines_of(source) if site and os.path.isabs(site.file)), "")).stem
    declared, marked = {each.name: each for each in module.variables}, []
    for variable in declared.values():
        name = source_name(variable.name)
        if not _NOT_THE_PROGRAMS.fullmatch(variable.name):
            is_hidden = name != variable.name and name in declared  # a function's own, beside a global of its name
            section = variable.section.strip() or (None if is_hidden else named.get(name))
            # Of the tentative definitions in several files, the one with a section must be kept.
            linkage = variable.linkage.replace("common ", "") if section else variable.linkage
            section = section or _default_section(variable, distances.get(name))
            marked.append(variable._replace(linkage=linkage, section=f"{section} {file}"))
    module.update(marked)
    for function in module.functions:
        if function.is_inline and "internal" not in function.header.partition("@")[0]:
            function.header = function.header.replace("define ", "define weak ", 1)  # each file may have its own copy
    return str(module)


def source_name(symbol: str) -> str:
    """A function's static variable has the function's name before its own, and may have a number after it."""
    return re.sub(r"\.\d+$", "", symbol).rpartition(".")[2]


def _named_sections(source: bytes) -> dict[str, str]:
    named = {}
    for site, line in lines_of(source) if b"#pragma" in source else ():
        if site and (pragma := _PLACING.match(line.decode("latin-1"))):
            kind, name, value = pragma.groups()
            if kind == "DATA_SECTION" and '"' in value:
                named[name] = "".join(re.findall(r'"([^"]*)"', value)).strip().replace(" ", "_")
            elif kind == "LOCATION" and _address(value) is not None:
                named[name] = _AT + value.replace(" ", "")
            else:
                wanted = "a section's name in quotes" if kind == "DATA_SECTION" else "an address with no cast"
                raise EmuError(f"{kind} takes a variable, and then {wanted}.\n  {site.quote()}")
    return named


def _address(expression: str) -> int | None:
    """The linker works it out."""
    with contextlib.suppress(EmuError):
        return command_file.parsed(f"address = {expression};".encode()).symbols.get("address")
    return None


def _default_section(variable: ir.Variable, distance: str | None) -> str:
    """Arrays and structs are far, and the rest near, as with the compiler's default memory model."""
    is_far = distance == "far" if distance else variable.value[0] in "[{<%"
    if variable.constant:
        return ".const" if is_far else ".rodata"
    if variable.is_zero:
        return ".far" if is_far else ".bss"
    return ".fardata" if is_far else ".neardata"


def variables(module: ir.Module) -> list[Variable]:
    """The program's own. Those of emu's C library have no section."""
    found = []
    for each in module.variables:
        if each.section:
            section, _, file = each.section.partition(" ")
            alignment = max(each.alignment, _ARRAY_ALIGNMENT if each.value.startswith(("[", "<{")) else 1)
            location = _address(section[1:]) if section.startswith(_AT) else None
            found.append(Variable(each.name, each.nbytes, alignment, section, file, location))
    return found
