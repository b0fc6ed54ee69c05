/* The host's C library formats, scans and keeps the files. Only the bytes that go into a string are counted. */
#include "internal.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* In both data models, a va_list starts with the address of the next argument. */
#define NEXT(list) (*(void **)&(list))
#define WITH_ARGUMENTS(last, call) \
    va_list list; \
    va_start(list, last); \
    int result = call; \
    va_end(list); \
    return result

static int print(FILE *stream, const char *format, void *values) { return ASK(PRINT, stream, format, values, 0); }
static int put(FILE *stream, int character) { return ASK(FPUTC, character, stream, 0, 0); }
static int get(FILE *stream) { return ASK(FGETC, stream, 0, 0, 0); }
static int seek(FILE *stream, long offset, int whence) { return ASK(FSEEK, stream, offset, whence, 0); }

static int print_into(char *target, size_t room, const char *format, void *values) {
    size_t length = ASK(FORMAT, 0, 0, format, values), bytes = length < room ? length + 1 : room;
    memset(target, 0, bytes); /* so that the stores are counted, and held to the array's bounds */
    return ASK(FORMAT, target, bytes, format, values);
}

/* A service that fails answers with errno, negated. */
static int failed(long long answer) { return answer < 0 ? (errno = -answer, -1) : 0; }

DEFAULT int printf(const char *format, ...) { WITH_ARGUMENTS(format, print(stdout, format, NEXT(list))); }
DEFAULT int fprintf(FILE *to, const char *format, ...) { WITH_ARGUMENTS(format, print(to, format, NEXT(list))); }
DEFAULT int vprintf(const char *format, va_list list) { return print(stdout, format, NEXT(list)); }
DEFAULT int vfprintf(FILE *to, const char *format, va_list list) { return print(to, format, NEXT(list)); }

DEFAULT int sprintf(char *target, const char *format, ...) {
    WITH_ARGUMENTS(format, print_into(target, SIZE_MAX, format, NEXT(list)));
}

DEFAULT int snprintf(char *target, size_t room, const char *format, ...) {
    WITH_ARGUMENTS(format, print_into(target, room, format, NEXT(list)));
}

DEFAULT int vsprintf(char *target, const char *format, va_list list) {
    return print_into(target, SIZE_MAX, format, NEXT(list));
}

DEFAULT int vsnprintf(char *target, size_t room, const char *format, va_list list) {
    return print_into(target, room, format, NEXT(list));
}

DEFAULT int scanf(const char *format, ...) { WITH_ARGUMENTS(format, ASK(SCAN, stdin, format, NEXT(list), 0)); }

DEFAULT int fscanf(FILE *from, const char *format, ...) {
    WITH_ARGUMENTS(format, ASK(SCAN, from, format, NEXT(list), 0));
}

DEFAULT int sscanf(const char *text, const char *format, ...) {
    WITH_ARGUMENTS(format, ASK(SCAN_TEXT, text, format, NEXT(list), 0));
}

DEFAULT int puts(const char *text) { return print(stdout, "%s\n", &text); }
DEFAULT int fputs(const char *text, FILE *stream) { return print(stream, "%s", &text); }
DEFAULT int putchar(int character) { return put(stdout, character); }
DEFAULT int putc(int character, FILE *stream) { return put(stream, character); }
DEFAULT int fputc(int character, FILE *stream) { return put(stream, character); }
DEFAULT int getchar(void) { return get(stdin); }
DEFAULT int getc(FILE *stream) { return get(stream); }
DEFAULT int fgetc(FILE *stream) { return get(stream); }
DEFAULT int ungetc(int character, FILE *stream) { return ASK(UNGETC, character, stream, 0, 0); }

DEFAULT char *fgets(char *target, int room, FILE *stream) {
    return room > 0 && ASK(FGETS, target, room, stream, 0) ? target : NULL;
}

DEFAULT void perror(const char *subject) { ASK(PERROR, subject, errno, 0, 0); }

DEFAULT FILE *fopen(const char *path, const char *mode) {
    long long stream = ASK(FOPEN, path, mode, 0, 0);
    return failed(stream) ? NULL : (FILE *)(uintptr_t)stream;
}

DEFAULT size_t fread(void *target, size_t bytes, size_t count, FILE *stream) {
    return ASK(FREAD, target, bytes, count, stream);
}

DEFAULT size_t fwrite(const void *source, size_t bytes, size_t count, FILE *stream) {
    return ASK(FWRITE, source, bytes, count, stream);
}

DEFAULT int fclose(FILE *stream) { return ASK(FCLOSE, stream, 0, 0, 0); }
DEFAULT int fseek(FILE *stream, long offset, int whence) { return seek(stream, offset, whence); }
DEFAULT long ftell(FILE *stream) { return ASK(FTELL, stream, 0, 0, 0); }
DEFAULT int fgetpos(FILE *stream, fpos_t *position) { return -((*position = ASK(FTELL, stream, 0, 0, 0)) < 0); }
DEFAULT int fsetpos(FILE *stream, const fpos_t *position) { return seek(stream, *position, SEEK_SET); }
DEFAULT void rewind(FILE *stream) { seek(stream, 0, SEEK_SET), ASK(CLEARERR, stream, 0, 0, 0); }
DEFAULT int feof(FILE *stream) { return ASK(FEOF, stream, 0, 0, 0); }
DEFAULT int ferror(FILE *stream) { return ASK(FERROR, stream, 0, 0, 0); }
DEFAULT void clearerr(FILE *stream) { ASK(CLEARERR, stream, 0, 0, 0); }
DEFAULT int remove(const char *path) { return failed(ASK(REMOVE, path, 0, 0, 0)); }
DEFAULT int rename(const char *old, const char *new) { return failed(ASK(RENAME, old, new, 0, 0)); }

/* What a program writes is passed on at once. */
DEFAULT int fflush(FILE *stream) { return 0; }
DEFAULT int setvbuf(FILE *stream, char *buffer, int mode, size_t bytes) { return 0; }
DEFAULT void setbuf(FILE *stream, char *buffer) {}
