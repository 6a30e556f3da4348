/* What placing, committing and releasing share. Each is a loop: read the sandbox's placement and
 * route, take the step that their state calls for, and after a lost race read again. So whoever
 * meets half-done work, of a rival or of a replica that died, finishes it.
 *
 * The placement's key has the route's key as its hash tag, so one write can change both. The node's
 * ledger is in another slot. To change it, a job reads the ledger, then checks that the placement
 * is still as it was, and then writes on condition that the ledger is too. Ending a placement
 * always writes to the ledger, so a step that was delayed past that end cannot take effect. */
#ifndef SANDGATE_FLEET_SANDBOX_JOB_H
#define SANDGATE_FLEET_SANDBOX_JOB_H

#include "fleet/roster.h"

#define PLACEMENT_KEY_PREFIX "sandgate:placement:{sandgate:route:"

enum {
    PLACEMENT_KEY_SIZE = sizeof PLACEMENT_KEY_PREFIX + WORD_SIZE
};

/* The first member of each of these kinds of job. */
struct sandbox_job {
    struct job job;
    const struct run_request *request;
    /* Called after each reading, once a placement that is over has been cleared away, and only if
     * what remains is the caller's to touch. */
    step_fn *decide;
    char key_space[PLACEMENT_KEY_SIZE];
    struct slice placement_key, route_key;

    /* As last read or written. The texts are empty for keys that are absent. */
    struct buffer placement_text, route_text;
    struct placement placement;
    json_t *route; /* a JSON object, if has_route */
    uint64_t route_ttl_ms;
    bool has_placement; /* one that has not expired */
    bool has_route;

    bool finishes_after_refund;
    bool takes_id; /* it may write where there is neither a placement nor a route */

    /* For sandbox_change_ledger(). */
    struct buffer counters_text;
    struct ledger ledger;
    struct run run;
    step_fn *apply, *written;
    bool underflowed;
};

static inline struct sandbox_job *sandbox_job(struct job *job)
{
    return CONTAINER_OF(job, struct sandbox_job, job);
}

/* The result points into space. */
struct slice placement_key(char space[PLACEMENT_KEY_SIZE], struct slice sandbox);
/* Placed or committed, and so worth showing. */
bool placement_is_in_force(const struct placement *placement, uint64_t now);

/* As job_new(). A job that replaces clean_up must call sandbox_clean_up(). */
void *sandbox_job_new(struct fleet *fleet, size_t size, const struct run_request *request,
                      step_fn *decide, fleet_done_fn *done, void *owner);
void sandbox_clean_up(struct job *job);

/* Starts the loop, or goes round again. */
void sandbox_read(struct job *job);

/* A string of the route; empty if there is none. */
struct slice sandbox_route_string(const struct sandbox_job *self, const char *name);
bool sandbox_is_paused(const struct sandbox_job *self);
/* Ends the job and returns false if the request names an execution other than this. */
bool sandbox_check_execution(struct sandbox_job *self, struct slice execution);
void sandbox_finish_with_placement(struct sandbox_job *self);

/* Writes self->placement in this state, on condition that the key is unchanged. With a change to
 * the route, that must be unchanged too. */
void sandbox_write(struct sandbox_job *self, enum placement_state state, uint64_t ttl_ms,
                   const struct store_change *route_change, reply_fn *next);
/* Ends the placement, refunds its node and goes round again; or, with `finishes`, ends the job. */
void sandbox_end_placement(struct sandbox_job *self, const struct store_change *route_change,
                           bool finishes);

/* Loads self->ledger and self->run from the placement's node, and calls apply: again after each
 * lost race, and not at all if the placement has changed. apply goes on with
 * sandbox_write_ledger(), or ends the turn. */
void sandbox_change_ledger(struct sandbox_job *self, step_fn *apply);
void sandbox_write_ledger(struct sandbox_job *self, step_fn *written);

#endif
