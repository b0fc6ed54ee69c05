"""ONNX's Conv, Gemm and MatMul, and how they take in the scale, the shift or the bounds that follow them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import Adapter, Effect, are_constant, dtypes, working_dtype
from kernels.arithmetic import multiply
from kernels.geometry import onnx_padding
from kernels.products.epilogue import ACTIVATIONS, BOUNDS, Array


def require_images(x: Array, weights: Array, kernel_shape: Any, operator: str) -> None:
    """Refuses a convolution's node unless it slides along one or two axes, and its window is that of its weights."""
    if x.ndim not in (3, 4):
        raise emu.EmuError(f"It slides along {x.ndim - 2} axes, and {operator} along one or two.")
    if tuple(kernel_shape or weights.shape[2:]) != weights.shape[2:]:
        raise emu.EmuError(f"kernel_shape is {kernel_shape}, but the weights are {weights.shape}. Make them agree.")


def as_conv2d(
    convolve: Callable[..., Array], x: Array, weights: Array, auto_pad: str, pads: Any, strides: Any, dilations: Any,
    kernel_shape: Any,
) -> Array:  # fmt: skip
    """Calls `convolve(x, weights, stride=, padding=, dilation=)` for a node, which may slide along only one axis."""
    require_images(x, weights, kernel_shape, "conv2d")
    steps = {"stride": strides or 1, "dilation": dilations or 1}
    padding = onnx_padding(x.shape[2:], weights.shape[2:], steps["stride"], steps["dilation"], auto_pad, pads)
    if x.ndim == 4:
        return convolve(x, weights, padding=padding, **steps)
    return convolve(x[:, :, None], weights[:, :, None], padding=(0, padding[0], 0, padding[1]), **steps)[:, :, 0]


def _conv(
    job: emu.Job, x: Array, weights: Array, bias: Array | None = None, residual: Array | None = None, *,
    operator: Any, auto_pad: str, group: int, pads: Any = None, strides: Any = None, dilations: Any = None,
    kernel_shape: Any = None, activation: str | None = None,
) -> Array:  # fmt: skip
    added = {} if residual is None else {"residual": residual[:, :, None] if residual.ndim == 3 else residual}

    def convolve(x: Array, weights: Array, **geometry: Any) -> Array:
        return operator(job, x, weights, bias, groups=group, activation=activation, **geometry, **added)

    return as_conv2d(convolve, x, weights, auto_pad, pads, strides, dilations, kernel_shape)


def _gemm(
    job: emu.Job, a: Array, b: Array, c: Array | None = None, residual: Array | None = None, *, operator: Any,
    alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0, activation: str | None = None,
) -> Array:  # fmt: skip
    if c is not None and beta != 1:
        c = multiply(job, c, np.array(dtypes.scalar(beta, c.dtype, "beta"))) if beta else None
    flags = {"transpose_a": bool(transA), "transpose_b": bool(transB)}
    return operator(job, a, b, c, activation, alpha=alpha, residual=residual, **flags)


def _prepare_gemm(a: Any, b: Any, c: Any = None, *, beta: float, transB: int) -> Any:
    """A board would be given its weights as it needs them."""
    changes: dict[str, Any] = {}
    if transB and are_constant(b):
        b, changes["transB"] = b.T, 0
    if beta != 1 and (c is None or (are_constant(c) and c.dtype.kind == "f")):
        c, changes["beta"] = (c * beta if c is not None and beta else None), 1
    return (a, b, c), changes


def _absorb(
    effect: Effect, inputs: tuple[Any, ...], activation: str | None, result_axis: int, weights_axis: int
) -> Any:
    """The filters lie along those axes of the result and of the weights, each counted from the end."""
    names = {bounds: name for name, bounds in BOUNDS.items()}
    if activation or (effect.bounds and effect.bounds not in names):
        return None
    changes = {"activation": names[effect.bounds]} if effect.bounds else {}
    if effect.scale is None and effect.shift is None:
        return inputs, changes
    x, weights = inputs[:2]
    bias, residual = (*inputs[2:], None, None)[:2]
    if residual is not None or not are_constant(weights, bias) or weights.ndim < 2:
        return None
    for each in (np.asarray(each) for each in (effect.scale, effect.shift) if each is not None):
        if each.size > 1 and (each.ndim < -result_axis or each.size != each.shape[result_axis]):
            return None
    filters = weights.shape[weights_axis]
    scale = np.broadcast_to(np.ravel(1 if effect.scale is None else effect.scale), filters)
    shift = np.broadcast_to(np.ravel(0 if effect.shift is None else effect.shift), filters)
    if bias is not None or effect.shift is not None:
        bias = ((0 if bias is None else bias) * scale.astype(float) + shift).astype(weights.dtype)
    if effect.scale is not None:
        factors = scale.astype(working_dtype(weights.dtype)).reshape(-1, *[1] * (-1 - weights_axis))
        weights = (weights * factors).astype(weights.dtype, copy=False)
    is_finite = all(np.isfinite(each).all() for each in (weights, bias) if each is not None)
    return ((x, weights, bias), changes) if is_finite else None


def _conv_absorbs(effect: Effect, *inputs: Any, activation: str | None = None) -> Any:
    rank = len(inputs[1].shape or ())
    return _absorb(effect, inputs, activation, 1 - rank, -rank)


def _gemm_absorbs(effect: Effect, *inputs: Any, activation: str | None = None, beta: float = 1, transB: int = 0) -> Any:
    if beta != 1 and (effect.scale is not None or effect.shift is not None):
        return None
    return _absorb(effect, inputs, activation, -1, -2 if transB else -1)


CONV = {"Conv": Adapter(_conv, absorb=_conv_absorbs, activations=tuple(ACTIVATIONS))}
PRODUCTS = {
    "MatMul": Adapter(_gemm, absorb=_gemm_absorbs, activations=tuple(ACTIVATIONS)),
    "Gemm": Adapter(_gemm, _prepare_gemm, absorb=_gemm_absorbs, activations=tuple(ACTIVATIONS)),
}
