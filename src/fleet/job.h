/* One call of the fleet, as a chain of steps that each wait for the store. A step's last act is
 * to start the next one or to end the job: after that, the job may be gone. Nothing outside fleet/
 * includes this. */
#ifndef SANDGATE_FLEET_JOB_H
#define SANDGATE_FLEET_JOB_H

#include "base/list.h"
#include "base/table.h"
#include "fleet/fleet.h"

struct fleet {
    struct store *store;
    struct fleet_options options;
    size_t job_count;

    /* Reports from before lost_at may have been followed by writes that the store has lost. */
    bool store_was_reached;
    uint32_t store_generation;
    uint64_t lost_at;

    /* See roster.h. */
    struct table members;
    struct roster *roster;
    uint64_t roster_fresh_until;
    bool roster_is_loading;
    struct link awaiting_this_load, awaiting_next_load;
};

uint64_t fleet_random(void);
/* Unix milliseconds. Whatever is stamped with this is later than any loss of data seen so far. */
uint64_t fleet_now(struct fleet *fleet);
/* Must the node report before it gets work? */
bool fleet_finds_silent(struct fleet *fleet, const struct ledger *ledger);

struct job;

typedef void step_fn(struct job *job);
/* The result is STORE_OK, STORE_ABSENT or STORE_CONFLICT: any other has ended the job. */
typedef void reply_fn(struct job *job, const struct store_reply *reply);

/* The first member of each kind of job. */
struct job {
    struct fleet *fleet;
    struct slice id;
    uint64_t deadline;
    fleet_done_fn *done; /* NULL to end silently */
    void *owner;
    step_fn *clean_up; /* may be NULL */
    reply_fn *on_reply;

    /* While it waits for the roster, or for its turn at a node. */
    struct link waiting;
    step_fn *resume;
    struct member *member; /* the node at which it has its turn, or waits for it */
    struct choice *choice; /* while it chooses a node */
};

/* A zeroed job of this size; or NULL, and done has been called. */
void *job_new(struct fleet *fleet, size_t size, struct slice id, fleet_done_fn *done, void *owner);

/* All of these end the job. */
void job_finish(struct job *job, struct fleet_result result);
__attribute__((format(printf, 3, 4))) void job_fail(struct job *job, enum fleet_outcome outcome,
                                                    const char *format, ...);
void job_fail_memory(struct job *job);
void job_fail_store(struct job *job, const struct store_reply *reply);

/* Ends the job and returns false if it has run out of time. */
bool job_is_on_time(struct job *job);

void job_get(struct job *job, struct slice key, reply_fn *next);
/* The whole hash if count is 0. */
void job_get_fields(struct job *job, struct slice key, const struct slice *names, size_t count,
                    reply_fn *next);
void job_write(struct job *job, const struct store_write *write, reply_fn *next);

/* "Is as it was read", where empty text stands for absent. The field may be empty. */
struct store_condition if_unchanged(struct slice key, struct slice field, struct slice text);

#endif
