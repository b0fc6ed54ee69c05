/* The vendor's library. `emu cc` includes this file in every source.
 *
 * An _s function takes its operands in DDR or SMC and runs on the cores in core_mask. A _p function takes them in one
 * core's L2. A complex element is two values: the real part, then the imaginary part.
 */
#ifndef EMU_FT_DSP_H
#define EMU_FT_DSP_H
#pragma GCC system_header /* so that a strict dialect warns only of the program's own code */

/* Not from <stdint.h>: a libc header here would come before the program's own _GNU_SOURCE, and so defeat it. */
typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;

#if defined(__FLT16_MANT_DIG__)
__extension__ typedef _Float16 half;
#elif defined(__clang__)
typedef __fp16 half;
#else
/* Pointers work, and values do not compile. An integer type here would store 1.0 as the bits 0x0001. */
typedef struct half_needs_gcc_12_or_clang half;
#endif

#ifdef __cplusplus
typedef bool emu_bool;
extern "C" {
#else
typedef _Bool emu_bool; /* the program may have a bool of its own */
#endif

/* `emu ops --header` prints this file with a chip's prototypes here. */

#ifdef __cplusplus
}
#endif
#endif
