/* The settings table, and how values are read. Files and messages are tested from outside. */
#include "unit.h"

#include <stdio.h>

#include "app/setting_table.h"
#include "app/settings.h"
#include "base/invariant.h"

#define WORDS(...) ((char *const[]){ __VA_ARGS__, NULL })

static struct error error;

static struct settings *load(char *const *flags, char *const *environment)
{
    return settings_load(&(struct invocation){ .flags = flags, .environment = environment },
                         &error);
}

static bool accepts(const char *name, const char *value)
{
    char flag[200];

    snprintf(flag, sizeof flag, "--%s=%s", name, value);
    struct settings *settings = load(WORDS(flag), WORDS(NULL));
    bool accepted = settings != NULL;

    settings_free(settings);
    return accepted;
}

/* The value itself, whatever profile or other setting it needs. */
static bool parses(const char *name, const char *value)
{
    return accepts(name, value) || strstr(error.text, "is only for") != NULL ||
           strstr(error.text, "as well") != NULL;
}

static void the_table_is_consistent(void **state)
{
    SETTING_EACH (setting) {
        const struct value_type *type = setting->type;

        assert_ptr_equal(setting_named(slice_of(setting->name)), setting);
        assert_true(setting->needs == NULL || setting_named(slice_of(setting->needs)) != NULL);
        assert_int_equal(setting->least != NULL,
                         type == &value_count || type == &value_size || type == &value_duration);
        assert_true(setting->least == NULL || (parses(setting->name, setting->least) &&
                                               parses(setting->name, setting->most)));
        SETTING_EACH (other)
            assert_true(other == setting || other->offset != setting->offset);
    }
}

static void units_are_multiplied_out(void **state)
{
    struct settings *settings =
        load(WORDS("--idle-timeout", "2H", "--head-timeout=250 ms", "--port-wait=0",
                   "--max-buffered=3GiB", "--max-head-size=1000"),
             WORDS(NULL));

    assert_int_equal(settings->http.idle_timeout_ms, 7200000);
    assert_int_equal(settings->http.head_timeout_ms, 250);
    assert_int_equal(settings->proxy.port_wait_ms, 0);
    assert_int_equal(settings->max_buffered, 3ULL << 30);
    assert_int_equal(settings->http.max_head_size, 1000);
    settings_free(settings);
}

static void doubtful_values_are_refused(void **state)
{
    static const char *const cases[][2] = {
        { "idle-timeout", "10" },
        { "idle-timeout", "1.5s" },
        { "idle-timeout", "1m30s" },
        { "port-wait", "-1s" },
        { "port-wait", "s" },
        { "max-buffered", "17179869185g" },
        { "workers", "0" },
        { "workers", "1025" },
        { "workers", "1k" },
        { "path-routing", "maybe" },
        { "listen", "8080" },
        { "listen", "*:0" },
        { "listen", "example.com:80" },
        { "listen", ":80+" },
        { "listen", "off" },
        { "admin", ":80+proxy" },
        { "domain", "a..b" },
        { "domain", "a.b:80" },
        { "domain", "." },
        { "domain", "a,,b" },
        { "api", "ftp://a" },
        { "api", "http://a/v1" },
        { "api", "http://u:p@a" },
        { "api", "http://" },
        { "api", "a:80" },
        { "trusted-proxy", "10.0.0.0/33" },
        { "dns-server", "10.0.0.2" },
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (accepts(cases[i][0], cases[i][1]))
            fail_msg("%s took %s", cases[i][0], cases[i][1]);
    }
}

static void names_and_addresses_are_tidied(void **state)
{
    struct invocation invocation = {
        .flags = WORDS("--domain=*.A.Test., .b.test", "--api=HTTPS://[::1]/",
                       "--allow-origin=HTTPS://App.Test:443/,http://a.test:3000",
                       "--listen=LocalHost:81+PROXY"),
        .environment = WORDS(NULL),
        .dev = true,
    };
    struct settings *settings = settings_load(&invocation, &error);
    const char **domains = settings->domain.items, **origins = settings->allow_origin.items;
    const struct endpoint *listen = settings->listen.items;
    char text[ADDRESS_TEXT_SIZE];

    assert_int_equal(settings->domain.count, 2);
    assert_string_equal(domains[0], "a.test");
    assert_string_equal(domains[1], "b.test");
    assert_string_equal(origins[0], "https://app.test");
    assert_string_equal(origins[1], "http://a.test:3000");
    assert_string_equal(settings->api.host, "::1");
    assert_true(settings->api.tls && settings->api.port == 443 && listen->expects_proxy);
    assert_slice_equal(address_format(&listen->addresses[0], text), "127.0.0.1:81");
    assert_slice_equal(address_format(&listen->addresses[1], text), "[::1]:81");
    settings_free(settings);
}

static void the_default_listener_gives_way_to_a_tls_one(void **state)
{
    struct settings *settings =
        load(WORDS("--listen-tls=:443", "--tls-cert=c", "--tls-key=k"), WORDS(NULL));

    assert_int_equal(settings->listen.count, 0);
    settings_free(settings);
}

static void a_reload_keeps_what_needs_a_restart(void **state)
{
    struct settings *running = load(WORDS("--workers=2", "--max-hops=2"), WORDS(NULL));
    struct invocation later = { .flags = WORDS("--workers=3", "--max-hops=3"),
                                .environment = WORDS(NULL) };
    struct settings *reloaded = settings_reload(running, &later, &error);

    settings_free(running);
    assert_int_equal(reloaded->workers, 2);
    assert_int_equal(reloaded->proxy.max_hops, 3);
    settings_free(reloaded);
}

static void a_reload_cannot_leave_a_tls_port_without_a_certificate(void **state)
{
    struct settings *running =
        load(WORDS("--listen-tls=:443", "--tls-cert=c", "--tls-key=k"), WORDS(NULL));
    struct invocation later = { .flags = WORDS(NULL), .environment = WORDS(NULL) };

    assert_null(settings_reload(running, &later, &error));
    assert_non_null(strstr(error.text, "listen-tls needs tls-cert"));
    settings_free(running);
}

static void a_slip_of_one_letter_finds_the_name(void **state)
{
    SETTING_EACH (setting) {
        char name[64];
        int size = snprintf(name, sizeof name, "%s", setting->name);

        for (int at = 0; at < size; at++) {
            name[at] = '?';
            assert_null(setting_named(slice_of(name)));
            assert_ptr_equal(setting_nearest(slice_of(name)), setting);
            name[at] = setting->name[at];
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_is_consistent),
        cmocka_unit_test(units_are_multiplied_out),
        cmocka_unit_test(doubtful_values_are_refused),
        cmocka_unit_test(names_and_addresses_are_tidied),
        cmocka_unit_test(the_default_listener_gives_way_to_a_tls_one),
        cmocka_unit_test(a_reload_keeps_what_needs_a_restart),
        cmocka_unit_test(a_reload_cannot_leave_a_tls_port_without_a_certificate),
        cmocka_unit_test(a_slip_of_one_letter_finds_the_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
