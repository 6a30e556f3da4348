/* HTTP/1 requests, replies, chunks and trailers. Input that begins with "HTTP" is a reply. */
#include "../unit/support/transcript.h"
#include "fuzz.h"
#include "http/h1_write.h"
#include "http/options.h"
#include "net/loop.h"

enum {
    HEAD_SIZE = 300,
    HEAD_FIELDS = 30,
    /* Each byte by itself costs several system calls. */
    DRIPPED_MAX = 160,
};

static void set_limits(uint64_t times)
{
    http_options = (struct http_options){ .max_head_size = times * HEAD_SIZE,
                                          .max_head_fields = times * HEAD_FIELDS,
                                          .head_timeout_ms = 1000,
                                          .idle_timeout_ms = 1000 };
}

static void write_message(struct buffer *wire, enum h1_part part, const struct h1_message *message)
{
    if (part == H1_TRAILERS) {
        h1_write_last_chunk(wire, &message->head);
        buffer_consume(wire, strlen("0\r\n"));
    } else {
        h1_write_head(wire, &message->head,
                      &(struct h1_framing){ message->head.content_length, message->chunked });
    }
}

/* What we write for a head means the same to the next hop, who would write it the same again. */
static void check_round_trip(enum h1_part part, const struct h1_message *first)
{
    const struct head *head = &first->head;
    struct buffer wire = { 0 }, again = { 0 };
    struct h1_message second;

    write_message(&wire, part, first);
    set_limits(4);
    INVARIANT(h1_parse(part, buffer_view(&wire), &second) == H1_COMPLETE);
    set_limits(1);
    INVARIANT(second.size == buffer_size(&wire) && second.chunked == first->chunked);
    INVARIANT(second.head.content_length == head->content_length);
    INVARIANT(second.head.status == head->status && second.head.count + 1 >= head->count);
    INVARIANT(slice_equals(second.head.method, head->method));
    INVARIANT(slice_equals(second.head.target, head->target));
    INVARIANT(slice_equals(second.head.authority, head->authority));
    INVARIANT(slice_equals(second.head.upgrade, head->upgrade));
    write_message(&again, part, &second);
    INVARIANT(slice_equals(buffer_view(&wire), buffer_view(&again)));
    head_release(&second.head);
    buffer_clear(&wire);
    buffer_clear(&again);
}

static void check_parser(enum h1_part part, struct slice bytes)
{
    struct h1_message message;
    enum h1_verdict verdict = h1_parse(part, bytes, &message);

    INVARIANT((verdict == H1_INVALID) == (message.why != NULL && message.refusal >= 400));
    INVARIANT(verdict != H1_PARTIAL || bytes.size < HEAD_SIZE);
    /* The server completes the target of an absolute URL before anything is written. */
    if (verdict == H1_COMPLETE &&
        (part != H1_REQUEST || slice_starts_with(message.head.target, SLICE("/"))))
        check_round_trip(part, &message);
    head_release(&message.head);
}

static void check_split(enum h1_part part, struct slice bytes, struct pieces pieces,
                        struct slice expected)
{
    struct buffer text = transcribe(part, bytes, pieces);

    INVARIANT(slice_equals(buffer_view(&text), expected));
    buffer_clear(&text);
}

static void check_splits(enum h1_part part, struct slice input)
{
    struct buffer padded = { 0 };
    size_t sum = 0;

    for (size_t i = 0; i < input.size; i++)
        sum += (uint8_t)input.data[i];
    /* A head that trickles in is judged only once it could be complete. */
    buffer_append(&padded, input);
    buffer_append(&padded, SLICE("\r\n\r\n"));

    struct slice bytes = buffer_view(&padded);
    struct buffer whole = transcribe(part, bytes, (struct pieces){ SIZE_MAX });

    check_split(part, bytes, (struct pieces){ 1 + sum % bytes.size, SIZE_MAX },
                buffer_view(&whole));
    check_split(part, bytes, (struct pieces){ 1, 1 + bytes.size / DRIPPED_MAX },
                buffer_view(&whole));
    buffer_clear(&whole);
    buffer_clear(&padded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice input = { (const char *)data, size }, fields = input;
    enum h1_part part = slice_starts_with(input, SLICE("HTTP")) ? H1_REPLY : H1_REQUEST;

    set_limits(1);
    slice_split(&fields, '\n');
    check_parser(H1_TRAILERS, fields);
    check_parser(part, input);
    INVARIANT(loop_open());
    check_splits(part, input);
    loop_close();
    INVARIANT(buffer_bytes_held() == 0);
    return 0;
}
