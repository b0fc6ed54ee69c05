/* The chip support library's cache calls. On a chip without caches they do nothing. */
#include "internal.h"
#include <ti/csl/csl_cacheAux.h>

/* The bits of emu.machine.coherence, and the offsets of the registers of emu.machine.registers. */
enum { WB = 1, INV = 2, L2 = 4 };
enum { L2CFG = 0x0000, L1DCFG = 0x0040, MAR = 0x8000 };

#define ON_RANGE(operation) { host(CACHE_RANGE, operation, PAIR(block, bytes)); }
#define ON_ALL(operation) { host(CACHE_ALL, operation, 0); }

DEFAULT void CACHE_invL1d(void *block, Uint32 bytes, CACHE_Wait wait) ON_RANGE(INV)
DEFAULT void CACHE_wbL1d(void *block, Uint32 bytes, CACHE_Wait wait) ON_RANGE(WB)
DEFAULT void CACHE_wbInvL1d(void *block, Uint32 bytes, CACHE_Wait wait) ON_RANGE(WB | INV)
DEFAULT void CACHE_invL2(void *block, Uint32 bytes, CACHE_Wait wait) ON_RANGE(L2 | INV)
DEFAULT void CACHE_wbL2(void *block, Uint32 bytes, CACHE_Wait wait) ON_RANGE(L2 | WB)
DEFAULT void CACHE_wbInvL2(void *block, Uint32 bytes, CACHE_Wait wait) ON_RANGE(L2 | WB | INV)
DEFAULT void CACHE_invAllL1d(CACHE_Wait wait) ON_ALL(INV)
DEFAULT void CACHE_wbAllL1d(CACHE_Wait wait) ON_ALL(WB)
DEFAULT void CACHE_wbInvAllL1d(CACHE_Wait wait) ON_ALL(WB | INV)
DEFAULT void CACHE_invAllL2(CACHE_Wait wait) ON_ALL(L2 | INV)
DEFAULT void CACHE_wbAllL2(CACHE_Wait wait) ON_ALL(L2 | WB)
DEFAULT void CACHE_wbInvAllL2(CACHE_Wait wait) ON_ALL(L2 | WB | INV)

DEFAULT void CACHE_invL1dWait(void) {}
DEFAULT void CACHE_invL2Wait(void) {}
DEFAULT void CACHE_invAllL1dWait(void) {}
DEFAULT void CACHE_invAllL2Wait(void) {}
DEFAULT void CACHE_wbL1dWait(void) {}
DEFAULT void CACHE_wbL2Wait(void) {}
DEFAULT void CACHE_wbAllL1dWait(void) {}
DEFAULT void CACHE_wbAllL2Wait(void) {}
DEFAULT void CACHE_wbInvL1dWait(void) {}
DEFAULT void CACHE_wbInvL2Wait(void) {}
DEFAULT void CACHE_wbInvAllL1dWait(void) {}
DEFAULT void CACHE_wbInvAllL2Wait(void) {}

DEFAULT void CACHE_setL1DSize(CACHE_L1Size size) { host(CACHE_SET, L1DCFG, size); }
DEFAULT void CACHE_setL2Size(CACHE_L2Size size) { host(CACHE_SET, L2CFG, size); }
DEFAULT CACHE_L1Size CACHE_getL1DSize(void) { return host(CACHE_GET, L1DCFG, 0); }
DEFAULT CACHE_L2Size CACHE_getL2Size(void) { return host(CACHE_GET, L2CFG, 0); }
DEFAULT void CACHE_enableCaching(Uint8 region) { host(CACHE_SET, MAR + 4 * region, 1); }
DEFAULT void CACHE_disableCaching(Uint8 region) { host(CACHE_SET, MAR + 4 * region, 0); }

/* The prefetcher is taken to be on for all regions. */
DEFAULT void CACHE_setMemRegionInfo(Uint8 region, Uint8 is_cacheable, Uint8 is_prefetched) {
    host(CACHE_SET, MAR + 4 * region, is_cacheable != 0);
}

DEFAULT void CACHE_getMemRegionInfo(Uint8 region, Uint8 *is_cacheable, Uint8 *is_prefetched) {
    *is_cacheable = host(CACHE_GET, MAR + 4 * region, 0), *is_prefetched = 1;
}

static CACHE_L1Size program_cache_size = CACHE_L1_32KCACHE;
DEFAULT void CACHE_setL1PSize(CACHE_L1Size size) { program_cache_size = size; }
DEFAULT CACHE_L1Size CACHE_getL1PSize(void) { return program_cache_size; }
DEFAULT void CACHE_invL1p(void *block, Uint32 bytes, CACHE_Wait wait) {}
DEFAULT void CACHE_invAllL1p(CACHE_Wait wait) {}
DEFAULT void CACHE_invL1pWait(void) {}
DEFAULT void CACHE_invAllL1pWait(void) {}
