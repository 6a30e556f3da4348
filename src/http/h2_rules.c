/* What RFC 9113, section 8, asks of a message. nghttp2's own checks are off: these use the
 * character rules that HTTP/1 uses, a word at a time, and do not differ between its releases. */
#include "http/h2.h"
#include "http/syntax.h"

#define CONNECTION_FIELDS (HOP_BY_HOP_FIELDS & ~FIELD_BIT(FIELD_HTTP2_SETTINGS))

enum {
    PSEUDO_TARGET = H2_SCHEME | H2_PATH
};

enum h2_pseudo h2_pseudo_identify(struct slice name)
{
    return slice_equals(name, SLICE(":status"))      ? H2_STATUS
           : slice_equals(name, SLICE(":method"))    ? H2_METHOD
           : slice_equals(name, SLICE(":scheme"))    ? H2_SCHEME
           : slice_equals(name, SLICE(":path"))      ? H2_PATH
           : slice_equals(name, SLICE(":authority")) ? H2_AUTHORITY
           : slice_equals(name, SLICE(":protocol"))  ? H2_PROTOCOL
                                                     : H2_NOT_PSEUDO;
}

static bool is_scheme(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        char c = ascii_lower(text.data[i]);
        bool may_follow = (c >= '0' && c <= '9') || c == '+' || c == '-' || c == '.';

        if ((c < 'a' || c > 'z') && (i == 0 || !may_follow))
            return false;
    }
    return true;
}

const char *h2_check_pseudo_field(const struct h2_fields *fields, enum h2_pseudo pseudo,
                                  struct slice value)
{
    if (pseudo == H2_NOT_PSEUDO || (fields->pseudo & pseudo) != 0 || fields->head.count > 0)
        return "a pseudo-header is unknown, repeated or out of place";
    bool is_valid = pseudo == H2_PATH || pseudo == H2_AUTHORITY ? span_target(value) == value.size
                    : pseudo == H2_SCHEME                       ? is_scheme(value)
                    : pseudo == H2_STATUS                       ? value.size == 3
                                                                : is_token(value);

    return is_valid && value.size > 0 ? NULL : "a pseudo-header's value is not valid";
}

const char *h2_check_field(const struct field *field)
{
    struct slice value = field->value;

    if (field->id == FIELD_OTHER && !is_lower_case_token(field->name))
        return "a header's name is not a token in lower case";
    if (span_field_value(value) != value.size || slice_trim(value).size != value.size)
        return "a header's value has a control character, or space around it";
    if ((FIELD_BIT(field->id) & CONNECTION_FIELDS) != 0 ||
        (field->id == FIELD_TE && !slice_equals_nocase(value, SLICE("trailers"))))
        return "a header is for one connection only";
    return NULL;
}

static const char *check_request(const struct h2_fields *fields)
{
    const struct head *head = &fields->head;
    unsigned given = fields->pseudo, needed = H2_METHOD | PSEUDO_TARGET, allowed = H2_AUTHORITY;

    if (head_is_connect(head))
        needed = H2_METHOD | H2_AUTHORITY | (given & H2_PROTOCOL ? H2_PROTOCOL | PSEUDO_TARGET : 0);
    if ((given & needed) != needed || (given & ~(needed | allowed)) != 0)
        return "the pseudo-headers do not make a request";
    size_t hosts = head_count(head, FIELD_HOST);

    if (hosts > 1 || (hosts == 1 ? head_value(head, FIELD_HOST) : head->authority).size == 0)
        return "the request must name one host";
    if ((given & H2_PATH) != 0 && head->target.data[0] != '/' &&
        !is_origin_target(head->method, head->target))
        return "the path is not valid";
    return NULL;
}

static const char *check_reply(const struct h2_fields *fields, bool end)
{
    unsigned status = fields->head.status;

    if (fields->pseudo != H2_STATUS || status < 100 || status == 101)
        return "the status is missing or not valid";
    return status < 200 && end ? "the reply ends before its final head" : NULL;
}

const char *h2_check_block(struct h2_stream *stream, bool end)
{
    struct h2_fields *fields = &stream->session->fields;
    struct head *head = &fields->head;
    bool is_request = h2_is_server(stream->session);

    if (stream->has_final_head)
        return fields->pseudo == 0 && end ? NULL : "a second head is not valid as trailers";
    /* Part of it is missing, so it is refused for that. */
    if (fields->oversized || head->failed)
        return NULL;
    const char *fault = is_request ? check_request(fields) : check_reply(fields, end);

    if (fault != NULL)
        return fault;
    if (!read_content_length(head))
        return "Content-Length must be given once, as a plain number";
    if (is_request)
        stream->length = head_is_connect(head) ? LENGTH_UNKNOWN : head->content_length;
    else if (head->status >= 200)
        stream->length =
            stream->asked_for_head || status_forbids_body(head->status) ? 0 : head->content_length;
    return end && stream->length > 0 ? "the body is shorter than its length" : NULL;
}

const char *h2_check_body(const struct h2_stream *stream, size_t more, bool end)
{
    uint64_t size = stream->received + more;

    if (!stream->has_final_head)
        return "a body comes before its head";
    if (stream->length == LENGTH_UNKNOWN)
        return NULL;
    if (size > (uint64_t)stream->length)
        return "the body is longer than its length";
    return end && size < (uint64_t)stream->length ? "the body is shorter than its length" : NULL;
}
