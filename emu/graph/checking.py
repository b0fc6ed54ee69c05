"""Compares a layer's results with references, on the inputs that the layer itself was given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.graph.narrowing import narrowed
from emu.graph.steps import Layer
from emu.operators.adapters import Value
from emu.operators.compare import mismatch

_TOLERANCE = 1e-3
"""Against ONNX's reference, which rounds in its own order. fp16 gets ten times as much."""


class LayerDiffers(EmuError):
    """The first layer whose result is not its reference's."""

    def __init__(self, step: Layer, reference: str, difference: str) -> None:
        super().__init__(f"The layer {step.node.name!r} ({step.node.kind}) differs from {reference}: {difference}.")

    def __reduce__(self) -> Any:
        return EmuError, self.args


def judge_call(step: Layer, chip: Chip, operator: Any, args: Any, keywords: Any, result: Any) -> None:
    if difference := operator.judge(chip, *args, **keywords)(result):
        raise LayerDiffers(step, f"the reference of {operator.name}", difference)


def judge_meaning(step: Layer, values: Mapping[str, NDArray[Any]], results: Sequence[NDArray[Any]]) -> None:
    """A user's operator may agree with its own reference, and yet not be what ONNX means by the node."""
    for result, expected in zip(results, _by_onnx(step, values), strict=False):
        tolerance = None
        if expected is not None and result.dtype.kind == "f":
            share = _TOLERANCE * (10 if result.dtype == np.float16 else 1)
            tolerance = share, share * float(np.abs(expected).max(initial=0, where=np.isfinite(expected)))
        if expected is not None and (difference := mismatch(result, expected, tolerance or 0.0)):
            raise LayerDiffers(step, "ONNX's reference", difference)


def require_no_overflow(step: Layer, values: Mapping[str, NDArray[Any]]) -> None:
    """The cores compute int64 data in int32, and would wrap in silence."""
    for output, expected in zip(step.outputs, _by_onnx(step, values), strict=False):
        if expected is not None and expected.dtype == np.int64:
            narrowed(expected, None, f"Its result, {output.name},")


def _by_onnx(step: Layer, values: Mapping[str, NDArray[Any]]) -> list[Any]:
    """In the model's dtypes. Nothing, if ONNX has no reference for it."""
    if not step.node.can_fold or step.fused:
        return []
    try:
        return step.node.evaluate(
            [np.asarray(values[each.name], each.dtype) if isinstance(each, Value) else each for each in step.given]
        )
    except EmuError:
        return []
