/* A radix-4 FFT of the kind of DSPLIB's DSPF_sp_fftSPxSP: its passes work in place, and the last one writes the
   output in natural order. A number's imaginary part comes first in memory. */
#include <c6x.h>
#include <string.h>
#include <ti/csl/csl_cacheAux.h>

typedef __float2_t Complex;

static Complex times_minus_j(Complex z) { return _ftof2(_lof2(z), -_hif2(z)); }

/* Both pointers are to the same data. No two butterflies share a point, and restrict lets them overlap. */
static void pass(const Complex *restrict in, Complex *restrict out, const Complex *w, int n, int quarter) {
    for (int butterfly = 0; butterfly < n >> 2; butterfly++) {
        int j = butterfly & (quarter - 1), at = 4 * (butterfly - j) + j;
        Complex a = in[at], b = in[at + quarter], c = in[at + 2 * quarter], d = in[at + 3 * quarter];
        Complex ac = _daddsp(a, c), bd = _daddsp(b, d), rest = _dsubsp(a, c), turned = times_minus_j(_dsubsp(b, d));
        out[at] = _daddsp(ac, bd);
        out[at + quarter] = _complex_mpysp(w[3 * j + 1], _dsubsp(ac, bd));
        out[at + 2 * quarter] = _complex_mpysp(w[3 * j], _daddsp(rest, turned));
        out[at + 3 * quarter] = _complex_mpysp(w[3 * j + 2], _dsubsp(rest, turned));
    }
}

static void fft(Complex *x, Complex *same_x, const Complex *w, Complex *restrict y, int n) {
    int span = n, quarter = n >> 2, shift = _norm(quarter) + 2;
    while (span > 4) {
        span >>= 2;
        pass(x, same_x, w, n, span);
        w += 3 * span;
    }
    if (span == 4)
        for (int i = 0; i < quarter; i++) {
            Complex a = x[4 * i], b = x[4 * i + 1], c = x[4 * i + 2], d = x[4 * i + 3], *to = y + (_bitr(i) >> shift);
            Complex ac = _daddsp(a, c), bd = _daddsp(b, d), rest = _dsubsp(a, c), turned = times_minus_j(_dsubsp(b, d));
            to[0] = _daddsp(ac, bd), to[quarter] = _daddsp(rest, turned);
            to[2 * quarter] = _dsubsp(ac, bd), to[3 * quarter] = _dsubsp(rest, turned);
        }
    else
        for (int i = 0; i < quarter; i++) {
            Complex a = x[4 * i], b = x[4 * i + 1], c = x[4 * i + 2], d = x[4 * i + 3], *to = y + (_bitr(i) >> shift);
            to[0] = _daddsp(a, b), to[quarter] = _daddsp(c, d);
            to[2 * quarter] = _dsubsp(a, b), to[3 * quarter] = _dsubsp(c, d);
        }
}

/* The cycles for so many arrays. The core first writes the twiddles into w, as if it had just worked them out. */
unsigned timed(Complex *x, Complex *same_x, Complex *y, Complex *w, const Complex *twiddles, int n, int arrays) {
    memcpy(w, twiddles, n * sizeof(Complex));
    TSCL = 0;
    unsigned start = TSCL;
    for (int i = 0; i < arrays; i++) fft(x + i * n, same_x + i * n, w, y + i * n, n);
    CACHE_wbInvL2(y, arrays * n * sizeof(Complex), CACHE_WAIT);
    return TSCL - start;
}
