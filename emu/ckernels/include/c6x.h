/* What the vendor's compiler gives every source. */
#ifndef EMU_C6X_H
#define EMU_C6X_H
#include <emu/counters.h>
#include <stdint.h>

typedef uint8_t Uint8;
typedef uint16_t Uint16;
typedef uint32_t Uint32;
typedef uint64_t Uint64;
typedef int8_t Int8;
typedef int16_t Int16;
typedef int32_t Int32;
typedef int64_t Int64;

#ifdef __TI_EABI__
extern volatile unsigned AMR, CSR, ECR, EFR, FADCR, FAUCR, FMCR, GFPGFR, GPLYA, GPLYB, ICR, IER, IERR, IFR;
extern volatile unsigned ILC, IRP, ISR, ISTP, ITSR, NRP, NTSR, REP, RILC, SSR, TSR;
#endif

#endif
