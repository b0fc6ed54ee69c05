/* The hardware semaphores. An acquire gives 1 if the core now owns it, and else 0. */
#ifndef EMU_CSL_SEM_H
#define EMU_CSL_SEM_H
#include <ti/csl/csl.h>

Uint8 CSL_semAcquireDirect(Uint8);
void CSL_semReleaseSemaphore(Uint8);
Bool CSL_semIsFree(Uint8);

#endif
