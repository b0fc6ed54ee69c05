"""Puts checks into a kernel's code. What they call, the shadow memory and the faults, is in emu.machine."""
