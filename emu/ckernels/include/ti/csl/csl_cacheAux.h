/* No cache is modelled, so these do nothing. */
#ifndef EMU_CACHE_H
#define EMU_CACHE_H
#include <c6x.h>

typedef enum { CACHE_NOWAIT, CACHE_WAIT, CACHE_FENCE_WAIT } CACHE_Wait;

void CACHE_invL1d(void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbL1d(void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbInvL1d(void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_invL2(void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbL2(void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbInvL2(void *block, Uint32 bytes, CACHE_Wait wait);

#endif
