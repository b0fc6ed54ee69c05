/* No cache is modelled, so these do nothing. */
#ifndef EMU_CACHE_H
#define EMU_CACHE_H
#include <c6x.h>

typedef enum { CACHE_NOWAIT, CACHE_WAIT, CACHE_FENCE_WAIT } CACHE_Wait;

void CACHE_invL1d(const volatile void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbL1d(const volatile void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbInvL1d(const volatile void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_invL2(const volatile void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbL2(const volatile void *block, Uint32 bytes, CACHE_Wait wait);
void CACHE_wbInvL2(const volatile void *block, Uint32 bytes, CACHE_Wait wait);

#endif
