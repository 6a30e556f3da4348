/* Committing a placement: turn its hold into a count, and then publish its route. In that order,
 * no route leads to a sandbox that is not counted. */
#include "base/invariant.h"
#include "base/metric.h"
#include "fleet/sandbox_job.h"

METRIC(commits, "sandgate_fleet_commits_total", METRIC_COUNTER, "Placements committed.");

struct commit_job {
    struct sandbox_job base;
    const struct commit_request *request;
    struct slice route_text;
    uint64_t route_ttl_ms;
};

static struct commit_job *commit_job(struct job *job)
{
    return CONTAINER_OF(job, struct commit_job, base.job);
}

/* A resumed sandbox keeps who may reach it, but not where it was. */
static json_t *inherit(const struct commit_job *self)
{
    static const char *const dropped[] = { "address", "node_port", "node_kind", "ports" };
    const struct sandbox_job *base = &self->base;
    struct slice owner = sandbox_route_string(base, "owner");

    if (!sandbox_is_paused(base) ||
        (owner.size > 0 && !slice_equals(owner, slice_of(base->placement.owner))))
        return json_object();
    json_t *route = json_deep_copy(base->route);

    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        json_object_del(route, dropped[i]);
    if (json_object_get(self->request->fields, "token") != NULL)
        json_object_del(route, "token_sha256");
    return route;
}

static bool set(json_t *route, const char *name, json_t *value)
{
    return json_object_set_new(route, name, value) == 0;
}

static bool lead_to_node(json_t *route, const struct node *node)
{
    if (json_object_get(route, "address") != NULL)
        return true;
    if (!set(route, "address", json_string(node->address)))
        return false;
    if (node->node_port == 0 || json_object_get(route, "ports") != NULL ||
        json_object_get(route, "node_port") != NULL)
        return true;
    return set(route, "node_port", json_integer(node->node_port)) &&
           (node->kind != NODE_SANDGATE || set(route, "node_kind", json_string("sandgate")));
}

static bool add_identity(json_t *route, const struct placement *placement)
{
    json_object_del(route, "state");
    json_object_del(route, "owner");
    return set(route, "execution", json_string(placement->execution)) &&
           set(route, "node", json_string(placement->node)) &&
           (placement->owner[0] == '\0' || set(route, "owner", json_string(placement->owner)));
}

/* NULL when memory has run out. */
static json_t *compose_route(const struct commit_job *self)
{
    const json_t *fields = self->request->fields;
    json_t *route = inherit(self);

    if (route != NULL &&
        (fields == NULL || json_object_update_new(route, json_deep_copy(fields)) == 0) &&
        lead_to_node(route, &self->base.ledger.node) && add_identity(route, &self->base.placement))
        return route;
    json_decref(route);
    return NULL;
}

/* False once it has ended the job. */
static bool prepare_route(struct commit_job *self)
{
    struct job *job = &self->base.job;
    json_t *route = compose_route(self);

    if (route == NULL) {
        job_fail_memory(job);
        return false;
    }
    bool accepted =
        self->request->accept(job->owner, route, &self->route_text, &self->route_ttl_ms);

    json_decref(route);
    if (!accepted) {
        job->done = NULL;
        job_finish(job, (struct fleet_result){ 0 });
    }
    return accepted;
}

static void on_published(struct job *job, const struct store_reply *reply)
{
    if (reply->result == STORE_CONFLICT) {
        sandbox_read(job);
        return;
    }
    metric_add(&commits, 0, 1);
    sandbox_finish_with_placement(sandbox_job(job));
}

/* From now on the placement lasts as long as its route. */
static void publish(struct job *job)
{
    struct commit_job *self = commit_job(job);
    struct store_change route = { STORE_SET, self->base.route_key, .value = self->route_text,
                                  self->route_ttl_ms };

    sandbox_write(&self->base, PLACEMENT_COMMITTED, self->route_ttl_ms, &route, on_published);
}

static void count(struct job *job)
{
    struct sandbox_job *base = sandbox_job(job);

    if (!base->ledger.has_node)
        job_fail(job, FLEET_NO_ROOM, "node %s must report first", base->placement.node);
    else if (!ledger_commit(&base->ledger, &job->fleet->options, &base->run, &base->placement,
                            fleet_now(job->fleet)))
        job_fail(job, FLEET_NO_ROOM, "node %s has no room for the sandbox any more",
                 base->placement.node);
    else if (prepare_route(commit_job(job)))
        sandbox_write_ledger(base, publish);
}

static void decide(struct job *job)
{
    struct sandbox_job *base = sandbox_job(job);

    if (!base->has_placement || base->placement.state == PLACEMENT_CLAIMED)
        job_fail(job, FLEET_NOT_FOUND,
                 "sandbox %.*s has no placement: it expired, was released or was never made",
                 SLICE_ARGS(job->id));
    else if (!sandbox_check_execution(base, slice_of(base->placement.execution)))
        return;
    else if (base->placement.state == PLACEMENT_COMMITTED)
        sandbox_finish_with_placement(base);
    else
        sandbox_change_ledger(base, count);
}

void fleet_commit(struct fleet *fleet, const struct commit_request *request, fleet_done_fn *done,
                  void *owner)
{
    struct commit_job *self =
        sandbox_job_new(fleet, sizeof *self, &request->run, decide, done, owner);

    if (self == NULL)
        return;
    self->request = request;
    sandbox_read(&self->base.job);
}
