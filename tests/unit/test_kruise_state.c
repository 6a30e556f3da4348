/* The state of a Sandbox object, and which news of it the mirror believes. */
#include "unit.h"

#include <stdio.h>

#include "profiles/kruise/mirror.h"
#include "support/fake_clock.h"

#define READY "'conditions':[{'type':'X','status':'False'},{'type':'Ready','status':'True'}]"
#define POD "'podInfo':{'podIP':'10.0.0.1'}"
#define RUNNING "'phase':'Running'," POD "," READY
#define POOL "'kind':'SandboxSet','apiVersion':'agents.kruise.io/v1alpha1'"
#define LABEL(id) ",'labels':{'agents.kruise.io/sandbox-id':'" id "'}"

static struct embedded *store;
static struct mirror *mirror;

static json_t *make_object(const char *name, const char *version, const char *metadata,
                           const char *spec, const char *status)
{
    char text[1024];

    snprintf(text, sizeof text,
             "{'metadata':{'namespace':'ns','name':'%s','uid':'u','resourceVersion':'%s'%s},"
             "'spec':{%s},'status':{%s}}",
             name, version, metadata, spec, status);
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    json_t *json = json_loads(text, 0, NULL);

    assert_non_null(json);
    return json;
}

static void tell_of(enum news news, json_t *object)
{
    assert_true(mirror_learn(mirror, news, object));
    json_decref(object);
}

static void tell(enum news news, const char *name, const char *version, const char *metadata)
{
    tell_of(news, make_object(name, version, metadata, "", RUNNING));
}

static bool runs(const char *id)
{
    return mirror_state(mirror, slice_of(id)) == SANDBOX_RUNNING;
}

static int set_up(void **state)
{
    struct error error;

    store = embedded_open(NULL, &error);
    mirror = mirror_new(store);
    return store == NULL || mirror == NULL;
}

static int tear_down(void **state)
{
    mirror_free(mirror);
    embedded_close(store);
    return 0;
}

static void test_states(void **state)
{
    static const struct {
        const char *metadata, *spec, *status;
        enum sandbox_state state;
    } cases[] = {
        { "", "'paused':false", RUNNING, SANDBOX_RUNNING },
        { ",'deletionTimestamp':null", "'shutdownTime':null", RUNNING, SANDBOX_RUNNING },
        { "", "", "", SANDBOX_STARTING },
        { "", "", "'phase':'Running'," READY, SANDBOX_STARTING },
        { "", "", "'phase':'Pending'," POD "," READY, SANDBOX_STARTING },
        { "", "", "'phase':'Running'," POD, SANDBOX_UNREADY },
        { ",'deletionTimestamp':'2020-01-01T00:00:00Z'", "", RUNNING, SANDBOX_ENDED },
        { "", "'paused':true", "'phase':'Succeeded'", SANDBOX_ENDED },
        { "", "", "'phase':'Failed'," POD "," READY, SANDBOX_ENDED },
        { "", "", "'phase':'Terminating'," POD "," READY, SANDBOX_ENDED },
        { ",'ownerReferences':[{},{'controller':true," POOL "}]", "", RUNNING, SANDBOX_UNCLAIMED },
        { ",'ownerReferences':[{" POOL "}]", "", RUNNING, SANDBOX_RUNNING },
        { ",'ownerReferences':[{'controller':true,'kind':'SandboxSet','apiVersion':'x/v1'}]", "",
          RUNNING, SANDBOX_RUNNING },
        { "", "'paused':true", RUNNING, SANDBOX_PAUSED },
        { "", "", "'phase':'Resuming'," POD "," READY, SANDBOX_PAUSED },
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        json_t *json = make_object("a", "1", cases[i].metadata, cases[i].spec, cases[i].status);
        struct sandbox_object object;

        assert_true(sandbox_object_read(json, &object));
        if (object.state != cases[i].state || object.ends_at != UINT64_MAX)
            fail_msg("case %zu has the state %d", i, (int)object.state);
        json_decref(json);
    }
}

static void test_shutdown_time_in_any_zone(void **state)
{
    static const char *const specs[] = { "'shutdownTime':'2030-01-01T00:00:00Z'",
                                         "'shutdownTime':'2030-01-01T08:00:00.25+08:00'",
                                         "'shutdownTime':'2029-12-31T20:30:00-03:30'" };

    for (size_t i = 0; i < sizeof specs / sizeof specs[0]; i++) {
        json_t *json = make_object("a", "1", "", specs[i], RUNNING);
        struct sandbox_object object;

        assert_true(sandbox_object_read(json, &object));
        assert_int_equal(object.ends_at, 1893456000000);
        json_decref(json);
    }
}

static void test_only_a_sandbox_that_has_run_is_unready(void **state)
{
    tell_of(NEWS_CHANGED, make_object("a", "1", "", "", "'phase':'Running'," POD));
    assert_int_equal(mirror_state(mirror, SLICE("ns--a")), SANDBOX_STARTING);
    tell(NEWS_CHANGED, "a", "2", "");
    tell_of(NEWS_CHANGED, make_object("a", "3", "", "", "'phase':'Running'," POD));
    assert_int_equal(mirror_state(mirror, SLICE("ns--a")), SANDBOX_UNREADY);
    tell(NEWS_DELETED, "a", "4", "");
    tell_of(NEWS_CHANGED, make_object("a", "5", "", "", "'phase':'Running'," POD));
    assert_int_equal(mirror_state(mirror, SLICE("ns--a")), SANDBOX_STARTING);
}

static void test_versions_are_numbers_of_any_length(void **state)
{
    tell(NEWS_CHANGED, "a", "99999999999999999999999", LABEL("one"));
    tell(NEWS_CHANGED, "a", "100000000000000000000000", LABEL("two"));
    tell(NEWS_CHANGED, "a", "100000000000000000000000", LABEL("same"));
    tell(NEWS_CHANGED, "a", "9", LABEL("older"));
    assert_true(runs("two") && !runs("one") && !runs("same") && !runs("older"));
    tell(NEWS_CHANGED, "b", "", "");
    tell(NEWS_CHANGED, "b", "0", "");
    tell(NEWS_CHANGED, "b", "01", "");
    tell(NEWS_CHANGED, "b", "1x", "");
    assert_false(runs("ns--b"));
}

static void test_a_deletion_leaves_its_version_for_ten_minutes(void **state)
{
    tell(NEWS_CHANGED, "a", "5", "");
    tell(NEWS_DELETED, "a", "4", "");
    assert_true(runs("ns--a"));
    tell(NEWS_DELETED, "a", "5", "");
    tell(NEWS_DELETED, "unseen", "5", "");
    fake_clock_advance(10 * 60 * 1000 - 1);
    tell(NEWS_READ, "a", "5", "");
    tell(NEWS_READ, "unseen", "4", "");
    assert_true(!runs("ns--a") && !runs("ns--unseen"));
    fake_clock_advance(1);
    tell(NEWS_READ, "a", "5", "");
    assert_true(runs("ns--a"));
}

static void test_a_deletion_without_a_version_keeps_the_last(void **state)
{
    tell(NEWS_CHANGED, "a", "5", "");
    tell(NEWS_DELETED, "a", "", "");
    tell(NEWS_CHANGED, "a", "5", "");
    assert_false(runs("ns--a"));
    tell(NEWS_CHANGED, "a", "6", "");
    assert_true(runs("ns--a"));
}

static void test_the_last_to_claim_an_id_has_it(void **state)
{
    tell(NEWS_CHANGED, "a", "1", LABEL("id"));
    tell(NEWS_CHANGED, "b", "2", LABEL("id"));
    tell(NEWS_CHANGED, "c", "3", LABEL("ID"));
    tell(NEWS_DELETED, "a", "4", LABEL("id"));
    assert_slice_equal(mirror_key(mirror, SLICE("id")), "ns/c");
    tell(NEWS_DELETED, "c", "5", LABEL("ID"));
    assert_false(runs("id"));
}

static void test_a_list_overrules_all_but_newer_reads(void **state)
{
    tell(NEWS_CHANGED, "restored", "900", LABEL("before"));
    tell(NEWS_CHANGED, "unlisted", "901", "");
    mirror_begin_list(mirror);
    tell(NEWS_READ, "new", "11", "");
    tell(NEWS_READ, "changed", "12", LABEL("newer"));
    tell(NEWS_READ, "gone", "3", "");
    tell(NEWS_LISTED, "restored", "4", LABEL("after"));
    tell(NEWS_LISTED, "changed", "5", LABEL("older"));
    assert_true(mirror_end_list(mirror, SLICE("10")));
    tell(NEWS_READ, "late", "9", "");
    assert_true(runs("after") && runs("ns--new") && runs("newer"));
    assert_false(runs("before") || runs("older") || runs("ns--unlisted") || runs("ns--gone") ||
                 runs("ns--late"));
}

int main(void)
{
#define WITH_MIRROR(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_states),
        cmocka_unit_test(test_shutdown_time_in_any_zone),
        WITH_MIRROR(test_only_a_sandbox_that_has_run_is_unready),
        WITH_MIRROR(test_versions_are_numbers_of_any_length),
        WITH_MIRROR(test_a_deletion_leaves_its_version_for_ten_minutes),
        WITH_MIRROR(test_a_deletion_without_a_version_keeps_the_last),
        WITH_MIRROR(test_the_last_to_claim_an_id_has_it),
        WITH_MIRROR(test_a_list_overrules_all_but_newer_reads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
