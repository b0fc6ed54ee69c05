/* Eight of the loops of data/c66x_loops.csv, written in intrinsics from the table's descriptions.
   Each array starts at a multiple of 8 bytes, and each count is a multiple of the loop's step. */

float DSPF_sp_dotprod(const float *x, const float *h, int n) {
    __float2_t s0 = 0, s1 = 0, s2 = 0, s3 = 0; /* four sums, so that none waits for its last addition */
    for (int i = 0; i < n; i += 8) {
        s0 = _daddsp(s0, _dmpysp(_amem8_f2_const(x + i), _amem8_f2_const(h + i)));
        s1 = _daddsp(s1, _dmpysp(_amem8_f2_const(x + i + 2), _amem8_f2_const(h + i + 2)));
        s2 = _daddsp(s2, _dmpysp(_amem8_f2_const(x + i + 4), _amem8_f2_const(h + i + 4)));
        s3 = _daddsp(s3, _dmpysp(_amem8_f2_const(x + i + 6), _amem8_f2_const(h + i + 6)));
    }
    __float2_t total = _daddsp(_daddsp(s0, s1), _daddsp(s2, s3));
    return _hif2(total) + _lof2(total);
}

void DSPF_sp_w_vec(const float *x, const float *h, float *restrict y, float m, int n) {
    __float2_t weights = _ftof2(m, m);
    for (int i = 0; i < n; i += 4) {
        _amem8_f2(y + i) = _daddsp(_dmpysp(weights, _amem8_f2_const(x + i)), _amem8_f2_const(h + i));
        _amem8_f2(y + i + 2) = _daddsp(_dmpysp(weights, _amem8_f2_const(x + i + 2)), _amem8_f2_const(h + i + 2));
    }
}

/* A number's imaginary part comes first in memory, and x has taps - 1 samples before x[0]. */
void DSPF_sp_fir_cplx(const __float2_t *x, const __float2_t *h, __float2_t *restrict y, int outputs, int taps) {
    for (int i = 0; i < outputs; i += 4) {
        __float2_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
        for (int j = 0; j < taps; j += 2) {
            const __float2_t *at = x + i - j;
            __float2_t h0 = h[j], h1 = h[j + 1], a = at[-1], b = at[0], c = at[1], d = at[2], e = at[3];
            s0 = _daddsp(s0, _daddsp(_complex_mpysp(h0, b), _complex_mpysp(h1, a)));
            s1 = _daddsp(s1, _daddsp(_complex_mpysp(h0, c), _complex_mpysp(h1, b)));
            s2 = _daddsp(s2, _daddsp(_complex_mpysp(h0, d), _complex_mpysp(h1, c)));
            s3 = _daddsp(s3, _daddsp(_complex_mpysp(h0, e), _complex_mpysp(h1, d)));
        }
        y[i] = s0, y[i + 1] = s1, y[i + 2] = s2, y[i + 3] = s3;
    }
}

static void turn_block(const float *from, int columns, float *restrict to, int rows) {
    __float2_t upper = _amem8_f2_const(from), lower = _amem8_f2_const(from + columns);
    _amem8_f2(to) = _ftof2(_lof2(lower), _lof2(upper));
    _amem8_f2(to + rows) = _ftof2(_hif2(lower), _hif2(upper));
}

void DSPF_sp_mat_trans(const float *x, float *restrict y, int rows, int columns) {
    for (int r = 0; r < rows; r += 4)
        for (int c = 0; c < columns; c += 2) {
            turn_block(x + r * columns + c, columns, y + c * rows + r, rows);
            turn_block(x + (r + 2) * columns + c, columns, y + c * rows + r + 2, rows);
        }
}

static long long high_products(long long a, long long b) {
    return _itoll(_hill(_mpy32ll(_hill(a), _hill(b))), _hill(_mpy32ll(_loll(a), _loll(b))));
}

void DSP_mul32(const int *x, const int *h, int *restrict y, int n) {
    for (int i = 0; i < n; i += 4) {
        _amem8(y + i) = high_products(_amem8_const(x + i), _amem8_const(h + i));
        _amem8(y + i + 2) = high_products(_amem8_const(x + i + 2), _amem8_const(h + i + 2));
    }
}

short DSP_maxval(const short *x, int n) {
    long long first = 0x8000800080008000, second = first;
    for (int i = 0; i < n; i += 8) {
        first = _dmax2(first, _amem8_const(x + i));
        second = _dmax2(second, _amem8_const(x + i + 4));
    }
    long long four = _dmax2(first, second);
    int two = _max2(_hill(four), _loll(four));
    return _max2(two, _swap2(two));
}

void DSP_fltoq15(const float *x, short *restrict y, int n) {
    __float2_t scale = _ftof2(32768, 32768);
    for (int i = 0; i < n; i += 4) {
        unsigned low = _dspinth(_dmpysp(scale, _amem8_f2_const(x + i)));
        _amem8(y + i) = _itoll(_dspinth(_dmpysp(scale, _amem8_f2_const(x + i + 2))), low);
    }
}

/* Two neighbouring outputs of four taps, from the four samples at the first output and the four that start two later. */
static long long two_outputs(long long samples, long long later, long long taps) {
    return _dadd(_ddotpl2(samples, _loll(taps)), _ddotpl2(later, _hill(taps)));
}

static unsigned q15_pair(long long sums) {
    sums = _dshl(sums, 1);
    return _packh2(_hill(sums), _loll(sums));
}

void DSP_fir_r4(const short *x, const short *h, short *restrict y, int outputs, int taps) {
    for (int j = 0; j < outputs; j += 8) {
        long long s0 = 0, s2 = 0, s4 = 0, s6 = 0;
        for (int i = 0; i < taps; i += 4) {
            const short *at = x + i + j;
            long long four = _amem8_const(h + i);
            long long x0 = _amem8_const(at), x4 = _amem8_const(at + 4), x8 = _amem8_const(at + 8);
            long long x2 = _itoll(_loll(x4), _hill(x0)), x6 = _itoll(_loll(x8), _hill(x4));
            s0 = _dadd(s0, two_outputs(x0, x2, four));
            s2 = _dadd(s2, two_outputs(x2, x4, four));
            s4 = _dadd(s4, two_outputs(x4, x6, four));
            s6 = _dadd(s6, two_outputs(x6, x8, four));
        }
        _amem8(y + j) = _itoll(q15_pair(s2), q15_pair(s0));
        _amem8(y + j + 4) = _itoll(q15_pair(s6), q15_pair(s4));
    }
}
