#include "../unit.h"

#include "h2_message.h"

#include <nghttp2/nghttp2.h>

#include "base/invariant.h"

#define PICK(seed, list) ((list)[random_below(seed, COUNT_OF(list))])
#define FIELD(name, value)                                                                         \
    {                                                                                              \
        SLICE_INIT(name), SLICE_INIT(value)                                                        \
    }

enum {
    PADDING = 3
};

static const struct message_field harmless[] = {
    FIELD("vary", ""),           FIELD("x-empty", ""),
    FIELD("accept", "*/*"),      FIELD("te", "Trailers"),
    FIELD("cookie", "a=1"),      FIELD("priority", "u=1, i"),
    FIELD("x-1", "a\tb \x80 c"), FIELD("user-agent", "longer than two steps of sixteen bytes"),
};

static const struct message_field doubtful[] = {
    FIELD(":method", "GET"),
    FIELD(":method", "CONNECT"),
    FIELD(":method", "OPTIONS"),
    FIELD(":scheme", "https"),
    FIELD(":scheme", "ftp"),
    FIELD(":path", "/"),
    FIELD(":path", "*"),
    FIELD(":path", "a/b"),
    FIELD(":authority", "h"),
    FIELD(":authority", "u@h"),
    FIELD(":protocol", "websocket"),
    FIELD(":status", "200"),
    FIELD(":status", "204"),
    FIELD(":status", "304"),
    FIELD(":status", "100"),
    FIELD(":status", "101"),
    FIELD(":status", "099"),
    FIELD(":status", "20"),
    FIELD(":status", "0200"),
    FIELD(":other", "1"),
    FIELD(":", "1"),
    FIELD("", "1"),
    FIELD("host", "h"),
    FIELD("host", ""),
    FIELD("host", "h/"),
    FIELD("Accept", "1"),
    FIELD("connection", "close"),
    FIELD("keep-alive", "1"),
    FIELD("proxy-connection", "close"),
    FIELD("transfer-encoding", "chunked"),
    FIELD("upgrade", "websocket"),
    FIELD("te", "gzip"),
    FIELD("te", "trailers, gzip"),
    FIELD("content-length", "0"),
    FIELD("content-length", "3"),
    FIELD("content-length", "03"),
    FIELD("content-length", "+3"),
    FIELD("content-length", "3, 3"),
    FIELD("content-length", ""),
    FIELD("content-length", "9223372036854775808"),
    FIELD("content-length", "18446744073709551619"),
};

static bool chance(uint64_t *seed, unsigned one_in)
{
    return random_below(seed, one_in) == 0;
}

static void add(struct message_frame *frame, const char *name, const char *value)
{
    frame->fields[frame->size++] = (struct message_field){ slice_of(name), slice_of(value) };
}

static struct message_frame *add_frame(struct message *message, bool is_data, uint64_t *seed)
{
    struct message_frame *frame = &message->frames[message->count++];

    *frame = (struct message_frame){ .is_data = is_data };
    frame->is_padded = chance(seed, 4);
    frame->is_continued = chance(seed, 4);
    return frame;
}

static void add_harmless_fields(struct message_frame *frame, uint64_t *seed)
{
    for (size_t count = random_below(seed, 3); count > 0; count--)
        frame->fields[frame->size++] = PICK(seed, harmless);
}

static void add_request_line(struct message_frame *head, const char *method, uint64_t *seed)
{
    bool is_connect = strcmp(method, "CONNECT") == 0, is_extended = is_connect && chance(seed, 2);
    bool has_authority = is_connect || !chance(seed, 4);

    add(head, ":method", method);
    if (is_extended)
        add(head, ":protocol", "websocket");
    if (!is_connect || is_extended) {
        add(head, ":scheme", "http");
        add(head, ":path", strcmp(method, "OPTIONS") == 0 ? "*" : "/a/path/of/some/length?q");
    }
    if (has_authority)
        add(head, ":authority", "h");
    if (!has_authority || chance(seed, 4))
        add(head, "host", "h");
}

static void make_valid(struct message *message, uint64_t *seed)
{
    static const char *const methods[] = { "GET", "HEAD", "POST", "OPTIONS", "CONNECT" };
    static const char *const statuses[] = { "200", "200", "404", "204", "304" };
    static const char *const lengths[] = { "0", "1", "2", "3" };
    const char *status = message->is_request ? "" : PICK(seed, statuses);
    size_t size = random_below(seed, COUNT_OF(lengths));

    /* The gateway never sends CONNECT over HTTP/2. */
    message->method = methods[random_below(seed, COUNT_OF(methods) - !message->is_request)];
    for (int i = 0; !message->is_request && i < 2 && chance(seed, 3); i++)
        add(add_frame(message, false, seed), ":status", "103");
    struct message_frame *head = add_frame(message, false, seed);
    bool is_tunnel = strcmp(message->method, "CONNECT") == 0;

    if (message->is_request)
        add_request_line(head, message->method, seed);
    else
        add(head, ":status", status);
    add_harmless_fields(head, seed);
    if (!is_tunnel && strcmp(status, "204") != 0 && chance(seed, 2))
        add(head, "content-length", lengths[size]);
    if (!message->is_request && (strcmp(message->method, "HEAD") == 0 ||
                                 strcmp(status, "204") == 0 || strcmp(status, "304") == 0))
        size = 0;
    for (size_t left = random_below(seed, 3) + (size > 0); left > 0; left--)
        size -= add_frame(message, true, seed)->size =
            left == 1 ? size : random_below(seed, size + 1);
    if (!is_tunnel && chance(seed, 3))
        add_harmless_fields(add_frame(message, false, seed), seed);
    message->frames[message->count - 1].ends = true;
}

/* The copy lasts until the next message is generated. */
static void spoil_text(struct slice *text, char *copy, uint64_t *seed)
{
    static const char likely[] = "\0\t\n\r \x7f:A0_@/";

    if (text->size == 0 || text->size > MESSAGE_HEAD_MAX || chance(seed, 10)) {
        text->size = 0;
        return;
    }
    size_t places[] = { 0, text->size - 1, random_below(seed, text->size) };
    size_t place = PICK(seed, places);

    memmove(copy, text->data, text->size);
    copy[place] = (char)(chance(seed, 2) ? PICK(seed, likely) : (char)random_below(seed, 256));
    text->data = copy;
}

static struct message_field doubtful_field(uint64_t *seed)
{
    static char filler[5 * MESSAGE_HEAD_MAX];

    if (!chance(seed, 20))
        return PICK(seed, doubtful);
    memset(filler, 'x', sizeof filler);
    return (struct message_field){ SLICE("x-long"), { filler, random_below(seed, sizeof filler) } };
}

static void spoil_fields(struct message_frame *frame, char *copy, uint64_t *seed)
{
    size_t at = random_below(seed, frame->size + 1), way = random_below(seed, 6);
    struct message_field *field = &frame->fields[at], other = doubtful_field(seed);

    if (at == frame->size || way == 0) {
        memmove(field + 1, field, (frame->size++ - at) * sizeof *field);
        *field = other;
    } else if (way == 1) {
        memmove(field, field + 1, (--frame->size - at) * sizeof *field);
    } else if (way == 2) {
        for (int tries = 0; tries < 100 && !slice_equals(other.name, field->name); tries++)
            other = PICK(seed, doubtful);
        *field = other;
    } else {
        spoil_text(way == 3 ? &field->name : &field->value, copy, seed);
    }
}

static void spoil(struct message *message, char *copy, uint64_t *seed)
{
    size_t at = random_below(seed, message->count), way = random_below(seed, 12);
    struct message_frame *frame = &message->frames[at];

    if (way == 0) {
        frame->ends = !frame->ends;
    } else if (way == 1) {
        memmove(frame + 1, frame, (message->count++ - at) * sizeof *frame);
        frame->ends = false;
    } else if (way == 2) {
        memmove(frame + 1, frame, (message->count++ - at) * sizeof *frame);
        *frame = (struct message_frame){ .is_data = true, .size = random_below(seed, 2) };
        frame->ends = chance(seed, 2);
    } else if (way == 3 && message->count > 1) {
        memmove(frame, frame + 1, (--message->count - at) * sizeof *frame);
        message->frames[message->count - 1].ends = true;
    } else if (frame->is_data) {
        frame->size = random_below(seed, 5);
    } else {
        spoil_fields(frame, copy, seed);
    }
}

void message_generate(struct message *message, bool is_request, uint64_t *seed)
{
    static char copies[3][MESSAGE_HEAD_MAX];
    size_t faults = random_below(seed, COUNT_OF(copies) + 1);

    *message = (struct message){ .is_request = is_request, .is_spoilt = faults > 0 };
    make_valid(message, seed);
    for (size_t i = 0; i < faults; i++)
        spoil(message, copies[i], seed);
}

struct slice message_value(const struct message_frame *frame, const char *name)
{
    for (size_t i = 0; !frame->is_data && i < frame->size; i++) {
        if (slice_equals(frame->fields[i].name, slice_of(name)))
            return frame->fields[i].value;
    }
    return SLICE("");
}

void message_drop_fields(struct message_frame *frame, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < frame->size; i++) {
        if (!slice_equals(frame->fields[i].name, slice_of(name)))
            frame->fields[kept++] = frame->fields[i];
    }
    frame->size = kept;
}

static void put_byte(struct buffer *out, size_t byte)
{
    buffer_append(out, (struct slice){ &(char){ (char)byte }, 1 });
}

/* HPACK's string, without Huffman coding. */
static void put_string(struct buffer *out, struct slice text)
{
    put_byte(out, size_min(text.size, 127));
    if (text.size >= 127) {
        put_byte(out, (text.size - 127) | 128);
        put_byte(out, (text.size - 127) >> 7);
    }
    buffer_append(out, text);
}

static void put_frame(struct buffer *out, uint8_t type, unsigned flags, struct slice payload)
{
    bool is_padded = (flags & NGHTTP2_FLAG_PADDED) != 0;
    size_t size = payload.size + (is_padded ? 1 + PADDING : 0);
    const uint8_t header[] = {
        0, (uint8_t)(size >> 8),     (uint8_t)size, type, (uint8_t)flags, 0, 0,
        0, type != NGHTTP2_SETTINGS, PADDING
    };

    buffer_append(out, (struct slice){ (const char *)header, sizeof header - !is_padded });
    buffer_append(out, payload);
    buffer_append(out, (struct slice){ (char[PADDING]){ 0 }, is_padded ? PADDING : 0 });
}

static void put_block(struct buffer *out, const struct message_frame *frame, unsigned flags)
{
    struct buffer block = { 0 };

    for (size_t i = 0; i < frame->size; i++) {
        put_byte(&block, 0);
        put_string(&block, frame->fields[i].name);
        put_string(&block, frame->fields[i].value);
    }
    struct slice bytes = frame->size > 0 ? buffer_view(&block) : SLICE("");

    if (frame->is_continued) {
        put_frame(out, NGHTTP2_HEADERS, flags, slice_first(bytes, bytes.size / 2));
        put_frame(out, NGHTTP2_CONTINUATION, NGHTTP2_FLAG_END_HEADERS,
                  slice_skip(bytes, bytes.size / 2));
    } else {
        put_frame(out, NGHTTP2_HEADERS, flags | NGHTTP2_FLAG_END_HEADERS, bytes);
    }
    buffer_clear(&block);
}

struct buffer message_encode(const struct message *message)
{
    struct buffer out = { 0 };

    if (message->is_request)
        buffer_append(&out, SLICE(NGHTTP2_CLIENT_MAGIC));
    put_frame(&out, NGHTTP2_SETTINGS, 0, SLICE(""));
    for (size_t i = 0; i < message->count; i++) {
        const struct message_frame *frame = &message->frames[i];
        unsigned flags = (frame->ends ? NGHTTP2_FLAG_END_STREAM : 0) |
                         (frame->is_padded ? NGHTTP2_FLAG_PADDED : 0);

        if (frame->is_data)
            put_frame(&out, NGHTTP2_DATA, flags, slice_first(SLICE("body"), frame->size));
        else
            put_block(&out, frame, flags);
    }
    assert_false(out.failed);
    return out;
}

void message_print(const struct message *message)
{
    print_error("%s %s\n", message->is_request ? "made from a" : "a reply to", message->method);
    for (size_t i = 0; i < message->count; i++) {
        const struct message_frame *frame = &message->frames[i];

        print_error("%s of %zu%s\n", frame->is_data ? "DATA" : "HEADERS", frame->size,
                    frame->ends ? ", END_STREAM" : "");
        for (size_t k = 0; !frame->is_data && k < frame->size; k++)
            print_error("  [%.*s] [%.*s]\n", SLICE_ARGS(frame->fields[k].name),
                        SLICE_ARGS(slice_first(frame->fields[k].value, 60)));
    }
}
