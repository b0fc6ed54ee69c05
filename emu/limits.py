"""What emu refuses to exceed on any chip. docs/limits.md gives the reasons."""

MAX_TENSOR_BYTES = 2**32 - 1
MAX_RANK = 32
MAX_EVENTS = 2**24
MAX_CHARGED_CYCLES = 2**50
MAX_CORES = 64
MAX_JSON_DEPTH = 64
MAX_TEXT_BYTES = 2**28
MAX_CANDIDATES = 10_000
