"""Users' own C kernels: compiled by Clang, counted like Python's, and run on the virtual cores."""
