/* Two channels of 16-bit samples, added with saturation. Each function is one step of tuning. */

void plain(short *y, const short *a, const short *b, int n) {
    for (int i = 0; i < n; i++) {
        int sum = a[i] + b[i];
        y[i] = sum > 32767 ? 32767 : sum < -32768 ? -32768 : sum;
    }
}

void restricted(short *restrict y, const short *a, const short *b, int n) {
    for (int i = 0; i < n; i++) {
        int sum = a[i] + b[i];
        y[i] = sum > 32767 ? 32767 : sum < -32768 ? -32768 : sum;
    }
}

/* n is a multiple of 4, and each array starts at a multiple of 8 bytes. */
void packed(short *restrict y, const short *a, const short *b, int n) {
    for (int i = 0; i < n; i += 4)
        _amem8(y + i) = _dsadd2(_amem8_const(a + i), _amem8_const(b + i));
}
