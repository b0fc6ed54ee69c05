"""Merges path and network cases into the low suite."""

from __future__ import annotations

import copy
import math
import random
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import emu.cases.layout as layout
from emu.cases.labels import NORMAL
from emu.cases.layout import inputs_of, marked, members, with_inputs
from emu.cases.model import Model, installed_name, read_model
from emu.cases.reading import claim_id, read_suite
from emu.cases.variants import empty_variants, reshape
from emu.cases.writing import write_suite
from emu.errors import EmuError
from emu.files.streams import StrPath, usable_path
from emu.operators.hooks import Case, CaseHooks, Params, Shapes
from emu.values.units import whole

if TYPE_CHECKING:
    from emu.operators.declare import Operator

MAX_INPUT_ELEMENTS = 100_000_000


@dataclass(frozen=True)
class Merged:
    file: Path
    path_cases: int
    network_cases: int
    """The numbers of cases that were kept."""
    dropped: dict[str, str]
    """Why each case was dropped, by its id."""
    template: str | None
    added: list[str]
    """The ids of the template's empty variants."""
    warnings: list[str]


def merge(folder: StrPath, seed: int = 42, op: str | Operator | None = None) -> Merged:
    """Writes the folder's low suite. `seed` picks the template. `op` is by default the one that the model names."""
    folder, seed = Path(usable_path(folder)), whole(seed, "seed")
    path_file, network_file = folder / layout.PATH_FILE, folder / layout.NETWORK_FILE
    model_file, low_file = folder / layout.MODEL_FILE, folder / layout.LOW_FILE
    if not path_file.exists():
        raise EmuError(
            f"{path_file} does not exist. Write your cases there, or start with `emu cases init OP {folder}`."
        )
    path_suite = read_suite(path_file)
    network_suite, warnings = _read_network(network_file)
    model = read_model(model_file) if model_file.exists() else Model()
    operator = _operator(op or installed_name(model.op_name))

    ids = {case["id"] for case in path_suite["cases"]}
    for case in network_suite["cases"]:
        claim_id(ids, case["id"], network_file)
    given = path_suite["cases"], network_suite["cases"]
    dropped = {case["id"]: reason for cases in given for case in cases if (reason := _too_large(case))}
    path, network = ([case for case in cases if case["id"] not in dropped] for cases in given)

    template = random.Random(seed).choice(path) if path else None
    variants: list[Case] = []
    if template:
        variants, notes = empty_variants(template, model, _hooks(operator, template), _highest_number(path) + 1)
        warnings += [f"{path_file}, template {template['id']}: {note}" for note in notes]
    else:
        warnings.append(f"No path case of {path_file} remains, so there are no empty variants.")
    for case in variants:
        claim_id(ids, case["id"], network_file)

    low = (_normal(case, model) for case in (*path, *network, *variants))
    write_suite(low_file, network_suite | path_suite, low, indented=True)
    added = [case["id"] for case in variants]
    return Merged(low_file, len(path), len(network), dropped, template["id"] if template else None, added, warnings)


def _read_network(file: Path) -> tuple[dict[str, Any], list[str]]:
    if not file.exists():
        return {"cases": []}, [f"{file} is missing, so the suite has no network cases."]
    suite = read_suite(file)
    unmarked = [case["id"] for case in suite["cases"] if case["params"].get("_group") != layout.NETWORK_GROUP]
    if not unmarked:
        return suite, []
    more = f" and {len(unmarked) - 1} more" if len(unmarked) > 1 else ""
    warning = 'params._group is not "network", so expand will take it for a path case.'
    return suite, [f"{file}, case {unmarked[0]}{more}: {warning}"]


def _operator(op: str | Operator | None) -> Operator | None:
    if op is None:
        return None
    from emu.operators.registry import find_operator  # brings in Numba

    return find_operator(op)


def _hooks(operator: Operator | None, template: Case) -> CaseHooks:
    """Returns the operator's hooks. If they lack `output_shapes`, the operator's declared `output` is used for it."""
    hooks = (operator and operator.cases) or CaseHooks()
    if operator is None or hooks.output_shapes:
        return hooks
    from emu.cases.calls import declared_shapes

    if not (usual := declared_shapes(operator, template)):
        return hooks

    def output_shapes(shapes: Shapes, params: Params) -> Shapes:
        """A variant that the operator refuses keeps the template's shapes, and is unsupported when it runs."""
        inputs = copy.deepcopy(inputs_of(template))
        for name, entry in inputs.items():
            reshape(entry, shapes[name] or [])
        return declared_shapes(operator, with_inputs(template, inputs, params=params)) or usual

    return replace(hooks, output_shapes=output_shapes)


def _too_large(case: Case) -> str | None:
    for name, entry in inputs_of(case).items():
        for tensor in members(entry):
            if math.prod(tensor["shape"]) > MAX_INPUT_ELEMENTS:
                return f"{name} of shape {tensor['shape']} has more than {MAX_INPUT_ELEMENTS:,} elements"
    return None


def _highest_number(cases: list[Case]) -> int:
    return max((int(found[1]) for case in cases if (found := re.match(r"case([0-9]{1,99})", case["id"]))), default=-1)


def _normal(case: Case, model: Model) -> Case:
    inputs = {}
    for name, entry in inputs_of(case).items():
        domain = {"_value_domain": model.domains[name]} if name in model.domains else {}
        inputs[name] = marked(entry, _data_range=NORMAL, **domain)
    return {key: value for key, value in with_inputs(case, inputs).items() if key != "_data_range"}
