#include "unit.h"

#include "base/invariant.h"
#include "store/slot.h"
#include "store/url.h"

static struct redis_url parse(const char *text)
{
    struct redis_url url;
    struct error error;

    if (!redis_url_parse(text, &url, &error))
        fail_msg("%s: %s", text, error.text);
    return url;
}

static void assert_endpoint(const struct redis_url *url, size_t index, const char *expected)
{
    char text[REDIS_ENDPOINT_TEXT_SIZE];

    assert_true(index < url->endpoint_count);
    assert_string_equal(redis_endpoint_format(&url->endpoints[index], text), expected);
}

static void one_server(void **state)
{
    struct redis_url url = parse("redis://cache.internal/");

    assert_endpoint(&url, 0, "cache.internal:6379");
    assert_false(url.tls);
    url = parse("REDISS://edge:p%40ss:w@rd@[::1]:6380/7");
    assert_endpoint(&url, 0, "[::1]:6380");
    assert_true(url.tls);
    assert_int_equal(url.database, 7);
    assert_string_equal(url.login.user, "edge");
    assert_string_equal(url.login.password, "p@ss:w@rd");
    url = parse("unix://secret@/run/my%20redis.sock?db=2");
    assert_endpoint(&url, 0, "/run/my redis.sock");
    assert_string_equal(url.login.user, "");
    assert_string_equal(url.login.password, "secret");
    assert_int_equal(url.database, 2);
}

static void several_servers(void **state)
{
    struct redis_url url = parse("redis+sentinel://:a@one, two:5000/main/3?sentinel_password=b@c");

    assert_int_equal(url.topology, REDIS_SENTINEL);
    assert_endpoint(&url, 0, "one:26379");
    assert_endpoint(&url, 1, "two:5000");
    assert_string_equal(url.primary_name, "main");
    assert_string_equal(url.login.password, "a");
    assert_string_equal(url.sentinel_login.password, "b@c");
    assert_int_equal(url.database, 3);
    url = parse("rediss+cluster://10.0.0.1:7000,10.0.0.2");
    assert_true(url.topology == REDIS_CLUSTER && url.tls);
    assert_endpoint(&url, 1, "10.0.0.2:6379");
}

static void mistakes_are_named_without_the_password(void **state)
{
    static const char *const cases[][2] = {
        { "host:6379", "begins with redis://" },
        { "redis://", "HOST" },
        { "redis://:secret@host:0", "port" },
        { "redis://user:secret/more@host", "%2F" },
        { "redis://:secret%zz@host", "escape" },
        { "redis://:secret%0@host", "escape" },
        { "redis://:secret%00@host", "escape" },
        { "redis://[nonsense]", "HOST" },
        { "redis://a,b", "several hosts" },
        { "redis://host/secret", "database" },
        { "redis://host?password=secret", "unknown parameter" },
        { "redis+sentinel://:secret@host", "name" },
        { "redis+cluster://host/1", "database 0" },
        { "redis+cluster://a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q", "more than 16" },
        { "unix://redis.sock", "absolute" },
    };
    struct redis_url url;
    struct error error;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(redis_url_parse(cases[i][0], &url, &error));
        if (strstr(error.text, cases[i][1]) == NULL || strstr(error.text, "secret") != NULL)
            fail_msg("%s: %s", cases[i][0], error.text);
    }
}

static void slots_follow_the_cluster_specification(void **state)
{
    assert_int_equal(key_slot(SLICE("123456789")), 0x31c3);
    assert_int_equal(key_slot(SLICE("x{123456789}y")), 0x31c3);
    assert_slice_equal(key_tag(SLICE("a{}{b}")), "a{}{b}");
    assert_slice_equal(key_tag(SLICE("a{{b}}")), "{b");
    assert_slice_equal(key_tag(SLICE("a}b{")), "a}b{");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_server),
        cmocka_unit_test(several_servers),
        cmocka_unit_test(mistakes_are_named_without_the_password),
        cmocka_unit_test(slots_follow_the_cluster_specification),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
