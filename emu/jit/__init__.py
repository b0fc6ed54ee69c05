"""Everything that extends Numba: the disk cache, structs by pointer and intrinsics. It knows nothing of chips."""
