#include "internal.h"

typedef int (*Comparison)(const void *, const void *);

static void swap(char *a, char *b, size_t bytes) {
    for (; bytes--; a++, b++) {
        char kept = *a;
        *a = *b, *b = kept;
    }
}

/* A heapsort, which needs no stack. */
DEFAULT void qsort(void *array, size_t count, size_t bytes, Comparison compare) {
    char *items = array;
    for (size_t unsifted = count / 2; count > 1;) {
        if (unsifted)
            unsifted--;
        else
            swap(items, items + --count * bytes, bytes);
        for (size_t parent = unsifted, child; (child = 2 * parent + 1) < count; parent = child) {
            if (child + 1 < count && compare(items + child * bytes, items + (child + 1) * bytes) < 0) child++;
            if (compare(items + parent * bytes, items + child * bytes) >= 0) break;
            swap(items + parent * bytes, items + child * bytes, bytes);
        }
    }
}

DEFAULT void *bsearch(const void *key, const void *array, size_t count, size_t bytes, Comparison compare) {
    for (size_t low = 0, high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const char *item = (const char *)array + middle * bytes;
        int order = compare(key, item);
        if (order == 0) return (void *)item;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}
