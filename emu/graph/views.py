"""The nodes that move nothing: each gives its input's bytes under another shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError
from emu.graph.nodes import Node, Operand, is_static
from emu.operators.adapters import Value


def _reshape(job: Any, x: NDArray[Any], shape: NDArray[Any], allowzero: int = 0) -> NDArray[Any]:
    return x.reshape([x.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(shape.tolist())])


def _flatten(job: Any, x: NDArray[Any], axis: int) -> NDArray[Any]:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _squeeze(job: Any, x: NDArray[Any], axes: Any = None) -> NDArray[Any]:
    return x.squeeze(None if axes is None else tuple(np.ravel(axes).tolist()))


def _unsqueeze(job: Any, x: NDArray[Any], axes: Any) -> NDArray[Any]:
    return np.expand_dims(x, tuple(np.ravel(axes).tolist()))


def _dropout(
    job: Any, x: NDArray[Any], ratio: Any = None, training: Any = None, *, opset: int, outputs: int, seed: int = 0
) -> Any:
    if training and ratio != 0:
        raise EmuError("training_mode is set, so it would drop elements at random. Export the model for inference.")
    return x if outputs == 1 else (x, np.ones(x.shape, bool if opset >= 10 else x.dtype))


VIEWS: dict[str, Callable[..., Any]] = {
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Identity": lambda job, x: x,
    "Dropout": _dropout,
}


def moves_nothing(node: Node, inputs: Sequence[Operand], outputs: Sequence[Value]) -> bool:
    """True if the node's one output is known, before the run, to be its first input's bytes in a known shape."""
    if len(outputs) != 1 or not inputs or not isinstance(x := inputs[0], Value):
        return False
    if not (is_static(x) and is_static(y := outputs[0])) or any(isinstance(each, Value) for each in inputs[1:]):
        return False
    shape: Any = x.shape
    if x.dtype != y.dtype or math.prod(shape) != math.prod(y.shape):  # type: ignore[arg-type]
        return False
    if node.kind == "Transpose":
        moved = [axis for axis in node.attributes.get("perm", range(len(shape))[::-1]) if shape[axis] != 1]
        return moved == sorted(moved)
    if node.kind == "Dropout":
        return len(inputs) < 3  # the third may ask for training
    return node.kind in (*VIEWS, "Cast", "CastLike", "Expand")
