"""A loop as its compiler sees it: the operations of one trip, and what each must wait for. A graph holds no prices.

Compiled code carries its graphs as text, and a tally names one of a graph's counters by a key.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

ENTRIES, CLOSE_TRIPS, TRIPS = range(3)
"""A graph's counters. The second counts the trips that failed the test of their pointers' distance. TRIPS counts the
first basic block, and one more follows for each other block."""


class Operation(NamedTuple):
    kind: Literal["load", "store", "compute", "call", "branch", "exit"]
    """An exit is a branch that may leave the loop."""
    site: int
    units: str = ""
    """The letters of the units that can run it: M multiplies, D loads and stores, and L and S do the rest."""
    latency: str | int = 0
    """A measure, or an intrinsic's own cycles. A call's is its callee's time."""
    work: str = ""
    """The measure whose rate says how many of it one instruction does."""
    slots: int = 1
    inputs: tuple[int, ...] = ()
    """The earlier operations of this trip whose results it takes."""
    block: int = 0
    hoistable: bool = False
    """It leaves the loop, or becomes a step of an address register, unless it waits for something in the loop."""
    stride_bytes: int = 0
    """Of an access that leaves no gap to the next trip's, so that several could be packed in one."""
    nbytes: int = 0
    alignment: int = 1
    """What the source declares of such an access's first address."""
    column: int = 0
    name: str = ""
    """What a call calls, in words."""


class Dependence(NamedTuple):
    """The operation `target` waits for the operation `source` of so many trips before."""

    source: int
    target: int
    trips: int
    kind: Literal["value", "sum", "exit", "memory", "volatile", "index", "alias"]
    """A sum is a value that could be kept in several parts. The last four lead from a store to a load: of the same
    address, of a volatile one, of one array at indices that may be equal, and through pointers that may overlap."""


Obstacle = Literal["", "call", "inner loop", "branches", "size", "no loop"]


@dataclass(frozen=True, eq=False)
class LoopGraph:
    site: int
    operations: tuple[Operation, ...]
    dependences: tuple[Dependence, ...]
    obstacle: Obstacle
    """Why it cannot be pipelined. The code of a function that lies outside its loops has a graph too."""
    copies: tuple[int, ...]
    """For each basic block, how often its code stands in the graph: a short inner loop is written out."""
    trip_factor: int
    """A number known to divide the trips."""
    unroll: int
    """What the source asks for, or 0."""
    tests_pointers: bool
    """Whether it has a second copy, for pointers that are found to lie far apart."""

    @cached_property
    def _values(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    @cached_property
    def _first_key(self) -> int:
        return zlib.crc32(json.dumps(self._values).encode()) >> 1

    def key(self, counter: int) -> int:
        """The same in every process, since it is kept in cached code."""
        return self._first_key + counter

    def __reduce__(self) -> Any:
        return _registered, (self._values,)


COUNTERS: dict[int, tuple[LoopGraph, int]] = {}
"""By key, the graphs of all the code that this process has loaded."""


def symbol_for(entry: str) -> str:
    """Of the text in which a kernel's compiled code holds its graphs."""
    return f"{entry}.loops"


def to_text(graphs: Iterable[LoopGraph]) -> bytes:
    return json.dumps([graph._values for graph in graphs], separators=(",", ":")).encode()


def register(text: bytes) -> None:
    for values in json.loads(text):
        _registered(values)


def _registered(values: list[Any]) -> LoopGraph:
    site, listed, dependences, obstacle, copies, *rest = values
    operations = (Operation(*each) for each in listed)
    graph = LoopGraph(
        site,
        tuple(each._replace(inputs=tuple(each.inputs)) for each in operations),
        tuple(Dependence(*each) for each in dependences),
        obstacle,
        tuple(copies),
        *rest,
    )
    for counter in range(TRIPS + len(copies)):
        COUNTERS.setdefault(graph.key(counter), (graph, counter))
    return COUNTERS[graph.key(TRIPS)][0]
