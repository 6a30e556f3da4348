/* The nodes as one replica knows them. This is only advice on where to look and whom to wait for:
 * every charge is decided on a fresh reading of the ledger. */
#ifndef SANDGATE_FLEET_ROSTER_H
#define SANDGATE_FLEET_ROSTER_H

#include "fleet/job.h"

/* A hash from each node's ID to the time of its last report. */
#define ROSTER_KEY SLICE("sandgate:nodes")

enum {
    /* What has not been written for this long leaves the store. */
    NODE_RETENTION_MS = 24 * 60 * 60 * 1000,
    /* How long a replica trusts its copy of the roster, and its last sight of a ledger. */
    ADVICE_LIFE_MS = 1000,
    LEDGER_KEY_SIZE = WORD_SIZE + 20,
};

/* Counted. There is one for each node that is in a roster or that a job is using. */
struct member {
    struct table_entry entry;
    struct fleet *fleet;
    size_t references;
    char id[WORD_SIZE];
    char key[LEDGER_KEY_SIZE];
    bool enrolled; /* it was in the roster when that was last read */

    struct ledger seen;
    uint64_t seen_fresh_until;
    struct amount promised; /* to placements of ours that have chosen it, but not yet charged it */

    struct job *turn_holder;
    struct link turn_queue;
    bool passing_turn;
};

/* Counted, sorted by ID, and never changed. */
struct roster {
    size_t references, count;
    struct member *members[];
};

void roster_open(struct fleet *fleet);
void roster_close(struct fleet *fleet);

/* Goes on once fleet->roster has been read lately or, if `anew`, since this call. */
void roster_await(struct job *job, bool anew, step_fn *next);
struct roster *roster_retain(struct roster *roster);
/* Accepts NULL. */
void roster_release(struct roster *roster);

/* The caller owns a reference. NULL when memory has run out. */
struct member *member_get(struct fleet *fleet, struct slice id);
/* Accepts NULL. */
void member_release(struct member *member);
/* Updates member->seen from fields of its ledger. False if they are unreadable. */
bool member_see(struct member *member, const struct store_value *hash);

/* A replica's jobs take turns at a node, so that only different replicas race for its ledger.
 * Sets job->member, and goes on when the turn has come. */
void turn_await(struct job *job, struct slice node, step_fn *next);
/* Harmless without a turn. */
void turn_end(struct job *job);
/* Writes the edits and these counters to job->member's ledger, and clears the edits; on condition
 * that the counters still have the text that was read. */
void turn_write(struct job *job, struct slice counters_read, const struct counters *counters,
                struct buffer *edits, reply_fn *next);

#endif
