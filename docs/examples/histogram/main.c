/* Four cores each count the levels of their part of a signal, and add their counts to one shared histogram. */
#include <c6x.h>
#include <stdio.h>
#include <ti/csl/csl_cacheAux.h>
#include <ti/csl/csl_semAux.h>

#define CORES 4
#define SAMPLES 16384
#define BINS 8
#define LOCK 3

#pragma DATA_SECTION(total, ".shared")
#pragma DATA_ALIGN(total, 128)
volatile struct { int counts[BINS], cores_done; } total;

unsigned char samples[SAMPLES]; /* .far, so each core has its own */

static void add_to_total(const int *counts) {
    int bin;
    while (!CSL_semAcquireDirect(LOCK)) {}
    CACHE_invL1d((void *)&total, sizeof total, CACHE_WAIT);
    for (bin = 0; bin < BINS; bin++) total.counts[bin] += counts[bin];
    total.cores_done++;
    CACHE_wbL1d((void *)&total, sizeof total, CACHE_WAIT);
    CSL_semReleaseSemaphore(LOCK);
}

void main(void) {
    int counts[BINS] = {0}, i;
    unsigned start, cycles;

    for (i = 0; i < SAMPLES; i++) samples[i] = (DNUM * SAMPLES + i) % 200;

    TSCL = 0;
    start = TSCL;
    for (i = 0; i < SAMPLES; i++) counts[samples[i] / 32]++;
    cycles = TSCL - start;
    add_to_total(counts);
    if (DNUM != 0) return;

    do CACHE_invL1d((void *)&total, sizeof total, CACHE_WAIT);
    while (total.cores_done < CORES);
    for (i = 0; i < BINS; i++) printf("%d ", total.counts[i]);
    printf("\n%.1f cycles a sample\n", (double)cycles / SAMPLES);
}
