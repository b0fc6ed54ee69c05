"""Writes out the suite that an operator ships, or one to start from."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

import emu.cases.layout as layout
from emu.cases.starting import starting_suite
from emu.cases.writing import write_suite
from emu.errors import EmuError
from emu.files.output import write_text
from emu.files.streams import StrPath, usable_path
from emu.operators.registry import find_operator

if TYPE_CHECKING:
    from emu.operators.declare import Operator


def init(op: str | Operator, folder: StrPath, *, force: bool = False) -> list[Path]:
    """Writes the path cases, the network cases and the model, and returns the files. `force` replaces any."""
    operator, folder = find_operator(op), Path(usable_path(folder))
    suite = operator.cases.suite() if operator.cases and operator.cases.suite else starting_suite(operator)
    files = [folder / name for name in (layout.PATH_FILE, layout.NETWORK_FILE, layout.MODEL_FILE)]
    if not force and (taken := [file for file in files if file.exists()]):
        raise EmuError(f"{taken[0]} exists. Choose another folder, or replace it with --force.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EmuError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from None

    network = [case | {"params": {"_group": layout.NETWORK_GROUP} | case["params"]} for case in suite.network]
    for file, prefix, cases in ((files[0], "case", suite.path), (files[1], "network", network)):
        write_suite(file, {}, ({"id": f"{prefix}{n:05d}"} | case for n, case in enumerate(cases)), indented=True)
    write_text(files[2], json.dumps({"op_name": operator.name} | suite.model, indent=2, ensure_ascii=False) + "\n")
    return files
