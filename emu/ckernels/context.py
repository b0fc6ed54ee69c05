"""What a core holds beside its state while it runs C, in a record that Python and compiled code both read."""

from __future__ import annotations

import numpy as np

from emu.compiler.decorators import inlined
from emu.compiler.pointers import view
from emu.machine.port import PORT
from emu.machine.shadow import CHANNELS
from emu.machine.state import Record, State, words

HANDLES = CHANNELS
"""The number of EdmaMgr's handles on each core. The first belongs to the blocking DMA."""
HANDLE = np.dtype(words("open", "ticket", "site"))
CONTEXT = np.dtype(
    [
        ("port", PORT),
        *words("dma", "wait", "host"),  # the addresses of the code behind those calls
        *words("stack", "stack_low", "stack_start", "stack_stop", "stack_shift", "host_stack", "l2_reach"),
        ("handles", HANDLE, HANDLES),
    ]
)
"""The stack's fields are the chip's addresses, to which `stack_shift` is added for the host's. `stack_low` is the
lowest so far. `host_stack` is as far as the host's own stack may grow, and `l2_reach` as far as DMAs have reached."""


@inlined
def context_of(core: State) -> Record:
    return view(core._port, 1, CONTEXT)[0]
