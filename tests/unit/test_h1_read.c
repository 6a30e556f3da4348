/* What HTTP/1 messages mean to a real server and client, however their bytes are split. */
#include "unit.h"

#include "base/invariant.h"
#include "http/options.h"
#include "net/loop.h"
#include "support/transcript.h"

#define GET "GET / HTTP/1.1\r\nHost: h\r\n"
#define POST "POST / HTTP/1.1\r\nHost: h\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define TIMES_4(text) text text text text
#define TIMES_64(text) TIMES_4(TIMES_4(TIMES_4(text)))
#define ROW(bytes, meaning)                                                                        \
    {                                                                                              \
        SLICE_INIT(bytes), meaning                                                                 \
    }

struct row {
    struct slice bytes;
    const char *meaning;
};

static void check_split(enum h1_part part, const struct row *row, struct pieces pieces)
{
    struct buffer text = transcribe(part, row->bytes, pieces);

    if (!slice_equals(buffer_view(&text), slice_of(row->meaning)))
        fail_msg("%s\nsplit at %zu, then every %zu, gives %.*s and not %s", row->bytes.data,
                 pieces.first, pieces.later, SLICE_ARGS(buffer_view(&text)), row->meaning);
    buffer_clear(&text);
}

static void check(enum h1_part part, const struct row *rows, size_t count)
{
    for (const struct row *row = rows; row < rows + count; row++) {
        for (size_t first = row->bytes.size; first > 0; first--)
            check_split(part, row, (struct pieces){ first, SIZE_MAX });
        check_split(part, row, (struct pieces){ 1, 1 });
    }
    assert_int_equal(buffer_bytes_held(), 0);
}

static void check_refused(const char *const *requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        check(H1_REQUEST, &(struct row){ slice_of(requests[i]), "[refused 400]" }, 1);
}

static void valid_requests_are_read(void **state)
{
    static const struct row rows[] = {
        ROW(GET "\r\n", "[GET / h][end]"),
        ROW("\r\n\r\n" GET "\r\n", "[GET / h][end]"),
        ROW("\r\n" GET "\r\n", "[GET / h][end]"),
        ROW("GET / HTTP/1.0\r\n\r\n", "[GET / ][end]"),
        ROW("OPTIONS * HTTP/1.1\r\nhOST:h:80\r\n\r\n", "[OPTIONS * h:80][end]"),
        ROW("PRI /a/../%2f?{\xff}#f HTTP/1.1\r\nHost: [::1]\r\n\r\n",
            "[PRI /a/../%2f?{\xff}#f [::1]][end]"),
        ROW("GET HTTP://a:1/b HTTP/1.1\r\nHost: h\r\n\r\n", "[GET /b a:1][end]"),
        ROW("GET https://a?q HTTP/1.1\r\nHost: h\r\n\r\n", "[GET /?q a][end]"),
        ROW(GET "b: \t1\t\xe9 \r\nA:\r\nB:2\r\n\r\n", "[GET / h|b: 1\t\xe9|A: |B: 2][end]"),
        ROW(POST "Content-Length: 03\r\n\r\nabc", "[POST / h|Content-Length: 03]abc[end]"),
        ROW(POST "Transfer-Encoding: ChUnKeD\r\n\r\n0\r\n\r\n", "[POST / h][end]"),
        ROW(POST "Content-Length: 1\r\n\r\nx\r\n" POST CHUNKED "1\r\ny\r\n0\r\n\r\n" GET "\r\n",
            "[POST / h|Content-Length: 1]x[end][POST / h]y[end][GET / h][end]"),
    };

    check(H1_REQUEST, rows, COUNT_OF(rows));
}

static void what_concerns_one_hop_is_taken_out(void **state)
{
    static const struct row rows[] = {
        ROW(GET "Connection: a\r\nA: 1\r\nB: 2\r\nKeep-Alive: 1\r\nProxy-Connection: x\r\n\r\n",
            "[GET / h|B: 2][end]"),
        ROW(GET "TE: gzip, trailers\r\nConnection: TE\r\n\r\n", "[GET / h|TE: trailers][end]"),
        ROW(GET "TE: gzip\r\n\r\n", "[GET / h][end]"),
        ROW(POST "Connection: Content-Length, Host\r\nContent-Length: 1\r\n\r\nx",
            "[POST / h]x[end]"),
        ROW(GET "Connection: x, Upgrade\r\nUpgrade: websocket\r\n\r\n",
            "[GET / h upgrade=websocket][end]"),
        ROW(GET "Upgrade: websocket\r\n\r\n", "[GET / h][end]"),
        ROW(GET "Connection: upgrade\r\nUpgrade: a, H2C\r\nHTTP2-Settings: x\r\n\r\n",
            "[GET / h][end]"),
        ROW(POST "Connection: upgrade\r\nUpgrade: a\r\n" CHUNKED "0\r\n\r\n", "[POST / h][end]"),
        ROW(POST CHUNKED "0\r\nA: 1\r\nHost: x\r\nContent-Length: 9\r\n\r\n",
            "[POST / h][|A: 1][end]"),
    };

    check(H1_REQUEST, rows, COUNT_OF(rows));
}

static void nothing_is_read_after_the_last_request(void **state)
{
    static const struct row rows[] = {
        ROW(GET "Connection: close\r\n\r\n" GET "\r\n", "[GET / h][end]"),
        ROW("GET / HTTP/1.0\r\n\r\n" GET "\r\n", "[GET / ][end]"),
        ROW("CONNECT a:1 HTTP/1.1\r\nHost: h\r\n\r\n" GET "\r\n", "[CONNECT  a:1][end]"),
        ROW(GET "bad\r\n\r\n" GET "\r\n", "[refused 400]"),
    };

    check(H1_REQUEST, rows, COUNT_OF(rows));
}

static void ambiguous_framing_is_refused(void **state)
{
    static const char *const requests[] = {
        POST "Content-Length: 1\r\n" CHUNKED,
        POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        POST "Content-Length: 1, 1\r\n\r\n",
        POST "Content-Length: +1\r\n\r\n",
        POST "Content-Length: -1\r\n\r\n",
        POST "Content-Length: 0x1\r\n\r\n",
        POST "Content-Length:\r\n\r\n",
        POST "Content-Length: 9223372036854775808\r\n\r\n",
        POST "Content-Length: 18446744073709551617\r\n\r\n",
        POST "Content-Length : 1\r\n\r\n",
        POST "Transfer-Encoding: chunked\r\n" CHUNKED,
        POST "Transfer-Encoding: gzip, chunked\r\n\r\n",
        POST "Transfer-Encoding: identity\r\n\r\n",
        POST "Transfer-Encoding: \vchunked\r\n\r\n",
        POST "Transfer-Encoding:\r\n chunked\r\n\r\n",
        POST " " CHUNKED,
        POST "A: 1\n" CHUNKED,
        POST "A: 1\r" CHUNKED,
        "POST / HTTP/1.0\r\n" CHUNKED,
    };

    check_refused(requests, COUNT_OF(requests));
}

static void bad_syntax_is_refused(void **state)
{
    static const char *const requests[] = {
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\nHost: h\n\n",
        "GET / HTTP/1.1\r\nHost: a b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: u@h\r\n\r\n",
        "GET http://u@a/ HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET ftp://a/ HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET * HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET a HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET  / HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET\t/ HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET /a b HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET /0123456789\x7f HTTP/1.1\r\nHost: h\r\n\r\n",
        "GET / http/1.1\r\nHost: h\r\n\r\n",
        "GET / HTTP/1.10\r\nHost: h\r\n\r\n",
        "GET /\r\n\r\n",
        GET "Host: h\r\n\r\n",
        GET ": 1\r\n\r\n",
        GET "\xe9: 1\r\n\r\n",
    };

    check_refused(requests, COUNT_OF(requests));
    check(H1_REQUEST, &(struct row)ROW(GET "A: 0123456789\0\r\n\r\n", "[refused 400]"), 1);
    check(H1_REQUEST, &(struct row)ROW("GET / HTTP/2.0\r\n\r\n", "[refused 505]"), 1);
}

static void limits_are_exact(void **state)
{
    static const struct row rows[] = {
        ROW(GET "A: 1" TIMES_64("   ") TIMES_4("       ") "   \r\n\r\n", "[GET / h|A: 1][end]"),
        ROW(GET "A: 1" TIMES_64("   ") TIMES_4("       ") "    \r\n\r\n", "[refused 431]"),
        ROW("GET /" TIMES_64("aaaa"), "[refused 414]"),
        ROW(GET TIMES_4("A:\r\n") "B:\r\n\r\n", "[GET / h|A: |A: |A: |A: |B: ][end]"),
        ROW(GET TIMES_4("A:\r\n") "B:\r\nC:\r\n\r\n", "[refused 431]"),
        ROW(POST CHUNKED "0\r\nA: " TIMES_64("aaaa"), "[POST / h][malformed]"),
    };

    check(H1_REQUEST, rows, COUNT_OF(rows));
}

static void chunks_are_read_strictly(void **state)
{
    static const struct row rows[] = {
        ROW(OK CHUNKED "00A\r\n0123456789\r\n2\r\n\r\n\r\n000\r\n\r\n",
            "[200 OK]0123456789\r\n[end]"),
        ROW(OK CHUNKED "1 ;a=\"b;\";c\r\nx\r\n0;d\r\n\r\n", "[200 OK]x[end]"),
        ROW(OK CHUNKED "\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED " 1\r\nx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "+1\r\nx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "0x1\r\nx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "1 1\r\nx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "1\nx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "1\rx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "1;a\nb\r\nx\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "1\r\nxy\r\n", "[200 OK]x[malformed]"),
        ROW(OK CHUNKED "1\r\nx\n0\r\n\r\n", "[200 OK]x[malformed]"),
        ROW(OK CHUNKED "8000000000000000\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "10000000000000001\r\nx\r\n0\r\n\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "0\r\nno colon\r\n\r\n", "[200 OK][malformed]"),
        ROW(OK CHUNKED "0\r\n\n", "[200 OK][malformed]"),
    };

    check(H1_REPLY, rows, COUNT_OF(rows));
}

static void replies_are_framed_by_status_and_fields(void **state)
{
    static const struct row rows[] = {
        ROW(OK "Content-Length: 2\r\n\r\nhi" OK "\r\n", "[200 OK|Content-Length: 2]hi[end]"),
        ROW("HTTP/1.0 404\r\n\r\nto the end", "[404 ]to the end[end]"),
        ROW("HTTP/1.1 103 E H\r\nLink: a\r\n\r\n" OK "\r\n", "[103 E H|Link: a][200 OK][end]"),
        ROW("HTTP/1.1 204 \r\n" CHUNKED "1\r\nx", "[204 ][end]"),
        ROW("HTTP/1.1 304 N\r\nContent-Length: 1\r\n\r\nx", "[304 N|Content-Length: 1][end]"),
        ROW("HTTP/1.1 101 S\r\nConnection: upgrade\r\nUpgrade: a\r\n\r\n", "[malformed]"),
        ROW(OK "Content-Length: 1\r\n" CHUNKED, "[malformed]"),
        ROW(OK "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "[malformed]"),
        ROW(OK "Transfer-Encoding: gzip\r\n\r\n", "[malformed]"),
        ROW(OK "A: 1\r\n folded\r\n\r\n", "[malformed]"),
        ROW("HTTP/1.1 099 X\r\n\r\n", "[malformed]"),
        ROW("HTTP/1.1 2000 X\r\n\r\n", "[malformed]"),
        ROW("SSH-2.0\r\n\r\n", "[malformed]"),
    };

    check(H1_REPLY, rows, COUNT_OF(rows));
}

static void no_prefix_of_a_message_looks_complete(void **state)
{
    static const struct {
        enum h1_part part;
        const char *bytes;
    } messages[] = {
        { H1_REQUEST, POST "Content-Length: 3\r\n\r\nabc" },
        { H1_REQUEST, POST CHUNKED "3\r\nabc\r\n0\r\nA: 1\r\n\r\n" },
        { H1_REPLY, OK "Content-Length: 3\r\n\r\nabc" },
        { H1_REPLY, OK CHUNKED "3\r\nabc\r\n0\r\n\r\n" },
    };

    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        struct slice whole = slice_of(messages[i].bytes);

        for (size_t size = 0; size <= whole.size; size++) {
            struct buffer text = transcribe(messages[i].part, slice_first(whole, size),
                                            (struct pieces){ SIZE_MAX, SIZE_MAX });

            buffer_append(&text, SLICE("\0"));
            assert_int_equal(strstr(buffer_view(&text).data, "[end]") != NULL, size == whole.size);
            buffer_clear(&text);
        }
    }
}

static int open_loop(void **state)
{
    http_options = (struct http_options){ .max_head_size = 256,
                                          .max_head_fields = 6,
                                          .head_timeout_ms = INT32_MAX,
                                          .idle_timeout_ms = INT32_MAX };
    return !loop_open();
}

static int close_loop(void **state)
{
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(valid_requests_are_read),
        cmocka_unit_test(what_concerns_one_hop_is_taken_out),
        cmocka_unit_test(nothing_is_read_after_the_last_request),
        cmocka_unit_test(ambiguous_framing_is_refused),
        cmocka_unit_test(bad_syntax_is_refused),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(chunks_are_read_strictly),
        cmocka_unit_test(replies_are_framed_by_status_and_fields),
        cmocka_unit_test(no_prefix_of_a_message_looks_complete),
    };

    return cmocka_run_group_tests(tests, open_loop, close_loop);
}
