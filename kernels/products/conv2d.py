"""conv2d: its arguments, its reference, and which of its algorithms runs."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import emu
from emu.library import in_high_precision, whole, widened, working_dtype
from kernels.geometry import Window, taps_of, windows_of
from kernels.products import direct, unfolded
from kernels.products.adapters import CONV
from kernels.products.convolution import Convolution
from kernels.products.epilogue import Array, Epilogue, expected_result, plain_epilogue, result_dtype, result_tolerance
from kernels.products.matmul import exact_product
from kernels.products.work import Knobs, checked_knobs, sum_dtype

_ALGORITHMS = {"unfold": unfolded.propose, "direct": direct.propose}


def convolve_into(
    job: emu.Job,
    x: Array,
    weights: Array,
    out: Array,
    epilogue: Epilogue,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    pad_value: float = 0,
    knobs: Knobs | None = None,
) -> dict[str, int]:
    """Runs one phase that fills `out`, by the algorithm that looks quicker. It returns the knobs that it used.

    Each operand of the epilogue has a whole plane of the output, or one element for it.
    """

    def by_group(array: Array) -> Array:
        count, channels, *plane = (1,) * (4 - array.ndim) + array.shape
        return array.reshape(count, *((1, 1) if channels == 1 else (groups, channels // groups)), *plane)

    vertical, horizontal = windows(x, weights, stride, padding, dilation, groups)
    conv = Convolution(
        by_group(x),
        weights.reshape(groups, len(weights) // groups, *weights.shape[1:]),
        by_group(out),
        vertical,
        horizontal,
        working_dtype(x.dtype).type(pad_value),
        epilogue._replace(operands=tuple(map(by_group, epilogue.operands))),
    )
    given = checked_knobs(knobs or dict.fromkeys(("filters", "rows", "channels")))
    proposals = {name: _ALGORITHMS[name](job, conv, *given) for name in _usable(job, conv)}
    algorithm = min(proposals, key=lambda name: proposals[name].cycles)
    _, kernel, spec, operands, sizes, geometry = proposals[algorithm]
    blocks = job.blocks(spec, *operands, sizes=sizes | {"n": 1}, algorithm=algorithm)
    finishes = out.dtype != sum_dtype(x.dtype) or not epilogue.is_empty
    job.phase(kernel, blocks, *geometry, conv.pad_value, finishes, epilogue.parameters)
    used = {"filters": sizes["o"], "rows": sizes["y"], "channels": sizes["c"] * sizes.get("g", 1)}
    return {name: value or used[name] for name, value in zip(used, given, strict=True)}


def _usable(job: emu.Job, conv: Convolution) -> list[str]:
    if not conv.weights.shape[2]:  # with no channel, `direct` has no loop to hold its epilogue
        return ["unfold"]
    if job.requested.algorithm:
        return [job.requested.algorithm]
    return ["unfold", "direct"] if direct.could_win(conv) else ["unfold"]


def windows(x: Array, weights: Array, stride: Any, padding: Any, dilation: Any, groups: int) -> list[Window]:
    """The vertical one and the horizontal one. It refuses shapes that do not go together."""
    if x.ndim != 4 or weights.ndim != 4:
        raise emu.EmuError(f"x is {x.shape} and weights {weights.shape}. Give them four axes each: NCHW and OIHW.")
    if whole(groups, "groups") < 1 or len(weights) % groups or weights.shape[1] * groups != x.shape[1]:
        raise emu.EmuError(
            f"weights {weights.shape} do not suit {x.shape[1]} channels with groups={groups}. "
            "groups must divide the filters, and each filter span channels / groups."
        )
    return windows_of(x.shape[2:], weights.shape[2:], stride, padding, dilation)


def _output(
    x: Array, weights: Array, bias: Array | None, residual: Array | None, stride: Any, padding: Any, dilation: Any,
    groups: int, activation: str | None,
) -> Any:  # fmt: skip
    vertical, horizontal = windows(x, weights, stride, padding, dilation, groups)
    shape = len(x), len(weights), vertical.outputs, horizontal.outputs
    require_bias(bias, len(weights))
    if residual is not None and residual.shape != shape:
        raise emu.EmuError(f"residual has the shape {residual.shape}. Give it the result's: {shape}.")
    return shape, result_dtype(x, weights, activation, bias=bias, residual=residual)


def require_bias(bias: Array | None, filters: int) -> None:
    if bias is not None and bias.shape != (filters,):
        raise emu.EmuError(f"bias has the shape {bias.shape}. Give one value for each filter: ({filters},).")


def by_filter(bias: Array | None) -> Array | None:
    return None if bias is None else bias[:, None, None]


def expected_sums(x: Array, weights: Array, groups: int, pad_value: float = 0, **geometry: Any) -> Array:
    """For a reference: the convolution before its epilogue. `geometry` is the stride, the padding and the dilation."""
    vertical, horizontal = both = windows(x, weights, groups=groups, **geometry)
    filters = weights.reshape(groups, len(weights) // groups, *weights.shape[1:])
    grouped = len(x), groups, weights.shape[1], vertical.outputs * horizontal.outputs
    taps = taps_of(x, both, pad_value)
    sums: Any = sum(exact_product(filters[..., r, s].copy(), read.reshape(grouped)) for (r, s), read in taps)
    return sums.reshape(len(x), len(weights), vertical.outputs, horizontal.outputs)


def _expected(
    x: Array, weights: Array, bias: Array | None, residual: Array | None, stride: Any, padding: Any, dilation: Any,
    groups: int, activation: str | None,
) -> Array:  # fmt: skip
    sums = expected_sums(x, weights, groups, stride=stride, padding=padding, dilation=dilation)
    return expected_result(sums, by_filter(bias), residual, activation=activation)


def _tolerance(
    expected: Array, x: Array, weights: Array, bias: Array | None, residual: Array | None, activation: str | None
) -> Any:
    largest = np.abs(widened(x)).max(initial=0, where=np.isfinite(x))
    magnitudes = largest * np.abs(widened(weights)).sum((1, 2, 3))
    terms = math.prod(weights.shape[1:])
    return result_tolerance(expected, terms, by_filter(magnitudes), by_filter(bias), residual, activation=activation)


def _example(groups: int, shape: tuple[int, ...] = (1, 32, 56, 56)) -> dict[str, Any]:
    channels = shape[1] if len(shape) > 1 else 1
    return {"x": shape, "weights": (channels, channels // max(groups, 1), *(min(3, extent) for extent in shape[2:]))}


@emu.operator(
    inputs=["x", "weights", "bias", "residual"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="ifc",
    example=_example,
    algorithms=list(_ALGORITHMS),
    knobs={"filters": (16, 32, 64, 128, 256), "rows": (1, 2, 4, 7, 14, 28), "channels": (8, 16, 32, 64, 128)},
    onnx=CONV,
    host_checks=(),
)
def conv2d(
    job: emu.Job,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    activation: str | None = None,
    filters: int | None = None,
    rows: int | None = None,
    channels: int | None = None,
    *,
    residual: Array | None = None,
) -> Array:
    """activation(NCHW images cross-correlated with OIHW weights + bias + residual). Integers give int32."""
    out, epilogue = job.output(), plain_epilogue(by_filter(bias), residual, activation=activation)
    knobs = {"filters": filters, "rows": rows, "channels": channels}
    job.settle(**convolve_into(job, x, weights, out, epilogue, stride, padding, dilation, groups, knobs=knobs))
    return out
