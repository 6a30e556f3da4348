#include "http/h1_write.h"

/* Covers the fields that framing adds, and a reason phrase of ours. */
enum {
    ADDED_MAX = 256
};

static char *put_line(char *at, struct slice name, struct slice value)
{
    at = slice_copy(slice_copy(at, name), SLICE(": "));
    return slice_copy(slice_copy(at, value), SLICE("\r\n"));
}

static char *put_start_line(char *at, const struct head *head)
{
    char digits[DECIMAL_SIZE];

    if (head->status == 0) {
        at = slice_copy(slice_copy(at, head->method), SLICE(" "));
        at = slice_copy(at, head->target.size > 0 ? head->target : head->authority);
        at = slice_copy(at, SLICE(" HTTP/1.1\r\n"));
        return head_has(head, FIELD_HOST) ? at : put_line(at, SLICE("Host"), head->authority);
    }
    at = slice_copy(slice_copy(at, SLICE("HTTP/1.1 ")), slice_from_number(digits, head->status));
    at = slice_copy(at, SLICE(" "));
    at = slice_copy(at, head->reason.size > 0 ? head->reason : status_reason(head->status));
    return slice_copy(at, SLICE("\r\n"));
}

/* HTTP/2 may split Cookie into many fields, but HTTP/1 allows only one. */
static char *put_joined_cookies(char *at, const struct head *head)
{
    struct slice before = SLICE("Cookie: ");

    for (uint32_t i = 0; i < head->count; i++) {
        if (head->fields[i].id == FIELD_COOKIE) {
            at = slice_copy(slice_copy(at, before), head->fields[i].value);
            before = SLICE("; ");
        }
    }
    return slice_copy(at, SLICE("\r\n"));
}

/* Writes the length in its field's place, and then empties *length. */
static char *put_fields(char *at, const struct head *head, struct slice *length)
{
    bool from_h2 = head->version == HTTP_2, cookies_written = false;

    for (uint32_t i = 0; i < head->count; i++) {
        const struct field *field = &head->fields[i];
        /* Some servers match the names they know by exact case, which HTTP/2 has lost. */
        struct slice name =
            from_h2 && field->id != FIELD_OTHER ? field_name(field->id) : field->name;

        if (field->id == FIELD_HOST && head->status == 0) {
            at = put_line(at, name, head->authority);
        } else if (field->id == FIELD_CONTENT_LENGTH) {
            at = length->size == 0 ? at : put_line(at, name, *length);
            length->size = 0;
        } else if (field->id == FIELD_COOKIE && from_h2) {
            at = cookies_written ? at : put_joined_cookies(at, head);
            cookies_written = true;
        } else {
            at = put_line(at, name, field->value);
        }
    }
    return at;
}

void h1_write_head(struct buffer *out, const struct head *head, const struct h1_framing *framing)
{
    char digits[DECIMAL_SIZE];
    struct slice length = { 0 };
    char *at = buffer_reserve(out, head_size(head) + head->authority.size + ADDED_MAX);

    out->failed |= head->failed;
    if (out->failed)
        return;
    if (framing->content_length != LENGTH_UNKNOWN)
        length = slice_from_number(digits, (uint64_t)framing->content_length);
    at = put_fields(put_start_line(at, head), head, &length);
    if (length.size > 0)
        at = put_line(at, field_name(FIELD_CONTENT_LENGTH), length);
    if (framing->chunked)
        at = slice_copy(at, SLICE("Transfer-Encoding: chunked\r\n"));
    if (head->upgrade.size > 0)
        at = put_line(slice_copy(at, SLICE("Connection: Upgrade\r\n")), SLICE("Upgrade"),
                      head->upgrade);
    else if (framing->connection.size > 0)
        at = put_line(at, SLICE("Connection"), framing->connection);
    buffer_commit(out, slice_copy(at, SLICE("\r\n")));
}

void h1_write_chunk_size(struct buffer *out, size_t size)
{
    char line[2 * sizeof size + 2], *end = line + sizeof line, *at = end - 2;

    slice_copy(at, SLICE("\r\n"));
    do {
        *--at = hex_digit(size);
        size /= 16;
    } while (size > 0);
    buffer_append(out, (struct slice){ at, (size_t)(end - at) });
}

void h1_write_last_chunk(struct buffer *out, const struct head *trailers)
{
    const struct head *fields = trailers != NULL ? trailers : &HEAD_EMPTY;
    struct slice no_length = { 0 };
    char *at = buffer_reserve(out, head_size(fields));

    if (at == NULL)
        return;
    at = put_fields(slice_copy(at, SLICE("0\r\n")), fields, &no_length);
    buffer_commit(out, slice_copy(at, SLICE("\r\n")));
}
