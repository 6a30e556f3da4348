/* The HTTP/1 writer, head parser and chunk decoder, with no socket between them. */
#include "unit.h"

#include "http/h1_chunked.h"
#include "http/h1_write.h"
#include "http/options.h"
#include "http/syntax.h"

enum {
    ROUNDS = 500,
    FIELDS_MAX = 40,
    TEXT_MAX = 24
};

struct author {
    uint64_t seed;
    char space[(2 * FIELDS_MAX + 3) * TEXT_MAX], *at;
};

static struct slice invent(struct author *author, const char *alphabet)
{
    struct slice text = { author->at, 1 + random_below(&author->seed, TEXT_MAX) };

    for (size_t i = 0; i < text.size; i++)
        *author->at++ = alphabet[random_below(&author->seed, strlen(alphabet))];
    return text;
}

static struct head invent_head(struct author *author, enum h1_part part)
{
    /* Without "e", "o" or "i", no name that the parser acts on can come up. */
    static const char token[] = "abXYZ019-_!#$%&'*+.^`|~";
    struct head head = HEAD_EMPTY;

    author->at = author->space;
    if (part == H1_REQUEST) {
        head.method = invent(author, token);
        head.authority = invent(author, "abZ09.-:");
        head.target = invent(author, "/a?%#:\"\x80\xff");
        author->at[-(ptrdiff_t)head.target.size] = '/';
        head_add_known(&head, FIELD_HOST, head.authority);
    } else if (part == H1_REPLY) {
        head.status = 400 + (unsigned)random_below(&author->seed, 600);
        head.reason = invent(author, "a \t:\xff");
    }
    for (uint64_t left = random_below(&author->seed, FIELDS_MAX); left > 0; left--) {
        struct slice name = invent(author, token);

        head_add(&head, name, slice_trim(invent(author, "a \t:,;\"\\~\x80\xff")));
    }
    return head;
}

static void assert_same_head(const struct head *read, const struct head *written)
{
    assert_true(slice_equals(read->method, written->method));
    assert_true(slice_equals(read->target, written->target));
    assert_true(slice_equals(read->authority, written->authority));
    assert_true(slice_equals(read->reason, written->reason));
    assert_int_equal(read->status, written->status);
    assert_int_equal(read->count, written->count + head_has(read, FIELD_CONTENT_LENGTH));
    for (uint32_t i = 0; i < written->count; i++) {
        assert_true(slice_equals(read->fields[i].name, written->fields[i].name));
        assert_true(slice_equals(read->fields[i].value, written->fields[i].value));
    }
}

static void assert_only_the_whole_is_complete(enum h1_part part, struct slice bytes)
{
    struct h1_message message;

    for (size_t size = 0; size < bytes.size; size++) {
        assert_int_equal(h1_parse(part, slice_first(bytes, size), &message), H1_PARTIAL);
        assert_true(h1_may_be_complete(bytes, size));
        head_release(&message.head);
    }
}

static void what_is_written_reads_back(void **state)
{
    struct author author = { .seed = 1 };

    for (int round = 0; round < ROUNDS; round++) {
        enum h1_part part = (enum h1_part)(round % 3);
        struct head head = invent_head(&author, part);
        struct h1_framing framing = { LENGTH_UNKNOWN };
        struct buffer wire = { 0 };
        struct h1_message message;

        if (part == H1_TRAILERS) {
            h1_write_last_chunk(&wire, &head);
            assert_slice_equal(slice_first(buffer_view(&wire), 3), "0\r\n");
            buffer_consume(&wire, 3);
        } else {
            if (round % 2 == 0)
                framing.content_length = (int64_t)random_below(&author.seed, INT64_MAX);
            framing.chunked = round % 4 == 1;
            h1_write_head(&wire, &head, &framing);
        }
        assert_int_equal(h1_parse(part, buffer_view(&wire), &message), H1_COMPLETE);
        assert_int_equal(message.size, buffer_size(&wire));
        assert_int_equal(message.chunked, framing.chunked);
        assert_int_equal(message.head.content_length, framing.content_length);
        assert_same_head(&message.head, &head);
        if (round < ROUNDS / 10)
            assert_only_the_whole_is_complete(part, buffer_view(&wire));
        head_release(&message.head);
        head_release(&head);
        buffer_clear(&wire);
    }
}

static void an_http2_head_is_written_as_http1_expects(void **state)
{
    struct head head = { SLICE_INIT("GET"), SLICE_INIT("/"), SLICE_INIT("h"), .version = HTTP_2 };
    struct buffer wire = { 0 };

    head_add(&head, SLICE("cookie"), SLICE("a=1"));
    head_add(&head, SLICE("x-y"), SLICE("z"));
    head_add(&head, SLICE("cookie"), SLICE("b=2"));
    head_add(&head, SLICE("sec-websocket-key"), SLICE("k"));
    h1_write_head(&wire, &head, &(struct h1_framing){ LENGTH_UNKNOWN });
    assert_slice_equal(buffer_view(&wire), "GET / HTTP/1.1\r\nHost: h\r\nCookie: a=1; b=2\r\n"
                                           "x-y: z\r\nSec-WebSocket-Key: k\r\n\r\n");
    head_release(&head);
    buffer_clear(&wire);
}

static void chunk_sizes_read_back_at_any_split(void **state)
{
    uint64_t seed = 2;

    for (int round = 0; round < ROUNDS; round++) {
        size_t written = (size_t)(random_below(&seed, INT64_MAX) >> (round % 64));
        struct buffer wire = { 0 };

        h1_write_chunk_size(&wire, written);
        for (size_t split = 0; split < buffer_size(&wire); split++) {
            struct slice first = slice_first(buffer_view(&wire), split);
            struct slice second = slice_skip(buffer_view(&wire), split);
            struct h1_chunked chunked = { 0 };
            uint64_t size;

            assert_int_equal(h1_chunked_next(&chunked, &first, &size), H1_PARTIAL);
            assert_int_equal(h1_chunked_next(&chunked, &second, &size), H1_COMPLETE);
            assert_int_equal(first.size + second.size, 0);
            assert_int_equal(size, written);
        }
        buffer_clear(&wire);
    }
}

/* How many of these size lines in a row are accepted, up to 10,000. */
static size_t lines_accepted(unsigned chunk_size, int extension_size)
{
    struct h1_chunked chunked = { 0 };
    struct buffer wire = { 0 };
    size_t count = 0;

    buffer_printf(&wire, "\r\n%x;%*s\r\n", chunk_size, extension_size, "");
    for (; count < 10000; count++) {
        struct slice line = slice_skip(buffer_view(&wire), count == 0 ? 2 : 0);
        uint64_t size;

        if (h1_chunked_next(&chunked, &line, &size) != H1_COMPLETE)
            break;
    }
    buffer_clear(&wire);
    return count;
}

static void extensions_are_bounded_by_the_data_that_they_bring(void **state)
{
    assert_int_equal(lines_accepted(1, 40), 10000);
    assert_int_equal(lines_accepted(8192, 100), 10000);
    assert_in_range(lines_accepted(1, 1000), 1, 20);
    assert_int_equal(lines_accepted(1 << 20, 20000), 0);
}

/* The scanners look at eight bytes at a time. */
static void every_byte_is_judged_alike_at_every_place(void **state)
{
    char text[20];

    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 0; at < 2 * sizeof text; at++) {
            bool visible = byte > ' ' && byte != 0x7f;
            size_t place = at / 2;

            memset(text, at % 2 == 0 ? '!' : 0xff, sizeof text);
            text[place] = (char)byte;
            assert_int_equal(span_target((struct slice){ text, sizeof text }),
                             visible ? sizeof text : place);
            assert_int_equal(span_field_value((struct slice){ text, sizeof text }),
                             visible || byte == ' ' || byte == '\t' ? sizeof text : place);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_written_reads_back),
        cmocka_unit_test(an_http2_head_is_written_as_http1_expects),
        cmocka_unit_test(chunk_sizes_read_back_at_any_split),
        cmocka_unit_test(extensions_are_bounded_by_the_data_that_they_bring),
        cmocka_unit_test(every_byte_is_judged_alike_at_every_place),
    };

    http_options = (struct http_options){ .max_head_size = 64 * 1024UL, .max_head_fields = 256 };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
