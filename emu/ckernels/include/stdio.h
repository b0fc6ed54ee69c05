#ifndef EMU_STDIO_H
#define EMU_STDIO_H
#include <stddef.h>

typedef struct emu_file FILE;
#define stdout ((FILE *)1)
#define stderr ((FILE *)2)
#define EOF (-1)

int printf(const char *format, ...);
int fprintf(FILE *stream, const char *format, ...);
int puts(const char *text);
int putchar(int character);
int fflush(FILE *stream);

#endif
