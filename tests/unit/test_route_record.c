#include "unit.h"

#include <stdio.h>

#include "base/invariant.h"
#include "routes/format.h"

#define DIGEST "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF"

static const char full[] =
    "{'v':1,'address':'Node-7.example','ports':{'8080':2,'80':1,'49983':3},'protocol':'h2c-shared',"
    "'node_kind':'sandgate','execution':'e','node':'n','owner':'o','state':'paused','token_sha256':"
    "'" DIGEST "','public_ports':[9,7],'tcp_ports':[22],'host_mask':'localhost:${PORT}',"
    "'max_requests':5,'tls':{'server_name':'inner','verify':false},'unknown':[{}]}";

static struct error error;

/* Reads ' as ". NULL for a record that is unreadable. */
static const struct route *decode(const char *text)
{
    char json[1024];
    struct store_value value = { { json, strlen(text) } };
    struct route *route = NULL;

    for (size_t i = 0; i < value.string.size; i++)
        json[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    return native_route_format.decode(NULL, &value, &route, &error) == RECORD_ROUTE ? route : NULL;
}

static void every_field_is_read(void **state)
{
    const struct route *route = decode(full);

    assert_non_null(route);
    assert_string_equal(route_address(route), "node-7.example");
    assert_int_equal(route_dial_port(route, 80), 1);
    assert_int_equal(route_dial_port(route, 49983), 3);
    assert_int_equal(route_dial_port(route, 81), 0);
    assert_int_equal(route_protocol(route), PROTOCOL_H2C_SHARED);
    assert_int_equal(route_node_kind(route), NODE_SANDGATE);
    assert_string_equal(route_execution(route), "e");
    assert_string_equal(route_node(route), "n");
    assert_string_equal(route_owner(route), "o");
    assert_string_equal(route_host_mask(route), "localhost:${PORT}");
    assert_string_equal(route_tls_server_name(route), "inner");
    assert_true(route_is_paused(route) && route_uses_tls(route) && route_tls_skips_verify(route));
    assert_int_equal(route_token_digest(route)[1], 0x11);
    assert_int_equal(route_token_digest(route)[31], 0xff);
    assert_true(route_port_is_public(route, 7) && route_port_is_public(route, 9));
    assert_true(route_port_is_tcp(route, 22));
    assert_false(route_port_is_public(route, 22) || route_port_is_tcp(route, 7));
    assert_int_equal(route_max_requests(route), 5);
    route_release(route);
}

static void only_the_address_is_required(void **state)
{
    const struct route *route = decode("\xef\xbb\xbf {'address':'[::1]','owner':null}\r\n");

    assert_non_null(route);
    assert_string_equal(route_address(route), "::1");
    assert_int_equal(route_dial_port(route, 3000), 3000);
    assert_null(route_owner(route));
    assert_null(route_token_digest(route));
    assert_false(route_uses_tls(route) || route_is_paused(route) || route_maps_ports(route));
    route_release(route);

    route = decode("{'address':'10.0.0.1','node_port':5007,'tls':true}");
    assert_int_equal(route_dial_port(route, 3000), 5007);
    assert_true(route_uses_tls(route) && !route_tls_skips_verify(route));
    route_release(route);

    route = decode("{'address':'10.0.0.1','ports':{}}");
    assert_int_equal(route_dial_port(route, 3000), 0);
    route_release(route);
}

static void assert_refused(const char *record, const char *cause)
{
    if (decode(record) != NULL || strstr(error.text, cause) == NULL)
        fail_msg("%s: expected \"%s\" in \"%s\"", record, cause, error.text);
}

static void a_wrong_field_is_named(void **state)
{
    static const char *const cases[][2] = {
        { "'v':2", "v must" },
        { "'v':'1'", "v must" },
        { "'address':'b'", "twice" },
        { "'node_port':0", "node_port" },
        { "'node_port':65536", "node_port" },
        { "'node_port':'80'", "node_port" },
        { "'node_port':80,'ports':{}", "exclude" },
        { "'ports':[80]", "ports" },
        { "'ports':{'http':80}", "ports" },
        { "'ports':{'80':1.5}", "ports" },
        { "'ports':{'80':1,'080':2}", "port" },
        { "'protocol':'h3'", "protocol" },
        { "'node_kind':7", "node_kind" },
        { "'state':'dead'", "state" },
        { "'owner':7", "owner" },
        { "'execution':'a\\nb'", "execution" },
        { "'token_sha256':''", "token_sha256" },
        { "'token_sha256':'" DIGEST "00'", "token_sha256" },
        { "'token_sha256':false", "token_sha256" },
        { "'public_ports':80", "public_ports" },
        { "'tcp_ports':[0]", "tcp_ports" },
        { "'host_mask':'a b'", "host_mask" },
        { "'host_mask':'a:${PORT}0'", "host_mask" },
        { "'host_mask':'${HOST}'", "host_mask" },
        { "'max_requests':-1", "max_requests" },
        { "'tls':'yes'", "tls" },
        { "'tls':{'verify':0}", "tls.verify" },
        { "'tls':{'server_name':'a/b'}", "server_name" },
    };
    char record[512];

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        snprintf(record, sizeof record, "{'address':'a',%s}", cases[i][0]);
        assert_refused(record, cases[i][1]);
    }
    snprintf(record, sizeof record, "{'address':'a','owner':'%0254d'}", 0);
    assert_refused(record, "owner is longer");
    assert_refused("", "JSON");
    assert_refused("[]", "object");
    assert_refused("{}", "address is required");
}

static void an_address_has_one_spelling(void **state)
{
    static const char *const wrong[] = { "10.0.0.1:80", "/run/socket", "2130706433", "0x7f000001",
                                         "127.1",       "a..b",        " a",         "fe80::1%lo" };
    char record[64];

    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        snprintf(record, sizeof record, "{'address':'%s'}", wrong[i]);
        assert_refused(record, "address must be");
    }
    const struct route *a = decode("{'address':'::ffff:10.0.0.1','node':'n'}");
    const struct route *b = decode("{'address':'10.0.0.1','state':'paused'}");

    assert_true(route_is_same_run(a, b));
    route_release(a);
    route_release(b);
}

static void a_damaged_record_is_whole_or_refused(void **state)
{
    uint64_t seed = 1;
    size_t accepted = 0;

    for (int round = 0; round < 20000; round++) {
        char record[sizeof full];

        memcpy(record, full, sizeof full);
        record[random_below(&seed, sizeof full - 1)] = (char)random_below(&seed, 128);
        const struct route *route = decode(record);

        if (route != NULL && strstr(record, "'token_sha256'") != NULL)
            assert_non_null(route_token_digest(route));
        accepted += route != NULL;
        route_release(route);
    }
    assert_in_range(accepted, 1000, 19000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_read),
        cmocka_unit_test(only_the_address_is_required),
        cmocka_unit_test(a_wrong_field_is_named),
        cmocka_unit_test(an_address_has_one_spelling),
        cmocka_unit_test(a_damaged_record_is_whole_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
