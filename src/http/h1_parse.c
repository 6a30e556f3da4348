#include "http/h1_parse.h"

#include "http/options.h"
#include "http/syntax.h"

enum {
    CONNECTION_OPTIONS_MAX = 32,
    VERSION_SIZE = sizeof "HTTP/1.1" - 1
};

/* Every step returns false to stop; then a `why` means invalid, and none means partial. */
struct parser {
    struct slice rest;
    struct h1_message *message;
    struct head *head;
    bool in_fields;
};

static bool refuse(struct parser *parser, unsigned status, const char *why)
{
    parser->message->refusal = status;
    parser->message->why = why;
    return false;
}

static struct slice take(struct parser *parser, size_t size)
{
    struct slice taken = { parser->rest.data, size };

    parser->rest = slice_skip(parser->rest, size);
    return taken;
}

static bool expect(struct parser *parser, char wanted, const char *why)
{
    if (parser->rest.size == 0)
        return false;
    return *take(parser, 1).data == wanted || refuse(parser, 400, why);
}

static bool expect_line_end(struct parser *parser, const char *why)
{
    static const char bad_ending[] = "a line does not end in CR LF";

    if (slice_starts_with(parser->rest, SLICE("\n")))
        why = bad_ending;
    return expect(parser, '\r', why) && expect(parser, '\n', bad_ending);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The pattern's '#' stands for a digit. */
static bool expect_pattern(struct parser *parser, struct slice pattern, const char *why)
{
    for (size_t i = 0; i < pattern.size && i < parser->rest.size; i++) {
        char c = parser->rest.data[i];

        if (pattern.data[i] == '#' ? !is_digit(c) : c != pattern.data[i])
            return refuse(parser, 400, why);
    }
    return parser->rest.size >= pattern.size;
}

static bool parse_version(struct parser *parser)
{
    if (!expect_pattern(parser, SLICE("HTTP/#.#"), "the first line has no HTTP version"))
        return false;
    const char *version = take(parser, VERSION_SIZE).data;

    parser->head->version = version[7] == '0' ? HTTP_1_0 : HTTP_1_1;
    return version[5] == '1' || refuse(parser, 505, "the first line must say HTTP/1.0 or HTTP/1.1");
}

static bool parse_request_line(struct parser *parser)
{
    static const char why[] = "the first line is not METHOD TARGET HTTP/1.1";
    struct head *head = parser->head;

    /* It may be the start of an empty line, which the caller skips. */
    if (slice_equals(parser->rest, SLICE("\r")))
        return false;
    head->method = take(parser, span_token(parser->rest));
    if (!expect(parser, ' ', why))
        return false;
    head->target = take(parser, span_target(parser->rest));
    if (!expect(parser, ' ', why))
        return false;
    if (head->method.size == 0 || head->target.size == 0)
        return refuse(parser, 400, why);
    return parse_version(parser) && expect_line_end(parser, why);
}

static bool parse_status_line(struct parser *parser)
{
    static const char why[] = "the status line is not valid";
    uint64_t status;

    if (!parse_version(parser) || !expect(parser, ' ', why) ||
        !expect_pattern(parser, SLICE("###"), why))
        return false;
    if (!slice_to_number(take(parser, 3), 999, &status) || status < 100)
        return refuse(parser, 400, why);
    parser->head->status = (unsigned)status;
    if (slice_starts_with(parser->rest, SLICE(" ")))
        parser->head->reason = slice_skip(take(parser, span_field_value(parser->rest)), 1);
    return expect_line_end(parser, why);
}

static bool parse_fields(struct parser *parser)
{
    static const char bad_name[] = "a header's name is not a token followed by a colon";

    parser->in_fields = true;
    for (;;) {
        struct slice name = take(parser, span_token(parser->rest));

        if (name.size == 0)
            return expect_line_end(parser, bad_name);
        if (!expect(parser, ':', bad_name))
            return false;
        struct slice value = slice_trim(take(parser, span_field_value(parser->rest)));

        if (!expect_line_end(parser, "a header's value has a control character"))
            return false;
        if (parser->head->count >= http_options.max_head_fields)
            return refuse(parser, 431, "the head has too many fields");
        head_add(parser->head, name, value);
        if (parser->head->failed)
            return refuse(parser, 503, "out of memory");
    }
}

static bool read_framing(struct parser *parser)
{
    struct head *head = parser->head;

    if (!read_content_length(head))
        return refuse(parser, 400, "Content-Length must be given once, as a plain number");
    if (head_is_connect(head) &&
        (head->content_length > 0 || head_has(head, FIELD_TRANSFER_ENCODING)))
        return refuse(parser, 400, "CONNECT has no body");
    if (!head_has(head, FIELD_TRANSFER_ENCODING))
        return true;
    if (head_has(head, FIELD_CONTENT_LENGTH))
        return refuse(parser, 400, "Content-Length and Transfer-Encoding are both given");
    if (head->version == HTTP_1_0)
        return refuse(parser, 400, "HTTP/1.0 has no Transfer-Encoding");
    if (head_count(head, FIELD_TRANSFER_ENCODING) > 1 ||
        !slice_equals_nocase(head_value(head, FIELD_TRANSFER_ENCODING), SLICE("chunked")))
        return refuse(parser, 400, "Transfer-Encoding must be given once, as chunked");
    parser->message->chunked = true;
    return true;
}

static uint16_t read_keep_alive_seconds(struct slice parameters)
{
    uint64_t seconds;

    while (parameters.size > 0) {
        struct slice value = slice_trim(slice_split(&parameters, ','));

        if (slice_equals_nocase(slice_split(&value, '='), SLICE("timeout")) &&
            slice_to_number(value, UINT16_MAX, &seconds))
            return (uint16_t)seconds;
    }
    return 0;
}

/* Gives the fields of that name an ID that is about to be removed. */
static void mark_hop_by_hop(struct head *head, struct slice name)
{
    for (uint32_t i = 0; i < head->count; i++) {
        struct field *field = &head->fields[i];

        if (field->id != FIELD_CONNECTION && field->id != FIELD_TE &&
            slice_equals_nocase(field->name, name)) {
            head->present &= ~FIELD_BIT(field->id) | FIELD_BIT(FIELD_OTHER);
            head->present |= FIELD_BIT(FIELD_KEEP_ALIVE);
            field->id = FIELD_KEEP_ALIVE;
        }
    }
}

static bool read_connection(struct parser *parser)
{
    struct head *head = parser->head;
    struct slice upgrade = head_value(head, FIELD_UPGRADE);
    bool close = false, keep_alive = head->version != HTTP_1_0;
    size_t options = 0;

    parser->message->keep_alive_seconds =
        read_keep_alive_seconds(head_value(head, FIELD_KEEP_ALIVE));
    for (uint32_t i = 0; head_has(head, FIELD_CONNECTION) && i < head->count; i++) {
        struct slice list = head->fields[i].value;

        while (head->fields[i].id == FIELD_CONNECTION && list.size > 0) {
            struct slice option = slice_trim(slice_split(&list, ','));

            if (++options > CONNECTION_OPTIONS_MAX)
                return refuse(parser, 400, "Connection lists too many options");
            if (slice_equals_nocase(option, SLICE("keep-alive")))
                keep_alive = true;
            else if (slice_equals_nocase(option, SLICE("close")))
                close = true;
            else if (slice_equals_nocase(option, SLICE("upgrade")))
                head->upgrade = upgrade;
            else
                mark_hop_by_hop(head, option);
        }
    }
    if (head->status != 0)
        head->upgrade = head->status == 101 ? upgrade : (struct slice){ 0 };
    parser->message->keep_alive = keep_alive && !close;
    head_remove(head, HOP_BY_HOP_FIELDS);
    return true;
}

/* Of TE, only "trailers" says something about the ends and not the hop. */
static void keep_te_trailers(struct head *head)
{
    bool trailers =
        head->status == 0 && token_list_has(head_value(head, FIELD_TE), SLICE("trailers"));

    if (!trailers)
        head_remove(head, FIELD_BIT(FIELD_TE));
    for (uint32_t i = 0; trailers && i < head->count; i++) {
        if (head->fields[i].id == FIELD_TE)
            head->fields[i].value = SLICE("trailers");
    }
}

static bool read_absolute_target(struct head *head)
{
    struct slice rest = head->target, scheme = slice_split(&rest, ':');
    size_t size = 2;

    if (!slice_starts_with(rest, SLICE("//")) || !(slice_equals_nocase(scheme, SLICE("http")) ||
                                                   slice_equals_nocase(scheme, SLICE("https"))))
        return false;
    while (size < rest.size && rest.data[size] != '/' && rest.data[size] != '?')
        size++;
    head->authority = slice_skip(slice_first(rest, size), 2);
    head->target = slice_skip(rest, size);
    return true;
}

static bool read_target(struct parser *parser)
{
    struct head *head = parser->head;
    size_t hosts = head_count(head, FIELD_HOST);

    if (hosts > 1 || (hosts == 0 && head->version != HTTP_1_0))
        return refuse(parser, 400, "a request needs exactly one Host header");
    head->authority = head_value(head, FIELD_HOST);
    if (head_is_connect(head)) {
        head->authority = head->target;
        head->target = (struct slice){ 0 };
    } else if (!is_origin_target(head->method, head->target) && !read_absolute_target(head)) {
        return refuse(parser, 400, "the target must be a path or an http URL");
    }
    return is_authority(head->authority) || refuse(parser, 400, "the host is not valid");
}

/* RFC 9110 lets a server ignore an upgrade. We do when a body would have to precede the tunnel,
 * and for h2c, which would let the client speak past us to the next hop. */
static void ignore_unsafe_upgrade(struct h1_message *message)
{
    struct head *head = &message->head;
    bool safe = head->version == HTTP_1_1 && !message->chunked && head->content_length <= 0 &&
                !head_is_connect(head);

    for (struct slice list = head->upgrade; safe && list.size > 0;) {
        struct slice protocol = slice_trim(slice_split(&list, ','));

        protocol = slice_first(protocol, span_token(protocol));
        safe = !slice_equals_nocase(protocol, SLICE("h2c")) &&
               !slice_equals_nocase(protocol, SLICE("h2")) &&
               !slice_equals_nocase(protocol, SLICE("http"));
    }
    if (!safe)
        head->upgrade = (struct slice){ 0 };
}

static bool parse_part(struct parser *parser, enum h1_part part)
{
    switch (part) {
    case H1_REQUEST:
        if (!parse_request_line(parser) || !parse_fields(parser) || !read_target(parser) ||
            !read_framing(parser) || !read_connection(parser))
            return false;
        ignore_unsafe_upgrade(parser->message);
        break;
    case H1_REPLY:
        if (!parse_status_line(parser) || !parse_fields(parser) || !read_framing(parser) ||
            !read_connection(parser))
            return false;
        break;
    case H1_TRAILERS:
        if (!parse_fields(parser))
            return false;
        clean_trailers(parser->head);
        break;
    }
    keep_te_trailers(parser->head);
    return true;
}

enum h1_verdict h1_parse(enum h1_part part, struct slice bytes, struct h1_message *message)
{
    struct slice allowed = slice_first(bytes, http_options.max_head_size);
    struct parser parser = { allowed, message, &message->head };

    *message = (struct h1_message){ .head = HEAD_EMPTY };
    if (parse_part(&parser, part)) {
        message->size = allowed.size - parser.rest.size;
        message->head.source = slice_first(bytes, message->size);
        return H1_COMPLETE;
    }
    if (message->why == NULL && allowed.size == http_options.max_head_size) {
        if (parser.in_fields)
            refuse(&parser, 431, "the head is too large");
        else
            refuse(&parser, 414, "the first line is too long");
    }
    return message->why == NULL ? H1_PARTIAL : H1_INVALID;
}

bool h1_may_be_complete(struct slice bytes, size_t seen)
{
    struct slice fresh = slice_skip(bytes, size_minus(seen, 2));

    return seen < 2 || bytes.size >= http_options.max_head_size ||
           memmem(fresh.data, fresh.size, "\n\r\n", 3) != NULL ||
           memmem(fresh.data, fresh.size, "\n\n", 2) != NULL;
}
