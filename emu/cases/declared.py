"""Checks a case's params and outputs against its operator, so that it cannot pass while it tests something else."""

from __future__ import annotations

from collections import UserDict
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.cases.layout import EMPTY_ENDING, TensorFields, input_shapes, inputs_of, members, outputs_of
from emu.errors import EmuError
from emu.operators.calling import arrays_in
from emu.operators.declare import Operator
from emu.operators.hooks import Case, CaseHooks
from emu.runtime.tiling import Tiling
from emu.values import dtypes

_RUN_KEYS = ("core_mask", "memory", "tiling")
_REMARK_KEY = "use"


class _WatchedParams(UserDict[str, Any]):
    def __init__(self, params: dict[str, Any]) -> None:
        self.data, self.asked = dict(params), set[str]()

    def __contains__(self, key: object) -> bool:
        self.asked.add(str(key))
        return key in self.data

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return self.data[key]


def unused_params(operator: Operator, case: Case) -> dict[str, str | None]:
    """The keys of `params` that nothing reads, each with the absent key that it seems to be meant for."""
    params = case["params"]
    known = {*operator.parameters, *inputs_of(case), *_RUN_KEYS}
    restated = {f"{name}_shape" for name in (*inputs_of(case), *outputs_of(case))}
    unused = [key for key in params if key not in known | restated and key != _REMARK_KEY and not key.startswith("_")]
    if unused:
        known |= _read_by_hooks(operator.cases or CaseHooks(), case)
    absent = {key.lower(): key for key in known - params.keys() - inputs_of(case).keys()}
    absent |= {key: f"tiling.{key}" for key in vars(Tiling())}
    absent |= {operator.flag(key)[2:]: key for key in operator.parameters if key not in params}
    if "core_mask" not in params:
        absent["mask"] = "core_mask"
    return {
        key: next((absent[near] for near in get_close_matches(key.lower(), absent, cutoff=0.75)), None)
        for key in unused
        if key not in known
    }


def require_spelling(operator: Operator, case: Case) -> None:
    for key, meant in unused_params(operator, case).items():
        if meant:
            raise EmuError(f"params.{key} is not used. Write {meant}, or _{key} if it is only a remark.")


def _read_by_hooks(hooks: CaseHooks, case: Case) -> set[str]:
    """Hooks list no keys, so they are watched. One that fails here fails the case when it runs."""
    params = _WatchedParams(case["params"])
    with suppress(Exception):
        params.asked.update(hooks.restated(input_shapes(case)) if hooks.restated else ())
    with suppress(Exception):
        if hooks.parameters:
            hooks.parameters(case | {"params": params})
    with suppress(Exception):
        if hooks.output_shapes:
            hooks.output_shapes(input_shapes(case), params)
    for name, draw in hooks.normal.items():
        with suppress(Exception):
            tensor = members(inputs_of(case)[name])[0]
            draw(np.random.default_rng(0), (1,) * len(tensor["shape"]), dtypes.parse(tensor["dtype"]), params)
    return params.asked


def undeclared_output(operator: Operator, case: Case, output: Any) -> str | None:
    """In words, the first declared output that the result does not have. A result has no names to go by."""
    hooks, results = operator.cases or CaseHooks(), arrays_in(output)
    if not results or (case["id"].endswith(EMPTY_ENDING) and not hooks.output_shapes):
        return None  # `merge` has left the template's shapes in it, and said so
    for name, entry in outputs_of(case).items():
        for tensor in members(entry):
            fits = [index for index, array in enumerate(results) if _fits(array, tensor, hooks.outputs_vary)]
            if not fits:
                found = ", ".join(f"{list(array.shape)} {array.dtype.name}" for array in results) or "no more outputs"
                return (
                    f"tensors.outputs.{name} is declared as {tensor['shape']} {tensor['dtype']}, but the result has "
                    f"{found}. Correct the case; a shape that is only a bound needs CaseHooks(outputs_vary=True)."
                )
            del results[max(fits, key=lambda index: results[index].size)]
    return None


def _fits(array: NDArray[Any], tensor: TensorFields, bound: bool) -> bool:
    shape = tuple(tensor["shape"])
    within = bound and array.ndim == len(shape) and all(np.less_equal(array.shape, shape))
    try:
        return (within or array.shape == shape) and array.dtype == dtypes.parse(tensor["dtype"])
    except EmuError:  # no result has a dtype that emu does not know
        return False
