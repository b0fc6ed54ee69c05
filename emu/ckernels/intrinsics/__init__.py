"""TI's intrinsics for the C66x. table.txt gives the meaning and the cost of each."""
