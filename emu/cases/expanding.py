"""Expands the low suite over value ranges into the high suite."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import emu.cases.layout as layout
from emu.cases.labels import LABELS, NORMAL, barred
from emu.cases.layout import inputs_of, marked, members, with_inputs
from emu.cases.reading import read_suite
from emu.cases.writing import write_suite
from emu.errors import EmuError
from emu.files.streams import StrPath, usable_path
from emu.operators.hooks import Case

_KINDS = ("path", "empty", "network")


@dataclass(frozen=True)
class Expanded:
    file: Path
    low: dict[str, int]
    high: dict[str, int]
    """The numbers of `path`, `empty` and `network` cases in each suite."""
    barred: int
    """The pairs of an input and a label that were left out, because the input's domain does not allow the label."""


def expand(folder: StrPath) -> Expanded:
    """Writes the folder's high suite."""
    low_file, high_file = (Path(usable_path(folder), name) for name in (layout.LOW_FILE, layout.HIGH_FILE))
    if not low_file.exists():
        raise EmuError(f"{low_file} is missing. `emu cases merge` writes it: run that first.")
    suite = read_suite(low_file)
    low = {kind: [case for case in suite["cases"] if _kind(case) == kind] for kind in _KINDS}
    counts: Counter[str] = Counter()

    def high() -> Iterator[Case]:
        sources: dict[str, str] = {}
        for kind, cases in low.items():
            for case in cases:
                for made in [case] if kind == "empty" else _expansions(case, counts):
                    if made["id"] in sources:
                        raise EmuError(
                            f"{low_file}, case {case['id']}: it gives the id {made['id']}, a duplicate of one from "
                            f"{sources[made['id']]}. Rename the case or the input."
                        )
                    sources[made["id"]] = case["id"]
                    counts[kind] += 1
                    yield made

    write_suite(high_file, suite, high(), indented=False)
    return Expanded(high_file, {k: len(low[k]) for k in _KINDS}, {k: counts[k] for k in _KINDS}, counts["barred"])


def _kind(case: Case) -> str:
    if case["id"].endswith(layout.EMPTY_ENDING):
        return "empty"
    return "network" if case["params"].get("_group") == layout.NETWORK_GROUP else "path"


def _expansions(case: Case, counts: Counter[str]) -> Iterator[Case]:
    """Adds the labels that it leaves out to `counts["barred"]`."""
    inputs = inputs_of(case)
    labelled = {
        label: {name: marked(entry, _data_range=label) for name, entry in inputs.items()} for label in (NORMAL, *LABELS)
    }
    barred_by_input = {
        name: set().union(*(barred(tensor.get("_value_domain")) for tensor in members(entry)))
        for name, entry in inputs.items()
        if entry is not None
    }
    for label in (NORMAL, *sorted(set(LABELS).difference(*barred_by_input.values()))):
        yield with_inputs(case, labelled[label], id=f"{case['id']}_all_{label}")
    for name, barred_labels in barred_by_input.items():
        counts["barred"] += len(barred_labels)
        for label in LABELS:
            if label not in barred_labels:
                one = labelled[NORMAL] | {name: labelled[label][name]}
                yield with_inputs(case, one, id=f"{case['id']}_{name}_{label}")
