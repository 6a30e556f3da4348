/* The steps of single calls, on the simulated store: what they cost, and a death after each. */
#include "unit.h"

#include "fleet/fleet.h"
#include "simulation.h"

enum {
    CROWD = 5000
};

static const struct fleet_options options = { 3, 400, 100, 120000, 60000, 30000 };
static const struct run_request the_run = { SLICE_INIT("abc"), SLICE_INIT("first") };

static struct fleet *fleet;
static struct {
    enum fleet_outcome outcome;
    struct amount allocated;
} last;

static void note(void *owner, const struct fleet_result *result)
{
    last.outcome = result->outcome;
    if (result->node != NULL)
        last.allocated = result->node->allocated;
}

static enum fleet_outcome outcome(void)
{
    last.outcome = FLEET_UNAVAILABLE;
    simulation_drain();
    return last.outcome;
}

static void restart(void)
{
    struct error error;

    fleet_close(fleet);
    fleet = fleet_open(&(struct store_options){ 0 }, &options, &error);
}

static int set_up(void **state)
{
    simulation_open(1);
    restart();
    return 0;
}

static int tear_down(void **state)
{
    fleet_close(fleet);
    fleet = NULL;
    simulation_close();
    return 0;
}

/* Of node n1, with this many other sandboxes of one processor each. */
static void report(size_t count, bool totals_only)
{
    static struct listed_run runs[CROWD];
    static char ids[CROWD][DECIMAL_SIZE];
    struct node_report content = { { .capacity = { 100000, 100000 }, .totals_only = totals_only },
                                   { count, count },
                                   runs,
                                   totals_only ? 0 : count };

    for (size_t i = 0; i < count; i++)
        runs[i] = (struct listed_run){ slice_from_number(ids[i], i), SLICE("e"), { 1, 1 } };
    assert_null(report_sort(&content));
    fleet_report(fleet, SLICE("n1"), &content, note, NULL);
    assert_int_equal(outcome(), FLEET_OK);
}

static uint64_t allocated_cpus(void)
{
    fleet_get_node(fleet, SLICE("n1"), note, NULL);
    assert_int_equal(outcome(), FLEET_OK);
    return last.allocated.cpus;
}

static void place(void)
{
    static struct place_request request = { .amount = { 2, 1 } };

    request.run = the_run;
    fleet_place(fleet, &request, note, NULL);
}

static bool accept_route(void *owner, json_t *route, struct slice *text, uint64_t *ttl_ms)
{
    static char space[200];

    *text = (struct slice){ space, json_dumpb(route, space, sizeof space, 0) };
    return true;
}

static void commit(void)
{
    static struct commit_request request = { .accept = accept_route };

    request.run = the_run;
    fleet_commit(fleet, &request, note, NULL);
}

static void release(void)
{
    fleet_release(fleet, &the_run, note, NULL);
}

static void (*const life[])(void) = { place, commit, release };
static const uint64_t cpus_after[] = { 2, 2, 0 };

static void live_through(size_t stages)
{
    for (size_t i = 0; i < stages; i++) {
        life[i]();
        assert_int_equal(outcome(), FLEET_OK);
    }
}

static void a_life_costs_the_same_on_a_crowded_node(void **state)
{
    size_t calls[2], bytes[2];

    for (size_t i = 0; i < 2; i++) {
        simulation_flush();
        restart();
        report(i * CROWD, false);
        simulation.calls = simulation.bytes_read = 0;
        live_through(3);
        calls[i] = simulation.calls;
        bytes[i] = simulation.bytes_read;
    }
    assert_int_equal(calls[1], calls[0]);
    assert_in_range(bytes[1], 1, bytes[0] + 100); /* The sums have more digits. */
}

/* False if the call ended before that many steps. */
static bool die_during(size_t stage, size_t steps, bool totals_only)
{
    simulation_flush();
    restart();
    report(10, totals_only);
    live_through(stage);
    life[stage]();
    for (size_t i = 0; i < steps; i++) {
        if (!simulation_step())
            return false;
    }
    restart();
    simulation_drain();
    return true;
}

static void a_repeat_finishes_what_a_dead_replica_began(void **state)
{
    for (size_t variant = 0; variant < 6; variant++) {
        size_t stage = variant / 2, steps = 0;

        for (; die_during(stage, steps, variant % 2); steps++) {
            life[stage]();
            assert_int_equal(outcome(), FLEET_OK);
            assert_int_equal(allocated_cpus(), 10 + cpus_after[stage]);
        }
        assert_true(steps > 10);
    }
}

/* Unless the sandbox is committed, and so its owner's to release, nothing may be left of it. */
static void without_a_repeat_time_and_a_report_clear_up(void **state)
{
    const struct slice route_key = SLICE("sandgate:route:abc");
    const struct slice placement_key = SLICE("sandgate:placement:{sandgate:route:abc}");

    for (size_t variant = 0; variant < 6; variant++) {
        for (size_t steps = 0; die_during(variant / 2, steps, variant % 2); steps++) {
            simulation.now += 2 * options.commit_timeout_ms;
            report(10, variant % 2);
            assert_int_equal(allocated_cpus(), 10);
            assert_int_equal(
                keyspace_find(&simulation.data, SLICE("sandgate:node:{n1}"), 0)->fields->count,
                variant % 2 ? 2 : 12);
            assert_int_equal(keyspace_find(&simulation.data, route_key, simulation.now) == NULL,
                             keyspace_find(&simulation.data, placement_key, simulation.now) ==
                                 NULL);
        }
    }
}

static void after_a_failover_a_node_must_report_again(void **state)
{
    report(0, false);
    simulation_fail_over();
    place();
    assert_int_equal(outcome(), FLEET_NO_ROOM);
    report(0, false);
    live_through(1);
}

static void a_node_that_is_long_gone_leaves_the_store(void **state)
{
    report(1, false);
    simulation.now += UINT64_C(25) * 60 * 60 * 1000;
    place();
    assert_int_equal(outcome(), FLEET_NO_ROOM);
    keyspace_sweep(&simulation.data, simulation.now);
    assert_int_equal(simulation.data.cells.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_life_costs_the_same_on_a_crowded_node, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_repeat_finishes_what_a_dead_replica_began, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(without_a_repeat_time_and_a_report_clear_up, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(after_a_failover_a_node_must_report_again, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_node_that_is_long_gone_leaves_the_store, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
