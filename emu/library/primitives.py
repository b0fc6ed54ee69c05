"""What the host code of an `@emu.primitive`, and a kernel that is made of other functions, may use."""

from emu.compiler.pointers import flat
from emu.compiler.vector import GROUP, count_ones, lowest_one, nonzero_bits
from emu.core.counting import count_chain
from emu.core.elements import bytes_of, copied, like, require_room, require_size, unsigned, wide
from emu.operators.families.accumulating import add_line, carry_sums, levels_for
from emu.operators.families.common import get_each, row_of_each, scalar_kernel

__all__ = [
    "GROUP",
    "add_line",
    "bytes_of",
    "carry_sums",
    "copied",
    "count_chain",
    "count_ones",
    "flat",
    "get_each",
    "levels_for",
    "like",
    "lowest_one",
    "nonzero_bits",
    "require_room",
    "require_size",
    "row_of_each",
    "scalar_kernel",
    "unsigned",
    "wide",
]
