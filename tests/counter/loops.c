/* Each function takes four buffers in L2 and a count. test_as_written.py works out their cycles on paper. */
#include <math.h>
#include <stdio.h>
#include "78NE/utils.h"

#define EACH(i) for (int i = 0; i < n; i++)
#define ALIGNED(p) _nassert((int)(p) % 8 == 0)

void add(int *a, int *b, int *out, int *d, int n) {
    EACH(i) {
        int sum = a[i] + b[i];
        out[i] = sum;
    }
}
void add_restrict(int *a, int *b, int *restrict out, int *d, int n) { EACH(i) out[i] = a[i] + b[i]; }
void add_local_restrict(int *a, int *b, int *c, int *d, int n) {
    int *restrict out = c + 2;
    EACH(i) *out++ = a[i] + b[i];
}
void add_aligned(int *a, int *b, int *restrict out, int *d, int n) {
    ALIGNED(a), ALIGNED(b), ALIGNED(out);
#pragma MUST_ITERATE(8, , 8)
    EACH(i) out[i] = a[i] + b[i];
}
void add_asserted(short *a, short *b, short *restrict out, int *d, int n) {
    _nassert(((unsigned)a & 7) == 0 && (int)b % 8 == 0 && !((int)out & 7) && n % 4 == 0);
    EACH(i) out[i] = a[i] + b[i];
}
void add_aligned_only(short *a, short *b, short *restrict out, int *d, int n) {
    ALIGNED(a), ALIGNED(b), ALIGNED(out);
    EACH(i) out[i] = a[i] + b[i];
}
void add_unrolled(int *a, int *b, int *restrict out, int *d, int n) {
#pragma UNROLL(2)
    EACH(i) out[i] = a[i] + b[i];
}
static void add_inlined(int *a, int *b, int *restrict out, int n) { EACH(i) out[i] = a[i] + b[i]; }
void restrict_ends_with_its_function(int *a, int *b, int *c, int *d, int n) {
    add_inlined(a, b, c, n / 2);
    EACH(i) c[i] = a[i] - b[i];
}

#define LINE 64
#pragma DATA_ALIGN(aligned_in, LINE)
#pragma DATA_ALIGN(aligned_out, 2 * LINE);
short aligned_in[1024], aligned_out[1024], plain_in[1024], plain_out[1024];
void copy_aligned_globals(int *a, int *b, int *c, int *d, int n) {
    for (int i = 0; i < 1024; i++) aligned_out[i] = aligned_in[i];
    c[0] = (int)aligned_in % LINE + (int)aligned_out % (2 * LINE);
}
void copy_globals(int *a, int *b, int *c, int *d, int n) { for (int i = 0; i < 1024; i++) plain_out[i] = plain_in[i]; }
void negate(short *in, short *out, int n) { EACH(i) out[i] = -in[i]; }
void pass_globals(int *a, int *b, int *c, int *d, int n) { negate(plain_in, plain_out, 1024); }

void dot(float *a, float *b, float *out, int *d, int n) {
    float total = 0;
    EACH(i) total += a[i] * b[i];
    *out = total;
}
void dot_of_pairs(float *a, float *b, float *out, int *d, int n) {
    float total = 0;
#pragma MUST_ITERATE(2, 4096, 2) /* a comment */
    EACH(i) total += a[i] * b[i];
    *out = total;
}
void dot_in_four(float *a, float *b, float *out, int *d, int n) {
    float s = 0, t = 0, u = 0, v = 0;
    for (int i = 0; i < n; i += 4) s += a[i] * b[i], t += a[i + 1] * b[i + 1], u += a[i + 2] * b[i + 2], v += a[i + 3] * b[i + 3];
    *out = s + t + u + v;
}
void sum_in_memory(float *a, float *b, float *out, int *d, int n) { EACH(i) *out += a[i]; }
void sum_in_register(float *a, float *b, float *c, int *d, int n) {
    float *restrict out = c;
    EACH(i) *out += a[i];
}
void smooth(float *a, float *b, float *restrict out, int *d, int n) { EACH(i) out[i + 1] = out[i] * 0.5f + a[i]; }
void scale(float *a, float *b, float *out, int *d, int n) { EACH(i) out[i] = a[i] * 3; }
void histogram(int *a, int *b, int *restrict bins, int *d, int n) { EACH(i) bins[a[i]]++; }
void search(int *a, int *b, int *out, int *d, int n) {
    int i = 0;
    while (i < n && a[i] != -1) i++;
    *out = i;
}
void clip(int *a, int *b, int *restrict out, int *d, int n) { EACH(i) if (a[i] >= 0) out[i] = b[i]; }
void window(short *a, short *b, short *restrict out, int *d, int n) {
    EACH(i) {
        int total = 0;
        for (int k = 0; k < 5; k++) total += a[i + 7 * k] * b[k];
        out[i] = total >> 15;
    }
}
void short_rows(float *a, float *b, float *restrict out, int *d, int n) {
    for (int row = 0; row < n; row++)
        for (int i = 0; i < n / 256; i++) out[row * 4 + i] = a[row * 4 + i];
}

void root(float *a, float *b, float *restrict out, int *d, int n) { EACH(i) out[i] = sqrtf(a[i]); }
void square(float *a, float *b, float *restrict out, int *d, int n) { EACH(i) out[i] = powf(a[i], 2); }
void divide(float *a, float *b, float *restrict out, int *d, int n) { float by = b[0] + 3; EACH(i) out[i] = a[i] / by; }
void by_reciprocal(float *a, float *b, float *restrict out, int *d, int n) {
    float by = 1 / (b[0] + 3);
    EACH(i) out[i] = a[i] * by;
}
void prints(float *a, float *b, float *restrict out, int *d, int n) {
    EACH(i) if ((out[i] = a[i] * 3) < 0) printf("negative\n");
}
int elsewhere(int value);
static int here(int value) { return value + 1; }
void calls_elsewhere(int *a, int *b, int *restrict out, int *d, int n) { EACH(i) out[i] = elsewhere(a[i]); }
void calls_here(int *a, int *b, int *restrict out, int *d, int n) { EACH(i) out[i] = here(a[i]); }

void modulo_index(float *a, float *b, float *restrict out, int *d, int n) { EACH(i) out[i] = a[(i + 5) % n]; }
void copy_pointers(int **a, int *b, int **restrict out, int *d, int n) { EACH(i) out[i] = a[i]; }
void follow(int *a, int *b, int *out, int *d, int n) {
    int state = 0;
    EACH(i) state = a[state + b[i]];
    *out = state;
}
void delay(int *a, int *b, int *c, int *d, int n) { for (volatile int i = 0; i < n; i++); }
void repeat(float *a, float *b, float *out, int *d, int n) { for (int r = 0; r < n / 128; r++) EACH(i) out[i] = a[i] * 3; }
void lagged(float *a, float *b, float *out, int *lag, int n) {
    int by = *lag;
    EACH(i) out[i + by] = out[i] * 0.5f + a[i];
}
void reads_far(float *a, float *b, float *restrict out, int *d, int n) {
    EACH(i) {
        float total = a[i];
        total += a[i + n];
        out[i] = total + a[i + 2 * n];
    }
}
void butterflies(float *a, float *b, float *c, int *d, int n) {
    EACH(i) {
        float low = a[i], high = a[i + n];
        a[i] = low + high, a[i + n] = low - high;
    }
}
typedef struct { float x, y, z; } Point;
void copy_points(Point *a, int *b, Point *restrict out, int *d, int n) { EACH(i) out[i] = a[n - i]; }
void blocks(float *a, float *b, float *restrict out, int *d, int n) {
    EACH(i) {
        float total = 0;
        for (int x = 0; x < 8; x++)
            for (int y = 0; y < 8; y++)
                for (int z = 0; z < 8; z++) total += a[i + 64 * x + 8 * y + z] * b[i + 64 * x + 8 * z + y];
        out[i] = total;
    }
}
static void shift(int *restrict in, int *restrict out, int by, int n) { EACH(i) out[i] = in[i + by] + 1; }
void in_place(int *a, int *b, int *c, int *d, int n) { shift(a, a, n, n); }
