/* The prefetcher holds no data of its own here. The MPAX registers are not modelled, so no address is remapped. */
#ifndef EMU_CSL_XMC_H
#define EMU_CSL_XMC_H
#include <ti/csl/csl.h>

typedef struct { Uint32 bAddr; Uint8 segSize; } CSL_XMC_XMPAXH;
typedef struct { Uint32 rAddr, sr, sw, sx, ur, uw, ux; } CSL_XMC_XMPAXL;

void CSL_XMC_invalidatePrefetchBuffer(void);
void CSL_XMC_setXMPAXH(Uint32, CSL_XMC_XMPAXH *);
void CSL_XMC_setXMPAXL(Uint32, CSL_XMC_XMPAXL *);
void CSL_XMC_getXMPAXH(Uint32, CSL_XMC_XMPAXH *);
void CSL_XMC_getXMPAXL(Uint32, CSL_XMC_XMPAXL *);

#endif
