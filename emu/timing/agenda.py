"""Cores in the order in which they fall due: a linked list with a node for each rank, and then one for each end.

A newcomer is mostly due last, so the search for its place starts from the back.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from emu.compiler.decorators import inlined

NEVER = math.inf
NODE = np.dtype([("due", np.float64), ("before", np.uint32), ("after", np.uint32)])
ENDS = 2
_FRONT, _BACK = -2, -1


@inlined
def clear(agenda: Any) -> None:
    agenda[_FRONT]["due"], agenda[_FRONT]["after"] = -NEVER, len(agenda) + _BACK
    agenda[_BACK]["due"], agenda[_BACK]["before"] = NEVER, len(agenda) + _FRONT


@inlined
def add(agenda: Any, rank: int, due: float) -> None:
    if due == NEVER:
        return
    before = agenda[_BACK]["before"]
    while agenda[before]["due"] > due:
        before = agenda[before]["before"]
    node, after = agenda[rank], agenda[before]["after"]
    node["due"], node["before"], node["after"] = due, before, after
    agenda[before]["after"] = agenda[after]["before"] = rank


@inlined
def first_due(agenda: Any) -> float:
    """NEVER if it is empty."""
    return agenda[agenda[_FRONT]["after"]]["due"]


@inlined
def last_due(agenda: Any) -> float:
    """Minus NEVER if it is empty."""
    return agenda[agenda[_BACK]["before"]]["due"]


@inlined
def take_first(agenda: Any) -> int:
    rank = agenda[_FRONT]["after"]
    node = agenda[rank]
    agenda[_FRONT]["after"], agenda[node["after"]]["before"] = node["after"], node["before"]
    return rank
