/* Between HTTP/2 header blocks and heads. */
#include "base/block.h"
#include "base/invariant.h"
#include "http/h2.h"
#include "http/options.h"

enum {
    FIELD_EXTRA = 4,
    PSEUDO_FIELDS_MAX = 5,
    NAME_SPACE = 32,
    /* A head of up to this many times the limit is still read, so that it gets a proper answer. */
    PATIENCE = 4,
};

/* Points both at copies that last as long as the head. */
static inline bool keep(struct h2_fields *fields, struct slice *name, struct slice *value)
{
    struct head *head = &fields->head;
    char *at = buffer_reserve(&fields->text, value->size + (name == NULL ? 0 : name->size));

    if (at == NULL) {
        head->failed = true;
        return false;
    }
    if (name != NULL) {
        at = slice_copy(at, *name);
        name->data = at - name->size;
    }
    buffer_commit(&fields->text, slice_copy(at, *value));
    value->data = value->size > 0 ? at : "";
    if (head->source.data != fields->text.memory && head->source.size > 0)
        head_move_source(head, buffer_view(&fields->text));
    head->source = (struct slice){ fields->text.memory, fields->text.end };
    return true;
}

static const char *add_pseudo_field(struct h2_fields *fields, struct slice name, struct slice value)
{
    enum h2_pseudo pseudo = h2_pseudo_identify(name);
    const char *fault = h2_check_pseudo_field(fields, pseudo, value);
    struct head *head = &fields->head;
    uint64_t status;

    fields->pseudo |= pseudo;
    if (fault != NULL || pseudo == H2_SCHEME)
        return fault;
    if (pseudo == H2_STATUS)
        head->status = slice_to_number(value, 999, &status) ? (unsigned)status : 0;
    else if (keep(fields, NULL, &value))
        *(pseudo == H2_METHOD      ? &head->method
          : pseudo == H2_PATH      ? &head->target
          : pseudo == H2_AUTHORITY ? &head->authority
                                   : &head->upgrade) = value;
    return NULL;
}

const char *h2_fields_add(struct h2_fields *fields, struct slice name, struct slice value)
{
    fields->size += name.size + value.size + FIELD_EXTRA;
    if (fields->size > http_options.max_head_size ||
        fields->head.count >= http_options.max_head_fields) {
        fields->path_oversized |= !fields->oversized && slice_equals(name, SLICE(":path"));
        fields->oversized = true;
        return fields->size > PATIENCE * http_options.max_head_size ? H2_HEAD_TOO_LARGE : NULL;
    }
    if (slice_starts_with(name, SLICE(":")))
        return add_pseudo_field(fields, name, value);
    struct field field = { name, value, field_identify_lower_case(name) };
    const char *fault = h2_check_field(&field);

    if (field.id != FIELD_OTHER)
        field.name = field_name(field.id);
    if (fault == NULL && keep(fields, field.id == FIELD_OTHER ? &field.name : NULL, &field.value))
        head_add_field(&fields->head, field);
    return fault;
}

void h2_fields_clear(struct h2_fields *fields)
{
    buffer_clear(&fields->text);
    head_release(&fields->head);
    *fields = (struct h2_fields){ .head = { .version = HTTP_2, .content_length = LENGTH_UNKNOWN } };
}

static nghttp2_nv pair(struct slice name, struct slice value)
{
    return (nghttp2_nv){ (uint8_t *)name.data, (uint8_t *)value.data, name.size, value.size,
                         NGHTTP2_NV_FLAG_NONE };
}

/* For a lasting name in lower case, which nghttp2 need not copy. */
static nghttp2_nv fixed_pair(struct slice name, struct slice value)
{
    nghttp2_nv field = pair(name, value);

    field.flags = NGHTTP2_NV_FLAG_NO_COPY_NAME;
    return field;
}

static char lower_case_names[FIELD_ID_COUNT][NAME_SPACE];

__attribute__((constructor)) static void make_lower_case_names(void)
{
    for (int id = FIELD_OTHER + 1; id < FIELD_ID_COUNT; id++) {
        struct slice name = field_name((enum field_id)id);

        INVARIANT(name.size <= NAME_SPACE);
        for (size_t i = 0; i < name.size; i++)
            lower_case_names[id][i] = ascii_lower(name.data[i]);
    }
}

static nghttp2_nv *put_fields(nghttp2_nv *at, const struct head *head, struct slice length)
{
    uint64_t left_out = head->status == 0     ? FIELD_BIT(FIELD_HOST)
                        : head->status == 101 ? FIELD_BIT(FIELD_WEBSOCKET_ACCEPT)
                                              : 0;

    if (length.size == 0)
        left_out |= FIELD_BIT(FIELD_CONTENT_LENGTH);
    for (uint32_t i = 0; i < head->count; i++) {
        const struct field *field = &head->fields[i];

        if (field->id == FIELD_OTHER)
            *at++ = pair(field->name, field->value);
        else if ((FIELD_BIT(field->id) & left_out) == 0)
            *at++ = fixed_pair((struct slice){ lower_case_names[field->id], field->name.size },
                               field->id == FIELD_CONTENT_LENGTH ? length : field->value);
    }
    if (length.size > 0 && !head_has(head, FIELD_CONTENT_LENGTH))
        *at++ = fixed_pair(SLICE("content-length"), length);
    return at;
}

static size_t list_size(const nghttp2_nv *list, size_t count)
{
    size_t size = count * sizeof *list;

    for (size_t i = 0; i < count; i++)
        size += list[i].namelen + list[i].valuelen;
    return size;
}

void h2_forget_unsent_head(struct h2_session *session, const nghttp2_headers *frame)
{
    size_t size = list_size(frame->nva, frame->nvlen);

    session->unsent_heads--;
    session->unsent_head_bytes -= size;
    buffer_charge(-(ptrdiff_t)size);
}

static int submit_list(struct h2_stream *stream, const struct head *head, bool has_body,
                       const nghttp2_nv *list, size_t count)
{
    nghttp2_session *engine = stream->session->engine;
    nghttp2_data_provider provider = { { .ptr = stream }, h2_measure_data };
    const nghttp2_data_provider *body = has_body ? &provider : NULL;

    if (head->status >= 200 || head->status == 101)
        return nghttp2_submit_response(engine, stream->id, list, count, body);
    if (head->status != 0)
        return nghttp2_submit_headers(engine, NGHTTP2_FLAG_NONE, stream->id, NULL, list, count,
                                      NULL);
    if (head->method.size == 0)
        return nghttp2_submit_trailer(engine, stream->id, list, count);
    stream->id = nghttp2_submit_request(engine, NULL, list, count, body, stream);
    stream->in_engine = stream->id > 0;
    return stream->id;
}

static bool submit(struct h2_stream *stream, const struct head *head, bool has_body,
                   nghttp2_nv *list)
{
    struct h2_session *session = stream->session;
    char status_digits[DECIMAL_SIZE], length_digits[DECIMAL_SIZE];
    struct slice length = { 0 };
    nghttp2_nv *at = list;

    if (head->status != 0) {
        /* Here a tunnel is opened by a 200. */
        *at++ =
            fixed_pair(SLICE(":status"),
                       slice_from_number(status_digits, head->status == 101 ? 200 : head->status));
    } else if (head->method.size > 0) {
        *at++ = fixed_pair(SLICE(":method"), head->method);
        *at++ = fixed_pair(SLICE(":scheme"),
                           conn_tls(session->conn) != NULL ? SLICE("https") : SLICE("http"));
        *at++ = fixed_pair(SLICE(":authority"), head->authority);
        *at++ = fixed_pair(SLICE(":path"), head->target);
    }
    if (head->content_length != LENGTH_UNKNOWN)
        length = slice_from_number(length_digits, (uint64_t)head->content_length);
    size_t count = (size_t)(put_fields(at, head, length) - list), size = list_size(list, count);

    if (session->unsent_head_bytes > h2_head_budget(session) ||
        submit_list(stream, head, has_body, list, count) < 0)
        return false;
    session->unsent_heads++;
    session->unsent_head_bytes += size;
    buffer_charge((ptrdiff_t)size);
    return true;
}

void h2_submit_fields(struct h2_stream *stream, const struct head *head, bool has_body)
{
    nghttp2_nv *list =
        head->failed ? NULL : block_alloc((head->count + PSEUDO_FIELDS_MAX) * sizeof *list);

    if (list == NULL || !submit(stream, head, has_body, list))
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    block_free(list);
    task_schedule(&stream->session->work);
}
