/* The numbers of stdlib.h: from text, divided, and at random. */
#include "internal.h"
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

static int digit_of(char c) { return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' ? (c | 32) - 'a' + 10 : 36; }

/* `most` is the largest value of the result's type. */
static unsigned long long integer_in(const char *text, char **end, int base, unsigned long long most, int is_signed) {
    const char *at = text;
    while (*at == ' ' || (*at >= '\t' && *at <= '\r')) at++;
    int is_negative = *at == '-', overflows = 0;
    at += *at == '-' || *at == '+';
    if ((base == 0 || base == 16) && at[0] == '0' && (at[1] | 32) == 'x' && digit_of(at[2]) < 16) base = 16, at += 2;
    if (base == 0) base = *at == '0' ? 8 : 10;

    unsigned long long value = 0;
    for (; digit_of(*at) < base; text = ++at)
        overflows |= __builtin_mul_overflow(value, base, &value) | __builtin_add_overflow(value, digit_of(*at), &value);
    if (end) *end = (char *)text;

    most += is_signed && is_negative;
    if (overflows || value > most) return errno = ERANGE, most;
    return is_negative ? -value : value;
}

static long long decimal_in(const char *text) {
    while (*text == ' ' || (*text >= '\t' && *text <= '\r')) text++;
    long long sign = *text == '-' ? -1 : 1, value = 0;
    for (text += *text == '-' || *text == '+'; *text >= '0' && *text <= '9'; text++) value = 10 * value + *text - '0';
    return sign * value;
}

static double real_in(const char *text, char **end, int bytes) {
    union { long long bits; double value; } answer = {ASK(STRTOD, text, end, bytes, 0)};
    return answer.value;
}

DEFAULT int atoi(const char *text) { return decimal_in(text); }
DEFAULT long atol(const char *text) { return decimal_in(text); }
DEFAULT long long atoll(const char *text) { return decimal_in(text); }
DEFAULT long strtol(const char *text, char **end, int base) { return integer_in(text, end, base, LONG_MAX, 1); }
DEFAULT long long strtoll(const char *text, char **end, int base) { return integer_in(text, end, base, LLONG_MAX, 1); }

DEFAULT unsigned long strtoul(const char *text, char **end, int base) {
    return integer_in(text, end, base, ULONG_MAX, 0);
}

DEFAULT unsigned long long strtoull(const char *text, char **end, int base) {
    return integer_in(text, end, base, ULLONG_MAX, 0);
}

DEFAULT double atof(const char *text) { return real_in(text, NULL, sizeof(double)); }
DEFAULT double strtod(const char *text, char **end) { return real_in(text, end, sizeof(double)); }
DEFAULT float strtof(const char *text, char **end) { return real_in(text, end, sizeof(float)); }

DEFAULT div_t div(int a, int b) { return (div_t){a / b, a % b}; }
DEFAULT ldiv_t ldiv(long a, long b) { return (ldiv_t){a / b, a % b}; }
DEFAULT lldiv_t lldiv(long long a, long long b) { return (lldiv_t){a / b, a % b}; }

static unsigned random_state = 1;
DEFAULT void srand(unsigned seed) { random_state = seed; }
DEFAULT int rand(void) { return (random_state = random_state * 1103515245 + 12345) >> 16 & RAND_MAX; }
