/* Linked into every program. It maps the chip's memory and hands each call to `emu cc`; link.py is the other end. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE /* it can make macros of the functions below */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* A program may use any of these names for its own functions and variables, and the linker would give us those. So
 * each is looked up in the libraries that come after the program. */
#define LIBC_FUNCTIONS(X)                                                                                      \
    X(close) X(exit) X(_exit) X(fcntl) X(fflush) X(fprintf) X(getenv) X(getpid) X(mmap) X(open) X(raise) X(read) \
    X(recv) X(send) X(sendmsg) X(setrlimit) X(sigaction) X(snprintf) X(socketpair) X(sscanf) X(strerror)
#define DECLARE(name) __typeof__(name) *name;
#define LOOK_UP(name) libc.name = dlsym(RTLD_NEXT, #name);
static struct {
    LIBC_FUNCTIONS(DECLARE)
} libc;

extern void __asan_init(void) __attribute__((weak));

enum { REFUSED = 2 };
enum { RETURN, READ, WRITE, STOP };

struct request {
    char function[64]; /* empty for a crash, whose one argument is the address at fault */
    int64_t pid, arguments[16];
};

struct order {
    uint64_t kind, address, nbytes;
};

static int channel;
static char lifeline_path[32];

static void fail(const char *what) {
    libc.fprintf(stderr, "error: %s (%s).\n", what, libc.strerror(errno));
    libc._exit(REFUSED);
}

static ssize_t put(int line, const void *data, size_t nbytes) {
    return TEMP_FAILURE_RETRY(libc.send(line, data, nbytes, MSG_NOSIGNAL));
}

static ssize_t get(int line, void *data, size_t nbytes) {
    return TEMP_FAILURE_RETRY(libc.recv(line, data, nbytes, 0));
}

/* Each call has a socket of its own, so threads and forked processes need no lock. */
static int open_line(struct request *request) {
    int ends[2];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct iovec body = {request, sizeof *request};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};

    if (libc.socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        fail("The program has no file descriptor left for a call. Close some files");
    memcpy(CMSG_DATA(&control.header), &ends[1], sizeof(int));
    if (TEMP_FAILURE_RETRY(libc.sendmsg(channel, &message, MSG_NOSIGNAL)) < 0) {
        if (errno == EPIPE || errno == ECONNRESET) /* emu is stopping the program, and says why itself */
            libc._exit(REFUSED);
        fail("The program closed its link to emu. Leave open the descriptors that it starts with");
    }
    libc.close(ends[1]);
    return ends[0];
}

static void call(struct request request) {
    int saved_errno = errno;
    struct order order;

    libc.fflush(stdout); /* what was printed before the call comes before its report */
    libc.fflush(stderr);
    request.pid = libc.getpid();
    int line = open_line(&request);
    do {
        if (get(line, &order, sizeof order) != sizeof order)
            libc._exit(REFUSED);
        /* The kernel does the copying, so a bad pointer gives an error and no crash. */
        void *pointer = (void *)(uintptr_t)order.address;
        if (order.kind == READ && put(line, pointer, order.nbytes) < 0)
            put(line, "n", 1);
        if (order.kind == WRITE)
            put(line, get(line, pointer, order.nbytes) < 0 ? "n" : "y", 1);
        if (order.kind == STOP)
            libc.exit(REFUSED);
    } while (order.kind != RETURN);
    libc.close(line);
    errno = saved_errno;
}

static void report_crash(int number, siginfo_t *info, void *context) {
    struct request request = {.pid = libc.getpid(), .arguments = {(intptr_t)info->si_addr}};
    (void)context;
    if (info->si_code == SEGV_MAPERR)
        put(channel, &request, sizeof request);
    libc.raise(number);
}

/* Only emu holds the pipe's other end. However emu ends, the kernel then sends SIGKILL to this process. The signal has
 * one owner for each opening of the pipe, so every forked process opens it anew. */
static void hold_lifeline(void) {
    int lifeline = libc.open(lifeline_path, O_RDONLY | O_NONBLOCK);
    char byte;
    libc.fcntl(lifeline, F_SETOWN, libc.getpid());
    libc.fcntl(lifeline, F_SETSIG, SIGKILL);
    libc.fcntl(lifeline, F_SETFL, O_ASYNC | O_NONBLOCK);
    if (libc.read(lifeline, &byte, 1) == 0) /* emu has ended already */
        libc.raise(SIGKILL);
}

static void map_window(int memory, unsigned long long address, size_t nbytes, off_t offset) {
    void *wanted = (void *)(uintptr_t)address;
    if (libc.mmap(wanted, nbytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, memory, offset) == wanted)
        return;
    if (__asan_init)
        libc.fprintf(stderr,
                     "error: AddressSanitizer's own addresses collide with the chip's memory at %#llx. Take "
                     "-fsanitize=address out of CC; -fsanitize=undefined works.\n",
                     address);
    else
        libc.fprintf(stderr,
                     "error: Cannot map the chip's memory at %#llx (%s). The address must be free in the program and a "
                     "multiple of the host's page size, and `ulimit -v` must leave room for %zu bytes.\n",
                     address, libc.strerror(errno), nbytes);
    libc._exit(REFUSED);
}

/* EMU_CC holds three descriptors, then each window's address, size and place in the memory file. */
__attribute__((constructor(101))) static void start(void) {
    LIBC_FUNCTIONS(LOOK_UP)
    const char *settings = libc.getenv("EMU_CC");
    int lifeline, memory, used;
    unsigned long long address, nbytes, offset;

    if (!settings || libc.sscanf(settings, "%d %d %d%n", &channel, &lifeline, &memory, &used) != 3) {
        errno = EINVAL;
        fail("This program runs only under `emu cc`, with EMU_CC as that sets it");
    }
    while (libc.sscanf(settings += used, "%llu %llu %llu%n", &address, &nbytes, &offset, &used) == 3)
        map_window(memory, address, nbytes, offset);

    libc.snprintf(lifeline_path, sizeof lifeline_path, "/proc/self/fd/%d", lifeline);
    hold_lifeline();
    pthread_atfork(NULL, NULL, hold_lifeline);

    struct sigaction action = {.sa_sigaction = report_crash, .sa_flags = SA_SIGINFO | SA_RESETHAND}, earlier;
    if (!libc.sigaction(SIGSEGV, NULL, &earlier) && earlier.sa_handler == SIG_DFL) /* a sanitizer's says more */
        libc.sigaction(SIGSEGV, &action, NULL);
    libc.setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); /* a core file would hold all of DDR */
    errno = 0;
}

/* Weak, as a library's are: a program may bring its own version of a function. */
#define DEFINE(name, parameters, ...) \
    __attribute__((weak)) void name parameters { call((struct request){#name, 0, {__VA_ARGS__}}); }

static int64_t bits_of(double number) {
    return (union { double number; int64_t bits; }){number}.bits;
}

#include "stubs.inc" /* written by generated.py */
