#include <stdatomic.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/invariant.h"
#include "fleet/roster.h"

/* A restart or a failover may bring a ledger back without its latest charges. The ledger's
 * lineage shows that, unless Redis withholds it: then only a replica that saw it happen knows. */
static void watch_for_loss(void *owner, const struct store_status *status)
{
    struct fleet *fleet = owner;

    if (fleet->store_was_reached && status->generation != fleet->store_generation)
        fleet->lost_at = clock_unix_ms();
    fleet->store_generation = status->generation;
    fleet->store_was_reached |= status->reachable;
}

struct fleet *fleet_open(const struct store_options *store_options,
                         const struct fleet_options *options, struct error *error)
{
    struct fleet *fleet = calloc(1, sizeof *fleet);
    struct store_watcher watcher = { .on_status = watch_for_loss, .owner = fleet };

    if (fleet == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    fleet_configure(fleet, options);
    roster_open(fleet);
    fleet->store = store_open(store_options, &watcher, error);
    if (fleet->store == NULL) {
        fleet_close(fleet);
        return NULL;
    }
    return fleet;
}

void fleet_close(struct fleet *fleet)
{
    if (fleet == NULL)
        return;
    store_close(fleet->store);
    INVARIANT(fleet->job_count == 0);
    roster_close(fleet);
    free(fleet);
}

void fleet_configure(struct fleet *fleet, const struct fleet_options *options)
{
    INVARIANT(options->sample_size >= 1 && options->sample_size <= FLEET_SAMPLE_MAX);
    fleet->options = *options;
}

/* The hash has a random key, so this differs from one process to the next. */
uint64_t fleet_random(void)
{
    static _Atomic uint64_t draws;
    uint64_t draw = draws++;

    return hash_bytes((struct slice){ (const char *)&draw, sizeof draw });
}

uint64_t fleet_now(struct fleet *fleet)
{
    watch_for_loss(fleet, store_status(fleet->store));
    return clock_unix_ms();
}

bool fleet_finds_silent(struct fleet *fleet, const struct ledger *ledger)
{
    uint64_t now = fleet_now(fleet);

    return !ledger->has_node || ledger->may_be_rolled_back ||
           ledger->node.reported_at < fleet->lost_at ||
           ledger->node.reported_at + fleet->options.node_timeout_ms < now;
}
