/* Softmax with double buffers: while the core works on one tile, the next is loaded and the last is stored. */
#include <edmamgr.h>
#include "softmax.h"

void fp_softmax_s(float *x, float *y, float *sums, int *param, int core_mask) {
    Share mine = share_of(param, core_mask, 4);
    int tile = mine.step * mine.slab;
    float *l2 = (float *)get_l2_addr(DNUM), *in[2] = {l2, l2 + tile}, *out[2] = {l2 + 2 * tile, l2 + 3 * tile};
    EdmaMgr_Handle load[2] = {EdmaMgr_alloc(1), EdmaMgr_alloc(1)}, store[2] = {EdmaMgr_alloc(1), EdmaMgr_alloc(1)};

    if (mine.first < mine.stop)
        EdmaMgr_copy1D1D(load[0], x + mine.first * mine.slab, in[0], bytes_at(&mine, mine.first));
    for (int at = mine.first, now = 0; at < mine.stop; at += mine.step, now ^= 1) {
        int next = at + mine.step;
        if (next < mine.stop) EdmaMgr_copy1D1D(load[!now], x + next * mine.slab, in[!now], bytes_at(&mine, next));
        EdmaMgr_wait(load[now]);
        EdmaMgr_wait(store[now]);
        softmax_slabs(in[now], out[now], sums + at * mine.inner, slabs_at(&mine, at), mine.length, mine.inner);
        EdmaMgr_copy1D1D(store[now], out[now], y + at * mine.slab, bytes_at(&mine, at));
    }
    for (int i = 0; i < 2; i++) {
        EdmaMgr_wait(store[i]);
        EdmaMgr_free(store[i]);
        EdmaMgr_free(load[i]);
    }
}
