"""Advice on a kernel's own arithmetic. Each saving comes from timing the log again with that work changed."""

from __future__ import annotations

import os

import numpy as np

from emu.log import sites
from emu.log.counts import CHARGED_WORK, MEASURE, MEASURES
from emu.timing.compute import LIMITS, RESOURCES
from emu.timing.estimate import Estimate
from emu.timing.remedy import Remedy

_NOTHING = Remedy("", 0)
_IN_FP32 = np.array([MEASURES.index(name.replace("fp64", "fp32")) for name in MEASURES], np.uint8)
_CONVERSIONS = [MEASURE.fp64_convert, MEASURE.fp64_convert_latency]
_REMEDIES = {
    "memory": ("L2's loads and stores", "using each value more often for each load, or fusing loops,"),
    "multiplier": ("the multipliers", "doing without these products"),
    "adder": ("the adders", "doing without these sums, comparisons and conversions"),
    "recurrence": ("a recurrence, as each trip waits for the last", "interleaving independent chains"),
    "function": ("a division or a maths function", "hoisting it, or a table,"),
    "overhead": ("starting short loops or primitives", "making them longer"),
    "branch": ("branches", "choosing values instead"),
    "scalar": ("work on single elements", "a vector form"),
    "no_dma": ("plain loads and stores outside the core's L2", "moving the data to L2 by DMA"),
}


def _short_name(file: str, line: int) -> str:
    return f"{os.path.basename(file)}:{line}"


def stray_fp64(estimate: Estimate) -> Remedy:
    """What fp64 costs a kernel whose tensors have none."""
    log = estimate.condensed.distinct
    if "fp64_convert" not in estimate.work.operations or any(t.dtype in ("fp64", "cplx128") for t in log.tensors):
        return _NOTHING
    tallies = log.tallies.copy()
    converts = np.isin(tallies["measure"], _CONVERSIONS) & (tallies["origin"] != CHARGED_WORK)
    wide = tallies[(_IN_FP32[tallies["measure"]] != tallies["measure"]) & ~converts]
    if not (len(wide) and converts.any() and (site := sites.decode(wide["site"][wide["amount"].argmax()]))):
        return _NOTHING
    tallies["amount"][converts], tallies["measure"] = 0, _IN_FP32[tallies["measure"]]
    cure = "a Python float widens fp32. Wrapping constants and accumulators in np.float32"
    if site.file.endswith((".c", ".h")):
        cure = "a double widens fp32. Using float accumulators, constants such as 0.5f and functions such as expf"
    words = f"{_short_name(*site)} computes in fp64, though no tensor is fp64: {cure}"
    return Remedy(words, estimate.saved_by_counting(tallies), "")


def costliest_loop(estimate: Estimate) -> Remedy | None:
    """What bounds it when tuned, and what the run would save if that cost nothing on any of its lines."""
    lines = estimate.work.lines
    if not lines or (limit := lines[0].limit) not in _REMEDIES:
        return None
    site = sites.encode(lines[0].file, lines[0].line)
    own_sites = ({run.graph.site, *(each.site for each in run.graph.operations)} for run in estimate.work.loops)
    in_loop = next((each for each in own_sites if site in each), {site})
    tallies = estimate.condensed.distinct.tallies.copy()
    there = np.isin(tallies["site"], list(in_loop)) & (RESOURCES[tallies["measure"]] == LIMITS.index(limit))
    tallies["amount"][there] = 0
    spent = sum(each.cycles for each in lines if sites.encode(each.file, each.line) in in_loop)
    cause, change = _REMEDIES[limit]
    words = (
        f"The loop at {_short_name(*lines[0][:2])} takes {spent / sum(each.cycles for each in lines):.0%} of the "
        f"compute, and is limited by {cause}: {change}"
    )
    return Remedy(words, estimate.saved_by_counting(tallies), "at most ")
