/* Softmax with blocking DMA: the core stands still while each tile comes and goes. */
#include "softmax.h"

void fp_softmax_s(float *x, float *y, float *sums, int *param, int core_mask) {
    Share mine = share_of(param, core_mask, 2);
    float *in = (float *)(L2GADDBASE + DNUM * L2GADDOFFSET), *out = in + mine.step * mine.slab;
    for (int at = mine.first; at < mine.stop; at += mine.step) {
        dma_trans(x + at * mine.slab, in, bytes_at(&mine, at));
        softmax_slabs(in, out, sums + at * mine.inner, slabs_at(&mine, at), mine.length, mine.inner);
        dma_trans(out, y + at * mine.slab, bytes_at(&mine, at));
    }
}
