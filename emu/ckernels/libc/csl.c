/* The chip support library's calls, on the registers at their addresses in TI's C6678. */
#include "internal.h"
#include <ti/csl/csl_bootcfgAux.h>
#include <ti/csl/csl_chipAux.h>
#include <ti/csl/csl_xmcAux.h>

#define SEM_DIRECT ((volatile Uint32 *)0x02640100)
#define SEM_QUERY ((volatile Uint32 *)0x02640300)
#define KICK ((volatile Uint32 *)0x02620038)
#define XMPAX ((volatile Uint32 (*)[2])0x08000000)

DEFAULT Uint8 CSL_semAcquireDirect(Uint8 number) { return SEM_DIRECT[number] & 1; }
DEFAULT void CSL_semReleaseSemaphore(Uint8 number) { SEM_DIRECT[number] = 1; }
DEFAULT Bool CSL_semIsFree(Uint8 number) { return SEM_QUERY[number] & 1; }

DEFAULT Uint32 CSL_chipReadReg(CSL_ChipReg name) {
    return name == CSL_CHIP_DNUM ? DNUM : name == CSL_CHIP_TSCL ? TSCL : TSCH;
}

/* All three registers ignore a write. */
DEFAULT Uint32 CSL_chipWriteReg(CSL_ChipReg name, Uint32 value) { return CSL_chipReadReg(name); }
DEFAULT Uint32 CSL_chipWriteTSCL(Uint32 value) { return TSCL; }
DEFAULT Uint32 CSL_chipReadDNUM(void) { return DNUM; }
DEFAULT Uint32 CSL_chipReadTSCL(void) { return TSCL; }
DEFAULT Uint32 CSL_chipReadTSCH(void) { return TSCH; }

DEFAULT void CSL_tscEnable(void) {}
DEFAULT CSL_Uint64 CSL_tscRead(void) { return host(CLOCK, 0, 0); }

DEFAULT void CSL_XMC_invalidatePrefetchBuffer(void) {}
DEFAULT void CSL_XMC_setXMPAXH(Uint32 index, CSL_XMC_XMPAXH *h) { XMPAX[index][1] = h->bAddr << 12 | h->segSize; }

DEFAULT void CSL_XMC_setXMPAXL(Uint32 index, CSL_XMC_XMPAXL *l) {
    XMPAX[index][0] = l->rAddr << 8 | l->sr << 5 | l->sw << 4 | l->sx << 3 | l->ur << 2 | l->uw << 1 | l->ux;
}

DEFAULT void CSL_XMC_getXMPAXH(Uint32 index, CSL_XMC_XMPAXH *h) {
    Uint32 word = XMPAX[index][1];
    *h = (CSL_XMC_XMPAXH){word >> 12, word & 31};
}

DEFAULT void CSL_XMC_getXMPAXL(Uint32 index, CSL_XMC_XMPAXL *l) {
    Uint32 word = XMPAX[index][0];
    *l = (CSL_XMC_XMPAXL){word >> 8, word >> 5 & 1, word >> 4 & 1, word >> 3 & 1, word >> 2 & 1, word >> 1 & 1, word & 1};
}

DEFAULT void CSL_BootCfgUnlockKicker(void) { KICK[0] = 0x83E70B13, KICK[1] = 0x95A4F1E0; }
DEFAULT void CSL_BootCfgLockKicker(void) { KICK[0] = KICK[1] = 1; }
