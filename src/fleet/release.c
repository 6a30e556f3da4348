/* Releasing and pausing: end the placement and withdraw the route at one moment, then refund. */
#include <stdlib.h>

#include "fleet/sandbox_job.h"

static void on_route_withdrawn(struct job *job, const struct store_reply *reply)
{
    if (reply->result == STORE_CONFLICT)
        sandbox_read(job);
    else
        job_finish(job, (struct fleet_result){ FLEET_OK });
}

/* A route has no placement while it is paused, or if it was written directly. */
static void withdraw(struct sandbox_job *self, const struct store_change *route_change)
{
    struct store_condition conditions[] = {
        if_unchanged(self->placement_key, SLICE(""), buffer_view(&self->placement_text)),
        if_unchanged(self->route_key, SLICE(""), buffer_view(&self->route_text)),
    };

    if (self->has_placement)
        sandbox_end_placement(self, route_change, true);
    else
        job_write(&self->job, &(struct store_write){ conditions, 2, route_change, 1 },
                  on_route_withdrawn);
}

/* False once it has ended the job. */
static bool check_execution(struct sandbox_job *self)
{
    return sandbox_check_execution(self, self->has_placement
                                             ? slice_of(self->placement.execution)
                                             : sandbox_route_string(self, "execution"));
}

static bool route_is_meant(const struct sandbox_job *self)
{
    struct slice execution = self->request->execution;

    return self->has_route && (execution.size == 0 ||
                               slice_equals(execution, sandbox_route_string(self, "execution")));
}

static void decide_release(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);
    struct store_change removal = { STORE_DELETE, self->route_key };

    if (!self->has_placement && !self->has_route)
        job_finish(job, (struct fleet_result){ FLEET_OK });
    else if (check_execution(self))
        withdraw(self, route_is_meant(self) ? &removal : NULL);
}

static void mark_paused(struct sandbox_job *self)
{
    char *text = json_object_set_new(self->route, "state", json_string("paused")) == 0
                     ? json_dumps(self->route, JSON_COMPACT)
                     : NULL;

    if (text == NULL)
        job_fail_memory(&self->job);
    else
        withdraw(self, &(struct store_change){ STORE_SET, self->route_key, .value = slice_of(text),
                                               self->route_ttl_ms });
    free(text);
}

static void decide_pause(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);

    if (!self->has_placement && !self->has_route)
        job_fail(job, FLEET_NOT_FOUND, "sandbox %.*s has no route", SLICE_ARGS(job->id));
    else if (!check_execution(self))
        return;
    else if (!route_is_meant(self) ||
             (self->has_placement && self->placement.state != PLACEMENT_COMMITTED))
        job_fail(job, FLEET_CONFLICT, "this run of sandbox %.*s has no route to pause",
                 SLICE_ARGS(job->id));
    else
        mark_paused(self);
}

static void start(struct fleet *fleet, const struct run_request *request, step_fn *decide,
                  fleet_done_fn *done, void *owner)
{
    struct sandbox_job *self = sandbox_job_new(fleet, sizeof *self, request, decide, done, owner);

    if (self != NULL)
        sandbox_read(&self->job);
}

void fleet_release(struct fleet *fleet, const struct run_request *request, fleet_done_fn *done,
                   void *owner)
{
    start(fleet, request, decide_release, done, owner);
}

void fleet_pause(struct fleet *fleet, const struct run_request *request, fleet_done_fn *done,
                 void *owner)
{
    start(fleet, request, decide_pause, done, owner);
}
