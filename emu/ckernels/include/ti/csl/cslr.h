/* Make, extract and insert a field of a register: by its name, with a value's name (T), or by its bits (R). */
#ifndef EMU_CSLR_H
#define EMU_CSLR_H
#include <ti/csl/csl.h>

#define CSL_FMK(field, value) ((value) << CSL_##field##_SHIFT & CSL_##field##_MASK)
#define CSL_FEXT(word, field) (((word) & CSL_##field##_MASK) >> CSL_##field##_SHIFT)
#define CSL_FINS(word, field, value) ((word) = ((word) & ~CSL_##field##_MASK) | CSL_FMK(field, value))
#define CSL_FMKT(field, name) CSL_FMK(field, CSL_##field##_##name)
#define CSL_FINST(word, field, name) CSL_FINS(word, field, CSL_##field##_##name)

#define EMU_ONES(high, low) ((2u << ((high) - (low))) - 1)
#define CSL_FMKR(high, low, value) (((value) & EMU_ONES(high, low)) << (low))
#define CSL_FEXTR(word, high, low) ((word) >> (low) & EMU_ONES(high, low))
#define CSL_FINSR(word, high, low, value) ((word) = ((word) & ~CSL_FMKR(high, low, ~0u)) | CSL_FMKR(high, low, value))

#endif
