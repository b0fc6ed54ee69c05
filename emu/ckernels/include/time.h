/* Time is the core's estimated cycles. The calendar starts with the run, so each run gives the same. */
#ifndef EMU_TIME_H
#define EMU_TIME_H
#include <stddef.h>

typedef unsigned int clock_t;
typedef unsigned int time_t;
#define CLOCKS_PER_SEC EMU_CLOCK_HZ

struct tm {
    int tm_sec, tm_min, tm_hour, tm_mday, tm_mon, tm_year, tm_wday, tm_yday, tm_isdst;
};

clock_t clock(void);
time_t time(time_t *);
double difftime(time_t, time_t);
struct tm *gmtime(const time_t *);
struct tm *localtime(const time_t *);
time_t mktime(struct tm *);
size_t strftime(char *, size_t, const char *, const struct tm *);
char *asctime(const struct tm *);
char *ctime(const time_t *);

#endif
