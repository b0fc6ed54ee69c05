"""The files of a suite's folder, and the parts of a case."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from emu.operators.hooks import Case

PATH_FILE = "S5_mapped_cases_path.json"
NETWORK_FILE = "S5_mapped_cases_network.json"
MODEL_FILE = "S2P1_operator_model.json"
LOW_FILE = "S5_mapped_cases_low.json"
HIGH_FILE = "S5_mapped_cases_high.json"

NETWORK_GROUP = "network"
EMPTY_ENDING = "_empty"

TensorFields = dict[str, Any]
Entry = TensorFields | list[TensorFields] | None
"""What a case has under the name of an input or an output."""


def members(entry: Entry) -> list[TensorFields]:
    return [entry] if isinstance(entry, dict) else entry or []


def each(entry: Entry, change: Callable[[TensorFields], Any]) -> Any:
    """`change` of each tensor, in the entry's own form: one, a list, or None."""
    if isinstance(entry, list):
        return [change(tensor) for tensor in entry]
    return None if entry is None else change(entry)


def marked(entry: Entry, **marks: Any) -> Entry:
    return each(entry, lambda tensor: tensor | marks)


def inputs_of(case: Case) -> dict[str, Entry]:
    return case["tensors"]["inputs"]


def outputs_of(case: Case) -> dict[str, Entry]:
    return case["tensors"]["outputs"]


def input_shapes(case: Case) -> dict[str, Any]:
    return {name: each(entry, lambda tensor: tensor["shape"]) for name, entry in inputs_of(case).items()}


def with_inputs(case: Case, inputs: dict[str, Entry], **changes: Any) -> Case:
    """A case that shares the rest with `case`, so neither may be changed in place."""
    return case | changes | {"tensors": case["tensors"] | {"inputs": inputs}}
