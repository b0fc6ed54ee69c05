/* The vendor's calls for cores, barriers and DMA. */
#include "internal.h"
#include <78NE/utils.h>

/* Handle 0 is the blocking DMA's. */
void dma(int64_t handle, void *source, void *target, int64_t bytes, int64_t lines, int64_t source_pitch,
         int64_t target_pitch) CALL("emu.dma");
void wait(int64_t handle) CALL("emu.wait");

DEFAULT int get_core_id(void) { return DNUM; }
DEFAULT int GetCoreNum(int mask) { return __builtin_popcount(mask & EMU_ALL_CORES); }
DEFAULT uint32_t get_l2_addr(int core) { return L2GADDBASE + core * L2GADDOFFSET; }
DEFAULT void C6678E_SyncN(int cores, int rank) { host(BARRIER, cores, rank); }

DEFAULT int GetLogicCoreId(int mask, int core) {
    if ((unsigned)core > 31 || !(mask >> core & 1)) return -1;
    return __builtin_popcount(mask & ((1u << core) - 1));
}

DEFAULT unsigned *emu_clock(int high) {
    static unsigned half;
    half = host(CLOCK, 0, 0) >> 32 * high;
    return &half;
}

DEFAULT void dma_trans(void *source, void *target, int bytes) {
    dma(0, source, target, bytes, 1, 0, 0);
}

static int64_t checked(EdmaMgr_Handle handle) { return handle ? (int64_t)(uintptr_t)handle : -1; }

DEFAULT EdmaMgr_Handle EdmaMgr_alloc(int32_t most_linked) { return (EdmaMgr_Handle)(uintptr_t)host(OPEN_HANDLE, 0, 0); }
DEFAULT int32_t EdmaMgr_free(EdmaMgr_Handle handle) { return host(CLOSE_HANDLE, (uintptr_t)handle, 0); }
DEFAULT void EdmaMgr_wait(EdmaMgr_Handle handle) { wait(checked(handle)); }

DEFAULT int32_t EdmaMgr_copy1D1D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes) {
    return dma(checked(handle), source, target, bytes, 1, 0, 0), 0;
}

DEFAULT int32_t EdmaMgr_copy1D2D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                                 int32_t pitch) {
    return dma(checked(handle), source, target, bytes, lines, PACKED, pitch), 0;
}

DEFAULT int32_t EdmaMgr_copy2D1D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                                 int32_t pitch) {
    return dma(checked(handle), source, target, bytes, lines, pitch, PACKED), 0;
}

DEFAULT int32_t EdmaMgr_copy2D2D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                                 int32_t pitch) {
    return dma(checked(handle), source, target, bytes, lines, pitch, pitch), 0;
}

DEFAULT int32_t EdmaMgr_copy2D2DSep(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes,
                                    int32_t lines, int32_t source_pitch, int32_t target_pitch) {
    return dma(checked(handle), source, target, bytes, lines, source_pitch, target_pitch), 0;
}
