/* What the files of the C library share. A program's own definition replaces any that is DEFAULT. */
#include <stddef.h>
#include <stdint.h>

#define DEFAULT __attribute__((weak))

/* Calls from two lines that were merged into one would have neither's number. */
#define CALL(name) __asm__(name) __attribute__((nomerge))

/* Asks Python for a service of emu.ckernels.calls, whose names are macros here. */
int64_t host(int64_t service, int64_t a, int64_t b) CALL("emu.host");

/* The same for one of emu.ckernels.libc.host, which has four operands of 32 bits. */
#define PAIR(low, high) ((uint32_t)(uintptr_t)(low) | (uint64_t)(uint32_t)(uintptr_t)(high) << 32)
#define ASK(service, a, b, c, d) host(service, PAIR(a, b), PAIR(c, d))
