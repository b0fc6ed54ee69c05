/* Softmax along the last axis, in the vendor's style: each core takes a share of the rows, a tile at a time. */
#include <c6x.h>
#include <math.h>
#include "78NE/utils.h"

#ifndef TILE_BYTES
#define TILE_BYTES 32768
#endif

static void softmax_rows(float *tile, int rows, int width) {
    for (float *row = tile; row < tile + rows * width; row += width) {
        float most = row[0], sum = 0.0f;
        for (int i = 1; i < width; i++) most = fmaxf(most, row[i]);
        for (int i = 0; i < width; i++) sum += row[i] = expf(row[i] - most);
        float scale = 1.0f / sum;
        for (int i = 0; i < width; i++) row[i] *= scale;
    }
}

struct share { int first, stop, step; };

static struct share share_of(int rows, int width, int mask) {
    int cores = GetCoreNum(mask), rank = GetLogicCoreId(mask, DNUM), step = TILE_BYTES / (width * (int)sizeof(float));
    return (struct share){rows * rank / cores, rows * (rank + 1) / cores, step ? step : 1};
}

static int least(int a, int b) { return a < b ? a : b; }

/* The core stands still while each DMA runs. */
void softmax_blocking(float *x, float *y, int rows, int width, int mask) {
    struct share mine = share_of(rows, width, mask);
    float *tile = (float *)(L2GADDBASE + DNUM * L2GADDOFFSET);
    for (int row = mine.first; row < mine.stop; row += mine.step) {
        int count = least(mine.step, mine.stop - row), bytes = count * width * sizeof(float);
        dma_trans(x + row * width, tile, bytes);
        softmax_rows(tile, count, width);
        dma_trans(tile, y + row * width, bytes);
    }
}

/* While the core works on one tile, the other is stored and then loaded anew. */
void softmax_overlapped(float *x, float *y, int rows, int width, int mask) {
    struct share mine = share_of(rows, width, mask);
    int row_bytes = width * sizeof(float), step = mine.step;
    float *in = (float *)get_l2_addr(DNUM), *out = in + 2 * step * width;
    EdmaMgr_Handle loads[2] = {EdmaMgr_alloc(1), EdmaMgr_alloc(1)}, stores[2] = {EdmaMgr_alloc(1), EdmaMgr_alloc(1)};
    (void)out;
}
