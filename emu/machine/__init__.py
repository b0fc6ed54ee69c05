"""All that the chip has, once, under kernels of either language: memories, DMA, caches, faults and the scheduler."""
