"""Counts a kernel's plain code from its LLVM IR, whichever language it came from. docs/timing.md gives the rules."""
