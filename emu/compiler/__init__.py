"""All that touches Numba's internals or LLVM. It knows nothing of chips."""
