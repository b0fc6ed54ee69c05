"""Turns what a user lists into candidates."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emu.chips import Chip, load_chip, masks
from emu.errors import EmuError
from emu.explore.study import Candidate, Knobs, Study
from emu.limits import MAX_CANDIDATES
from emu.operators.declare import Operator
from emu.runtime.device import Device
from emu.runtime.options import Options
from emu.runtime.tiling import Tiling
from emu.values import dtypes
from emu.values.units import whole

_USUAL_TILE_BYTES = (4 * 1024, 16 * 1024, 64 * 1024)


def listed(values: Any, name: str, parse: Callable[[Any], Any]) -> list[Any]:
    """Parses one value or several into a list without repeats. None stands for the default."""
    several = (
        isinstance(values, Iterable) and not isinstance(values, str | bytes) and getattr(values, "shape", None) != ()
    )
    members = list(itertools.islice(values, MAX_CANDIDATES + 1)) if several else [values]
    if not members:
        raise EmuError(f"{name} lists nothing. Give a value, or leave it out.")
    if len(members) > MAX_CANDIDATES:
        raise _too_many(f"more than {MAX_CANDIDATES:,}")
    return list(dict.fromkeys(None if member is None else parse(member) for member in members))


def _require_few(count: int) -> None:
    if count > MAX_CANDIDATES:
        raise _too_many(f"{count:,}")


def _too_many(count: str) -> EmuError:
    return EmuError(f"That is {count} candidates, and emu's limit is {MAX_CANDIDATES:,}. List fewer.")


def chips_in(chip: Any) -> list[Chip]:
    found = listed(chip, "chip", lambda one: one.chip if isinstance(one, Device) else load_chip(one))
    return list({(chip.name, chip.digest): chip for chip in map(load_chip, found)}.values())


def dtypes_in(dtype: Any) -> list[str | None]:
    return listed(dtype, "dtype", lambda one: dtypes.name_of(dtypes.parse(one)))


def masks_in(core_mask: Any) -> list[int | None]:
    return listed(
        core_mask, "core_mask", lambda one: masks.parse_mask(one) if isinstance(one, str) else whole(one, "core_mask")
    )


@dataclass(frozen=True)
class Choices:
    """The values that each field of a tiling may take. `[None]` leaves the field open."""

    tile_bytes: list[int | None]
    schedule: list[str | None]
    buffers: list[int | None]
    algorithm: list[str | None]

    @classmethod
    def of(cls, operator: Operator, **fields: Any) -> Choices:
        """A value that no chip could take is a mistake, and is refused at once."""

        def values(name: str) -> list[Any]:
            return listed(
                fields.get(name), name, lambda one: getattr(operator.checked_tiling(Tiling(**{name: one})), name)
            )

        return cls(*map(values, cls.__dataclass_fields__))

    @property
    def first(self) -> Tiling:
        """The tiling that has the first value of each field."""
        return Tiling(*(values[0] for values in vars(self).values()))

    def tilings(self) -> list[Tiling]:
        _require_few(math.prod(map(len, vars(self).values())))
        return list(itertools.starmap(Tiling, itertools.product(*vars(self).values())))


def take_knobs(operator: Operator, parameters: dict[str, Any]) -> dict[str, list[Any]]:
    """Removes the knobs from `parameters`, and gives the values that each lists."""
    knobs = {}
    for name, declared in operator.knobs.items():
        if name in parameters:
            value = parameters.pop(name)
            is_one_value = isinstance(value, tuple) and value in declared
            knobs[name] = [value] if is_one_value else listed(value, name, plain_number)
    return knobs


def plain_number(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def combinations(values: Mapping[str, Sequence[Any]]) -> list[Knobs]:
    _require_few(math.prod(map(len, values.values())))
    return [tuple(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def candidates(
    study: Study, chip: Any, dtype: Any, core_mask: Any, choices: Choices, knobs: Mapping[str, list[Any]]
) -> list[Candidate]:
    """Returns every combination of the lists.

    If nothing is listed, it returns a standard grid: 1, 2, 4 and so on cores, each with every algorithm at three tile
    sizes, and on all cores every declared setting of the knobs.
    """
    chips, names, asked, tilings = chips_in(chip), dtypes_in(dtype), masks_in(core_mask), choices.tilings()
    settings, more = combinations(knobs), []
    if len(chips) == len(names) == len(settings) == 1 and core_mask is None and tilings == [Tiling()]:
        if open_knobs := {name: values for name, values in study.operator.knobs.items() if name not in knobs}:
            every = study.options.mask_on(chips[0])[0]
            more = [
                Candidate(chips[0], names[0], every, Tiling(), each) for each in combinations(open_knobs | dict(knobs))
            ]
        algorithms: list[Any] = list(study.operator.algorithms) or [None]
        tilings += Choices(list(_USUAL_TILE_BYTES), [None], [None], algorithms).tilings()
        if study.options.memory == "shared":
            core_counts = (2**power for power in range((chips[0].cores - 1).bit_length()))
            asked = [*((1 << count) - 1 for count in core_counts), None]
    targets = [(chip, _distinct(chip, asked, study.options)) for chip in chips]
    _require_few(sum(len(found) for _, found in targets) * len(names) * len(tilings) * len(settings))
    grid = [
        Candidate(chip, *rest) for chip, found in targets for rest in itertools.product(names, found, tilings, settings)
    ]
    return grid + more


def _distinct(chip: Chip, asked: list[int | None], options: Options) -> list[int]:
    """Keeps the first of any masks that select the same cores. It stays unclipped, so that its report warns of it."""
    found: dict[int | None, int] = {}
    for mask in asked:
        try:
            clipped = replace(options, core_mask=mask).mask_on(chip)[0]
        except EmuError:  # its rows will say why
            found[mask] = mask or 0
        else:
            found.setdefault(clipped, clipped if mask is None else mask)
    return list(found.values())
