#include "unit.h"

#include <stdio.h>

#include "base/invariant.h"
#include "proxy/target.h"

#define A_16 "aaaaaaaaaaaaaaaa"
#define LONGEST_ID A_16 A_16 A_16 A_16 A_16 A_16 A_16 A_16

static const struct dialect native, e2b = { .id_ends_at_hyphen = true };
static const char *const domains[] = { "sbx.test", "other.test" };

struct row {
    const char *host;
    const char *found; /* "ID PORT PREFIX", "api", or the failure's reason */
    const char *path;
    const char *id, *port, *second_id;
};

static void check_row(const struct row *row, const struct proxy_options *options)
{
    struct head head = { .authority = slice_of(row->host),
                         .target = slice_of(row->path != NULL ? row->path : "/") };
    struct target target;
    const char *detail = NULL;
    char found[400];

    if (row->id != NULL)
        head_add(&head, SLICE("e2b-sandbox-id"), slice_of(row->id));
    if (row->port != NULL)
        head_add(&head, SLICE("E2B-SANDBOX-PORT"), slice_of(row->port));
    if (row->second_id != NULL)
        head_add(&head, SLICE("E2b-Sandbox-Id"), slice_of(row->second_id));
    enum failure failure = target_find(&head, options, &target, &detail);

    head_release(&head);
    if (failure != FAILURE_NONE || target.source == TARGET_API) {
        assert_int_equal(target.id_size, 0);
        snprintf(found, sizeof found, "%s",
                 failure == FAILURE_NONE ? "api" : failure_info(failure)->reason);
    } else {
        snprintf(found, sizeof found, "%.*s %u %.*s", SLICE_ARGS(target_id(&target)), target.port,
                 SLICE_ARGS(target.prefix));
    }
    if (!slice_equals(slice_trim(slice_of(found)), slice_of(row->found)))
        fail_msg("%s gives \"%s\", not \"%s\"", row->host, found, row->found);
}

static void check(const struct row *rows, size_t count, const struct proxy_options *options)
{
    for (size_t i = 0; i < count; i++)
        check_row(&rows[i], options);
}

static void both_grammars_read_a_host(void **state)
{
    static const struct row rows[] = {
        { "3000-abc1.sbx.test", "abc1 3000" },
        { "1-ABC.SBX.Test.:8443", "abc 1" },
        { "65535-a.b.c.d", "a 65535" },
        { "80-" LONGEST_ID ".d", LONGEST_ID " 80" },
        { "80-a" LONGEST_ID ".d", "bad_sandbox_id" },
        { "80-.d", "bad_sandbox_id" },
        { "80-a_b.d", "bad_sandbox_id" },
        { "0-a.d", "bad_port" },
        { "65536-a.d", "bad_port" },
        { "18446744073709551696-a.d", "bad_port" },
        { "+80-a.d", "bad_port" },
        { "-a.d", "bad_port" },
        { "80-a", "bad_host" },
        { "80-a.", "bad_host" },
        { "80-a.d:x", "bad_host" },
        { "80-a." LONGEST_ID LONGEST_ID, "bad_host" },
        { "www.d", "bad_host" },
        { "api.d", "bad_host" },
        { "", "bad_host" },
    };

    check(rows, COUNT_OF(rows), &(struct proxy_options){ &native });
    check(rows, COUNT_OF(rows), &(struct proxy_options){ &e2b });
}

static void the_grammars_differ_in_hyphens(void **state)
{
    static const struct row natively[] = {
        { "80-a-b.d", "a-b 80" },
        { "localhost", "a-b 80", .id = "a-b", .port = "80" },
    };
    static const struct row as_e2b[] = {
        { "80-a-b.d", "a 80" },
        { "80--b.d", "bad_sandbox_id" },
        { "localhost", "bad_sandbox_id", .id = "a-b", .port = "80" },
    };

    check(natively, COUNT_OF(natively), &(struct proxy_options){ &native });
    check(as_e2b, COUNT_OF(as_e2b), &(struct proxy_options){ &e2b });
}

static void headers_count_only_on_shared_hosts(void **state)
{
    static const struct row rows[] = {
        { "localhost:3002", "a 80", .id = "A", .port = "80" },
        { "192.0.2.1", "a 80", .id = "a", .port = "80" },
        { "[::1]:80", "a 80", .id = "a", .port = "80" },
        { "Sandbox.sbx.test", "a 80", .id = "a", .port = "80" },
        { "1-b.sbx.test", "b 1", .id = "a", .port = "80" },
        { "www.sbx.test", "bad_host", .id = "a", .port = "80" },
        { "sandbox.evil.test", "wrong_domain", .id = "a", .port = "80" },
        { "localhost", "bad_host" },
        { "localhost", "missing_routing_header", .id = "a" },
        { "localhost", "missing_routing_header", .port = "80" },
        { "localhost", "missing_routing_header", .id = "a", .port = "80", .second_id = "a" },
        { "localhost", "bad_sandbox_id", .id = "a.b", .port = "80" },
        { "localhost", "bad_port", .id = "a", .port = "" },
        { "localhost", "bad_host", "/sandbox/a/80/" },
    };

    check(rows, COUNT_OF(rows), &(struct proxy_options){ &native, domains, COUNT_OF(domains) });
}

static void a_path_counts_only_on_shared_hosts(void **state)
{
    static const struct row rows[] = {
        { "localhost", "a 80 /sandbox/a/80", "/sandbox/a/80/x/y" },
        { "localhost", "a 80 /sandbox/a/80", "/sandbox/a/80" },
        { "sandbox.d", "a 80 /sandbox/a/80", "/sandbox/a/80?x=/y" },
        { "localhost", "a 80 /sandbox/a/80", "/sandbox/a/80/", "b", "1" },
        { "localhost", "b 1", "/sandbox/list", "b", "1" },
        { "1-b.d", "b 1", "/sandbox/a/80/" },
        { "localhost", "bad_port", "/sandbox/a" },
        { "localhost", "bad_port", "/sandbox/" },
        { "localhost", "bad_port", "/sandbox/a?/80" },
        { "localhost", "bad_sandbox_id", "/sandbox/../80/" },
        { "localhost", "bad_sandbox_id", "/sandbox/%61/80/" },
    };

    check(rows, COUNT_OF(rows), &(struct proxy_options){ &native, .path_routing = true });
}

static void only_our_domains_are_served(void **state)
{
    static const struct row rows[] = {
        { "80-a.OTHER.test.", "a 80" },        { "API.sbx.test:443", "api" },
        { "80-a.xsbx.test", "wrong_domain" },  { "80-a.x.sbx.test", "wrong_domain" },
        { "80-a.sbx.test.x", "wrong_domain" }, { "api.evil.test", "wrong_domain" },
        { "80-a.sbx.test..", "wrong_domain" }, { "sbx.test", "bad_host" },
    };

    check(rows, COUNT_OF(rows),
          &(struct proxy_options){ &native, domains, COUNT_OF(domains), .api.host = "api.test" });
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_grammars_read_a_host),
        cmocka_unit_test(the_grammars_differ_in_hyphens),
        cmocka_unit_test(headers_count_only_on_shared_hosts),
        cmocka_unit_test(a_path_counts_only_on_shared_hosts),
        cmocka_unit_test(only_our_domains_are_served),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
