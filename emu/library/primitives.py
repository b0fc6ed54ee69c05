"""What the host code of an `@emu.primitive` may use, beside `emu.math`."""

from emu.compiler.pointers import flat
from emu.compiler.vector import GROUP, count_ones, lowest_one, nonzero_bits
from emu.core.elements import bytes_of, copied, like, require_room, require_size, unsigned, wide

__all__ = [
    "GROUP",
    "bytes_of",
    "copied",
    "count_ones",
    "flat",
    "like",
    "lowest_one",
    "nonzero_bits",
    "require_room",
    "require_size",
    "unsigned",
    "wide",
]
