#include "base/json_text.h"

json_t *field_get(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);

    return json_is_null(value) ? NULL : value;
}

json_t *without_nulls(json_t *object)
{
    for (void *at = json_object_iter(object), *next; at != NULL; at = next) {
        next = json_object_iter_next(object, at);
        if (json_is_null(json_object_iter_value(at)))
            json_object_del(object, json_object_iter_key(at));
    }
    return object;
}

static int append(const char *bytes, size_t size, void *buffer)
{
    buffer_append(buffer, (struct slice){ bytes, size });
    return 0;
}

static void dump(struct buffer *buffer, const json_t *value, size_t flags)
{
    if (json_dump_callback(value, append, buffer, JSON_COMPACT | JSON_ENCODE_ANY | flags) != 0)
        buffer->failed = true;
}

void buffer_append_json(struct buffer *buffer, const json_t *value)
{
    dump(buffer, value, 0);
}

void buffer_append_ascii_json(struct buffer *buffer, const json_t *value)
{
    dump(buffer, value, JSON_ENSURE_ASCII);
}

json_t *printable_json(struct slice text)
{
    struct buffer copy = { 0 };
    char *at = buffer_reserve(&copy, text.size);

    if (at == NULL)
        return NULL;
    for (size_t i = 0; i < text.size; i++)
        at[i] = (char)(text.data[i] >= ' ' && text.data[i] <= '~' ? text.data[i] : '?');
    json_t *string = json_stringn_nocheck(at, text.size);

    buffer_clear(&copy);
    return string;
}

struct slice slice_without_bom(struct slice text)
{
    static const struct slice bom = SLICE_INIT("\xEF\xBB\xBF");

    return slice_skip(text, slice_starts_with(text, bom) ? bom.size : 0);
}
