/* The control registers that are not modelled. Each reads back what was written. */
#include "internal.h"

#ifdef __TI_EABI__
DEFAULT volatile unsigned CSR = 0x100; /* little-endian */
DEFAULT volatile unsigned AMR;
DEFAULT volatile unsigned ECR;
DEFAULT volatile unsigned EFR;
DEFAULT volatile unsigned FADCR;
DEFAULT volatile unsigned FAUCR;
DEFAULT volatile unsigned FMCR;
DEFAULT volatile unsigned GFPGFR;
DEFAULT volatile unsigned GPLYA;
DEFAULT volatile unsigned GPLYB;
DEFAULT volatile unsigned ICR;
DEFAULT volatile unsigned IER;
DEFAULT volatile unsigned IERR;
DEFAULT volatile unsigned IFR;
DEFAULT volatile unsigned ILC;
DEFAULT volatile unsigned IRP;
DEFAULT volatile unsigned ISR;
DEFAULT volatile unsigned ISTP;
DEFAULT volatile unsigned ITSR;
DEFAULT volatile unsigned NRP;
DEFAULT volatile unsigned NTSR;
DEFAULT volatile unsigned REP;
DEFAULT volatile unsigned RILC;
DEFAULT volatile unsigned SSR;
DEFAULT volatile unsigned TSR;
#endif
