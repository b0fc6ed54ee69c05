/* The vendor's DMA driver, on EdmaMgr: a channel holds a handle from its start until it has been waited for. */
#include "internal.h"
#include <78NE/DMA.h>

enum { UNITS = 5, CHANNELS = 64 };

static struct {
    unsigned source, target;
    unsigned short bytes, frames;
    EdmaMgr_Handle handle;
} channels[UNITS][CHANNELS];

DEFAULT void DMA_ParaConfig(unsigned unit, unsigned channel, unsigned queue, unsigned source, unsigned bytes,
                            unsigned frames, unsigned target, unsigned interrupts) {
    if (unit >= UNITS || channel >= CHANNELS || bytes > 0xFFFF || frames > 0xFFFF) __builtin_trap();
    __auto_type set = &channels[unit][channel];
    set->source = source, set->target = target, set->bytes = bytes, set->frames = frames;
}

DEFAULT void DMA_Start(unsigned unit, unsigned channel) {
    __auto_type set = &channels[unit][channel];
    if (!set->handle) set->handle = EdmaMgr_alloc(1);
    EdmaMgr_copy1D1D(set->handle, (void *)(uintptr_t)set->source, (void *)(uintptr_t)set->target,
                     set->bytes * set->frames);
}

DEFAULT int DMA_TransState(unsigned unit, unsigned channel) {
    __auto_type set = &channels[unit][channel];
    EdmaMgr_wait(set->handle);
    EdmaMgr_free(set->handle);
    set->handle = NULL;
    return 1;
}

/* Every module's clock is on. */
DEFAULT void PSC_Open_Clk(const char *module, int on) {}
