"""matmul and conv2d, which both come down to products of blocks in L2."""
