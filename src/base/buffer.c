#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/block.h"

enum {
    SMALLEST = 512,
    LARGEST = 1 << 30
};

static _Thread_local size_t budget = SIZE_MAX;
static _Thread_local size_t held;

static void release(struct buffer *buffer)
{
    held -= buffer->capacity;
    block_free(buffer->memory);
    *buffer = (struct buffer){ .failed = buffer->failed };
}

static bool make_room(struct buffer *buffer, size_t more)
{
    size_t size = buffer_size(buffer);

    if (more > LARGEST - size)
        return false;
    /* Moving costs no more than what was consumed, so appending stays linear. */
    if (buffer->memory != NULL && size + more <= buffer->capacity && size <= buffer->start) {
        memmove(buffer->memory, buffer->memory + buffer->start, size);
    } else {
        size_t capacity = block_capacity(size_max(size_max(size + more, 2 * size), SMALLEST));
        char *memory = block_alloc(capacity);

        if (memory == NULL)
            return false;
        slice_copy(memory, buffer_view(buffer));
        release(buffer);
        buffer->memory = memory;
        buffer->capacity = (uint32_t)capacity;
        held += capacity;
    }
    buffer->start = 0;
    buffer->end = (uint32_t)size;
    return true;
}

char *buffer_grow(struct buffer *buffer, size_t size)
{
    if (!buffer->failed && (buffer->memory == NULL || buffer->capacity - buffer->end < size))
        buffer->failed = !make_room(buffer, size);
    return buffer->failed ? NULL : buffer->memory + buffer->end;
}

void buffer_append(struct buffer *buffer, struct slice bytes)
{
    char *at = bytes.size == 0 ? NULL : buffer_reserve(buffer, bytes.size);

    if (at != NULL)
        buffer_commit(buffer, slice_copy(at, bytes));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *at = size <= 0 ? NULL : buffer_reserve(buffer, (size_t)size + 1);

    if (at == NULL)
        return;
    va_start(arguments, format);
    vsnprintf(at, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, at + size);
}

bool buffer_prepend(struct buffer *buffer, struct slice bytes)
{
    if (bytes.size > buffer->start)
        return false;
    buffer->start -= (uint32_t)bytes.size;
    slice_copy(buffer->memory + buffer->start, bytes);
    return true;
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += (uint32_t)size;
    if (buffer->start == buffer->end)
        release(buffer);
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->memory != NULL)
        release(buffer);
    buffer->failed = false;
}

void buffer_set_budget(size_t bytes_for_this_thread)
{
    budget = bytes_for_this_thread;
}

void buffer_charge(ptrdiff_t bytes)
{
    held += (size_t)bytes;
}

size_t buffer_budget(void)
{
    return budget;
}

size_t buffer_bytes_held(void)
{
    return held;
}

size_t buffer_allowance(void)
{
    return held < budget / 2 ? BUFFER_BULK : BUFFER_FLOOR;
}

bool buffer_memory_is_short(void)
{
    return held >= budget - budget / 4;
}

bool buffer_memory_is_spent(void)
{
    return held >= budget;
}
