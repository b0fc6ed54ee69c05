/* What the vendor's compiler gives every source. */
#ifndef EMU_C6X_H
#define EMU_C6X_H
#include <stdint.h>

typedef uint8_t Uint8;
typedef uint16_t Uint16;
typedef uint32_t Uint32;
typedef uint64_t Uint64;
typedef int8_t Int8;
typedef int16_t Int16;
typedef int32_t Int32;
typedef int64_t Int64;

unsigned emu_core_id(void) __asm__("emu.core_id") __attribute__((const));
unsigned *emu_clock(int high);
#define DNUM (emu_core_id())
#define TSCL (*emu_clock(0))
#define TSCH (*emu_clock(1))

#endif
