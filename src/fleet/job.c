#include "fleet/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/metric.h"
#include "fleet/roster.h"

METRIC(write_conflicts, "sandgate_fleet_write_conflicts_total", METRIC_COUNTER,
       "Conditional writes that lost a race.");

enum {
    JOBS_MAX = 10000,
    /* Bounds the retries of a job that keeps losing races, and its wait behind others. */
    JOB_TIMEOUT_MS = 10000,
};

void *job_new(struct fleet *fleet, size_t size, struct slice id, fleet_done_fn *done, void *owner)
{
    bool busy = fleet->job_count >= JOBS_MAX;
    struct job *job = busy ? NULL : calloc(1, size);

    if (job == NULL) {
        done(owner, &(struct fleet_result){ FLEET_OVERLOADED, busy ? "too many calls are under way"
                                                                   : "out of memory" });
        return NULL;
    }
    *job = (struct job){ fleet, id, clock_now() + JOB_TIMEOUT_MS, done, owner };
    fleet->job_count++;
    return job;
}

void job_finish(struct job *job, struct fleet_result result)
{
    result.id = job->id;
    if (job->done != NULL)
        job->done(job->owner, &result);
    turn_end(job);
    if (job->clean_up != NULL)
        job->clean_up(job);
    job->fleet->job_count--;
    free(job);
}

void job_fail(struct job *job, enum fleet_outcome outcome, const char *format, ...)
{
    struct error why;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(why.text, sizeof why.text, format, arguments);
    va_end(arguments);
    job_finish(job, (struct fleet_result){ outcome, why.text });
}

void job_fail_memory(struct job *job)
{
    job_fail(job, FLEET_OVERLOADED, "out of memory");
}

void job_fail_store(struct job *job, const struct store_reply *reply)
{
    job_fail(job, reply->result == STORE_BAD_VALUE ? FLEET_UNREADABLE : FLEET_UNAVAILABLE, "%s",
             reply->detail);
}

bool job_is_on_time(struct job *job)
{
    if (clock_now() < job->deadline)
        return true;
    job_fail(job, FLEET_OVERLOADED, "the call did not get through in %d s", JOB_TIMEOUT_MS / 1000);
    return false;
}

static void on_reply(void *owner, const struct store_reply *reply)
{
    struct job *job = owner;

    if (reply->result == STORE_UNAVAILABLE || reply->result == STORE_BAD_VALUE) {
        job_fail_store(job, reply);
        return;
    }
    metric_add(&write_conflicts, 0, reply->result == STORE_CONFLICT);
    job->on_reply(job, reply);
}

void job_get(struct job *job, struct slice key, reply_fn *next)
{
    job->on_reply = next;
    if (job_is_on_time(job) && !store_get(job->fleet->store, key, on_reply, job))
        job_fail_memory(job);
}

void job_get_fields(struct job *job, struct slice key, const struct slice *names, size_t count,
                    reply_fn *next)
{
    struct store *store = job->fleet->store;

    job->on_reply = next;
    if (!job_is_on_time(job))
        return;
    if (count == 0 ? !store_get_hash(store, key, on_reply, job)
                   : !store_get_fields(store, key, names, count, on_reply, job))
        job_fail_memory(job);
}

void job_write(struct job *job, const struct store_write *write, reply_fn *next)
{
    job->on_reply = next;
    if (!store_write(job->fleet->store, write, on_reply, job))
        job_fail_memory(job);
}

struct store_condition if_unchanged(struct slice key, struct slice field, struct slice text)
{
    return (struct store_condition){ text.size > 0 ? STORE_IF_EQUAL : STORE_IF_ABSENT, key, field,
                                     text };
}
