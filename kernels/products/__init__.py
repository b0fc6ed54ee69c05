"""The operators that come down to products of blocks in L2."""
