/* The words in which table.txt gives its meanings. Lane 0 is the lowest. Every lane is read as a long long, so that
   a meaning's sums and products are exact until it saturates them or packs them again. */

#define bits_as(type, value) __builtin_bit_cast(type, value)

static long long bit(long long x, int i) { return x >> i & 1; }
static long long s8(long long x, int i) { return (signed char)(x >> 8 * i); }
static long long u8(long long x, int i) { return (unsigned char)(x >> 8 * i); }
static long long s16(long long x, int i) { return (short)(x >> 16 * i); }
static long long u16(long long x, int i) { return (unsigned short)(x >> 16 * i); }
static long long s32(long long x, int i) { return (int)(x >> 32 * i); }
static long long u32(long long x, int i) { return (unsigned)(x >> 32 * i); }
static float f32(double x, int i) { return bits_as(float, (int)s32(bits_as(long long, x), i)); }
static long long pair(__x128_t x, int i) { return i ? x.__high : x.__low; }
static long long word(__x128_t x, int i) { return s32(pair(x, i / 2), i % 2); }

/* These work `value` out for each i, and add the results, or pack them with that of i in lane i. */
#define sum(count, value) ({ \
    long long total = 0; \
    _Pragma("unroll") for (int i = 0; i < (count); i++) total += (value); \
    total; })
#define packed(count, bits, value) sum(count, ((long long)(value) & ((1LL << (bits)) - 1)) << (bits) * i)
#define each_bit(count, value) packed(count, 1, value)
#define each8(count, value) packed(count, 8, value)
#define each16(count, value) packed(count, 16, value)
#define each32(value) packed(2, 32, value)
#define each_float(value) bits_as(double, each32(bits_as(int, (float)(value))))
#define each_word(value) ({ \
    unsigned long long words[4]; \
    _Pragma("unroll") for (int i = 0; i < 4; i++) words[i] = (unsigned)(value); \
    (__x128_t){words[1] << 32 | words[0], words[3] << 32 | words[2]}; })

/* An intrinsic of 32-bit operands, on the high registers of two pairs and on their low ones. */
#define two_way(intrinsic, a, b) each32(intrinsic(s32(a, i), s32(b, i)))
#define two_way_wide(intrinsic, a, b) (__x128_t){intrinsic(s32(a, 0), s32(b, 0)), intrinsic(s32(a, 1), s32(b, 1))}

static long long min(long long a, long long b) { return a < b ? a : b; }
static long long max(long long a, long long b) { return a > b ? a : b; }
static long long magnitude(long long x) { return max(x, -x); }
static long long sat(long long x, int bits) { return max(-(1LL << (bits - 1)), min(x, (1LL << (bits - 1)) - 1)); }
static long long usat(long long x, int bits) { return max(0, min(x, (1LL << bits) - 1)); }

/* Shifted right, with halves rounded up. */
static long long rounded(_BitInt(128) x, int shift) { return (x + (1LL << (shift - 1))) >> shift; }

static unsigned field(int low, int high) { return ~0u << low & ~0u >> (31 - high); }
static int leading_zeros(unsigned long long x, int bits) { return x ? __builtin_clzll(x) - (64 - bits) : bits; }

static long long carryless(long long a, long long b) {
    long long product = 0;
    for (int i = 0; i < 9; i++) product ^= bit(b, i) * a << i;
    return product;
}

static long long modulo_polynomial(long long x, long long polynomial) {
    for (int i = 6; i >= 0; i--) x ^= bit(x, i + 8) * polynomial << i;
    return x;
}

/* One part of a complex product: the real one if `real`, else the imaginary one. */
#define TIMES(name, type, lane, sign) static type name(long long a, long long b, int real) { \
    type ar = lane(a, 1), ai = lane(a, 0), br = lane(b, 1), bi = sign lane(b, 0); \
    return real ? ar * br - ai * bi : ar * bi + ai * br; }
TIMES(times16, long long, s16, +)
TIMES(times32, _BitInt(128), s32, +)
TIMES(times_conjugate16, long long, s16, -) /* of b */
TIMES(times_conjugate32, _BitInt(128), s32, -)

/* Part `lane` of the two complex numbers that a row, or its conjugate, gives with a 2 by 2 matrix. */
static long long row_times_matrix(long long row, __x128_t matrix, int lane, int conjugate) {
    return sum(2, (conjugate ? times_conjugate16 : times16)(word(matrix, 2 * i + lane / 2), u32(row, i), lane % 2));
}

/* The nearest integer of so many bits. */
static long long nearest(double x, int bits) {
    if (!(__builtin_fabs(x) < 0x1p40)) x = __builtin_copysign(0x1p40, x);
    return sat(__builtin_rint(x), bits);
}

/* Denormals become zero. */
static float normal_float(float x) { return __builtin_fabsf(x) < __FLT_MIN__ ? __builtin_copysignf(0, x) : x; }
static double normal_double(double x) { return __builtin_fabs(x) < __DBL_MIN__ ? __builtin_copysign(0, x) : x; }

/* Rounded to 8 bits of fraction, of a double's 52. */
static double eight_bits(double x) {
    return x != x ? x : bits_as(double, (bits_as(long long, x) + (1LL << 43)) & -(1LL << 44));
}
