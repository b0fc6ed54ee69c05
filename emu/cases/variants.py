"""The empty variants of a template case."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

from emu.cases.layout import EMPTY_ENDING, Entry, input_shapes, inputs_of, members, outputs_of
from emu.cases.model import Model
from emu.operators.hooks import Case, CaseHooks


class _Variant(NamedTuple):
    """What one variant sets to 0."""

    name: str
    inputs: list[str]
    member: int | None = None
    """The position in a list, or None for all."""
    dimension: int | None = None
    group: str | None = None
    catch_all: bool = False


def empty_variants(template: Case, model: Model, hooks: CaseHooks, number: int) -> tuple[list[Case], list[str]]:
    """The variants, with ids that count on from `number`, and the warnings about them."""
    variants: list[Case] = []
    warnings: list[str] = []
    seen: set[str] = set()
    for variant in _variants(template, model):
        case = copy.deepcopy(template)
        _apply(variant, inputs_of(case), model)
        if (shapes := repr(input_shapes(case))) in seen and not variant.catch_all:
            continue
        seen.add(shapes)
        case["id"] = f"case{number + len(variants):05d}_{variant.name}{EMPTY_ENDING}"
        if variant.group:
            case["params"]["_group"] = variant.group
        changed = {name for name, entry in inputs_of(case).items() if entry != inputs_of(template)[name]}
        _update_shape_params(case, template, changed, hooks)
        warnings += _update_output_shapes(case, changed, model, hooks)
        variants.append(case)
    if not variants:
        warnings.append(
            "it gives no empty variant: its inputs are scalars, absent, constant or linked. Try another --seed."
        )
    return variants, list(dict.fromkeys(warnings))


def _variants(template: Case, model: Model) -> Iterator[_Variant]:
    singles = []
    for name, entry in inputs_of(template).items():
        if entry is None or name in model.constants or name in model.leaders:
            continue
        if isinstance(entry, list):
            yield from _variants_of_list(name, [tensor["shape"] for tensor in entry])
        elif entry["shape"]:
            singles.append(name)
            for dimension in range(len(entry["shape"])):
                yield _Variant(f"{name}_dim{dimension}", [name], dimension=dimension, group=name + EMPTY_ENDING)
    if singles:
        yield _Variant("all_dims", singles, group="all" + EMPTY_ENDING, catch_all=True)


def _variants_of_list(name: str, shapes: list[list[int]]) -> Iterator[_Variant]:
    """A member that is taken twice repeats its shapes, and so is dropped later."""
    if indices := [index for index, shape in enumerate(shapes) if shape]:
        for which, index in (("first", indices[0]), ("middle", indices[len(indices) // 2]), ("last", indices[-1])):
            yield _Variant(f"{name}_{which}", [name], index)
        highest = max(indices, key=lambda index: len(shapes[index]))
        if len(shape := shapes[highest]) >= 2:
            yield _Variant(f"{name}_partial", [name], highest, shape.index(max(shape)))
    yield _Variant(f"{name}_all", [name], catch_all=True)


def _apply(variant: _Variant, inputs: dict[str, Entry], model: Model) -> None:
    for name in variant.inputs:
        _zero(inputs[name], variant)
    for name, entry in inputs.items():
        if (leader := model.leaders.get(name)) in variant.inputs:
            if isinstance(inputs[leader], list):
                _zero(entry, variant)
            else:
                reshape(entry, members(inputs[leader])[0]["shape"])


def _zero(entry: Entry, variant: _Variant) -> None:
    for index, tensor in enumerate(members(entry)):
        if variant.member in (None, index):
            tensor["shape"] = [0 if variant.dimension in (None, d) else size for d, size in enumerate(tensor["shape"])]


def reshape(entry: Entry, shapes: list[Any]) -> None:
    """`shapes` is one shape for all the entry's tensors, or a list with one for each."""
    tensors = members(entry)
    one_each = any(isinstance(shape, list | tuple) for shape in shapes)
    for tensor, shape in zip(tensors, shapes if one_each else [shapes] * len(tensors), strict=False):
        tensor["shape"] = [int(size) for size in shape]


def _update_shape_params(case: Case, template: Case, changed: set[str], hooks: CaseHooks) -> None:
    params, before, after = case["params"], input_shapes(template), input_shapes(case)
    restated = {
        f"{name}_shape": after[name]
        for name in changed
        if isinstance(inputs_of(case)[name], dict) or params.get(f"{name}_shape") == before[name]
    }
    if hooks.restated:
        restated |= hooks.restated(after)
    params.update({key: value for key, value in restated.items() if key in params})


def _update_output_shapes(case: Case, changed: set[str], model: Model, hooks: CaseHooks) -> list[str]:
    """Returns a warning for each derived output that is left as it was."""
    shapes, warnings = input_shapes(case), []
    derived, cause = {}, "emu knows no operator that works it out. Name one with --op, or give the model a rule"
    if hooks.output_shapes:
        try:
            derived = dict(hooks.output_shapes(shapes, case["params"]))
        except Exception as error:
            cause = f"the operator could not work it out ({type(error).__name__}: {error}). Check the case's params"
    for name, entry in outputs_of(case).items():
        if entry is None or name in model.fixed:
            continue
        if name in model.same_as:
            if model.same_as[name] in changed:
                reshape(entry, shapes[model.same_as[name]])
        elif derived.get(name) is not None:
            reshape(entry, derived[name])
        else:
            warnings.append(f"the shape of the derived output {name} is left as it is in the empty variants: {cause}.")
    return warnings
