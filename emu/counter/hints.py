"""What a C source promises its compiler: `restrict`, alignments and trip counts.

emu.ckernels.pragmas leaves each promise in the IR as a call, which the optimiser keeps and learns nothing from.
"""

from __future__ import annotations

PREFIX = "emu.hint."
RESTRICT = f"{PREFIX}restrict"
"""Takes the value that a `restrict` pointer is given."""
ALIGNED = f"{PREFIX}aligned"
"""Takes a pointer, and a number of bytes that divides it."""
MULTIPLE = f"{PREFIX}multiple"
"""Takes an integer, and a number that divides it."""
TRIP = f"{PREFIX}trip"
"""Starts each trip of a loop that has a pragma. Takes the pragma's number, a factor of the trips, and UNROLL's."""
