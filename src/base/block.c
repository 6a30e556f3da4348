#include "base/block.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1 /* NOLINT: the name that gcc uses */
#endif
#endif

/* Sizes rise in steps up to SMALL_MAX, and then double. */
enum {
    STEP = 16,
    SMALL_BITS = 11,
    SMALL_MAX = 1 << SMALL_BITS,
    SMALL_RANKS = SMALL_MAX / STEP,
    LARGE_RANKS = 9,
    LARGE_MAX = SMALL_MAX << LARGE_RANKS,
#ifdef __SANITIZE_ADDRESS__
    SPARE_MAX = 0,
#else
    SPARE_MAX = 4 << 20,
#endif
};

/* Precedes each block. glibc has these eight bytes to spare in every size that we ask for. */
struct header {
    union {
        size_t capacity;     /* while in use */
        struct header *next; /* while spare */
    };
};

static _Thread_local struct header *spares[SMALL_RANKS + LARGE_RANKS + 1];
static _Thread_local size_t spare_bytes;

static size_t rank_size(size_t rank)
{
    return rank <= SMALL_RANKS ? rank * STEP : (size_t)SMALL_MAX << (rank - SMALL_RANKS);
}

/* The largest rank that fits within size. */
static size_t rank_within(size_t size)
{
    if (size <= SMALL_MAX)
        return size / STEP;
    return SMALL_RANKS + (size_t)(63 - __builtin_clzll(size)) - SMALL_BITS;
}

/* The smallest rank that holds size. */
static size_t rank_holding(size_t size)
{
    if (size - 1 < SMALL_MAX)
        return (size - 1) / STEP + 1;
    return size == 0 ? 1 : rank_within(size - 1) + 1;
}

size_t block_capacity(size_t size)
{
    return size > LARGE_MAX ? size : rank_size(rank_holding(size));
}

static void *hand_out(struct header *header, size_t capacity)
{
    if (header == NULL)
        return NULL;
    header->capacity = capacity;
    return header + 1;
}

__attribute__((noinline)) static void *alloc_fresh(size_t capacity)
{
    return capacity > PTRDIFF_MAX / 2
               ? NULL
               : hand_out(malloc(sizeof(struct header) + capacity), capacity);
}

void *block_alloc(size_t size)
{
    if (size > LARGE_MAX)
        return alloc_fresh(size);
    size_t rank = rank_holding(size), capacity = rank_size(rank);
    struct header *spare = spares[rank];

    if (spare == NULL)
        return alloc_fresh(capacity);
    spares[rank] = spare->next;
    __builtin_prefetch(spare->next, 1);
    spare_bytes -= capacity;
    spare->capacity = capacity;
    return spare + 1;
}

void *block_zeroed(size_t size)
{
    void *block = block_alloc(size);

    return block == NULL ? NULL : memset(block, 0, size);
}

void *block_resize(void *block, size_t size)
{
    size_t held = block == NULL ? 0 : ((struct header *)block - 1)->capacity;

    if (block != NULL && held >= size)
        return block;
    void *larger = block_alloc(size);

    if (larger != NULL && block != NULL) {
        memcpy(larger, block, held);
        block_free(block);
    }
    return larger;
}

void block_free(void *block)
{
    if (block == NULL)
        return;
    struct header *header = (struct header *)block - 1;
    size_t capacity = header->capacity;

    if (capacity > LARGE_MAX || spare_bytes + capacity > SPARE_MAX) {
        free(header);
        return;
    }
    struct header **list = &spares[rank_within(capacity)];

    header->next = *list;
    *list = header;
    spare_bytes += capacity;
}

bool block_recycles(void)
{
    return SPARE_MAX > 0;
}

void block_trim(void)
{
    for (size_t rank = 1; rank <= SMALL_RANKS + LARGE_RANKS; rank++) {
        while (spares[rank] != NULL) {
            struct header *spare = spares[rank];

            spares[rank] = spare->next;
            free(spare);
        }
    }
    spare_bytes = 0;
}
