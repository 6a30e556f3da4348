/* The real fleet code on several replicas, between a control plane that repeats itself, nodes whose
 * reports come late, a store that loses, delays and repeats calls, and crashes. The invariants are
 * in fleet_invariants.c. An argument picks another seed. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/invariant.h"
#include "fleet_world.h"
#include "simulation.h"

enum {
    STEPS = 1000000,
    STEPS_PER_ERA = 10000,
    /* With the time that a call may take, these stay within the options' bounds. */
    REPORT_DELAY_MAX_MS = 10000,
    PLACING_PATIENCE_MS = 10000,
    REPORTS_UNDER_WAY = 8,
};

struct world world;

static uint64_t seed = 1;
static struct fleet *replicas[REPLICAS];
static const char *const node_ids[NODES] = { "n0", "n1", "n2", "n3" };
static uint64_t boots[NODES], sequences[NODES];

/* Proof that the run met what it is meant to test. */
static struct {
    size_t placed, no_room, committed, expired, ended, spared, ignored, crashes, losses;
} seen;

static uint64_t draw(uint64_t bound)
{
    return random_below(&simulation.seed, bound);
}

static bool one_in(uint64_t odds)
{
    return draw(odds) == 0;
}

static struct fleet *any_replica(void)
{
    return replicas[draw(REPLICAS)];
}

/* The control plane. */

struct call {
    struct world_sandbox *sandbox;
    unsigned execution;
    uint64_t made_at;
    char execution_text[DECIMAL_SIZE];
    struct place_request place;
    struct commit_request commit;
    char route[200];
};

static struct call *call_new(struct world_sandbox *sandbox, unsigned execution)
{
    struct call *call = calloc(1, sizeof *call);

    INVARIANT(call != NULL);
    *call = (struct call){ sandbox, execution, simulation.now };
    call->place.run = call->commit.run =
        (struct run_request){ slice_of(sandbox->id),
                              slice_from_number(call->execution_text, execution) };
    sandbox->calls++;
    return call;
}

static void call_free(struct call *call)
{
    call->sandbox->calls--;
    free(call);
}

static bool is_current(const struct call *call, enum phase phase)
{
    return call->execution == call->sandbox->execution && call->sandbox->phase == phase;
}

static void end_run(struct world_sandbox *sandbox)
{
    sandbox->running = false;
    sandbox->phase = ENDING;
}

static void on_placed(void *owner, const struct fleet_result *result)
{
    struct call *call = owner;
    struct world_sandbox *sandbox = call->sandbox;

    sandbox->place_calls--;
    seen.no_room += result->outcome == FLEET_NO_ROOM;
    assert_int_not_equal(result->outcome, FLEET_UNREADABLE);
    if (result->outcome == FLEET_OK && is_current(call, PLACING)) {
        sandbox->phase = PLACED;
        sandbox->node = result->placement->node[1] - '0';
        sandbox->expires_at = result->placement->expires_at;
        seen.placed++;
    } else if (result->outcome == FLEET_OK && !sandbox->unprotected &&
               (is_current(call, PLACED) || is_current(call, COMMITTING) ||
                is_current(call, COMMITTED))) {
        assert_string_equal(result->placement->node, node_ids[sandbox->node]);
    }
    call_free(call);
}

static void place(struct world_sandbox *sandbox)
{
    struct call *call = call_new(sandbox, sandbox->execution);

    call->place.amount = sandbox->amount;
    if (one_in(4))
        call->place.prefer = slice_of(node_ids[draw(NODES)]);
    sandbox->place_calls++;
    fleet_place(any_replica(), &call->place, on_placed, call);
}

static bool accept_route(void *owner, json_t *route, struct slice *text, uint64_t *ttl_ms)
{
    struct call *call = owner;
    size_t size = json_dumpb(route, call->route, sizeof call->route, JSON_COMPACT);

    assert_in_range(size, 1, sizeof call->route);
    *text = (struct slice){ call->route, size };
    return true;
}

static void on_committed(void *owner, const struct fleet_result *result)
{
    struct call *call = owner;
    struct world_sandbox *sandbox = call->sandbox;

    if (is_current(call, COMMITTING) && result->outcome == FLEET_OK) {
        sandbox->phase = COMMITTED;
        sandbox->next_move_at = simulation.now + draw(one_in(3) ? 60000 : 3000);
        seen.committed++;
    } else if (is_current(call, COMMITTING) && result->outcome == FLEET_NOT_FOUND) {
        assert_true(sandbox->unprotected || simulation.now >= sandbox->expires_at);
        end_run(sandbox);
    }
    call_free(call);
}

static void on_committed_too_late(void *owner, const struct fleet_result *result)
{
    struct call *call = owner;

    assert_true(result->outcome != FLEET_OK || call->sandbox->unprotected);
    seen.expired += result->outcome == FLEET_NOT_FOUND;
    if (is_current(call, COMMITTING))
        end_run(call->sandbox);
    call_free(call);
}

static void commit(struct world_sandbox *sandbox, unsigned execution, fleet_done_fn *done)
{
    struct call *call = call_new(sandbox, execution);

    call->commit.accept = accept_route;
    fleet_commit(any_replica(), &call->commit, done, call);
}

static void on_ended(void *owner, const struct fleet_result *result)
{
    struct call *call = owner;
    struct world_sandbox *sandbox = call->sandbox;
    bool over = result->outcome == FLEET_OK || result->outcome == FLEET_OTHER_EXECUTION;

    if (over && is_current(call, ENDING)) {
        sandbox->phase = IDLE;
        seen.ended++;
        if (sandbox->node != NOWHERE && sandbox->place_calls == 0 && !sandbox->unprotected &&
            stored_state(sandbox->node, sandbox, call->execution) == RUN_RELEASED) {
            sandbox->gone_execution = call->execution;
            sandbox->gone_from = sandbox->node;
        }
    }
    seen.spared += result->outcome == FLEET_OTHER_EXECUTION;
    call_free(call);
}

static void release(struct world_sandbox *sandbox, unsigned execution)
{
    struct call *call = call_new(sandbox, execution);

    (one_in(3) ? fleet_pause : fleet_release)(any_replica(), &call->place.run, on_ended, call);
}

static void begin_run(struct world_sandbox *sandbox)
{
    sandbox->execution++;
    sandbox->amount = (struct amount){ 1 + draw(4), 256 * (1 + draw(6)) };
    sandbox->phase = PLACING;
    sandbox->begun_at = simulation.now;
    sandbox->node = NOWHERE;
    sandbox->died = sandbox->unprotected = sandbox->commit_was_asked = false;
}

static void use_placement(struct world_sandbox *sandbox)
{
    if (one_in(10)) {
        end_run(sandbox);
        return;
    }
    sandbox->running = !sandbox->died;
    sandbox->phase = COMMITTING;
    if (one_in(15))
        sandbox->next_move_at = sandbox->expires_at - 2000 + draw(4000);
}

static void ask_for_commit(struct world_sandbox *sandbox)
{
    bool too_late = !sandbox->commit_was_asked && simulation.now >= sandbox->expires_at;

    sandbox->commit_was_asked |= !too_late;
    commit(sandbox, sandbox->execution, too_late ? on_committed_too_late : on_committed);
}

/* Calls are repeated without waiting for their answers, and now and then long after their run. */
static void move_sandbox(struct world_sandbox *sandbox)
{
    if (sandbox->calls >= 3 || (sandbox->calls > 0 && !one_in(3)))
        return;
    if (sandbox->execution > 1 && one_in(20)) {
        if (one_in(2))
            release(sandbox, sandbox->execution - 1);
        else if (sandbox->phase == COMMITTED)
            commit(sandbox, sandbox->execution - 1, on_committed);
    }
    if (simulation.now < sandbox->next_move_at)
        return;
    switch (sandbox->phase) {
    case IDLE:
        begin_run(sandbox);
        place(sandbox);
        if (one_in(2))
            place(sandbox);
        break;
    case PLACING:
        if (simulation.now > sandbox->begun_at + PLACING_PATIENCE_MS || one_in(8))
            end_run(sandbox);
        else
            place(sandbox);
        break;
    case PLACED:
        use_placement(sandbox);
        break;
    case COMMITTING:
        ask_for_commit(sandbox);
        break;
    case COMMITTED:
        end_run(sandbox);
        break;
    case ENDING:
        release(sandbox, sandbox->execution);
        break;
    }
}

/* The nodes. */

static struct report {
    bool in_use, is_sent;
    int node;
    uint64_t made_at, due_at;
    struct node_report content;
    struct listed_run runs[SANDBOXES];
    char executions[SANDBOXES][DECIMAL_SIZE];
} reports[REPORTS_UNDER_WAY];

static void describe(struct report *report, int node)
{
    *report = (struct report){ true, .node = node, simulation.now };
    struct node_report *content = &report->content;

    content->node = (struct node){ .capacity = world.capacity,
                                   .totals_only = node >= LISTING_NODES,
                                   .address = "10.0.0.1" };
    /* One node does not number its reports. */
    if (node > 0) {
        snprintf(content->node.boot_id, WORD_SIZE, "boot-%u", (unsigned)boots[node]);
        content->node.sequence = ++sequences[node];
    }
    content->runs = report->runs;
    for (size_t i = 0; i < SANDBOXES; i++) {
        const struct world_sandbox *sandbox = &world.sandboxes[i];

        if (!sandbox->running || sandbox->node != node)
            continue;
        content->totals = amount_plus(content->totals, sandbox->amount);
        if (!content->node.totals_only)
            report->runs[content->run_count++] =
                (struct listed_run){ slice_of(sandbox->id),
                                     slice_from_number(report->executions[i], sandbox->execution),
                                     sandbox->amount };
    }
    assert_null(report_sort(content));
}

static void on_reported(void *owner, const struct fleet_result *result)
{
    struct report *report = owner;

    seen.ignored += result->ignored;
    report->is_sent = false;
    report->in_use = one_in(4); /* to be sent again */
}

static void move_report(struct report *report)
{
    if (!report->in_use) {
        describe(report, (int)draw(NODES));
        report->due_at = simulation.now + (one_in(2) ? draw(REPORT_DELAY_MAX_MS) : 0);
    }
    if (report->is_sent || simulation.now < report->due_at)
        return;
    if (simulation.now > report->made_at + REPORT_DELAY_MAX_MS) {
        report->in_use = false;
        return;
    }
    report->is_sent = true;
    fleet_report(any_replica(), slice_of(node_ids[report->node]), &report->content, on_reported,
                 report);
}

static void kill_sandbox(struct world_sandbox *sandbox)
{
    sandbox->died |= sandbox->running;
    sandbox->running = false;
}

static void reboot(int node)
{
    boots[node]++;
    sequences[node] = 0;
    for (size_t i = 0; i < SANDBOXES; i++) {
        if (world.sandboxes[i].node == node)
            kill_sandbox(&world.sandboxes[i]);
    }
}

/* The replicas and the store. */

static void restart(size_t replica)
{
    struct error error;

    fleet_close(replicas[replica]);
    replicas[replica] = fleet_open(&(struct store_options){ 0 }, &world.options, &error);
    assert_non_null(replicas[replica]);
    seen.crashes++;
}

static void lose_data(void)
{
    simulation_flush();
    for (size_t i = 0; i < SANDBOXES; i++) {
        world.sandboxes[i].unprotected = true;
        world.sandboxes[i].gone_from = NOWHERE;
    }
    seen.losses++;
}

static void step(void)
{
    simulation.now += draw(12);
    if (one_in(12))
        move_sandbox(&world.sandboxes[draw(SANDBOXES)]);
    else if (one_in(100))
        move_report(&reports[draw(REPORTS_UNDER_WAY)]);
    else if (one_in(600))
        restart(draw(REPLICAS));
    else if (one_in(1000))
        kill_sandbox(&world.sandboxes[draw(SANDBOXES)]);
    else if (one_in(10000))
        reboot((int)draw(NODES));
    else if (one_in(40000))
        lose_data();
    else if (!simulation_step())
        move_sandbox(&world.sandboxes[draw(SANDBOXES)]);
}

static void expect_truth(void *owner, const struct fleet_result *result)
{
    struct report *report = owner;

    assert_int_equal(result->outcome, FLEET_OK);
    if (!amount_equals(result->node->allocated, report->content.totals))
        fail_msg("broken: counters equal the truth once each node has reported");
    report->in_use = false;
}

/* Nobody tidies up: time passes, and each node reports once. */
static void settle(void)
{
    struct report report;

    simulation.fault_odds = 0;
    simulation_drain();
    simulation.now += 2 * world.options.commit_timeout_ms;
    for (int node = 0; node < NODES; node++) {
        describe(&report, node);
        fleet_report(any_replica(), slice_of(node_ids[node]), &report.content, expect_truth,
                     &report);
        simulation_drain();
        assert_false(report.in_use);
    }
}

static void the_promises_hold_through_a_million_steps(void **state)
{
    simulation_open(seed);
    simulation.before_write = check_before_write;
    simulation.after_write = check_after_write;
    world.options = (struct fleet_options){ 2, 400, 100, 40000, 20000, 30000 };
    world.capacity = (struct amount){ 2, 3072 };
    for (size_t i = 0; i < SANDBOXES; i++) {
        world.sandboxes[i] = (struct world_sandbox){ .node = NOWHERE, .gone_from = NOWHERE };
        snprintf(world.sandboxes[i].id, NAME_SIZE, "s%02zu", i);
    }
    for (size_t i = 0; i < REPLICAS; i++)
        restart(i);

    for (size_t era = 0; era < STEPS / STEPS_PER_ERA; era++) {
        simulation.fault_odds = 20 + draw(300);
        for (size_t i = 0; i < STEPS_PER_ERA; i++)
            step();
        settle();
    }
    for (size_t i = 0; i < REPLICAS; i++)
        fleet_close(replicas[i]);
    simulation_close();
    size_t underflows = (size_t)simulation_metric("sandgate_fleet_underflows_skipped_total");

    print_message("%zu placed, %zu without room, %zu committed, %zu too late, %zu ended, %zu newer "
                  "runs spared, %zu reports ignored, %zu underflows, %zu crashes, %zu losses\n",
                  seen.placed, seen.no_room, seen.committed, seen.expired, seen.ended, seen.spared,
                  seen.ignored, underflows, seen.crashes, seen.losses);
    assert_true(seen.placed > 1000 && seen.committed > 1000 && seen.ended > 1000);
    assert_true(seen.no_room > 100 && seen.spared > 100 && seen.ignored > 100);
    assert_true(seen.expired > 10 && underflows > 10 && seen.losses > 5);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_promises_hold_through_a_million_steps),
    };

    if (argc > 1)
        seed = strtoull(argv[1], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
