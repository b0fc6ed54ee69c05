#include "internal.h"
#include <time.h>

static uint64_t cycles(void) { return host(CLOCK, 0, 0); }

static struct tm *calendar(const time_t *seconds) {
    static struct tm date;
    ASK(GMTIME, *seconds, &date, 0, 0);
    return &date;
}

static char *spelt(const struct tm *date) {
    static char text[26];
    ASK(STRFTIME, text, sizeof text, "%a %b %e %H:%M:%S %Y\n", date);
    return text;
}

DEFAULT clock_t clock(void) { return cycles(); }

DEFAULT time_t time(time_t *copy) {
    time_t seconds = cycles() / CLOCKS_PER_SEC;
    if (copy) *copy = seconds;
    return seconds;
}

DEFAULT double difftime(time_t end, time_t start) { return (double)end - start; }
DEFAULT struct tm *gmtime(const time_t *seconds) { return calendar(seconds); }
DEFAULT struct tm *localtime(const time_t *seconds) { return calendar(seconds); }
DEFAULT char *asctime(const struct tm *date) { return spelt(date); }
DEFAULT char *ctime(const time_t *seconds) { return spelt(calendar(seconds)); }
DEFAULT time_t mktime(struct tm *date) { return ASK(MKTIME, date, 0, 0, 0); }

DEFAULT size_t strftime(char *target, size_t room, const char *format, const struct tm *date) {
    return ASK(STRFTIME, target, room, format, date);
}
