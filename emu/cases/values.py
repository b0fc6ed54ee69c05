"""The data that a label stands for. docs/cases.md has the table."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.cases.labels import NORMAL, Domain, barred, bounds
from emu.errors import EmuError
from emu.values import dtypes

Normal = Callable[[np.random.Generator, tuple[int, ...], np.dtype[Any]], NDArray[Any]]

_FLOAT_SPANS = {"negative": (-10.0, 0.0), "near_zero": (-0.01, 0.01)}
_INTEGER_SPANS = {"negative": (-10, -1), "near_zero": (-1, 1), NORMAL: (-100, 100)}
_NORMAL_LABELS = (NORMAL, "with_inf", "with_nan")


def seeded(*names: object) -> np.random.Generator:
    """Returns a generator that depends only on `names`. A seed from `hash` would differ between processes."""
    return np.random.default_rng(list(hashlib.sha256(ascii(names).encode()).digest()))


def make_values(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    label: str,
    domain: Domain | None = None,
    normal: Normal | None = None,
) -> NDArray[Any]:
    """`normal` is the operator's own meaning of that label."""
    if not math.prod(shape):
        return np.empty(shape, dtype)
    allowed = _AllowedRange(dtype, domain)
    if normal and label in _NORMAL_LABELS:
        values = np.array(normal(rng, shape, dtype), dtype, order="C").reshape(shape)
    else:
        values = np.zeros(shape, dtype)
        for _, block in dtypes.blocks(values):
            _fill(block, rng, label, allowed)
    if domain:
        for _, block in dtypes.blocks(values):
            allowed.confine(block)
    if label in ("with_inf", "with_nan") and label not in barred(domain):
        if dtype.kind in "fc":
            values.flat[0] = math.inf if label == "with_inf" else math.nan
        else:
            values.flat[0] = allowed.high if label == "with_inf" else allowed.low
    return values


class _AllowedRange:
    """The finite values that both a dtype and a domain hold. Of a complex number, it bounds each part."""

    def __init__(self, dtype: np.dtype[Any], domain: Domain | None) -> None:
        self.is_integer = dtype.kind in "biu"
        self.kind = domain["type"] if domain else None
        self.span = low, high = bounds(domain)
        self.low: Any
        self.high: Any
        self.least: Any
        if self.is_integer:
            first, last = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            self.low, self.high = math.ceil(min(max(low, first), last + 1)), math.floor(max(min(high, last), first - 1))
            self.least = 1
        else:
            info = np.finfo(dtype)
            self.low, self.high, self.least = _at_least(low, info), -_at_least(-high, info), info.smallest_subnormal
        if self.kind == "positive":
            self.low = self.least
        if self.low > self.high:
            raise EmuError(f"{dtypes.name_of(dtype)} has no value in the domain {domain}. Widen one of them.")

    def within(self, first: Any, last: Any) -> tuple[Any, Any]:
        """Returns the allowed part of the interval from `first` to `last`, or else the nearest allowed value."""
        low, high = (self.low, self.high) if self.is_integer else (float(self.low), float(self.high))
        return min(max(first, low), high), max(min(last, high), low)

    def confine(self, block: NDArray[Any]) -> None:
        if self.kind == "non_zero":
            block[(block == 0) | (block != block)] = self.least
            return
        for part in _parts(block):
            part[~(part >= self.low)] = self.low
            part[part > self.high] = self.high


def _at_least(bound: float, info: np.finfo[Any]) -> Any:
    """The least value of the dtype that is not under `bound`, which rounding to nearest may not give."""
    value = info.dtype.type(min(max(bound, float(info.min)), float(info.max)))
    with np.errstate(over="ignore"):
        return np.nextafter(value, info.dtype.type(math.inf)) if float(value) < bound else value


def _parts(block: NDArray[Any]) -> list[NDArray[Any]]:
    return [block.real, block.imag] if block.dtype.kind == "c" else [block]


def _fill(block: NDArray[Any], rng: np.random.Generator, label: str, allowed: _AllowedRange) -> None:
    constants = {"zero": 0, "all_ones": 1, "tiny_pos": 1 if allowed.is_integer else 1e-6, "extreme": allowed.high}
    if label in constants:
        for part in _parts(block)[: 1 if label == "all_ones" else 2]:
            part[:] = constants[label]
    elif allowed.is_integer:
        first, last = allowed.within(*_INTEGER_SPANS.get(label, _INTEGER_SPANS[NORMAL]))
        if label in _NORMAL_LABELS and first == last:  # the domain lies to one side: start from its near end
            first, last = allowed.within(first - 200, last + 200)
        block[:] = rng.integers(first, last, block.size, block.dtype.type, endpoint=True)
    else:
        for part in _parts(block):
            if label in _FLOAT_SPANS:
                part[:] = rng.uniform(*allowed.within(*_FLOAT_SPANS[label]), part.size)
            else:
                part[:] = _normal_floats(rng, part.size, allowed)


def _normal_floats(rng: np.random.Generator, size: int, allowed: _AllowedRange) -> NDArray[np.float64]:
    """Values outside the domain are moved well into it: clipped, most could end up equal."""
    values, (low, high) = rng.standard_normal(size), allowed.within(*allowed.span)
    outside = (values < low) | (values > high)
    if all(map(math.isfinite, allowed.span)):
        share = rng.random(np.count_nonzero(outside))
        values[outside] = low * (1 - share) + high * share
    else:
        values[outside] = low + abs(values[outside]) if math.isfinite(allowed.span[0]) else high - abs(values[outside])
    return values.clip(low, high)
