/* What must hold after every write, whatever has gone wrong before it. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>

#include "fleet_world.h"
#include "simulation.h"

#define REQUIRE(condition, promise)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("broken: %s", promise);                                                       \
    } while (0)

#define LEDGER_PREFIX SLICE("sandgate:node:{n")

static const struct cell *find(const char *prefix, const char *name, const char *suffix)
{
    char key[100];

    snprintf(key, sizeof key, "%s%s%s", prefix, name, suffix);
    return keyspace_find(&simulation.data, slice_of(key), simulation.now);
}

static const struct cell *ledger_of(int node)
{
    return find("sandgate:node:{n", (char[]){ (char)('0' + node), '\0' }, "}");
}

static struct amount stored_allocation(int node)
{
    const struct cell *ledger = ledger_of(node);
    struct counters counters = { 0 };

    REQUIRE(ledger == NULL ||
                counters_parse(cell_value(cell_field(ledger, FIELD_COUNTERS)), &counters),
            "counters never go below zero");
    for (size_t i = 0; i < counters.hold_count; i++) {
        if (counters.holds[i].until > simulation.now)
            counters.counted = amount_plus(counters.counted, counters.holds[i].amount);
    }
    return counters.counted;
}

static struct run stored_run(const struct cell *field)
{
    struct run run = { RUN_UNKNOWN };

    assert_true(field == NULL || run_parse(cell_value(field), &run));
    if (run.state == RUN_HELD && run.until <= simulation.now)
        run.state = RUN_UNKNOWN;
    return run;
}

enum run_state stored_state(int node, const struct world_sandbox *sandbox, unsigned execution)
{
    const struct cell *ledger = ledger_of(node);
    char space[RUN_FIELD_SIZE], digits[DECIMAL_SIZE];
    struct slice name =
        run_field(space, slice_of(sandbox->id), slice_from_number(digits, execution));

    return stored_run(ledger == NULL ? NULL : cell_field(ledger, name)).state;
}

static bool is_live(enum run_state state)
{
    return state == RUN_HELD || state == RUN_COUNTED;
}

static bool is_within(struct amount amount, struct amount bound)
{
    return amount.cpus <= bound.cpus && amount.memory_mib <= bound.memory_mib;
}

static struct amount ceiling(void)
{
    return (struct amount){ world.capacity.cpus * 4, world.capacity.memory_mib };
}

/* Has the control plane been told that this run has its resources, and does it still need them? */
static bool is_promised(const struct world_sandbox *sandbox)
{
    bool placed = sandbox->phase == PLACED || sandbox->phase == COMMITTING;

    return !sandbox->unprotected && !sandbox->died &&
           (sandbox->phase == COMMITTED || (placed && simulation.now < sandbox->expires_at));
}

static void check_identities(int node)
{
    const struct table *fields = ledger_of(node)->fields;
    struct amount sum = { 0 }, promised = { 0 };

    for (const struct cell *field = NULL; (field = cells_next(fields, field)) != NULL;) {
        struct run run = stored_run(slice_starts_with(cell_name(field), SLICE("run:")) ? field : 0);

        if (is_live(run.state))
            sum = amount_plus(sum, run.amount);
    }
    REQUIRE(amount_equals(stored_allocation(node), sum), "each run is counted once");

    for (size_t i = 0; i < SANDBOXES; i++) {
        const struct world_sandbox *sandbox = &world.sandboxes[i];

        if (sandbox->node == node && is_promised(sandbox)) {
            REQUIRE(is_live(stored_state(node, sandbox, sandbox->execution)),
                    "no run that was placed is lost");
            promised = amount_plus(promised, sandbox->amount);
        }
        REQUIRE(sandbox->gone_from != node ||
                    !is_live(stored_state(node, sandbox, sandbox->gone_execution)),
                "no run that was released is revived");
    }
    REQUIRE(is_within(promised, ceiling()), "what was promised fits under the ceilings");
}

static const struct world_sandbox *sandbox_named(struct slice text)
{
    uint64_t index = 0;

    while (text.size > 0 && (text.data[0] < '0' || text.data[0] > '9'))
        text = slice_skip(text, 1);
    assert_true(slice_to_number(slice_first(text, 2), SANDBOXES - 1, &index));
    return &world.sandboxes[index];
}

static void check_one_node(const struct world_sandbox *sandbox)
{
    unsigned nodes = 0;

    for (int node = 0; node < NODES; node++)
        nodes += is_live(stored_state(node, sandbox, sandbox->execution));
    REQUIRE(nodes <= 1 || sandbox->unprotected || sandbox->phase == IDLE ||
                sandbox->phase == ENDING,
            "no sandbox is on two nodes");
}

static bool route_has(const struct cell *route, const char *name, const char *value)
{
    char pair[2 * WORD_SIZE];
    struct slice text = route == NULL ? SLICE("") : cell_value(route);

    return memmem(text.data, text.size, pair,
                  (size_t)snprintf(pair, sizeof pair, "\"%s\":\"%s\"", name, value)) != NULL;
}

static void check_route(const struct world_sandbox *sandbox)
{
    const struct cell *route = find("sandgate:route:", sandbox->id, "");
    const struct cell *stored = find("sandgate:placement:{sandgate:route:", sandbox->id, "}");
    struct placement placement = { PLACEMENT_CANCELLED };
    bool running = route != NULL && !route_has(route, "state", "paused");

    assert_true(stored == NULL || placement_parse(cell_value(stored), &placement));
    REQUIRE(running == (placement.state == PLACEMENT_COMMITTED),
            "a placement is committed exactly while its route is live");
    REQUIRE(!running || (route_has(route, "node", placement.node) &&
                         route_has(route, "execution", placement.execution)),
            "a route leads to the run that was placed");
    REQUIRE(sandbox->phase != COMMITTED || sandbox->unprotected ||
                (running && strtoul(placement.execution, NULL, 10) == sandbox->execution),
            "a late call spares a newer run");
}

static int node_written(const struct store_write *write)
{
    struct slice key = write->changes[0].key;

    return slice_starts_with(key, LEDGER_PREFIX) ? key.data[LEDGER_PREFIX.size] - '0' : NOWHERE;
}

static bool is_report(const struct store_write *write)
{
    for (size_t i = 0; i < write->change_count; i++) {
        if (slice_equals(write->changes[i].field, FIELD_NODE))
            return true;
    }
    return false;
}

static struct amount allocated_before;

void check_before_write(const struct store_write *write)
{
    if (node_written(write) != NOWHERE)
        allocated_before = stored_allocation(node_written(write));
}

void check_after_write(const struct store_write *write)
{
    int node = node_written(write);

    if (node == NOWHERE) {
        if (!slice_equals(write->changes[0].key, SLICE("sandgate:nodes")))
            check_route(sandbox_named(write->changes[0].key));
        return;
    }
    struct amount allocated = stored_allocation(node);

    if (node < LISTING_NODES)
        check_identities(node);
    if (is_report(write))
        return;
    check_one_node(sandbox_named(write->changes[0].field));
    if (!is_within(allocated, allocated_before)) {
        REQUIRE(is_within(allocated, ceiling()), "placement never passes a ceiling");
        REQUIRE(cell_field(ledger_of(node), FIELD_NODE) != NULL,
                "a node gets no work until it reports");
    }
}
