#include "memory.h"

#include <event2/event.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/block.h"

/* The names that the linker's --wrap gives. */
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *failing_calloc(size_t count, size_t size) __asm__("__wrap_calloc");

struct memory memory;

static bool must_fail(void)
{
    return memory.in_gateway && ++memory.allocations >= memory.first_failure &&
           memory.allocations <= memory.last_failure;
}

__attribute__((used)) void *failing_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : real_calloc(count, size);
}

void *block_resize(void *block, size_t size)
{
    if (must_fail())
        return NULL;
    memory.blocks_out += block == NULL;
    return realloc(block, size > 0 ? size : 1);
}

void *block_alloc(size_t size)
{
    return block_resize(NULL, size);
}

void *block_zeroed(size_t size)
{
    void *block = block_alloc(size);

    if (block != NULL)
        explicit_bzero(block, size);
    return block;
}

void block_free(void *block)
{
    memory.blocks_out -= block != NULL;
    free(block);
}

size_t block_capacity(size_t size)
{
    return size;
}

void block_trim(void)
{
}

void memory_take_over_libraries(void)
{
    json_set_alloc_funcs(block_alloc, block_free);
    event_set_mem_functions(block_alloc, block_resize, block_free);
}

bool block_recycles(void)
{
    return false;
}
