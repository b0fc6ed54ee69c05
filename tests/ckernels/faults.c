/* Each kernel is its own clean twin when `bad` is 0. A comment names the kernel on the line that is at fault. */
#include <assert.h>
#include "78NE/utils.h"

#define L2 ((int *)get_l2_addr(DNUM))
#define RANK GetLogicCoreId(mask, DNUM)
#define KERNEL(name) void name(int *x, int *y, int bad, int mask)

static void barrier(int mask) { C6678E_SyncN(GetCoreNum(mask), RANK); } /* skipped_barrier */

KERNEL(wild_load) {
    int *from = bad ? (int *)0x02700000 : x;
    y[RANK] = *from; /* wild_load */
}

KERNEL(null_store) {
    int *to = bad ? NULL : y;
    to[RANK] = 1; /* null_store */
}

KERNEL(off_l2) {
    int *l2 = L2, count = l2_space_size / 4 + bad;
    for (int i = 0; i < count; i++) l2[i] = i; /* off_l2 */
}

KERNEL(wild_dma) {
    dma_trans(x, bad ? (void *)0x70000000 : L2, 64); /* wild_dma */
}

KERNEL(long_dma) {
    dma_trans(x, L2, 256 + 4 * bad); /* long_dma */
}

KERNEL(negative_dma) {
    dma_trans(x, L2, bad ? -4 : 4); /* negative_dma */
}

KERNEL(long_memset) {
    memset(L2, 1, l2_space_size + bad); /* long_memset */
}

KERNEL(off_local) {
    int local[8];
    for (int i = 0; i < 8; i++) local[i] = x[i];
    y[RANK] = local[x[7] + bad]; /* off_local */
}

int table[8];
KERNEL(off_global) {
    table[x[7] + bad] = 1; /* off_global */
}

KERNEL(divide) {
    y[RANK] = x[9] / x[!bad]; /* divide */
}

KERNEL(modulo) {
    y[RANK] = (unsigned)x[9] % (1 - bad); /* modulo */
}

KERNEL(pitch) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    EdmaMgr_copy1D2D(handle, x, L2, 8, 2, 32767 + bad); /* pitch */
    EdmaMgr_wait(handle);
}

KERNEL(freed_handle) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    if (bad) EdmaMgr_free(handle);
    EdmaMgr_wait(handle); /* freed_handle */
}

KERNEL(skipped_barrier) {
    for (int round = 0; round < 3 - (bad && RANK == 1); round++) barrier(mask);
}

KERNEL(spin) {
    volatile int *flag = y;
    if (RANK == 1 && !bad) *flag = 1;
    while (!*flag) CACHE_invL1d(y, 4, CACHE_WAIT); /* spin */
}

KERNEL(assertion) {
    assert(x[bad] == 0); /* assertion */
}

static int deep(int *x, int n) { int v[64]; v[n & 63] = n; return n ? deep(v, n - 1) ^ v[x[0] & 63] : 0; } /* recursion */
KERNEL(recursion) { y[RANK] = deep(x, bad ? 1000000 : 10); }

static int twice(int value) { return 2 * value; }
int (*action)(int) = twice;
KERNEL(wild_call) {
    if (bad) action = (int (*)(int))x;
    y[RANK] = action(3); /* wild_call */
}

KERNEL(double_free) {
    void *block = malloc(16);
    if (bad) free(block);
    free(block); /* double_free */
}

KERNEL(read_too_soon) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    EdmaMgr_copy1D1D(handle, x, L2, 256);
    if (!bad) EdmaMgr_wait(handle);
    y[RANK] = L2[63]; /* read_too_soon */
}

KERNEL(wrong_handle) {
    EdmaMgr_Handle first = EdmaMgr_alloc(1), second = EdmaMgr_alloc(1);
    EdmaMgr_copy1D1D(first, x, L2, 128);
    EdmaMgr_copy1D1D(second, x, L2 + 32, 128);
    EdmaMgr_wait(second);
    if (!bad) EdmaMgr_wait(first);
    dma_trans(L2, y + RANK, 4); /* wrong_handle */
}

KERNEL(written_too_soon) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    L2[0] = 1;
    EdmaMgr_copy1D1D(handle, L2, y + RANK, 4);
    if (!bad) EdmaMgr_wait(handle);
    L2[0] = 2; /* written_too_soon */
}

KERNEL(two_readers) {
    EdmaMgr_Handle first = EdmaMgr_alloc(1), second = EdmaMgr_alloc(1);
    L2[0] = 1;
    EdmaMgr_copy1D1D(first, L2, y + RANK, 4);
    EdmaMgr_copy1D1D(second, L2, y + 8 + RANK, 4);
    EdmaMgr_wait(second);
    if (!bad) EdmaMgr_wait(first);
    L2[0] = 2; /* two_readers */
}

KERNEL(plain_race) {
    y[bad ? 0 : RANK] += 1; /* plain_race */
}

KERNEL(dma_race) {
    dma_trans(x, y + RANK * 8, 32 + 4 * bad); /* dma_race */
}

KERNEL(l2_race) {
    L2[0] = RANK; /* l2_race */
    if (!bad) barrier(mask);
    if (RANK) y[0] = *(int *)get_l2_addr(1);
}

KERNEL(smc_race) {
    int *shared = (int *)0x0C000000;
    if (!RANK) y[0] = *shared; /* smc_race */
    if (!bad) barrier(mask);
    if (RANK) *shared = 1;
}

KERNEL(far_off_argument) {
    y[RANK] = x[bad ? -5000 : 0]; /* far_off_argument */
}

KERNEL(just_off_argument) {
    int sum = 0;
    for (int i = 0; i < 64 + bad; i++) sum += x[i]; /* just_off_argument */
    y[RANK] = sum;
}

KERNEL(unwritten) {
    dma_trans(x, L2, 64);
    y[RANK] = L2[15 + bad]; /* unwritten */
}

KERNEL(never_waited) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    EdmaMgr_copy1D1D(handle, x, L2, 64); /* never_waited */
    if (!bad) EdmaMgr_wait(handle);
}
