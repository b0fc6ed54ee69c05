/* The heap, and a program's end. */
#include "internal.h"
#include <stdlib.h>
#include <string.h>

static void *allocated(size_t bytes, size_t alignment) { return (void *)(uintptr_t)host(ALLOCATE, bytes, alignment); }

DEFAULT void *memalign(size_t alignment, size_t bytes) { return allocated(bytes, alignment); }
DEFAULT void *malloc(size_t bytes) { return allocated(bytes, 0); }
DEFAULT void free(void *block) { host(RELEASE, (uintptr_t)block, 0); }

DEFAULT void *calloc(size_t count, size_t bytes) {
    void *block = __builtin_mul_overflow(count, bytes, &bytes) ? NULL : malloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

DEFAULT void *realloc(void *old, size_t bytes) {
    size_t old_bytes = old ? host(BLOCK_BYTES, (uintptr_t)old, 0) : 0;
    void *block = malloc(bytes);
    if (block && old) memcpy(block, old, old_bytes < bytes ? old_bytes : bytes), free(old);
    return block;
}

DEFAULT char *strdup(const char *text) {
    size_t bytes = strlen(text) + 1;
    char *copy = malloc(bytes);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

DEFAULT void exit(int status) { host(EXIT, status, 0); }
DEFAULT void abort(void) { __builtin_trap(); }
DEFAULT char *getenv(const char *name) { return NULL; }
