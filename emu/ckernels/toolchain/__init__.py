"""What the board's compiler and linker do with a project, beyond what Clang does."""
