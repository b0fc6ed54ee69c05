"""attention as one kernel. A block of queries meets the keys a block at a time, and its scores never leave L2.

Each row keeps its largest score so far, the sum of its exponentials, and the weighted sum of the values. A larger
score in a later block scales the last two down (Milakov and Gimelshein's online softmax).
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import (
    Estimator,
    dtypes,
    even_cuts,
    in_high_precision,
    quickest_blocks,
    summing,
    whole,
    widened,
    working_dtype,
)
from emu.library.primitives import add_line, row_of_each
from emu.math import exp, maximum, put
from kernels.products.epilogue import Array, Epilogue, plain_epilogue
from kernels.products.work import checked_knobs, product_work


def _kept(score: Any, is_kept: bool, scale: Any) -> Any:
    return score * scale if is_kept else type(score)(-np.inf)


@functools.cache
def _kernel(masked: Callable[..., Any], mask_count: int, widens_values: bool) -> Any:
    output = 4 + mask_count
    values_at = -1 if widens_values else 3

    @emu.kernel
    def attend(core: emu.Core, blocks: Any, causal: bool, scale: Any) -> None:
        """The weights stay in the working dtype, so fp16 values are copied into that too."""
        kind = type(scale)
        for found in core.blocks(blocks):
            (step, q, k, v), masks, values = found[:4], found[4:output], found[values_at]
            out, scores, sums, peaks, totals, partial = found[output:][:6]
            first_query, first_key = step.start[0], step.start[3]
            if step.first:
                core.fill(peaks, -np.inf)
                core.fill(totals, 0)
            if step.first or not causal or first_key < first_query + len(scores):
                if widens_values:
                    core.copy(values, v)
                for matrix in range(len(out)):
                    core.product(scores, q[matrix], k[matrix].T)
                    for row in range(len(scores)):
                        line, mask, peak = scores[row], row_of_each(masks, (matrix, row)), peaks[matrix, row]
                        seen = min(max(first_query + row + 1 - first_key, 0), line.size) if causal else line.size
                        for i in range(seen):
                            peak = maximum(peak, masked(line[i], mask, i, (scale,)))
                        centre = kind(0) if peak == -kind(np.inf) else peak
                        for i in range(seen):
                            line[i] = exp(masked(line[i], mask, i, (scale,)) - centre)
                        for i in range(seen, line.size):
                            line[i] = 0
                        if not step.first:
                            fading = exp(peaks[matrix, row] - centre)
                            totals[matrix, row] *= fading
                            for i in range(sums.shape[2]):
                                sums[matrix, row, i] *= fading
                        peaks[matrix, row] = peak
                        totals[matrix, row] += add_line(kind(0), line[:seen], partial, ())
                    core.product(sums[matrix], scores, values[matrix], not step.first)
            if step.last:
                for matrix in range(len(out)):
                    for row in range(out.shape[1]):
                        share = kind(1) / totals[matrix, row] if totals[matrix, row] else kind(0)
                        for i in range(out.shape[2]):
                            put(out[matrix, row], i, sums[matrix, row, i] * share)

    return attend


def _by_head(array: Array, heads: int | None) -> Array:
    """As (..., tokens, heads, features)."""
    return array.reshape(*array.shape[:-1], heads or 1, array.shape[-1] // (heads or 1))


def _mask_by_head(mask: Array, heads: int | None) -> Array:
    """As (..., heads, queries, keys)."""
    mask = mask.reshape((1,) * ((3 if heads else 2) - mask.ndim) + mask.shape)
    return mask if heads else mask[..., None, :, :]


def _output(q: Array, k: Array, v: Array, mask: Array | None, scale: float | None, heads: int | None) -> Any:
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise emu.EmuError(
            f"q is {q.shape}, k {k.shape} and v {v.shape}. Their last two axes are tokens and features: "
            "k needs the features of q, and the tokens of v."
        )
    if heads is not None and (whole(heads, "heads") < 1 or q.shape[-1] % heads or v.shape[-1] % heads):
        raise emu.EmuError(f"heads is {heads}. Use a number that divides the features of q and of v.")
    if len({each.dtype.name for each in (q, k, v)}) > 1:
        raise emu.EmuError(f"q is {q.dtype}, k {k.dtype} and v {v.dtype}. Give them one dtype, with dtype= or cast.")
    if mask is not None and mask.dtype.kind not in "bf":
        raise emu.EmuError(f"mask is {mask.dtype}. Give bools that say what to keep, or floats to add to the scores.")
    dtypes.scalar(scale or 0, working_dtype(dtypes.parse(q.dtype)), "scale")
    try:
        batch = np.broadcast_shapes(*(each.shape[:-2] for each in (q, k, v)))
        if mask is not None:
            np.broadcast_to(mask, (*batch, *([heads] if heads else []), q.shape[-2], k.shape[-2]))
    except ValueError:
        shapes = " and ".join(str(each.shape) for each in (q, k, v, mask) if each is not None)
        raise emu.EmuError(
            f"The shapes {shapes} do not broadcast. Batch axes must be equal or 1, and a mask must suit the scores."
        ) from None
    return (*batch, q.shape[-2], v.shape[-1]), q.dtype


def _scale(q: Array, scale: float | None, heads: int | None) -> float:
    return 1 / math.sqrt(max(q.shape[-1] // (heads or 1), 1)) if scale is None else scale


def _expected(q: Array, k: Array, v: Array, mask: Any, scale: float | None, causal: bool, heads: int | None) -> Array:
    queries, keys, values = (_by_head(each, heads).swapaxes(-2, -3) for each in (q, k, v))
    scores = queries @ keys.mT * _scale(q, scale, heads)
    if mask is not None:
        mask = _mask_by_head(mask, heads)
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    peaks = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(peaks == -np.inf, 0, peaks))
    totals = weights.sum(-1, keepdims=True)
    result = (weights / np.where(totals == 0, 1, totals) @ values).swapaxes(-2, -3)
    return result.reshape(_output(q, k, v, None, scale, heads)[0])


def _tolerance(expected: Array, q: Array, k: Array, v: Array, mask: Any, scale: float | None, heads: int | None) -> Any:
    """An error in a score is a relative one in its weight. Only a row's largest mask matters: the rest fade out."""
    norms = (np.linalg.norm(_by_head(widened(each), heads), axis=-1) for each in (q, k))
    score = math.prod(each.max(initial=0, where=np.isfinite(each)) for each in norms) * abs(_scale(q, scale, heads))
    if mask is not None and mask.dtype != bool:
        peaks = np.abs(np.atleast_1d(widened(mask)).max(-1, initial=-np.inf))
        score += peaks.max(initial=0, where=peaks < 1 / np.finfo(np.float64).eps)  # a larger one swamps every score
    return summing(expected, max(k.shape[-2:]), (1 + score) * np.abs(widened(v)))


@emu.operator(
    inputs=["q", "k", "v", "mask"],
    reference=in_high_precision(_expected, _output),
    output=_output,
    tolerance=_tolerance,
    kinds="f",
    indices=["mask"],
    example=lambda shape=(4, 256, 64): dict.fromkeys("qkv", shape),
    knobs={"queries": (16, 32, 64, 128, 256), "keys": (64, 128, 256, 512, 1024)},
    onnx="emu.Attention",
    host_checks=(),
)
def attention(
    job: emu.Job,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    scale: float | None = None,
    causal: bool = False,
    heads: int | None = None,
    queries: int | None = None,
    keys: int | None = None,
) -> Array:
    """softmax(scale * q @ k.T + mask) @ v, batched. With `heads`, each token's features are cut into that many."""
    out, dtype = job.output(), working_dtype(q.dtype)
    queries, keys = checked_knobs({"queries": queries, "keys": keys})
    if not out.size:
        return out
    masks = [] if mask is None else [_mask_by_head(mask, heads)]
    factor = dtypes.scalar(_scale(q, scale, heads), dtype, "scale")
    is_boolean = mask is not None and mask.dtype == bool
    masked = (Epilogue(_kept) if is_boolean else plain_epilogue(*masks)).compiled(dtype)
    q, k, v, result = (_by_head(each, heads) for each in (q, k, v, out))
    entries = [
        ("... (m h) d", q),
        ("... (n h) d", k),
        ("... (n h) e", v),
        *((_mask_entry(each), each) for each in masks),
    ]
    outputs: list[tuple[str, Any]] = [("... (m h) e", result)]
    outputs += [(entry, dtype) for entry in ("m n", "... m e", "... m", "... m", "n")]
    if dtype != v.dtype:
        outputs.append(("... n e", dtype))
    spec = " -> ".join(", ".join(entry for entry, _ in side) for side in (entries, outputs))
    operands = [operand for _, operand in (*entries, *outputs)]

    work = Counter(product_work(job, dtype, "m", "n", "d"))
    work.update(product_work(job, dtype, "m", "e", "n"))
    estimator = Estimator(job.chip, len(job.cores))
    work.update({"m n": estimator.compute_cycles(dtype, exp=1, compare=1), "m": estimator.compute_cycles(loop=10)})
    choices = {"m": even_cuts(q.shape[-3], queries, 1), "n": even_cuts(k.shape[-3], keys, 16)}
    choices |= {"h": (1,), "d": (max(q.shape[-1], 1),), "e": (v.shape[-1],)}
    sizes = quickest_blocks(job, spec, *operands, choices=choices, work=work).sizes
    job.settle(queries=queries or sizes["m"], keys=keys or sizes["n"])
    kernel = _kernel(masked, len(masks), dtype != v.dtype)
    job.phase(kernel, job.blocks(spec, *operands, sizes=sizes), bool(causal), factor)
    return out


def _mask_entry(mask: Array) -> str:
    head, query, key = ("0" if extent == 1 else axis for axis, extent in zip("hmn", mask.shape[-3:], strict=True))
    return f"... ({head} {query} 0)" if key == "0" else f"... ({head} {query}) n"
