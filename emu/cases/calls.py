"""Turns a case into a call of an operator."""

from __future__ import annotations

import math
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.cases.labels import NORMAL
from emu.cases.layout import EMPTY_ENDING, Entry, TensorFields, each, input_shapes, inputs_of, members, outputs_of
from emu.cases.values import make_values, seeded
from emu.chips import Chip, shipped_chips
from emu.chips.masks import parse_mask
from emu.errors import EmuError, Unsupported
from emu.operators.calling import arrays_in
from emu.operators.declare import Operator
from emu.operators.hooks import Case, CaseHooks
from emu.runtime.memory import Allocator, require_tensor_limit, tensor_bytes
from emu.runtime.tiling import Tiling
from emu.values import dtypes


class CaseCall:
    def __init__(self, operator: Operator, case: Case, constants: Collection[str] | None) -> None:
        """`constants` are the model's. Without a model, an input that `params` has a value for is one."""
        self._operator, self._case, self._hooks = operator, case, operator.cases or CaseHooks()
        params = case["params"]
        self._constants = params.keys() if constants is None else constants
        self._inputs = {name: entry for name, entry in inputs_of(case).items() if name in operator.inputs}
        self.parameters = {name: params[name] for name in operator.parameters if name in params}
        outputs = [tensor for entry in outputs_of(case).values() for tensor in members(entry)]
        if "dtype" in operator.parameters and outputs:
            self.parameters.setdefault("dtype", outputs[0]["dtype"])
        if self._hooks.parameters:
            self.parameters |= self._hooks.parameters(case)
        self.memory = params.get("memory") or "shared"
        self.tiling = _tiling(params.get("tiling"))

        for name, entry in inputs_of(case).items():
            if entry is not None and name not in self._inputs and name not in self.parameters:
                raise EmuError(f"{operator.name} has no input {name}. It has {', '.join(operator.inputs)}. Check --op.")
            if isinstance(entry, list) and name in self._inputs and name not in operator.lists:
                raise EmuError(f"tensors.inputs.{name} is a list. Declare it in {operator.name}'s lists=.")

    def require_room(self, chip: Chip) -> None:
        """Raises `Unsupported` for what can be told from shapes and dtypes, before any data is made."""
        if (dtype := self.parameters.get("dtype")) is not None:
            _require_dtype(chip, _dtype(dtype))
        if self._operator.output and self._case["id"].endswith(EMPTY_ENDING):
            try:
                self.planned(chip)
            except EmuError as error:  # `merge` empties each axis in turn, whether or not that has a meaning
                raise Unsupported(str(error)) from None
        probes = {name: each(entry, lambda t: np.ones(1, _dtype(t["dtype"]))) for name, entry in self._inputs.items()}
        held, _ = self._operator.bind(chip, **probes, **self.parameters)
        tensors = [
            (name, tensor["shape"], array.dtype)
            for name, entry in self._inputs.items()
            for tensor, array in zip(members(entry), arrays_in(held[name]), strict=True)
        ]
        allocator = Allocator(chip, "l2" if self.memory == "private" else "ddr")
        for name, shape, dtype in tensors + self._certain_outputs():
            _require_dtype(chip, dtype)
            nbytes = tensor_bytes(tuple(shape), dtype, name)
            allocator.allocate(nbytes, name)
            require_tensor_limit(nbytes, name)

    def planned(self, chip: Chip) -> list[NDArray[Any]]:
        """Stand-ins for the results, by the operator's declared `output`."""

        def stand_in(tensor: TensorFields) -> NDArray[Any]:
            return np.broadcast_to(np.ones((), _dtype(tensor["dtype"])), tensor["shape"])

        inputs = {name: each(entry, stand_in) for name, entry in self._inputs.items()}
        return arrays_in(self._operator.plan(chip, **inputs, **self.parameters))

    def make_inputs(self) -> dict[str, Any]:
        return {name: self._make_input(name, entry) for name, entry in self._inputs.items()}

    def _certain_outputs(self) -> list[tuple[str, Any, np.dtype[Any]]]:
        """Returns the outputs whose shapes the hooks give exactly. The case's own may be stale, or only bounds."""
        if not self._hooks.output_shapes or self._hooks.outputs_vary:
            return []
        shapes = self._hooks.output_shapes(input_shapes(self._case), self._case["params"])
        return [
            (name, shapes[name], _dtype(entry["dtype"]))
            for name, entry in outputs_of(self._case).items()
            if isinstance(entry, dict) and name in shapes
        ]

    def _make_input(self, name: str, entry: Entry) -> Any:
        if entry is None:
            return None
        params = self._case["params"]
        if name not in self._constants:
            made = [self._drawn(name, index, tensor) for index, tensor in enumerate(members(entry))]
        elif name not in params:
            raise EmuError(f"params.{name} is missing, and it is the value of the constant input {name}. Add it.")
        else:
            values = params[name] if isinstance(entry, list) else [params[name]]
            if not isinstance(values, list) or len(values) != len(members(entry)):
                raise EmuError(f"params.{name} must be a list with a value for each of the input's tensors.")
            made = list(map(partial(_constant, name), values, members(entry)))
        return made if isinstance(entry, list) else made[0]

    def _drawn(self, name: str, index: int, tensor: TensorFields) -> NDArray[Any]:
        hook, params = self._hooks.normal.get(name), self._case["params"]
        return make_values(
            seeded(self._case["id"], name, index),
            tuple(tensor["shape"]),
            _dtype(tensor["dtype"]),
            tensor.get("_data_range", NORMAL),
            tensor.get("_value_domain"),
            (lambda rng, shape, dtype: hook(rng, shape, dtype, params)) if hook else None,
        )


def declared_shapes(operator: Operator, case: Case) -> dict[str, tuple[int, ...]] | None:
    """Returns the shapes of the case's outputs, or None if the operator declares none or no chip takes the case."""
    if not operator.output:
        return None
    for chip in shipped_chips():
        with suppress(EmuError, TypeError, ValueError):
            results = CaseCall(operator, case, None).planned(chip)
            return {name: result.shape for name, result in zip(outputs_of(case), results, strict=True)}
    return None


def case_mask(case: Case, mask: int | None) -> Any:
    """Returns the case's own mask if it has one, and otherwise `mask`, or its lowest core for private memory."""
    own = case["params"].get("core_mask")
    if own is not None:
        return parse_mask(own) if isinstance(own, str) else own
    return mask & -mask if mask and case["params"].get("memory") == "private" else mask


def _constant(name: str, value: Any, tensor: TensorFields) -> NDArray[Any]:
    shape, given = tensor["shape"], np.asarray(value)
    if given.dtype.kind not in "biuf" or given.size not in (1, math.prod(shape)):
        raise EmuError(f"params.{name} is {value!r}. Give one number, or as many as the input's shape {shape} holds.")
    return np.resize(dtypes.convert(given, _dtype(tensor["dtype"]), f"params.{name}"), shape)


def _tiling(fields: Any) -> Tiling | None:
    names = vars(Tiling())
    if fields is not None and not (isinstance(fields, dict) and fields.keys() <= names.keys()):
        raise EmuError(f"params.tiling is {fields!r}. Give an object with any of {', '.join(names)}.")
    return Tiling(**fields) if fields else None


def _dtype(name: Any) -> np.dtype[Any]:
    """CANN has dtypes, such as bfloat16, that no chip here has."""
    try:
        return dtypes.parse(name)
    except EmuError as error:
        raise Unsupported(str(error)) from None


def _require_dtype(chip: Chip, dtype: np.dtype[Any]) -> None:
    """Any chip takes bool and the integer types that none lists, as conditions, indices and counts."""
    if dtype in dtypes.NAMES:
        chip.require(dtype)
