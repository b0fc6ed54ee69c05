/* Prints what the C library gives. Nothing here depends on the width of a long or a pointer. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct { float re, im; } Pair;
typedef struct { long long a, b, c; } Wide;

static double mixed(const char *kinds, ...) {
    va_list list, again;
    double sum = 0;
    va_start(list, kinds);
    va_copy(again, list);
    for (; *kinds; kinds++)
        sum += *kinds == 'i'   ? va_arg(list, int)
               : *kinds == 'd' ? va_arg(list, double)
               : *kinds == 'l' ? va_arg(list, long long)
               : *kinds == 'p' ? va_arg(list, Pair).im
               : *kinds == 'w' ? va_arg(list, Wide).c
                               : *va_arg(list, int *);
    return sum * va_arg(again, int);
}

static void note(const char *format, ...) {
    char line[12];
    va_list list;
    va_start(list, format);
    printf("%d ", vsnprintf(line, sizeof line, format, list));
    va_end(list);
    puts(line);
}

static int ascending(const void *a, const void *b) { return *(const short *)a - *(const short *)b; }

static void text(int one) {
    char a[40], b[40] = "to be, or;not", *end, *token;
    int count, whole, classes = 0;
    long wide;
    float narrow;
    double real;
    short small;
    int (*print)(const char *, ...) = one ? printf : NULL;

    print("%+05d|%-6.2f|%e|%#o|%hhd|%*.*s|%a|%g|%c|%" PRId64 "|%lu%%\n", 42, 2.675, 1e-7, 8, 300, -5, 2, "abc", 0.5,
          1e21, 'x', INT64_MIN, 7ul);
    count = sprintf(a, "%s-%03x", "id", 255 * one);
    printf("%d %s %d\n", count, a, snprintf(NULL, 0, "%f", 1.0));
    note("%s and %d", "seventeen", 18);
    count = sscanf("12, -3 2.5e1 0x1f name:rest 7", "%d, %ld %f %hi %[^:]:%*s %lf",
                   &whole, &wide, &narrow, &small, a, &real);
    printf("%d %d %ld %g %d %s %g\n", count, whole, wide, narrow, small, a, real);
    printf("%d %d\n", sscanf("x", "%d", &whole), sscanf(" ", "%d", &whole));
    for (token = strtok(b, " ,;"); token; token = strtok(NULL, " ,;")) printf("<%s>", token);
    strncat(strcat(strncpy(a, "ab", 10), "cd"), "efgh", 2 * one);
    printf("%s %s %s %s %s", a, strchr(a, 'c'), strrchr("a/b/c", '/'), strstr(a, "de"), strpbrk(a, "fe"));
    printf(" %d %d %d\n", (int)strspn(a, "ba"), (int)strcspn(a, "d"), (int)((char *)memchr(a, 'f', 6) - a));
    wide = strtol(" -0x7fz", &end, 0), printf("%ld %s ", wide, end);
    real = strtod("1.5e+x", &end), printf("%g %s ", real, end);
    printf("%lld ", strtoll("99999999999999999999", NULL, 10));
    printf("%d %g %lu\n", errno == ERANGE, atof("2.5"), strtoul("777", NULL, 8));
    for (whole = -1; whole < 256; whole++)
        classes = (classes * 31 + !isalnum(whole) + 2 * !isspace(whole) + 4 * !ispunct(whole) + 8 * !isxdigit(whole)
                   + 16 * !iscntrl(whole) + 32 * !isupper(whole) + toupper(whole) + tolower(whole) + 2) % 100003;
    printf("%d\n", classes);
}

static void numbers(int one) {
    short values[9] = {5, -2, 9, 9, 0, 31, -7, 4, 1}, key = 4;
    int seven = 7, quotient, *grown = malloc(2 * sizeof(int));
    time_t leap_day = 951782400 * one;
    struct tm date = *gmtime(&leap_day);
    char line[40];

    qsort(values, 9 * one, sizeof *values, ascending);
    for (int i = 0; i < 9; i++) printf("%d ", values[i]);
    printf("%d\n", (int)((short *)bsearch(&key, values, 9, sizeof key, ascending) - values));
    printf("%g\n", mixed("idlpwx", 2, 0.5f, 1ll << 33, (Pair){1, 3}, (Wide){1, 2, 40}, &seven));
    grown[0] = 3, grown[1] = 4, grown = realloc(grown, 4000), grown[999] = 5;
    printf("%d %d %d\n", grown[0] + grown[1] + grown[999], div(-7, 2 * one).quot, (int)ldiv(-7, 2).rem);
    printf("%g ", remquo(29, 3 * one, &quotient));
    printf("%d %lld %d %a %a %d\n", quotient & 7, llround(-2.5 * one), ilogb(1000 * one), nextafter(one, 2),
           nextafterf(0, -one), fpclassify(1e-310 * one) == FP_SUBNORMAL);
    strftime(line, sizeof line, "%Y-%m-%d %a %j", &date);
    printf("%s %s", line, asctime(&date));
}

static void files(void) {
    FILE *file = fopen("values.txt", "w+");
    char line[8];
    int values[3] = {1, -2, 3}, back[4], whole;
    float real;

    fprintf(file, "%d %.1f\nsecond line\n", 10, 2.5), fputc('z', file), rewind(file);
    whole = fscanf(file, "%d %f ", back, &real), printf("%d %d %g\n", whole, back[0], real);
    while (fgets(line, sizeof line, file)) printf("[%s]", line);
    printf("%d %ld\n", feof(file) != 0, ftell(file));
    fseek(file, -1, SEEK_END), ungetc(fgetc(file) - 1, file), putchar(getc(file)), fclose(file);
    file = fopen("values.bin", "wb"), fwrite(values, sizeof(int), 3, file), fclose(file);
    printf("%d", rename("values.bin", "kept.bin"));
    file = fopen("kept.bin", "rb"), whole = fread(back, sizeof(int), 4, file), fclose(file);
    printf(" %d %d %d", whole, back[1], remove("values.txt"));
    file = fopen("values.txt", "r");
    printf(" %d %s\n", file == NULL, strerror(errno));
}

int main(int count, char **arguments) {
    text(count), numbers(count), files();
    return 0;
}
