/* What every module of the chip support library shares. */
#ifndef EMU_CSL_H
#define EMU_CSL_H
#include <ti/csl/tistdtypes.h>

typedef Int16 CSL_Status;
typedef Int16 CSL_InstNum;
typedef Uint64 CSL_Uint64;
typedef volatile Uint8 CSL_Reg8;
typedef volatile Uint16 CSL_Reg16;
typedef volatile Uint32 CSL_Reg32;

#define CSL_SOK 1
#define CSL_ESYS_FAIL (-1)
#define CSL_IDEF_INLINE static inline

#endif
