/* Linked in place of base/block.c, and put under calloc(), jansson and libevent: it counts what is
 * out, recycles nothing, and fails when told to. */
#ifndef SANDGATE_FUZZ_MEMORY_H
#define SANDGATE_FUZZ_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

struct memory {
    bool in_gateway; /* other allocations are neither numbered nor failed */
    size_t allocations;
    size_t first_failure, last_failure; /* numbered from 1 */
    size_t blocks_out;
};

extern struct memory memory;

/* Before anything uses those libraries. */
void memory_take_over_libraries(void);

#endif
