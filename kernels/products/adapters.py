"""ONNX's Conv, Gemm and MatMul, and how they take in the normalisation or the activation that follows them."""

from __future__ import annotations

from typing import Any

import numpy as np

import emu
from emu.library import Adapter, Effect, are_constant, dtypes, working_dtype
from kernels.arithmetic import multiply
from kernels.geometry import onnx_padding
from kernels.movement import transpose
from kernels.products.epilogue import BOUNDS


def _conv(
    job: emu.Job, x: Any, weights: Any, bias: Any = None, *, operator: Any, auto_pad: str, group: int,
    pads: Any = None, strides: Any = None, dilations: Any = None, kernel_shape: Any = None, activation: Any = None,
) -> Any:  # fmt: skip
    if x.ndim not in (3, 4):
        raise emu.EmuError(f"It slides along {x.ndim - 2} axes, and {operator.name} along one or two.")
    if tuple(kernel_shape or weights.shape[2:]) != weights.shape[2:]:
        raise emu.EmuError(f"kernel_shape is {kernel_shape}, but the weights are {weights.shape}. Make them agree.")
    strides, dilations = strides or 1, dilations or 1
    padding = onnx_padding(x.shape[2:], weights.shape[2:], strides, dilations, auto_pad, pads)
    if x.ndim == 4:
        return operator(job, x, weights, bias, strides, padding, dilations, group, activation)
    padding = 0, padding[0], 0, padding[1]
    return operator(job, x[:, :, None], weights[:, :, None], bias, strides, padding, dilations, group, activation)[
        :, :, 0
    ]


def _gemm(
    job: emu.Job, a: Any, b: Any, c: Any = None, *, operator: Any, alpha: float = 1, beta: float = 1,
    transA: int = 0, transB: int = 0, activation: Any = None,
) -> Any:  # fmt: skip
    def scaled(x: Any, factor: float, name: str) -> Any:
        return x if x is None or factor == 1 else multiply(job, x, np.array(dtypes.scalar(factor, x.dtype, name)))

    if transA and a.ndim > 1:
        a = transpose(job, a, (*range(a.ndim - 2), -1, -2))
    b, c = transpose(job, b) if transB else b, c if beta else None
    a, b = (scaled(a, alpha, "alpha"), b) if a.size <= b.size else (a, scaled(b, alpha, "alpha"))
    return operator(job, a, b, scaled(c, beta, "beta"), activation)


def _prepare_gemm(a: Any, b: Any, c: Any = None, *, alpha: float, beta: float, transB: int) -> Any:
    """A board would be given its weights as it needs them."""
    changes: dict[str, Any] = {}
    if are_constant(b) and b.dtype.kind == "f":
        b, changes = b.T if transB else b, {"transB": 0, "alpha": 1}
        b = b if alpha == 1 else b * alpha
    if c is None or (are_constant(c) and c.dtype.kind == "f"):
        c, changes = c * beta if c is not None and beta else None, changes | {"beta": 1}
    return (a, b, c), changes


def _absorb(effect: Effect, x: Any, weights: Any, bias: Any, activation: Any, axis: int, along: int) -> Any:
    """The filters lie along `axis` of the result, counted from its end, and along `along` of the weights."""
    names = {bounds: name for name, bounds in BOUNDS.items()}
    if activation or (effect.bounds and effect.bounds not in names):
        return None
    changes = {"activation": effect.bounds and names[effect.bounds]}
    if effect.scale is None and effect.shift is None:
        return (x, weights, bias), changes
    given = [np.asarray(each) for each in (effect.scale, effect.shift) if each is not None]
    if not are_constant(weights, bias) or weights.ndim < 2:
        return None
    if any(each.size > 1 and (each.ndim < -axis or each.size != each.shape[axis]) for each in given):
        return None
    scale, shift = (
        np.broadcast_to(np.ravel(default if each is None else each), weights.shape[along])
        for each, default in ((effect.scale, 1), (effect.shift, 0))
    )
    if bias is not None or effect.shift is not None:
        bias = ((0 if bias is None else bias) * scale.astype(float) + shift).astype(weights.dtype)
    if effect.scale is not None:
        factors = scale.astype(working_dtype(weights.dtype)).reshape(-1, *[1] * (-1 - along))
        weights = (weights * factors).astype(weights.dtype, copy=False)
    is_finite = all(np.isfinite(each).all() for each in (weights, bias) if each is not None)
    return ((x, weights, bias), changes) if is_finite else None


def _conv_absorbs(effect: Effect, x: Any, weights: Any, bias: Any = None, *, activation: Any = None) -> Any:
    rank = len(weights.shape or ())
    return _absorb(effect, x, weights, bias, activation, 1 - rank, -rank)


def _gemm_absorbs(
    effect: Effect, a: Any, b: Any, c: Any = None, *, activation: Any = None, beta: float = 1, transB: int = 0
) -> Any:
    if beta != 1 and not effect.bounds:
        return None
    return _absorb(effect, a, b, c, activation, -1, -2 if transB else -1)


CONV = {"Conv": Adapter(_conv, absorb=_conv_absorbs)}
PRODUCTS = {
    "MatMul": Adapter(_gemm, absorb=_gemm_absorbs),
    "Gemm": Adapter(_gemm, _prepare_gemm, absorb=_gemm_absorbs),
}
