/* The core's number and its cycle counter. */
#ifndef EMU_CSL_CHIP_H
#define EMU_CSL_CHIP_H
#include <ti/csl/csl.h>

typedef enum { CSL_CHIP_TSCL = 10, CSL_CHIP_TSCH = 11, CSL_CHIP_DNUM = 17 } CSL_ChipReg;

Uint32 CSL_chipReadReg(CSL_ChipReg);
Uint32 CSL_chipWriteReg(CSL_ChipReg, Uint32);
Uint32 CSL_chipReadDNUM(void);
Uint32 CSL_chipReadTSCL(void);
Uint32 CSL_chipReadTSCH(void);
Uint32 CSL_chipWriteTSCL(Uint32);

#endif
