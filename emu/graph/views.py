"""The nodes that move nothing: each gives its input's bytes under another shape."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.errors import EmuError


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
