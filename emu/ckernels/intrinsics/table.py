"""Reads table.txt, whose first lines describe it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from emu.compiler.marks import MachineInstruction

TABLE = Path(__file__).with_name("table.txt")
FREE, COMPOSED, ACCESS, REFUSED = "free", "=", "access", "refused"
"""The costs that are not an instruction's."""
INT40, X128 = "__int40_t", "__x128_t"

_TYPES = {
    "ushort": "unsigned short",
    "uint": "unsigned",
    "llong": "long long",
    "float2": "__float2_t",
    "int40": INT40,
    "x128": X128,
}
_ROW = re.compile(r"(\w+) (\w+)\((.*?)\) *\| *(.*?) *\| (.*)")


class Parameter(NamedTuple):
    type: str
    name: str


class Intrinsic(NamedTuple):
    result: str
    name: str
    parameters: tuple[Parameter, ...]
    cost: str
    meaning: str
    group: str
    caveat: str = ""
    """What TI's guide leaves open."""
    warns: bool = False
    """Whether the caveat concerns everyday values, so that a run repeats it."""

    @property
    def prototype(self) -> str:
        parameters = ", ".join(f"{each.type} {each.name}" for each in self.parameters)
        return f"{self.result} {self.name}({parameters or 'void'})"

    @property
    def instruction(self) -> MachineInstruction:
        """For a row that is an instruction or a free move."""
        if self.cost == FREE:
            return MachineInstruction(self.name, "", 0, 0)
        timing, _, work = self.cost.partition(",")
        units, latency, *held = timing.split()
        flops: tuple[tuple[str, str], ...] = ()
        if work:
            count, dtype, operation = work.split()
            flops = ((dtype, operation),) * int(count)
        return MachineInstruction(self.name, units, int(latency), int(held[0]) if held else 1, flops)


@cache
def intrinsics() -> dict[str, Intrinsic]:
    table: dict[str, Intrinsic] = {}
    group = ""
    for paragraph in re.sub(r"\n +", " ", TABLE.read_text()).split("\n\n"):
        rows: list[Intrinsic] = []
        for line in paragraph.splitlines():
            if line.startswith("#"):
                group = line[2:]
            elif line.startswith(("?", "!")):
                rows = [row._replace(caveat=line[2:], warns=line[0] == "!") for row in rows]
            elif found := _ROW.fullmatch(line):
                result, name, listed, cost, meaning = found.groups()
                parameters = tuple(
                    Parameter(_spelt(kind), each) for kind, each in re.findall(r"(\w+) (\*?\w+)", listed)
                )
                rows.append(Intrinsic(_spelt(result), name, parameters, cost, meaning, group))
        table |= {row.name: row for row in rows}
    return table


def _spelt(kind: str) -> str:
    return _TYPES.get(kind, kind)


def with_those_used(names: Iterable[str], only_composed: bool = False) -> list[Intrinsic]:
    """The rows of these names and of all that their meanings use, in the table's order."""
    table, found, pending = intrinsics(), set(), list(names)
    while pending:
        if (name := pending.pop()) in table and name not in found:
            found.add(name)
            if table[name].cost == COMPOSED or not only_composed:
                pending += re.findall(r"\w+", table[name].meaning)
    return [row for name, row in table.items() if name in found]
