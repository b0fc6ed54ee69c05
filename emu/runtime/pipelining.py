"""`job.blocks`: settles a tiling for a specification, and becomes a kernel's argument."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.blocks.defaults import default_tile_bytes, distances
from emu.blocks.pipeline import ADVANCE
from emu.blocks.plan import Cut, Plan, plan_for
from emu.blocks.space import ABSENT, Given, space_of
from emu.blocks.table import HEADER, OPERAND, table_of
from emu.chips import Chip
from emu.compiler.pointers import host_address
from emu.errors import EmuError
from emu.log import sites
from emu.runtime.tiling import Tiling
from emu.timing.distances import collides
from emu.values import dtypes
from emu.values.units import whole

_WORTH_TRYING = 5


def cut_of(
    spec: str,
    operands: Sequence[Any],
    sizes: Mapping[str, int | None],
    extents: Mapping[str, int],
    inner: str | Sequence[str] | None,
    padded: bool,
) -> Cut:
    if not isinstance(spec, str):
        raise EmuError(f"job.blocks takes a specification first, as in 'm k, k n -> m n', not a {type(spec).__name__}.")
    for name, by_axis in (("sizes", sizes), ("extents", extents)):
        if not isinstance(by_axis, Mapping):
            raise EmuError(f"{name} is {by_axis!r}. Give a length for each axis by its name, as in {{'k': 64}}.")
    lengths = tuple((name, whole(extent, f"The extent of {name}")) for name, extent in extents.items())
    if negative := [name for name, extent in lengths if extent < 0]:
        raise EmuError(f"The extent of {negative[0]} is {extents[negative[0]]}. Use 0 or more.")
    inner_names = " ".join(map(str, inner)) if isinstance(inner, list | tuple) else str(inner or "")
    space = space_of(spec, tuple(map(_given, operands)), lengths, inner_names)
    fixed = tuple((name, whole(size, f"The size of {name}")) for name, size in sizes.items() if size is not None)
    for name, size in fixed:
        if name not in space.names or size < 1:
            raise EmuError(
                f"A block cannot be {size} long on the axis {name} of {spec!r}. Name an axis, and 1 or more."
            )
    return Cut(space, fixed, padded)


def _given(operand: Any) -> Given:
    if not isinstance(operand, np.ndarray):
        return Given(None, 0 if operand is None else dtypes.parse(operand).itemsize)
    if not (operand.flags.c_contiguous and operand.dtype.isnative):
        raise EmuError("job.blocks takes contiguous arrays. Pass the whole tensor, and index it in the specification.")
    return Given(operand.shape, operand.itemsize)


@lru_cache(maxsize=1024)
def default_tiling(cut: Cut, chip: Chip, cores: int, l2_bytes: int, algorithm: str | None) -> Tiling:
    """The most promising that keeps the cores out of each other's banks, if one of the first few does."""
    choices = [
        (size, cyclic)
        for size in default_tile_bytes(cut, chip, cores, l2_bytes)[:_WORTH_TRYING]
        for cyclic in (False, True)
    ]

    def clashes(choice: tuple[int, bool]) -> int:
        plan = plan_for(cut, choice[0])
        active = min(cores, plan.steps(cut.space.outer))
        return sum(collides(chip, distance, active) for distance in distances(plan, cores, choice[1]) if distance)

    size, cyclic = min(choices, key=clashes)
    return Tiling(
        size, "cyclic" if cyclic else "block", 2 if plan_for(cut, size).l2_bytes(2) <= l2_bytes else 1, algorithm
    )


class Blocks:
    """Pass it to a phase, whose kernel iterates over `core.blocks` of it."""

    def __init__(self, plan: Plan, tiling: Tiling, operands: Sequence[Any], pad: Any) -> None:
        self._plan, self._operands, self._pad = plan, operands, pad
        self._site = sites.caller(os.path.dirname(__file__))  # the call of job.blocks, be it in a family of emu's own
        self._buffers, self._cyclic = tiling.buffers or 1, tiling.schedule == "cyclic"
        self.sizes = dict(zip(plan.cut.space.names, plan.sizes, strict=True))
        """Of a whole block, by axis."""
        held = [each.dtype if isinstance(each, np.ndarray) else each and dtypes.parse(each) for each in operands]
        likeliest = next(each for each in held if each is not None)
        self.views = tuple(
            (likeliest if each.role == ABSENT else dtype, each.rank)
            for dtype, each in zip(held, plan.cut.space.operands, strict=True)
        )

    def words(self, describe: Callable[[NDArray[Any]], list[int]], cores: int) -> tuple[list[int], Any]:
        """The fields of the kernel's `Grid`, and the tables that must outlive the phase."""
        template, records = table_of(self._plan, self._buffers, self._cyclic)
        tables = np.empty((cores, template.size + 16), np.int64)  # cores share no cache line
        tables[0, : template.size] = template
        tables[0, HEADER.fields["site"][1] // 8] = self._site  # type: ignore[index]
        for record, operand in zip(tables[0, records].view(OPERAND), self._operands, strict=True):
            if isinstance(operand, np.ndarray):
                record["tensor"] = describe(operand)
                if self._pad is not None:
                    record["pad"].view(operand.dtype)[0] = self._pad
        tables[1:] = tables[0]
        return [ADVANCE.address, host_address(tables) + HEADER.itemsize, tables.strides[0], len(self.sizes)], tables
