/* The functions of math.h that the counter has no price for, built on those that it has. */
#include "internal.h"
#include <limits.h>
#include <math.h>

#define NEXT_AFTER(Float, Bits) \
    union { Float value; Bits bits; } next = {from}; \
    if (isnan(from) || isnan(to) || from == to) return from == to ? to : from + to; \
    if (from == 0) return next.bits = 1, to < 0 ? -next.value : next.value; \
    next.bits += (from < to) == (from > 0) ? 1 : -1; \
    return next.value

static double exponent_of(double x) {
    int exponent;
    if (x == 0 || !isfinite(x)) return x == 0 ? -INFINITY : fabs(x);
    return frexp(x, &exponent), exponent - 1;
}

static int whole_exponent_of(double x) { return isinf(x) ? INT_MAX : x == 0 || isnan(x) ? INT_MIN : exponent_of(x); }
static int clamped(long n) { return n > INT_MAX ? INT_MAX : n < INT_MIN ? INT_MIN : n; }

static double remainder_and_quotient(double x, double y, int *quotient) {
    double rest = remainder(x, y), eighths = fmod(x, 8 * y);
    *quotient = isnan(rest) ? 0 : round((eighths - rest) / y);
    return rest;
}

DEFAULT long long llround(double x) { return round(x); }
DEFAULT long long llroundf(float x) { return roundf(x); }
DEFAULT double scalbln(double x, long n) { return ldexp(x, clamped(n)); }
DEFAULT float scalblnf(float x, long n) { return ldexpf(x, clamped(n)); }
DEFAULT double logb(double x) { return exponent_of(x); }
DEFAULT float logbf(float x) { return exponent_of(x); }
DEFAULT int ilogb(double x) { return whole_exponent_of(x); }
DEFAULT int ilogbf(float x) { return whole_exponent_of(x); }
DEFAULT double nan(const char *payload) { return NAN; }
DEFAULT float nanf(const char *payload) { return NAN; }
DEFAULT double nextafter(double from, double to) { NEXT_AFTER(double, uint64_t); }
DEFAULT float nextafterf(float from, float to) { NEXT_AFTER(float, uint32_t); }
DEFAULT double remquo(double x, double y, int *quotient) { return remainder_and_quotient(x, y, quotient); }
DEFAULT float remquof(float x, float y, int *quotient) { return remainder_and_quotient(x, y, quotient); }
