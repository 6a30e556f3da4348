#include "base/block.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1 /* NOLINT: the name that gcc uses */
#endif
#endif

/* Sizes rise in steps up to SMALL_MAX, and then double. */
enum {
    STEP = 32,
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

struct spare {
    struct spare *next;
};

static _Thread_local struct spare *spares[SMALL_RANKS + LARGE_RANKS + 1];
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
    return size == 0 ? 1 : rank_within(size - 1) + 1;
}

size_t block_capacity(size_t size)
{
    return size > LARGE_MAX ? size : rank_size(rank_holding(size));
}

void *block_alloc(size_t size)
{
    if (size > LARGE_MAX)
        return malloc(size);
    size_t rank = rank_holding(size);
    struct spare *spare = spares[rank];

    if (spare == NULL)
        return malloc(rank_size(rank));
    spares[rank] = spare->next;
    spare_bytes -= rank_size(rank);
    return spare;
}

void *block_zeroed(size_t size)
{
    void *block = block_alloc(size);

    return block == NULL ? NULL : memset(block, 0, size);
}

void *block_resize(void *block, size_t size)
{
    size_t held = malloc_usable_size(block);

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
    size_t held = malloc_usable_size(block);

    if (held >= 2 * (size_t)LARGE_MAX || spare_bytes + held > SPARE_MAX) {
        free(block);
        return;
    }
    size_t rank = rank_within(held);
    struct spare *spare = block;

    spare->next = spares[rank];
    spares[rank] = spare;
    spare_bytes += rank_size(rank);
}

void block_trim(void)
{
    for (size_t rank = 1; rank <= SMALL_RANKS + LARGE_RANKS; rank++) {
        while (spares[rank] != NULL) {
            struct spare *spare = spares[rank];

            spares[rank] = spare->next;
            free(spare);
        }
    }
    spare_bytes = 0;
}
