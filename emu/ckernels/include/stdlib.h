#ifndef EMU_STDLIB_H
#define EMU_STDLIB_H
#include <stddef.h>

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 32767

void *malloc(size_t bytes);
void *calloc(size_t count, size_t bytes);
void *memalign(size_t alignment, size_t bytes);
void free(void *block);
void exit(int status);
void abort(void);
int abs(int value);
long labs(long value);
long long llabs(long long value);
int atoi(const char *text);
int rand(void);
void srand(unsigned seed);

#endif
