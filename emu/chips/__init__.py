"""Hardware as data: a chip is one TOML file of figures."""

from emu.chips.chip import Chip, Figure
from emu.chips.loader import load_chip, shipped_chips

__all__ = ["Chip", "Figure", "load_chip", "shipped_chips"]
