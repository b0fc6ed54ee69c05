/* The two loops whose timings on a C6678 benchmarks/silicon.py quotes. */
#include <c6x.h>
#include <string.h>

void copy(int *restrict to, const int *restrict from, int n) {
    for (int i = 0; i < n; i++) to[i] = from[i];
}

void fill(char *buffer, int bytes, int times) {
    while (times--) {
        memset(buffer, times, bytes);
        (void)TSCL; /* Reading the clock keeps the compiler from dropping a repetition. */
    }
}
