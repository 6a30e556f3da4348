/* base/block.h does not serve here: OpenSSL counts on malloc's alignment, and a header and coarser
 * sizes would add to every idle connection. A spare is a plain piece of malloc's. */
#include "net/tls_memory.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/block.h"

/* glibc's pieces hold 24, 40, 56... bytes. With another malloc, fewer spares find a use. */
enum {
    STEP = 16,
    SMALLEST = 24,
    RANKS = 128,
    SPARE_MAX = 256 * 1024,
};

struct spare {
    struct spare *next;
};

static _Thread_local struct spare *spares[RANKS];
static _Thread_local size_t room;

static size_t rank_size(size_t rank)
{
    return SMALLEST + rank * STEP;
}

static void *allocate(size_t size, const char *file, int line)
{
    /* As OpenSSL's own allocator does. */
    if (size == 0)
        return NULL;
    size_t rank = size <= SMALLEST ? 0 : (size - SMALLEST - 1) / STEP + 1;

    if (rank >= RANKS || spares[rank] == NULL)
        return malloc(size);
    struct spare *spare = spares[rank];

    spares[rank] = spare->next;
    room += rank_size(rank);
    return spare;
}

static void release(void *memory, const char *file, int line)
{
    if (memory == NULL)
        return;
    size_t size = malloc_usable_size(memory), rank = (size - SMALLEST) / STEP;
    struct spare *spare = memory;

    if (size < SMALLEST || rank >= RANKS || size > room) {
        free(memory);
        return;
    }
    spare->next = spares[rank];
    spares[rank] = spare;
    room -= rank_size(rank);
}

static void *resize(void *memory, size_t size, const char *file, int line)
{
    if (memory == NULL)
        return allocate(size, file, line);
    if (size > 0)
        return realloc(memory, size);
    release(memory, file, line);
    return NULL;
}

void tls_memory_install(void)
{
    if (block_recycles())
        CRYPTO_set_mem_functions(allocate, resize, release);
}

void tls_memory_open(void)
{
    room = SPARE_MAX;
}

void tls_memory_close(void)
{
    for (size_t rank = 0; rank < RANKS; rank++) {
        while (spares[rank] != NULL)
            free(allocate(rank_size(rank), NULL, 0));
    }
    room = 0;
}
