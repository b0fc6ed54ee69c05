"""conv2d by `unfold`, or im2col: a block of the image becomes a column for each output, which the filters multiply."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from emu.library import Estimator, even_cuts, quickest_blocks
from emu.library.primitives import flat
from emu.math import put
from kernels.geometry import Window, outputs_inside
from kernels.products.convolution import Convolution, Proposal
from kernels.products.epilogue import Array, finishing_kernel
from kernels.products.work import product_work, sum_dtype


@emu.primitive
def _unfold(
    core: emu.Core, columns: Array, image: Array, vertical: Window, horizontal: Window, step: Any, pad_value: Any
) -> None:
    core.record(columns.size * columns.itemsize, columns.size * columns.itemsize)
    start, (height, width, tap_rows, tap_columns) = step.start, step.size[:4]
    is_shift = vertical.stride == horizontal.stride == 1 and image.shape[2] == width
    for r in range(tap_rows):
        y0, y1, dy = outputs_inside(vertical, start[0], height, start[2], r)
        for s in range(tap_columns):
            x0, x1, dx = outputs_inside(horizontal, start[1], width, start[3], s)
            # The outputs from `first` up to `stop` read the image, but for those at either side of each row.
            first, stop = (y0 * width + x0, (y1 - 1) * width + x1) if y0 < y1 and x0 < x1 else (0, 0)
            for channel in range(len(image)):
                target, source = columns[(channel * tap_rows + r) * tap_columns + s], flat(image[channel])
                if is_shift:  # one long copy, which wraps round into the padding
                    _take(target[first:stop], source, first + dy * width + dx, 1)
                else:
                    for y in range(y0, y1):
                        corner = (y * vertical.stride + dy) * image.shape[2] + dx + x0 * horizontal.stride
                        _take(target[y * width + x0 : y * width + x1], source, corner, horizontal.stride)
                for i in range(first):
                    put(target, i, pad_value)
                for x in range(x1, width + x0):
                    for y in range(y0, y1 - 1):
                        put(target, np.uint64(y * width + x), pad_value)
                for i in range(stop, target.size):
                    put(target, np.uint64(i), pad_value)


@emu.kernel
def _take(target: Array, source: Array, first: int, step: int) -> None:
    """Fills `target` with every `step`-th element from `first` on. The host's vectors need a constant step."""
    if step == 1:
        for i in range(target.size):
            target[i] = source[np.uint64(first + i)]
    elif step == 2:
        for i in range(target.size):
            target[i] = source[np.uint64(first + 2 * i)]
    else:
        for i in range(target.size):
            target[i] = source[np.uint64(first + step * i)]


@functools.cache
def _kernel(finish: Callable[..., None], operand_count: int) -> Any:
    rest = 3 + operand_count

    @emu.kernel
    def convolve(
        core: emu.Core, blocks: Any, vertical: Window, horizontal: Window, pad_value: Any, finishes: bool,
        parameters: tuple[Any, ...],
    ) -> None:  # fmt: skip
        """A pointwise convolution has no buffer for columns, since its image is just that."""
        for found in core.blocks(blocks):
            step, image, operands = found[0], found[2], found[3:rest]
            (weights, columns, out), sums = found[rest:][:3], found[-1]
            for group in range(len(out)):
                if columns.size:
                    _unfold(core, columns, image[group], vertical, horizontal, step, pad_value)
                    factor = columns
                else:
                    factor = image[group].reshape(weights.shape[2], out.shape[2])
                core.product(sums[group], weights[group], factor, not step.first)
                if step.last and finishes:
                    finish(out, sums, operands, group, parameters)

    return convolve


def propose(job: emu.Job, conv: Convolution, filters: int | None, rows: int | None, channels: int | None) -> Proposal:
    dtype, sums = conv.image.dtype, sum_dtype(conv.image.dtype)
    outputs = [conv.out] if conv.out.dtype == sums else [conv.out, sums]
    operands = *conv.inputs, conv.weights, None if conv.is_pointwise else dtype, *outputs
    work = product_work(job, dtype, "o", "y x", "c r s")
    if not conv.is_pointwise:
        work["c r s y x"] += Estimator(job.chip, len(job.cores)).copy_cycles(dtype.itemsize)
    tap_rows, tap_columns = _taps_at_a_time(job, conv)
    choices = {
        "o": even_cuts(conv.weights.shape[1], filters),
        "y": even_cuts(conv.vertical.outputs, rows, 1),
        "c": even_cuts(conv.weights.shape[2], channels),
        "r": (tap_rows,),
        "s": (tap_columns,),
    }
    for whole_rows in (True, False) if tap_columns == conv.horizontal.taps else (False,):
        results = ", ".join("(n g) o (y x)" for _ in outputs)
        spec = f"{conv.input_entries(whole_rows)}, g o (c r s) -> (c r s) (y x), {results}"
        widths = conv.whole_rows if whole_rows else {"x": even_cuts(conv.horizontal.outputs)}
        choice = quickest_blocks(job, spec, *operands, choices={**choices, **widths}, work=work)
        if choice.fits:
            break
    kernel = _kernel(finishing_kernel(conv.epilogue.compiled(sums)), len(conv.epilogue.operands))
    return Proposal(choice.cycles, kernel, spec, operands, choice.sizes, (conv.vertical, conv.horizontal))


def _taps_at_a_time(job: emu.Job, conv: Convolution) -> tuple[int, int]:
    """The whole window, unless what one output reads is a large part of L2 or of the tile."""
    most_bytes = min(job.requested.tile_bytes or job.l2_free_bytes, job.l2_free_bytes // 64)
    r, s = conv.vertical.taps, conv.horizontal.taps
    while r * s > 1 and conv.vertical.reach(1, r) * conv.horizontal.reach(1, s) * conv.image.itemsize > most_bytes:
        r, s = (-(-r // 2), s) if r > 1 else (1, -(-s // 2))
    return r, s
