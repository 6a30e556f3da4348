/* Preloaded into the gateway: makes allocations fail at random. The test shares the file that
 * FAILING_MALLOC names, in which it sets how often they fail and reads how many have. */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    atomic_uint one_in, failures;
} * shared;

__attribute__((constructor)) static void map_shared_file(void)
{
    int fd = open(getenv("FAILING_MALLOC"), O_RDWR);

    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

static bool fails(void)
{
    static atomic_ullong calls;
    unsigned one_in = shared == NULL ? 0 : shared->one_in;

    if (one_in == 0)
        return false;
    unsigned long long mixed = ++calls * 0x9e3779b97f4a7c15;

    if (((mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9 >> 32) % one_in != 0)
        return false;
    shared->failures++;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    static void *(*_Atomic next)(size_t);

    if (next == NULL)
        next = dlsym(RTLD_NEXT, "malloc");
    return fails() ? NULL : next(size);
}

void *calloc(size_t count, size_t size)
{
    static void *(*_Atomic next)(size_t, size_t);

    if (next == NULL)
        next = dlsym(RTLD_NEXT, "calloc");
    return fails() ? NULL : next(count, size);
}

void *realloc(void *block, size_t size)
{
    static void *(*_Atomic next)(void *, size_t);

    if (next == NULL)
        next = dlsym(RTLD_NEXT, "realloc");
    return fails() ? NULL : next(block, size);
}
