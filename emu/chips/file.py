"""Users' chip files: read against the schema, and written."""

from __future__ import annotations

import difflib
import itertools
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from emu.chips.chip import FORMAT_VERSION, UNCERTAIN, Chip, Figure, shipped_chips
from emu.chips.figures import OF_THE_MEMORY_MAP, SPECS, Spec
from emu.errors import EmuError
from emu.files.text import read_text
from emu.log.counts import DTYPES
from emu.values import dtypes


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class _Sourced(_Table):
    standing: Literal["documented", "proxy", "assumed", "calibrated"]
    source: str


class _DTypes(_Sourced):
    value: list[str] = Field(min_length=1)


def _figure_model(name: str, spec: Spec) -> type[BaseModel]:
    kind: Any = int if spec.role == "count" else float
    number: Any = Annotated[kind, Field(ge=spec.least, le=spec.most)]
    pair: Any = Annotated[list[number], Field(min_length=2, max_length=2)]
    return create_model(name, __base__=_Sourced, value=(number, ...), range=(pair | None, None))


def _file_model() -> type[BaseModel]:
    tables: dict[str, Any] = {}
    for table, names in itertools.groupby(SPECS, key=lambda name: name.partition(".")[0]):
        specs = {name.partition(".")[2]: SPECS[name] for name in names}
        fields: dict[str, Any] = {key: (_figure_model(key, s), None if s.optional else ...) for key, s in specs.items()}
        optional = all(spec.optional for spec in specs.values())
        tables[table] = (create_model(table, __base__=_Table, **fields), None if optional else ...)
    return create_model(
        "ChipFile",
        __base__=_Table,
        version=(Literal[1], ...),
        name=(str, Field(min_length=1, max_length=80, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")),
        mask_note=(str, ""),
        dtypes=(_DTypes, ...),
        **tables,
    )


_FILE = _file_model()


def read_chip(path: Path) -> Chip:
    try:
        document = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise EmuError(f"{path} is not valid TOML: {error}. `emu chips --toml` prints a file to start from.") from None
    return validate(document, str(path))


def validate(document: dict[str, Any], origin: str) -> Chip:
    """The chip in `document`, or a refusal that names each key at fault."""
    version = document.get("version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise EmuError(f"{origin} has version {version}, and this emu reads up to {FORMAT_VERSION}. Upgrade emu.")
    try:
        checked = _FILE.model_validate(document).model_dump(exclude_none=True)
    except ValidationError as error:
        problems = [_describe(problem) for problem in sorted(error.errors(), key=lambda e: e["type"] == "missing")]
    else:
        checked["dtypes"]["value"] = _dtype_names(checked["dtypes"]["value"], origin)
        chip = Chip.from_dict(checked)
        problems = list(_figure_problems(chip)) or list(_layout_problems(chip))
        if not problems:
            return _completed(chip)
    more = f"\n  and {len(problems) - 8} more" if len(problems) > 8 else ""
    raise EmuError(f"{origin} is not a valid chip file:\n  " + "\n  ".join(problems[:8]) + more)


def _completed(chip: Chip) -> Chip:
    """Fills in the figures that a file leaves out, from the shipped chip of that name or else from the default one."""
    model = next((shipped for shipped in shipped_chips() if shipped.name == chip.name), shipped_chips()[0])
    figures: dict[str, Figure] = {}
    for name in ("dtypes", *SPECS):
        if name in chip.figures:
            figures[name] = chip.figures[name]
        elif not any(name in group for group in OF_THE_MEMORY_MAP):
            source = f"Not in the chip file; taken to be as on the {model.name}"
            figures[name] = replace(model.figures[name], standing="assumed", source=source)
    return replace(chip, figures=figures)


def to_toml(chip: Chip) -> str:
    def line(key: str, value: Any, unit: str = "") -> str:
        if unit == "address":
            return f"{key} = 0x{value:08X}\n"
        return f"{key} = {value}\n".replace("'", '"') if isinstance(value, list) else tomli_w.dumps({key: value})

    text = "".join(line(key, value) for key, value in chip.to_dict().items() if not isinstance(value, dict))
    for name, figure in chip.figures.items():
        spec, (table, _, key) = SPECS.get(name), name.partition(".")
        if table in DTYPES:  # there are many of these, so each takes one line
            fields = ", ".join(line(*field).strip() for field in figure.to_dict().items())
            if f"\n[{table}]\n" not in text:
                text += f"\n[{table}]\n"
            text += f"{key} = {{ {fields} }}\n"
            continue
        text += f"\n[{name}]" + (f"  # {', '.join(filter(None, (spec.meaning, spec.unit)))}\n" if spec else "\n")
        for key, value in figure.to_dict().items():
            text += line(key, value, spec.unit if spec and key == "value" else "")
    return text


def _describe(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, SPECS, n=1, cutoff=0.8)
        return f"unknown key {key}" + (f"; did you mean {close[0]}?" if close else "")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "model_type":
        return f"{key} must be a table; a figure has a value, a standing and a source"
    return f"{key} = {problem['input']!r}: {problem['msg'].lower()}"


def _dtype_names(spellings: list[str], origin: str) -> list[str]:
    for spelling in spellings:
        if spelling.lower() not in dtypes.SPELLINGS:
            raise EmuError(f"{origin}: dtypes has {spelling!r}. Choose from {', '.join(dtypes.NAMES.values())}.")
    return list(dict.fromkeys(dtypes.name_of(dtypes.parse(spelling)) for spelling in spellings))


def _figure_problems(chip: Chip) -> Iterator[str]:
    for name, figure in chip.figures.items():
        needs_range = figure.standing in UNCERTAIN and name in SPECS and SPECS[name].role in ("rate", "delay")
        if figure.range and figure.range[0] > figure.range[1]:
            yield f"{name}.range = {list(figure.range)} must run from low to high"
        elif needs_range and not figure.range:
            yield f"{name}.range is missing: a figure that is {figure.standing} needs one"
    for names in OF_THE_MEMORY_MAP:
        if len({name in chip.figures for name in names}) > 1:
            yield f"{', '.join(names)} go together: give all or none"


def _layout_problems(chip: Chip) -> Iterator[str]:
    if chip.l2_free_bytes <= 0:
        yield "l2.reserved_bytes must be less than l2.bytes"
    if chip["ddr.page_bytes"] % chip["ddr.burst_bytes"]:
        yield "ddr.page_bytes must be a multiple of ddr.burst_bytes"
    if sum(chip[f"ddr.t_{name}_ns"] for name in ("rp", "rfc", "rcd")) >= chip["ddr.t_refi_ns"]:
        yield "ddr.t_refi_ns must exceed ddr.t_rp_ns + ddr.t_rfc_ns + ddr.t_rcd_ns, or DDR does nothing but refresh"
    for name in (name for name in chip.figures if name.startswith("cache.") and name.endswith(("_bytes", "_ways"))):
        if chip[name].bit_count() != 1:
            yield f"{name} must be a power of two"
    if chip.has_caches and chip["cache.l1d_line_bytes"] > chip["cache.l2_line_bytes"]:
        yield "cache.l1d_line_bytes must not exceed cache.l2_line_bytes"
    for low, high in itertools.pairwise(chip.windows):
        if low.end > high.address:
            yield (
                f"{low.label} at {low.address:#x} overlaps {high.label} at {high.address:#x}: "
                f"check {low.region}.bytes and both addresses"
            )
