/* The activity feed when there is more of it than the lifecycle manager reads. */
#include "unit.h"

#include <jansson.h>
#include <stdio.h>

#include "net/loop.h"
#include "profiles/cube/activity.h"
#include "proxy/usage.h"

enum {
    SANDBOXES = 50000,
    MANAGER_READS = 1024 * 1024
};

static struct cube_activity activity;

static void use_all(void)
{
    for (int i = 0; i < SANDBOXES; i++) {
        char id[40];

        snprintf(id, sizeof id, "%032d", i);
        struct usage *usage = usage_hold(slice_of(id));

        usage_note_data(usage, FROM_CLIENT, 0);
        usage_release(usage);
    }
}

/* As the manager does: merges the entries, and moves `since` on. Returns how many there were. */
static size_t poll(json_t *seen, uint64_t *since)
{
    struct buffer text = { 0 };

    cube_activity_report(&activity, *since, &text);
    assert_in_range(buffer_size(&text), 1, MANAGER_READS - 1);
    json_t *reply = json_loadb(buffer_view(&text).data, buffer_size(&text), 0, NULL);
    size_t count = json_object_size(json_object_get(reply, "entries"));

    assert_int_equal(json_object_update(seen, json_object_get(reply, "entries")), 0);
    *since = (uint64_t)json_integer_value(json_object_get(reply, "now"));
    json_decref(reply);
    buffer_clear(&text);
    return count;
}

static void assert_three_polls_see_all(bool all_stay_busy)
{
    json_t *seen = json_object();
    uint64_t since = 0;

    for (int round = 0; round < 3; round++) {
        if (round == 0 || all_stay_busy)
            use_all();
        assert_in_range(poll(seen, &since), 1, SANDBOXES / 2);
    }
    assert_int_equal(json_object_size(seen), SANDBOXES);
    if (!all_stay_busy)
        assert_int_equal(poll(seen, &since), 0);
    json_decref(seen);
}

static void what_does_not_fit_comes_with_later_polls(void **state)
{
    assert_three_polls_see_all(false);
}

static void busy_sandboxes_take_turns(void **state)
{
    assert_three_polls_see_all(true);
}

static int set_up(void **state)
{
    assert_true(loop_open());
    cube_activity_start(&activity);
    return 0;
}

static int tear_down(void **state)
{
    cube_activity_stop(&activity);
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(what_does_not_fit_comes_with_later_polls, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(busy_sandboxes_take_turns, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
