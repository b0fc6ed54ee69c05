"""Reads a file of cases, and says where it is wrong."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import emu.cases.schema as schema
from emu.cases.schema import checked
from emu.errors import EmuError
from emu.files.text import read_json


def read_suite(path: Path, tensor_schema: type[schema.TensorSchema] = schema.TensorSchema) -> dict[str, Any]:
    """The file's object, whose `cases` are sound and have distinct ids."""
    suite = read_json(path)
    if isinstance(suite, list):
        later = not any(isinstance(case, dict) and "tensors" in case for case in suite)
        found = (
            "is in the later CANN format, with an array at its root and no `tensors` key" if later else "is an array"
        )
        raise EmuError(f'{path} {found}. emu reads {{"cases": [{{"id", "params", "tensors"}}, ...]}}: convert it.')
    checked(schema.SuiteFile, suite, str(path))
    ids: set[str] = set()
    for index, case in enumerate(suite["cases"]):
        named = isinstance(case, dict) and isinstance(case.get("id"), str) and case["id"]
        where = f"{path}, case {named}" if named else f"{path}, cases[{index}]"
        checked(schema.Case, case, where)
        claim_id(ids, case["id"], path)
        for side in ("inputs", "outputs"):
            for name, entry in case["tensors"][side].items():
                if isinstance(entry, list):
                    for position, tensor in enumerate(entry):
                        checked(tensor_schema, tensor, where, f"tensors.{side}.{name}[{position}]")
                elif entry is not None:
                    checked(tensor_schema, entry, where, f"tensors.{side}.{name}")
    return suite


def claim_id(taken: set[str], case_id: str, path: Path) -> None:
    if case_id in taken:
        raise EmuError(f"{path}, case {case_id}: id is a duplicate of an earlier case's. Give each case its own.")
    taken.add(case_id)
