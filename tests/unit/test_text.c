/* Slices, addresses and networks. */
#include "unit.h"

#include "base/address.h"
#include "base/error.h"
#include "base/invariant.h"

static struct address ip(const char *text)
{
    struct address address;

    assert_true(address_parse_ip(slice_of(text), &address));
    return address;
}

static void numbers_stop_at_their_bound(void **state)
{
    static const char *const bad[] = { "", "-1", "+1", " 1", "1 ", "0x1", "18446744073709551616" };
    char space[DECIMAL_SIZE];
    uint64_t number = 0;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(slice_to_number(slice_of(bad[i]), UINT64_MAX, &number));
    assert_false(slice_to_number(SLICE("101"), 100, &number));
    assert_true(slice_to_number(SLICE("0100"), 100, &number));
    assert_int_equal(number, 100);
    assert_slice_equal(slice_from_number(space, 0), "0");
    assert_slice_equal(slice_from_number(space, UINT64_MAX), "18446744073709551615");
}

static void splitting_keeps_empty_pieces(void **state)
{
    struct slice rest = SLICE("a,, \tb\t ");

    assert_slice_equal(slice_split(&rest, ','), "a");
    assert_slice_equal(slice_split(&rest, ','), "");
    assert_slice_equal(slice_trim(slice_split(&rest, ',')), "b");
    assert_int_equal(rest.size, 0);
}

static void only_ascii_letters_fold(void **state)
{
    assert_true(slice_equals_nocase(SLICE("Host-Z"), SLICE("hOST-z")));
    assert_false(slice_equals_nocase(SLICE("[@"), SLICE("{`")));
    assert_false(slice_equals_nocase(SLICE("\xc4"), SLICE("\xe4")));
    assert_false(slice_starts_with_nocase(SLICE("ho"), SLICE("host")));
}

static void addresses_have_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        { "10.0.200.9:80", "10.0.200.9:80" },
        { "[::ffff:127.0.0.1]:65535", "127.0.0.1:65535" },
        { "[2001:DB8:0:0::1]:0443", "[2001:db8::1]:443" },
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[ADDRESS_TEXT_SIZE];
        struct sockaddr_storage storage;
        struct address address;

        assert_true(address_parse(slice_of(cases[i][0]), &address));
        address_to_socket(&address, &storage);
        address = address_from_socket((struct sockaddr *)&storage);
        assert_slice_equal(address_format(&address, text), cases[i][1]);
    }
}

static void malformed_addresses_are_refused(void **state)
{
    static const char *const bad[] = { "",          ":80",           "1.2.3.4",  "1.2.3.4:",
                                       "1.2.3.4:0", "1.2.3.4:65536", "1.2.3:80", "0177.0.0.1:80",
                                       "::1:80",    "[1.2.3.4]:80",  "[::1:80",  "host:80" };
    struct address address;

    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(address_parse(slice_of(bad[i]), &address));
    assert_false(address_parse_ip(SLICE("1.2.3.4\0x"), &address));
}

static void special_addresses_are_not_ordinary(void **state)
{
    static const char *const special[] = { "0.0.0.0",   "::",      "169.254.1.1",
                                           "224.0.0.1", "fe80::1", "::ffff:169.254.1.1",
                                           "ff02::1" };
    static const char *const ordinary[] = { "10.0.0.1", "127.0.0.1", "169.255.0.1", "fd00::1" };

    for (size_t i = 0; i < COUNT_OF(special); i++) {
        struct address address = ip(special[i]);

        assert_false(address_is_ordinary(&address));
    }
    for (size_t i = 0; i < COUNT_OF(ordinary); i++) {
        struct address address = ip(ordinary[i]);

        assert_true(address_is_ordinary(&address));
    }
}

static void networks_end_at_their_prefix(void **state)
{
    static const struct {
        const char *network, *address;
        bool inside;
    } cases[] = {
        { "10.0.0.0/9", "10.127.255.255", true }, { "10.0.0.0/9", "10.128.0.0", false },
        { "0.0.0.0/0", "8.8.8.8", true },         { "0.0.0.0/0", "::1", false },
        { "10.0.0.1", "10.0.0.1", true },         { "10.0.0.1", "10.0.0.0", false },
        { "fd00::/7", "fc00::1", true },          { "fd00::/8", "fc00::1", false },
    };
    struct network network;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address = ip(cases[i].address);

        assert_true(network_parse(slice_of(cases[i].network), &network));
        assert_int_equal(network_contains(&network, &address), cases[i].inside);
    }
    assert_false(network_parse(SLICE("10.0.0.0/33"), &network));
    assert_false(network_parse(SLICE("10.0.0.0/"), &network));
}

static void an_error_can_wrap_its_own_text(void **state)
{
    struct error error;

    assert_false(error_set(&error, "inner"));
    error_set(&error, "outer: %s", error.text);
    assert_string_equal(error.text, "outer: inner");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_stop_at_their_bound),
        cmocka_unit_test(splitting_keeps_empty_pieces),
        cmocka_unit_test(only_ascii_letters_fold),
        cmocka_unit_test(addresses_have_one_spelling),
        cmocka_unit_test(malformed_addresses_are_refused),
        cmocka_unit_test(special_addresses_are_not_ordinary),
        cmocka_unit_test(networks_end_at_their_prefix),
        cmocka_unit_test(an_error_can_wrap_its_own_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
