/* The dialect and a small C library, on three calls into the emulator. A program's own definitions replace these. */
#include <78NE/utils.h>

#define DEFAULT __attribute__((weak))

/* Calls from two lines that were merged into one would have neither's number. */
#define CALL(name) __asm__(name) __attribute__((nomerge))

/* Handle 0 is the blocking DMA's. */
void dma(long handle, void *source, void *target, long bytes, long lines, long source_pitch,
         long target_pitch) CALL("emu.dma");
void wait(long handle) CALL("emu.wait");
long host(long service, long a, long b) CALL("emu.host"); /* the services are macros from emu.ckernels.calls */

DEFAULT int get_core_id(void) { return DNUM; }
DEFAULT int GetCoreNum(int mask) { return __builtin_popcount(mask & EMU_ALL_CORES); }
DEFAULT uint32_t get_l2_addr(int core) { return L2GADDBASE + core * L2GADDOFFSET; }
DEFAULT void C6678E_SyncN(int cores, int rank) { host(BARRIER, cores, rank); }

DEFAULT int GetLogicCoreId(int mask, int core) {
    if ((unsigned)core > 31 || !(mask >> core & 1)) return -1;
    return __builtin_popcount(mask & ((1u << core) - 1));
}

DEFAULT unsigned *emu_clock(int high) {
    static unsigned half;
    half = host(CLOCK, 0, 0) >> 32 * high;
    return &half;
}

DEFAULT void dma_trans(void *source, void *target, int bytes) {
    dma(0, source, target, bytes, 1, 0, 0);
}

static long checked(EdmaMgr_Handle handle) { return handle ? (long)handle : -1; }

DEFAULT EdmaMgr_Handle EdmaMgr_alloc(int32_t most_linked) { return (EdmaMgr_Handle)host(OPEN_HANDLE, 0, 0); }
DEFAULT int32_t EdmaMgr_free(EdmaMgr_Handle handle) { return host(CLOSE_HANDLE, (long)handle, 0); }
DEFAULT void EdmaMgr_wait(EdmaMgr_Handle handle) { wait(checked(handle)); }

DEFAULT int32_t EdmaMgr_copy1D1D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes) {
    return dma(checked(handle), source, target, bytes, 1, 0, 0), 0;
}

DEFAULT int32_t EdmaMgr_copy1D2D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                                 int32_t pitch) {
    return dma(checked(handle), source, target, bytes, lines, PACKED, pitch), 0;
}

DEFAULT int32_t EdmaMgr_copy2D1D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                                 int32_t pitch) {
    return dma(checked(handle), source, target, bytes, lines, pitch, PACKED), 0;
}

DEFAULT int32_t EdmaMgr_copy2D2D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                                 int32_t pitch) {
    return dma(checked(handle), source, target, bytes, lines, pitch, pitch), 0;
}

DEFAULT int32_t EdmaMgr_copy2D2DSep(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes,
                                    int32_t lines, int32_t source_pitch, int32_t target_pitch) {
    return dma(checked(handle), source, target, bytes, lines, source_pitch, target_pitch), 0;
}

#define NOTHING(name) DEFAULT void name(void *block, Uint32 bytes, CACHE_Wait how) {}
NOTHING(CACHE_invL1d) NOTHING(CACHE_wbL1d) NOTHING(CACHE_wbInvL1d)
NOTHING(CACHE_invL2) NOTHING(CACHE_wbL2) NOTHING(CACHE_wbInvL2)

DEFAULT int puts(const char *text) { return printf("%s\n", text); }
DEFAULT int putchar(int character) { return printf("%c", character), character; }
DEFAULT int fflush(FILE *stream) { return 0; }
DEFAULT void exit(int status) { host(EXIT, status, 0); }
DEFAULT void abort(void) { __builtin_trap(); }

DEFAULT void *memalign(size_t alignment, size_t bytes) { return (void *)host(ALLOCATE, bytes, alignment); }
DEFAULT void *malloc(size_t bytes) { return (void *)host(ALLOCATE, bytes, 0); }
DEFAULT void free(void *block) { host(RELEASE, (long)block, 0); }

DEFAULT void *calloc(size_t count, size_t bytes) {
    void *block = __builtin_mul_overflow(count, bytes, &bytes) ? NULL : malloc(bytes);
    return block ? memset(block, 0, bytes) : NULL;
}

static unsigned random_state = 1;
DEFAULT void srand(unsigned seed) { random_state = seed; }
DEFAULT int rand(void) { return (random_state = random_state * 1103515245 + 12345) >> 16 & RAND_MAX; }

DEFAULT int atoi(const char *text) {
    while (*text == ' ' || (*text >= '\t' && *text <= '\r')) text++;
    int sign = *text == '-' ? -1 : 1, value = 0;
    for (text += *text == '-' || *text == '+'; *text >= '0' && *text <= '9'; text++) value = 10 * value + *text - '0';
    return sign * value;
}

DEFAULT int memcmp(const void *a, const void *b, size_t bytes) {
    for (const unsigned char *x = a, *y = b; bytes--; x++, y++)
        if (*x != *y) return *x - *y;
    return 0;
}

DEFAULT int strncmp(const char *a, const char *b, size_t most) {
    for (; most--; a++, b++)
        if (*a != *b || !*a) return (unsigned char)*a - (unsigned char)*b;
    return 0;
}

DEFAULT int strcmp(const char *a, const char *b) { return strncmp(a, b, SIZE_MAX); }
DEFAULT char *strcpy(char *target, const char *source) { return memcpy(target, source, strlen(source) + 1); }

DEFAULT size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}
