/* Between JSON values and our own kinds of text. */
#ifndef SANDGATE_BASE_JSON_TEXT_H
#define SANDGATE_BASE_JSON_TEXT_H

#include <jansson.h>

#include "base/buffer.h"

/* Empty for anything but a string. */
static inline struct slice slice_of_json(const json_t *value)
{
    return (struct slice){ json_string_value(value), json_string_length(value) };
}

/* Empty unless the object has that field, and it is a string. */
static inline struct slice json_text_at(const json_t *object, const char *name)
{
    return slice_of_json(json_object_get(object, name));
}

/* A field that is null counts as absent. NULL for either. */
json_t *field_get(const json_t *object, const char *name);
/* Takes such fields out of the object, and returns it. Accepts NULL. */
json_t *without_nulls(json_t *object);

/* Appends the value in compact form. NULL makes the buffer fail. */
void buffer_append_json(struct buffer *buffer, const json_t *value);
/* The same with all that is not ASCII escaped, since a terminal obeys some such characters. */
void buffer_append_ascii_json(struct buffer *buffer, const json_t *value);
/* A string in which each byte that is not printable ASCII has become a question mark. NULL when
 * memory has run out. */
json_t *printable_json(struct slice text);
/* Without the byte order mark with which some editors begin a file. */
struct slice slice_without_bom(struct slice text);

#endif
