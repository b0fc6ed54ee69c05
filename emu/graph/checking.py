"""Compares a layer's results with references, on the inputs that the layer itself was given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.chips import Chip
from emu.errors import EmuError
from emu.graph import host
from emu.graph.layers import Layer
from emu.graph.nodes import shaped_as
from emu.graph.quantisation import QUANTISED_KINDS
from emu.graph.storage import Storage, restored
from emu.operators.adapters import Value
from emu.operators.compare import Tolerance, mismatch

_TOLERANCE = 1e-3
"""Against the host, which rounds in its own order. fp16 gets ten times as much."""


class LayerDiffers(EmuError):
    """The first layer whose result is not its reference's."""

    def __init__(self, layer: Layer, reference: str, difference: str) -> None:
        super().__init__(f"The layer {layer.name!r} ({layer.node.kind}) differs from {reference}: {difference}.")

    def __reduce__(self) -> Any:
        return EmuError, self.args


def check_call(layer: Layer, chip: Chip, operator: Any, args: Any, keywords: Any, result: Any) -> None:
    if difference := operator.judge(chip, *args, **keywords)(result):
        raise LayerDiffers(layer, f"the reference of {operator.name}", difference)


def check_meaning(layer: Layer, values: Mapping[str, NDArray[Any]], results: Sequence[NDArray[Any]]) -> None:
    """An operator may agree with its own reference, and yet not be what ONNX means by the layer's nodes."""
    for result, expected in zip(results, _meaning(layer, values), strict=False):
        if expected is None:
            continue
        tolerance: Tolerance = 0.0
        if result.dtype.kind == "f":
            largest = np.finfo(result.dtype).max  # the chip saturates masks
            expected = np.where(np.isfinite(expected), np.clip(expected, -largest, largest), expected)
            share = _TOLERANCE * (10 if result.dtype == np.float16 else 1)
            tolerance = share, share * float(np.abs(expected).max(initial=0, where=np.isfinite(expected)))
        elif layer.parts[-1].node.kind in QUANTISED_KINDS and expected.itemsize <= 2:
            result, expected, tolerance = restored(result, expected.dtype), expected.astype(np.int32), (0, 1)
        else:
            result = restored(result, expected.dtype)
        if result.size == expected.size:  # a fused layer may stand for views too
            expected = expected.reshape(result.shape)
        if difference := mismatch(result, expected, tolerance):
            raise LayerDiffers(layer, "ONNX's reference", difference)


def require_no_overflow(layer: Layer, values: Mapping[str, NDArray[Any]]) -> None:
    """The cores compute int64 data in int32, and would wrap in silence."""
    for output, expected in zip(layer.outputs, _meaning(layer, values), strict=False):
        if expected is not None and expected.dtype == np.int64:
            Storage().held(expected, f"Its result, {output.name},")


def _meaning(layer: Layer, values: Mapping[str, NDArray[Any]]) -> list[Any]:
    """The outputs of the layer's nodes by the host, in the model's dtypes. Nothing, if the host cannot tell them."""
    known = dict(values)
    for _, node, inputs, outputs in layer.parts:
        if not node.can_fold or any(isinstance(each, Value) and each.name not in known for each in inputs):
            return []
        arrays = [restored(shaped_as(known[x.name], x), x.dtype) if isinstance(x, Value) else x for x in inputs]
        try:
            known |= zip((each.name for each in outputs), host.evaluate(node, arrays, outputs), strict=True)
        except EmuError:
            return []
    return [known.get(each.name) for each in layer.outputs]
