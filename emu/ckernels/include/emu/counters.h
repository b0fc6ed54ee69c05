/* The control registers that are modelled: the core's number, and the two halves of its count of cycles. */
#ifndef EMU_COUNTERS_H
#define EMU_COUNTERS_H

unsigned emu_core_id(void) __asm__("emu.core_id") __attribute__((const));
unsigned *emu_clock(int high);
#define DNUM (emu_core_id())
#define TSCL (*emu_clock(0))
#define TSCH (*emu_clock(1))

#endif
