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
def clear(queue: Any) -> None:
    queue[_FRONT]["due"], queue[_FRONT]["after"] = -NEVER, len(queue) + _BACK
    queue[_BACK]["due"], queue[_BACK]["before"] = NEVER, len(queue) + _FRONT


@inlined
def add(queue: Any, rank: int, due: float) -> None:
    if due == NEVER:
        return
    before = queue[_BACK]["before"]
    while queue[before]["due"] > due:
        before = queue[before]["before"]
    node, after = queue[rank], queue[before]["after"]
    node["due"], node["before"], node["after"] = due, before, after
    queue[before]["after"] = queue[after]["before"] = rank


@inlined
def first_due(queue: Any) -> float:
    """NEVER if it is empty."""
    return queue[queue[_FRONT]["after"]]["due"]


@inlined
def last_due(queue: Any) -> float:
    """Minus NEVER if it is empty."""
    return queue[queue[_BACK]["before"]]["due"]


@inlined
def take_first(queue: Any) -> int:
    rank = queue[_FRONT]["after"]
    node = queue[rank]
    queue[_FRONT]["after"], queue[node["after"]]["before"] = node["after"], node["before"]
    return rank
