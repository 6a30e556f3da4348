/* The truth in the fleet's model test: what the nodes run, and what the control plane was told. */
#ifndef SANDGATE_TESTS_FLEET_WORLD_H
#define SANDGATE_TESTS_FLEET_WORLD_H

#include "fleet/fleet.h"

enum {
    REPLICAS = 3,
    NODES = 4,
    LISTING_NODES = 3, /* the others report totals */
    SANDBOXES = 20,
    NAME_SIZE = 24,
    NOWHERE = -1,
};

/* The current run of one sandbox. Executions are numbered. */
struct world_sandbox {
    char id[NAME_SIZE];
    unsigned execution;
    struct amount amount;
    enum phase {
        IDLE,
        PLACING,
        PLACED,
        COMMITTING,
        COMMITTED,
        ENDING
    } phase;
    uint64_t begun_at, expires_at, next_move_at;
    int node;
    bool running, died;
    unsigned calls, place_calls; /* under way */
    bool commit_was_asked;
    /* The store lost data during this run, so nothing is promised about it. */
    bool unprotected;
    /* The last execution that was released for good from a node, and which node that was. */
    unsigned gone_execution;
    int gone_from;
};

struct world {
    struct fleet_options options;
    struct amount capacity;
    struct world_sandbox sandboxes[SANDBOXES];
};

extern struct world world;

/* The invariants, for the simulation to call around each write. */
void check_before_write(const struct store_write *write);
void check_after_write(const struct store_write *write);

/* What a node's ledger says of a run now; a hold that has lapsed is RUN_UNKNOWN. */
enum run_state stored_state(int node, const struct world_sandbox *sandbox, unsigned execution);

#endif
