#include "internal.h"
#include <errno.h>
#include <string.h>

/* A program may have a public name for something else, so the functions share code only through static ones. */
static size_t length_of(const char *text, size_t most) {
    size_t length = 0;
    while (length < most && text[length]) length++;
    return length;
}

static int compared(const char *a, const char *b, size_t most) {
    for (; most--; a++, b++)
        if (*a != *b || !*a) return (unsigned char)*a - (unsigned char)*b;
    return 0;
}

static char *found(const char *text, char wanted) {
    for (; *text != wanted; text++)
        if (!*text) return NULL;
    return (char *)text;
}

static size_t span(const char *text, const char *set, _Bool inside) {
    size_t length = 0;
    while (text[length] && (found(set, text[length]) != NULL) == inside) length++;
    return length;
}

DEFAULT int memcmp(const void *a, const void *b, size_t bytes) {
    for (const unsigned char *x = a, *y = b; bytes--; x++, y++)
        if (*x != *y) return *x - *y;
    return 0;
}

DEFAULT void *memchr(const void *block, int wanted, size_t bytes) {
    for (const unsigned char *at = block; bytes--; at++)
        if (*at == (unsigned char)wanted) return (void *)at;
    return NULL;
}

DEFAULT size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

DEFAULT size_t strnlen(const char *text, size_t most) { return length_of(text, most); }
DEFAULT int strncmp(const char *a, const char *b, size_t most) { return compared(a, b, most); }
DEFAULT int strcmp(const char *a, const char *b) { return compared(a, b, SIZE_MAX); }
DEFAULT int strcoll(const char *a, const char *b) { return compared(a, b, SIZE_MAX); }
DEFAULT char *strcpy(char *target, const char *source) { return memcpy(target, source, strlen(source) + 1); }
DEFAULT char *strchr(const char *text, int wanted) { return found(text, wanted); }
DEFAULT size_t strspn(const char *text, const char *set) { return span(text, set, 1); }
DEFAULT size_t strcspn(const char *text, const char *set) { return span(text, set, 0); }

DEFAULT char *strncpy(char *target, const char *source, size_t bytes) {
    size_t length = length_of(source, bytes);
    memset(target + length, 0, bytes - length);
    return memcpy(target, source, length);
}

DEFAULT size_t strxfrm(char *target, const char *source, size_t room) {
    size_t length = strlen(source);
    if (length < room) memcpy(target, source, length + 1);
    return length;
}

DEFAULT char *strcat(char *target, const char *source) {
    memcpy(target + strlen(target), source, strlen(source) + 1);
    return target;
}

DEFAULT char *strncat(char *target, const char *source, size_t most) {
    char *end = target + strlen(target);
    size_t length = length_of(source, most);
    memcpy(end, source, length);
    end[length] = 0;
    return target;
}

DEFAULT char *strrchr(const char *text, int wanted) {
    const char *last = NULL;
    do
        if (*text == (char)wanted) last = text;
    while (*text++);
    return (char *)last;
}

DEFAULT char *strstr(const char *text, const char *part) {
    for (size_t length = strlen(part); compared(text, part, length); text++)
        if (!*text) return NULL;
    return (char *)text;
}

DEFAULT char *strpbrk(const char *text, const char *set) {
    text += span(text, set, 0);
    return *text ? (char *)text : NULL;
}

DEFAULT char *strtok(char *text, const char *separators) {
    static char *rest = "";
    char *token = text ? text : rest;
    token += span(token, separators, 1);
    rest = token + span(token, separators, 0);
    if (*rest) *rest++ = 0;
    return *token ? token : NULL;
}

DEFAULT char *strerror(int number) {
    if (number == 0) return "Success";
    if (number == ENOENT) return "No such file or directory";
    if (number == EACCES) return "Permission denied";
    if (number == EINVAL) return "Invalid argument";
    if (number == ERANGE) return "Numerical result out of range";
    return "Unknown error";
}
