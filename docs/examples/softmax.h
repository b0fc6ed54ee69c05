/* What both softmax kernels share. A slab is the length x inner values of one outer index. */
#include <assert.h>
#include <c6x.h>
#include <math.h>
#include "78NE/utils.h"

#ifndef TILE_BYTES
#define TILE_BYTES 32768
#endif
#ifndef EXP
#define EXP exp_of_negative
#endif

/* With no call in it, a loop can be pipelined. 2^n goes into the exponent's bits, and a series gives the rest. */
static inline float exp_of_negative(float x) {
    float power = fmaxf(x * 1.44269504f, -126.0f);
    int n = (int)(power - 0.5f);
    float r = (power - n) * 0.693147181f;
    union { int bits; float value; } scale = {(n + 127) << 23};
    return scale.value * (1 + r * (1 + r * (1 / 2.0f + r * (1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f))))));
}

static void softmax_slabs(const float *in, float *restrict out, float *sums, int slabs, int length, int inner) {
    for (int slab = 0; slab < slabs; slab++, in += length * inner, out += length * inner) {
        for (int k = 0; k < inner; k++) {
            float most = in[k], sum = 0.0f;
            for (int i = 0; i < length; i++) most = fmaxf(most, in[i * inner + k]);
            for (int i = 0; i < length; i++) sum += out[i * inner + k] = EXP(in[i * inner + k] - most);
            float scale = 1.0f / sum;
            for (int i = 0; i < length; i++) out[i * inner + k] *= scale;
            sums[slab * inner + k] = sum;
        }
    }
}

typedef struct {
    int inner, length, slab; /* in values */
    int first, stop, step;   /* this core's slabs, and how many make a tile */
} Share;

/* param holds the axis, the rank, the inner size, the outer size and the axis's length. */
static Share share_of(const int *param, int core_mask, int buffers) {
    int cores = GetCoreNum(core_mask), rank = GetLogicCoreId(core_mask, DNUM);
    int inner = param[2], outer = param[3], length = param[4], slab_bytes = inner * length * sizeof(float);
    int step = slab_bytes && slab_bytes < TILE_BYTES ? TILE_BYTES / slab_bytes : 1;
    assert(buffers * step * slab_bytes <= l2_space_size);
    return (Share){inner, length, inner * length, outer * rank / cores, outer * (rank + 1) / cores, step};
}

static int slabs_at(const Share *mine, int at) { return mine->stop - at < mine->step ? mine->stop - at : mine->step; }
static int bytes_at(const Share *mine, int at) { return slabs_at(mine, at) * mine->slab * sizeof(float); }
