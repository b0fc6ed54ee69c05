"""batch_norm, for inference."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.library import Adapter, Effect, are_constant, in_high_precision, map_elements, rounding, seeded, widened


def _scaled(x: Any, scale: Any, bias: Any) -> Any:
    return x * scale + bias


def _normalised(x: Any, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: Any) -> Any:
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias


def _by_channel(rank: int, *vectors: Any) -> list[NDArray[Any]]:
    return [each.reshape(-1, *[1] * (rank - 2)) for each in vectors if each is not None]


def _output(x: NDArray[Any], scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
    if (mean is None) != (variance is None):
        raise emu.EmuError("Only one of mean and variance is given. Give both, or neither.")
    channels = x.shape[1:2] or (1,)
    if not x.ndim or any(each is not None and each.shape != channels for each in (scale, bias, mean, variance)):
        raise emu.EmuError(f"x is {x.shape}. Give the other inputs one value for each channel: the shape {channels}.")
    return x.shape, x.dtype


def _expected(x: Any, *vectors: Any, epsilon: float) -> Any:
    found = _by_channel(x.ndim, *vectors)
    return _scaled(x, *found) if len(found) == 2 else _normalised(x, *found, epsilon)  # type: ignore[call-arg]


def _tolerance(expected: Any, x: Any, scale: Any, bias: Any, mean: Any, variance: Any) -> Any:
    """The product may be as large as the bias that cancels it."""
    return rounding(expected, scale=1 + float(np.abs(bias).max(initial=0, where=np.isfinite(bias))))


def _example(rng: np.random.Generator, shape: tuple[int, ...] = (1, 64, 56, 56)) -> dict[str, Any]:
    each = shape[1:2] or (1,)
    return {"x": shape, "scale": each, "bias": each, "mean": each, "variance": np.abs(seeded(rng, each))}


def _node(job: emu.Job, x: Any, *vectors: Any, epsilon: float, momentum: float, outputs: int) -> Any:
    if outputs > 1:
        raise emu.EmuError("It gives running statistics, as in training. Export the model for inference.")
    return batch_norm(job, x, *vectors, epsilon=epsilon)


def _prepare(x: Any, *vectors: Any, epsilon: float) -> Any:
    if not are_constant(*vectors) or len({each.shape for each in vectors}) > 1 or x.dtype is None:
        return None
    scale, bias, mean, variance = map(widened, vectors)
    factor = scale / np.sqrt(variance + epsilon)
    return (x, factor.astype(x.dtype), (bias - mean * factor).astype(x.dtype)), {}


def _effect(x: Any, *vectors: Any) -> Effect | None:
    if len(vectors) != 2 or not x.shape:
        return None
    scale, bias = _by_channel(len(x.shape), *vectors)
    return Effect(scale, bias)


@emu.operator(
    inputs=["x", "scale", "bias", "mean", "variance"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="f",
    example=_example,
    onnx={"BatchNormalization": Adapter(_node, _prepare, _effect)},
)
def batch_norm(
    job: emu.Job,
    x: NDArray[Any],
    scale: NDArray[Any],
    bias: NDArray[Any],
    mean: NDArray[Any] | None = None,
    variance: NDArray[Any] | None = None,
    epsilon: float = 1e-5,
) -> NDArray[Any]:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, by channel: along axis 1. The first two may be left out."""
    inputs = [x, *_by_channel(x.ndim, scale, bias, mean, variance)]
    if mean is None:
        return map_elements(job, _scaled, inputs, job.output())
    return map_elements(job, _normalised, inputs, job.output(), epsilon=epsilon)
