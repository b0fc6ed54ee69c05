/* The chip support library's control of a core's caches. Each operation has ended when its call returns. */
#ifndef EMU_CACHE_H
#define EMU_CACHE_H
#include <c6x.h>

#define CACHE_L1D_LINESIZE 64
#define CACHE_L1P_LINESIZE 32
#define CACHE_L2_LINESIZE 128
#define CACHE_ROUND_TO_LINESIZE(cache, count, size) \
    (((count) * (size) + CACHE_##cache##_LINESIZE - 1) / CACHE_##cache##_LINESIZE * CACHE_##cache##_LINESIZE / (size))

typedef enum { CACHE_NOWAIT, CACHE_WAIT, CACHE_FENCE_WAIT } CACHE_Wait;
typedef enum {
    CACHE_L1_0KCACHE, CACHE_L1_4KCACHE, CACHE_L1_8KCACHE, CACHE_L1_16KCACHE, CACHE_L1_32KCACHE,
    CACHE_L1_MAXIM1, CACHE_L1_MAXIM2, CACHE_L1_MAXIM3
} CACHE_L1Size;
typedef enum {
    CACHE_0KCACHE, CACHE_32KCACHE, CACHE_64KCACHE, CACHE_128KCACHE, CACHE_256KCACHE, CACHE_512KCACHE, CACHE_1024KCACHE
} CACHE_L2Size;

#define EMU_CACHE_CALLS(operation) \
    void CACHE_##operation##L1d(void *block, Uint32 bytes, CACHE_Wait wait); \
    void CACHE_##operation##L2(void *block, Uint32 bytes, CACHE_Wait wait); \
    void CACHE_##operation##AllL1d(CACHE_Wait wait); \
    void CACHE_##operation##AllL2(CACHE_Wait wait); \
    void CACHE_##operation##L1dWait(void), CACHE_##operation##AllL1dWait(void); \
    void CACHE_##operation##L2Wait(void), CACHE_##operation##AllL2Wait(void);
EMU_CACHE_CALLS(inv) EMU_CACHE_CALLS(wb) EMU_CACHE_CALLS(wbInv)

void CACHE_setL1DSize(CACHE_L1Size size);
void CACHE_setL2Size(CACHE_L2Size size);
CACHE_L1Size CACHE_getL1DSize(void);
CACHE_L2Size CACHE_getL2Size(void);
void CACHE_enableCaching(Uint8 region);
void CACHE_disableCaching(Uint8 region);
void CACHE_setMemRegionInfo(Uint8 region, Uint8 is_cacheable, Uint8 is_prefetched);
void CACHE_getMemRegionInfo(Uint8 region, Uint8 *is_cacheable, Uint8 *is_prefetched);

/* The fetch of instructions is not modelled. */
void CACHE_setL1PSize(CACHE_L1Size size);
CACHE_L1Size CACHE_getL1PSize(void);
void CACHE_invL1p(void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_invAllL1p(CACHE_Wait wait);
void CACHE_invL1pWait(void);
void CACHE_invAllL1pWait(void);

#endif
