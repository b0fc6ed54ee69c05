"""The labels of value ranges, and which of them a value domain allows."""

from __future__ import annotations

import math
from typing import Any

NORMAL = "normal"
LABELS = ("zero", "extreme", "negative", "tiny_pos", "all_ones", "near_zero", "with_inf", "with_nan")

Domain = dict[str, Any]

_BARRED = {
    "positive": {"zero", "negative", "near_zero", "with_nan"},
    "non_negative": {"negative", "near_zero", "with_nan"},
    "non_zero": {"zero", "near_zero", "with_nan"},
    "range": {"extreme", "with_inf", "with_nan"},
}
DOMAIN_TYPES = tuple(_BARRED)


def barred(domain: Domain | None) -> set[str]:
    """Returns the labels that the domain does not allow."""
    if domain is None:
        return set()
    if domain["type"] != "range":
        return _BARRED[domain["type"]]
    low, high = bounds(domain)
    outside = {
        "zero": not low <= 0 <= high,
        "negative": low >= 0,
        "tiny_pos": high < 1e-7,
        "all_ones": not low <= 1 <= high,
    }
    return _BARRED["range"] | {label for label, is_outside in outside.items() if is_outside}


def bounds(domain: Domain | None) -> tuple[float, float]:
    """The closed interval around the domain. `positive` and `non_zero` also leave out 0."""
    if domain is None or domain["type"] == "non_zero":
        return -math.inf, math.inf
    if domain["type"] != "range":
        return 0, math.inf
    low, high = domain.get("min"), domain.get("max")
    return -math.inf if low is None else low, math.inf if high is None else high
