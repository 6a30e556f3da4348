/* Short-lived memory, recycled within a thread so that a request does not pay for malloc.
 * Blocks are aligned to eight bytes. Any thread may free one. Under AddressSanitizer nothing is
 * recycled. */
#ifndef SANDGATE_BASE_BLOCK_H
#define SANDGATE_BASE_BLOCK_H

#include <stdbool.h>
#include <stddef.h>

/* All three return NULL when memory has run out. */
void *block_alloc(size_t size);
void *block_zeroed(size_t size);
void *block_resize(void *block, size_t size);
void block_free(void *block);

/* How many bytes a block of this size really holds. */
size_t block_capacity(size_t size);
/* False under AddressSanitizer. */
bool block_recycles(void);
/* Gives this thread's spare blocks back to the system allocator. */
void block_trim(void);

#endif
