"""Hardware as data: a chip is one TOML file of figures."""

from emu.chips.chip import Chip, Figure, shipped_chips
from emu.chips.loader import load_chip

__all__ = ["Chip", "Figure", "load_chip", "shipped_chips"]
