/* A queue of bytes in one piece of memory, which it owns. An empty buffer holds no memory, and a
 * zeroed one is empty. A buffer stays on one thread, where its memory counts against a budget.
 *
 * When memory runs out the buffer is marked `failed` and takes no more bytes, so a writer can
 * append many pieces and check once. */
#ifndef SANDGATE_BASE_BUFFER_H
#define SANDGATE_BASE_BUFFER_H

#include "base/slice.h"

struct buffer {
    char *memory;
    uint32_t start, end, capacity;
    bool failed;
};

enum {
    /* What a stream may queue in one direction while memory is plentiful, and when it is not. */
    BUFFER_BULK = 256 * 1024,
    BUFFER_FLOOR = 16 * 1024,
};

static inline size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

/* Valid until the buffer next changes. */
static inline struct slice buffer_view(const struct buffer *buffer)
{
    return slice_skip((struct slice){ buffer->memory, buffer->end }, buffer->start);
}

/* For buffer_reserve(). */
char *buffer_grow(struct buffer *buffer, size_t size);

/* Room for size more bytes, or NULL. Tell buffer_commit() where the writing stopped. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (size < buffer->capacity - buffer->end && !buffer->failed)
        return buffer->memory + buffer->end;
    return buffer_grow(buffer, size);
}

static inline void buffer_commit(struct buffer *buffer, const char *end)
{
    buffer->end = (uint32_t)(end - buffer->memory);
}

void buffer_append(struct buffer *buffer, struct slice bytes);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
/* False unless consumed bytes have left room for it. */
bool buffer_prepend(struct buffer *buffer, struct slice bytes);
void buffer_consume(struct buffer *buffer, size_t size);
/* Empties the buffer and forgets a failure. */
void buffer_clear(struct buffer *buffer);

/* The budget is advice to those who fill buffers: nothing here refuses because of it. */
void buffer_set_budget(size_t bytes_for_this_thread);
/* Counts other memory that peers make us hold; a negative amount gives it back. */
void buffer_charge(ptrdiff_t bytes);
size_t buffer_budget(void);
size_t buffer_bytes_held(void);
/* BUFFER_BULK, or BUFFER_FLOOR once half of the budget is used. */
size_t buffer_allowance(void);
/* Three quarters of the budget are used. */
bool buffer_memory_is_short(void);
bool buffer_memory_is_spent(void);

#endif
