#ifndef EMU_COMPLEX_H
#define EMU_COMPLEX_H
#include <math.h>

#define complex _Complex
#define _Complex_I (1.0fi)
#define I _Complex_I

#define EMU_COMPLEX(T, f) \
    static inline T creal##f(T complex z) { return __real__ z; } \
    static inline T cimag##f(T complex z) { return __imag__ z; } \
    static inline T complex conj##f(T complex z) { return ~z; } \
    static inline T cabs##f(T complex z) { return hypot##f(__real__ z, __imag__ z); } \
    static inline T carg##f(T complex z) { return atan2##f(__imag__ z, __real__ z); } \
    static inline T complex cexp##f(T complex z) { \
        return exp##f(__real__ z) * __builtin_complex(cos##f(__imag__ z), sin##f(__imag__ z)); \
    }
EMU_COMPLEX(float, f)
EMU_COMPLEX(double, )

#endif
