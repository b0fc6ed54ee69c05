/* The lock on the chip's configuration registers. */
#ifndef EMU_CSL_BOOTCFG_H
#define EMU_CSL_BOOTCFG_H
#include <ti/csl/csl.h>

void CSL_BootCfgUnlockKicker(void);
void CSL_BootCfgLockKicker(void);

#endif
