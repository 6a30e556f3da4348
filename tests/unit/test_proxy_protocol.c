#include "unit.h"

#include "base/invariant.h"
#include "net/proxy_protocol.h"

#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define V2_IPV4 "\xc0\x00\x02\x01\xc0\x00\x02\x02\x12\x34\x01\xbb"
#define V2_IPV6 "\x20\x01\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\x01"
#define UNCHANGED "[::]:0"

static void a_header_names_the_client_once_it_is_whole(void **state)
{
    static const struct {
        struct slice header;
        const char *client;
    } rows[] = {
        { SLICE_INIT("PROXY TCP4 192.0.2.1 192.0.2.2 4660 443\r\n"), "192.0.2.1:4660" },
        { SLICE_INIT("PROXY TCP6 2001:db8::1 ::1 65535 0\r\n"), "[2001:db8::1]:65535" },
        { SLICE_INIT("PROXY TCP6 ::ffff:192.0.2.1 ::1 1 2\r\n"), "192.0.2.1:1" },
        { SLICE_INIT("PROXY UNKNOWN\r\n"), UNCHANGED },
        { SLICE_INIT("PROXY UNKNOWN ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff "
                     "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff 65535 65535\r\n"),
          UNCHANGED },
        { SLICE_INIT(V2 "\x21\x11\0\x0c" V2_IPV4), "192.0.2.1:4660" },
        { SLICE_INIT(V2 "\x21\x11\0\x10" V2_IPV4 "\x04\0\x01x"), "192.0.2.1:4660" },
        { SLICE_INIT(V2 "\x21\x21\0\x24" V2_IPV6 V2_IPV6 "\0\x01\0\x02"), "[2001:db8::1]:1" },
        { SLICE_INIT(V2 "\x20\0\0\0"), UNCHANGED },
        { SLICE_INIT(V2 "\x20\x11\0\x0c" V2_IPV4), UNCHANGED },
        { SLICE_INIT(V2 "\x21\0\0\0"), UNCHANGED },
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char bytes[256], text[ADDRESS_TEXT_SIZE];
        char *end = slice_copy(slice_copy(bytes, rows[i].header), SLICE("GET /\r\n"));

        for (size_t given = 1; given <= (size_t)(end - bytes); given++) {
            bool whole = given >= rows[i].header.size;
            struct address client = { 0 };
            size_t size;

            assert_int_equal(proxy_header_parse((struct slice){ bytes, given }, &size, &client),
                             whole ? PROXY_HEADER_OK : PROXY_HEADER_PARTIAL);
            assert_slice_equal(address_format(&client, text), whole ? rows[i].client : UNCHANGED);
            assert_true(!whole || size == rows[i].header.size);
        }
    }
}

static void anything_else_is_refused(void **state)
{
    static const struct slice rows[] = {
        SLICE_INIT("G"),
        SLICE_INIT("\x16\x03\x01"),
        SLICE_INIT("proxy UNKNOWN\r\n"),
        SLICE_INIT("PROXY \r\n"),
        SLICE_INIT("PROXY UDP4 192.0.2.1 192.0.2.2 1 2\r\n"),
        SLICE_INIT("PROXY TCP4 ::1 ::1 1 2\r\n"),
        SLICE_INIT("PROXY TCP6 192.0.2.1 192.0.2.2 1 2\r\n"),
        SLICE_INIT("PROXY TCP4 192.0.2.256 192.0.2.2 1 2\r\n"),
        SLICE_INIT("PROXY TCP4 192.0.2.1\0 192.0.2.2 1 2\r\n"),
        SLICE_INIT("PROXY TCP4  192.0.2.1 192.0.2.2 1 2\r\n"),
        SLICE_INIT("PROXY TCP4 192.0.2.1 192.0.2.2 65536 2\r\n"),
        SLICE_INIT("PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n"),
        SLICE_INIT("PROXY TCP4 192.0.2.1 192.0.2.2 1 2 3\r\n"),
        SLICE_INIT("PROXY TCP4 192.0.2.1 192.0.2.2 1 2\nGET / HTTP/1.1\r\n"),
        SLICE_INIT("PROXY UNKNOWN ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff "
                   "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff 65535 655350\r\n"),
        SLICE_INIT(V2 "\x11\x11\0\x0c"),
        SLICE_INIT(V2 "\x22\x11\0\x0c"),
        SLICE_INIT(V2 "\x21\x11\0\x0b"),
        SLICE_INIT(V2 "\x21\x21\0\x23"),
        SLICE_INIT(V2 "\x21\x11\xff\xff"),
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct address client;
        size_t size;

        if (proxy_header_parse(rows[i], &size, &client) != PROXY_HEADER_BAD)
            fail_msg("row %zu is not refused", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_names_the_client_once_it_is_whole),
        cmocka_unit_test(anything_else_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
