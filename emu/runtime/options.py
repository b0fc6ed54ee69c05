"""How to run: the options that every launch, job and operator takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from emu.chips import Chip, masks
from emu.runtime.tiling import Tiling


@dataclass(frozen=True)
class Options:
    """Those of a whole job."""

    core_mask: int | None = None
    """Bit n selects core n. By default all cores, or in the private form the first."""
    memory: str = "shared"
    """`shared` has the operands in DDR or the SMC, and `private` in the one core's L2."""
    check: bool = False
    """Whether to run under the checker."""
    background_gbps: float = 0.0
    """The load that cores outside the mask put on DDR."""

    def __post_init__(self) -> None:
        masks.require_memory_form(self.memory)

    def mask_on(self, chip: Chip) -> tuple[int, list[str]]:
        """The mask that runs there, and the warnings about it."""
        return masks.resolve(chip, self.core_mask, self.memory)


class Request(NamedTuple):
    """Those of one operator's call."""

    tiling: Tiling = Tiling()
    core_mask: int | None = None
    """Some of the job's cores, if not all."""
    output_addresses: tuple[int, ...] = ()
    """For the outputs that are still to be made, in order."""
    output_region: str | None = None
