"""How an operator that knows its kernel's work chooses its blocks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from emu.blocks.search import Choice, Limits, quickest
from emu.runtime.job import Job
from emu.runtime.pipelining import cut_of


def quickest_blocks(
    job: Job,
    spec: str,
    *operands: Any,
    choices: Mapping[str, Sequence[int]],
    work: Mapping[str, float],
    extents: Mapping[str, int] | None = None,
    heeds_tile: bool = True,
) -> Choice:
    """The `sizes` to give `job.blocks` for that specification, from among the `choices` for each axis.

    `work` says how long a step computes: `{"m n k": 0.125, "": 200}` is m * n * k / 8 + 200 cycles. With `heeds_tile`,
    no block passes a `tile_bytes` that the caller asked for.
    """
    limits = Limits(job.chip, len(job.cores), job.l2_free_bytes, job.requested.tile_bytes if heeds_tile else None)
    listed = tuple((name, tuple(sizes)) for name, sizes in choices.items())
    return quickest(cut_of(spec, operands, {}, extents or {}, None, False), limits, listed, tuple(work.items()))
