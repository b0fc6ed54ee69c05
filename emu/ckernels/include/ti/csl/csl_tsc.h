/* The core's cycle counter, which runs from the start. */
#ifndef EMU_CSL_TSC_H
#define EMU_CSL_TSC_H
#include <ti/csl/csl.h>

void CSL_tscEnable(void);
CSL_Uint64 CSL_tscRead(void);

#endif
