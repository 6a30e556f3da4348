/* Only the guard's verdicts: nothing is dialled. The guard asks the kernel about an address that is
 * not loopback when its port is protected everywhere, so no case here has both. */
#include "unit.h"

#include "base/invariant.h"
#include "net/guard.h"

static struct address at(const char *ip, uint16_t port)
{
    struct address address;

    assert_true(address_parse_ip(slice_of(ip), &address));
    address.port = port;
    return address;
}

static bool permits(enum guard guard, const char *ip, uint16_t port)
{
    struct address address = at(ip, port);

    return guard_permits(guard, &address);
}

static void check(const char *const *ips, size_t count, bool for_route, bool without_loopback)
{
    for (size_t i = 0; i < count; i++) {
        if (!permits(GUARD_NONE, ips[i], 80) || permits(GUARD_ROUTE, ips[i], 80) != for_route ||
            permits(GUARD_NO_LOOPBACK, ips[i], 80) != without_loopback)
            fail_msg("%s is misjudged", ips[i]);
    }
}

static void special_addresses_are_refused_in_every_spelling(void **state)
{
    static const char *const ips[] = {
        "0.0.0.0",
        "0.1.2.3",
        "::",
        "::ffff:0:0",
        "169.254.0.0",
        "169.254.255.255",
        "::ffff:169.254.1.1",
        "fe80::1",
        "febf::1",
        "224.0.0.1",
        "239.255.255.255",
        "ff02::1",
        "255.255.255.255",
        "fd00:ec2::254",
        "100.100.100.200",
    };

    check(ips, COUNT_OF(ips), false, false);
}

static void their_neighbours_are_permitted(void **state)
{
    static const char *const ips[] = {
        "1.0.0.0",     "10.0.0.1",        "126.255.255.255", "128.0.0.0", "169.253.255.255",
        "169.255.0.0", "223.255.255.255", "100.100.100.201", "fd00::1",   "2001:db8::1",
    };

    check(ips, COUNT_OF(ips), true, true);
}

static void loopback_depends_on_the_guard(void **state)
{
    static const char *const ips[] = { "127.0.0.1", "127.255.0.9", "::1", "::ffff:7f00:1" };

    check(ips, COUNT_OF(ips), true, false);
}

static void a_listener_is_protected_at_its_own_address(void **state)
{
    struct address listener = at("192.0.2.1", 1001);

    assert_true(permits(GUARD_ROUTE, "192.0.2.1", 1001));
    assert_true(guard_protect_listener(&listener));
    assert_false(permits(GUARD_ROUTE, "192.0.2.1", 1001));
    assert_false(permits(GUARD_NO_LOOPBACK, "::ffff:192.0.2.1", 1001));
    assert_true(permits(GUARD_NONE, "192.0.2.1", 1001));
    assert_true(permits(GUARD_ROUTE, "192.0.2.1", 1000));
    assert_true(permits(GUARD_ROUTE, "192.0.2.2", 1001));
}

static void a_wildcard_listener_and_a_local_server_cover_all_of_loopback(void **state)
{
    struct address listener = at("0.0.0.0", 1002), server = at("127.0.0.1", 1003);

    assert_true(guard_protect_listener(&listener));
    assert_true(guard_protect_server(&server));
    for (uint16_t port = 1002; port <= 1004; port++) {
        assert_int_equal(permits(GUARD_ROUTE, "127.0.0.1", port), port == 1004);
        assert_int_equal(permits(GUARD_ROUTE, "127.9.9.9", port), port == 1004);
        assert_int_equal(permits(GUARD_ROUTE, "::1", port), port == 1004);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(special_addresses_are_refused_in_every_spelling),
        cmocka_unit_test(their_neighbours_are_permitted),
        cmocka_unit_test(loopback_depends_on_the_guard),
        cmocka_unit_test(a_listener_is_protected_at_its_own_address),
        cmocka_unit_test(a_wildcard_listener_and_a_local_server_cover_all_of_loopback),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
