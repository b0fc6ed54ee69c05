/* The C side of test_twins.py. Each kernel is its own mended twin when `bad` is 0, and names itself on the faulty line. */
#include "78NE/utils.h"

#define L2 ((int *)get_l2_addr(DNUM))
#define RANK ((int)DNUM - 1)
#define KERNEL(name) void name(int *x, int *y, int *scratch, volatile int *flags, int bad)
#define BARRIER C6678E_SyncN(2, RANK)

KERNEL(long_dma) {
    dma_trans(x + bad, L2, 256); /* long_dma */
}

KERNEL(store_to_input) {
    L2[0] = 1;
    dma_trans(L2, (bad ? x : y) + RANK, 4); /* store_to_input */
}

KERNEL(read_in_flight) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    EdmaMgr_copy1D1D(handle, x, L2, 64);
    if (!bad) EdmaMgr_wait(handle);
    L2[16] = L2[3] + 1; /* read_in_flight */
    EdmaMgr_wait(handle);
}

KERNEL(written_in_flight) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    L2[0] = 1;
    EdmaMgr_copy1D1D(handle, L2, y + RANK, 4);
    if (!bad) EdmaMgr_wait(handle);
    L2[0] = 2; /* written_in_flight */
    EdmaMgr_wait(handle);
}

KERNEL(write_race) {
    dma_trans(x, L2, 64);
    dma_trans(L2, y + RANK * (16 - bad), 64); /* write_race */
}

KERNEL(no_barrier) {
    dma_trans(x, L2, 64);
    if (!RANK) dma_trans(L2, y, 64); /* no_barrier */
    if (!bad) BARRIER;
    if (RANK) dma_trans(y, L2, 64);
}

KERNEL(early_signal) {
    dma_trans(x, L2, 64);
    if (!RANK) {
        if (bad) flags[0] = 1;
        dma_trans(L2, y, 64); /* early_signal */
        if (!bad) flags[0] = 1;
    } else {
        while (!flags[0]) {}
        dma_trans(y, L2, 64);
    }
}

KERNEL(signal_in_flight) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    dma_trans(x, L2, 64);
    if (RANK) {
        EdmaMgr_copy1D1D(handle, L2, y, 64);
        if (!bad) EdmaMgr_wait(handle);
        flags[0] = 1;
        EdmaMgr_wait(handle);
    } else {
        while (!flags[0]) {}
        dma_trans(y, L2, 64); /* signal_in_flight */
    }
}

KERNEL(skipped_barrier) {
    if (!(bad && RANK)) BARRIER; /* skipped_barrier */
}

KERNEL(no_signal) {
    if (RANK && !bad) flags[0] = 1;
    if (!RANK) while (!flags[0]) {} /* no_signal */
}

KERNEL(endless) {
    int *flag = L2;
    dma_trans(x + 1 - bad, flag, 4);
    while (!*flag) {} /* endless */
}

KERNEL(unset_l2) {
    dma_trans(x, L2, 60 + 4 * !bad);
    dma_trans(L2, y + 16 * RANK, 64); /* unset_l2 */
}

KERNEL(unset_scratch) {
    L2[0] = 1;
    dma_trans(L2, scratch + 2 * RANK, 4);
    dma_trans(scratch + 2 * RANK + bad, L2, 4); /* unset_scratch */
}

KERNEL(never_waited) {
    EdmaMgr_Handle handle = EdmaMgr_alloc(1);
    EdmaMgr_copy1D1D(handle, x, L2, 64); /* never_waited */
    if (!bad) EdmaMgr_wait(handle);
}

/* One kernel for all, since each would take a second to compile. `which` is a position in the table of faults. */
void twins(int *x, int *y, int *scratch, volatile int *flags, int which, int bad) {
#define CASE(name) if (!which--) name(x, y, scratch, flags, bad);
    CASE(long_dma) CASE(store_to_input) CASE(skipped_barrier) CASE(no_signal) CASE(endless) CASE(read_in_flight)
    CASE(written_in_flight) CASE(signal_in_flight) CASE(write_race) CASE(no_barrier) CASE(early_signal)
    CASE(unset_l2) CASE(unset_scratch) CASE(never_waited)
}
