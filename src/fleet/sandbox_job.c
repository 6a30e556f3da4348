#include "fleet/sandbox_job.h"

#include <inttypes.h>

#include "base/invariant.h"
#include "base/log.h"
#include "base/metric.h"

METRIC(releases, "sandgate_fleet_releases_total", METRIC_COUNTER, "Placements released or paused.");
METRIC(underflows_skipped, "sandgate_fleet_underflows_skipped_total", METRIC_COUNTER,
       "Releases not subtracted, since a counter would have gone below zero.");

struct slice placement_key(char space[PLACEMENT_KEY_SIZE], struct slice sandbox)
{
    INVARIANT(sandbox.size <= WORD_MAX);
    char *end = slice_copy(slice_copy(space, SLICE(PLACEMENT_KEY_PREFIX)), sandbox);

    *end++ = '}';
    return (struct slice){ space, (size_t)(end - space) };
}

static bool is_over(const struct placement *placement)
{
    return placement->state == PLACEMENT_CANCELLED || placement->state == PLACEMENT_RELEASED;
}

static bool has_expired(const struct placement *placement, uint64_t now)
{
    return placement->state != PLACEMENT_COMMITTED && placement->expires_at <= now;
}

bool placement_is_in_force(const struct placement *placement, uint64_t now)
{
    return placement->state != PLACEMENT_CLAIMED && !is_over(placement) &&
           !has_expired(placement, now);
}

void *sandbox_job_new(struct fleet *fleet, size_t size, const struct run_request *request,
                      step_fn *decide, fleet_done_fn *done, void *owner)
{
    struct sandbox_job *self = job_new(fleet, size, request->sandbox, done, owner);

    if (self == NULL)
        return NULL;
    self->job.clean_up = sandbox_clean_up;
    self->request = request;
    self->decide = decide;
    struct slice tag = self->placement_key = placement_key(self->key_space, request->sandbox);

    slice_split(&tag, '{');
    self->route_key = slice_split(&tag, '}');
    return self;
}

void sandbox_clean_up(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);

    buffer_clear(&self->placement_text);
    buffer_clear(&self->route_text);
    buffer_clear(&self->counters_text);
    json_decref(self->route);
}

/* False once it has ended the job. */
static bool remember(struct job *job, struct buffer *copy, struct slice text)
{
    buffer_clear(copy);
    buffer_append(copy, text);
    if (!copy->failed)
        return true;
    job_fail_memory(job);
    return false;
}

static void fail_unreadable(struct job *job, struct slice key)
{
    job_fail(job, FLEET_UNREADABLE, "%.*s is not in a format that this version knows",
             SLICE_ARGS(key));
}

struct slice sandbox_route_string(const struct sandbox_job *self, const char *name)
{
    return slice_of(json_string_value(json_object_get(self->route, name)));
}

bool sandbox_is_paused(const struct sandbox_job *self)
{
    return slice_equals(sandbox_route_string(self, "state"), SLICE("paused"));
}

bool sandbox_check_execution(struct sandbox_job *self, struct slice execution)
{
    if (self->request->execution.size == 0 || slice_equals(self->request->execution, execution))
        return true;
    job_fail(&self->job, FLEET_OTHER_EXECUTION, "sandbox %.*s has another execution",
             SLICE_ARGS(self->job.id));
    return false;
}

void sandbox_finish_with_placement(struct sandbox_job *self)
{
    job_finish(&self->job, (struct fleet_result){ FLEET_OK, .placement = &self->placement });
}

/* A sandbox that is all another's is hidden from a tenant, unless it asks for the ID. False once it
 * has ended the job. */
static bool check_tenant(struct sandbox_job *self)
{
    const char *tenant = self->request->tenant;

    if (tenant == NULL)
        return true;
    bool owns_placement = self->has_placement && strcmp(self->placement.owner, tenant) == 0;
    bool owns_route = slice_equals(sandbox_route_string(self, "owner"), slice_of(tenant));

    if (owns_placement == self->has_placement && owns_route == self->has_route)
        return true;
    if (owns_placement || owns_route || self->takes_id) {
        job_fail(&self->job, FLEET_FOREIGN, "sandbox %.*s is another owner's",
                 SLICE_ARGS(self->job.id));
        return false;
    }
    self->has_placement = self->has_route = false;
    return true;
}

/* The route was deleted or paused by a write to it alone. */
static bool has_outlived_route(const struct sandbox_job *self)
{
    return self->has_placement && self->placement.state == PLACEMENT_COMMITTED &&
           (!self->has_route || sandbox_is_paused(self));
}

static void on_route_read(struct job *job, const struct store_reply *reply)
{
    struct sandbox_job *self = sandbox_job(job);
    struct slice text = reply->value.string;

    if (!remember(job, &self->route_text, text))
        return;
    json_decref(self->route);
    self->route =
        text.size > 0 ? json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, NULL) : NULL;
    self->has_route = reply->result == STORE_OK;
    self->route_ttl_ms = reply->value.ttl_ms;
    if (!check_tenant(self))
        return;
    if (self->has_route && !json_is_object(self->route))
        fail_unreadable(job, self->route_key);
    else if (has_outlived_route(self))
        sandbox_end_placement(self, NULL, false);
    else
        self->decide(job);
}

static void refund(struct job *job);

static void on_placement_read(struct job *job, const struct store_reply *reply)
{
    struct sandbox_job *self = sandbox_job(job);
    bool exists = reply->result == STORE_OK;

    if (!remember(job, &self->placement_text, reply->value.string))
        return;
    if (exists && !placement_parse(reply->value.string, &self->placement)) {
        fail_unreadable(job, self->placement_key);
    } else if (exists && is_over(&self->placement)) {
        sandbox_change_ledger(self, refund);
    } else {
        self->has_placement = exists && !has_expired(&self->placement, fleet_now(job->fleet));
        job_get(job, self->route_key, on_route_read);
    }
}

void sandbox_read(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);

    turn_end(job);
    if (self->finishes_after_refund)
        job_finish(job, (struct fleet_result){ FLEET_OK });
    else
        job_get(job, self->placement_key, on_placement_read);
}

void sandbox_write(struct sandbox_job *self, enum placement_state state, uint64_t ttl_ms,
                   const struct store_change *route_change, reply_fn *next)
{
    struct buffer before = self->placement_text;
    struct store_condition conditions[] = {
        if_unchanged(self->placement_key, SLICE(""), buffer_view(&before)),
        if_unchanged(self->route_key, SLICE(""), buffer_view(&self->route_text)),
    };
    size_t count = route_change != NULL ? 2 : 1;

    self->placement.state = state;
    self->placement_text = (struct buffer){ 0 };
    placement_format(&self->placement, fleet_random(), &self->placement_text);
    struct store_change changes[2] = { { STORE_SET, self->placement_key,
                                         .value = buffer_view(&self->placement_text), ttl_ms } };

    if (route_change != NULL)
        changes[1] = *route_change;
    if (self->placement_text.failed)
        job_fail_memory(&self->job);
    else
        job_write(&self->job, &(struct store_write){ conditions, count, changes, count }, next);
    buffer_clear(&before);
}

static struct slice field_of(const struct sandbox_job *self, char space[RUN_FIELD_SIZE])
{
    return run_field(space, self->job.id, slice_of(self->placement.execution));
}

static void on_placement_checked(struct job *job, const struct store_reply *reply)
{
    struct sandbox_job *self = sandbox_job(job);

    if (slice_equals(reply->value.string, buffer_view(&self->placement_text)))
        self->apply(job);
    else
        sandbox_read(job);
}

static void on_ledger_read(struct job *job, const struct store_reply *reply)
{
    struct sandbox_job *self = sandbox_job(job);
    char space[RUN_FIELD_SIZE];
    bool readable = member_see(job->member, &reply->value);

    self->ledger = job->member->seen;
    if (!readable ||
        !ledger_load_run(&self->ledger, &reply->value, field_of(self, space), &self->run))
        fail_unreadable(job, slice_of(job->member->key));
    else if (remember(job, &self->counters_text, hash_field(&reply->value, FIELD_COUNTERS)))
        job_get(job, self->placement_key, on_placement_checked);
}

static void read_ledger(struct job *job)
{
    char space[RUN_FIELD_SIZE];
    const struct slice fields[] = { FIELD_NODE, FIELD_COUNTERS, field_of(sandbox_job(job), space) };

    job_get_fields(job, slice_of(job->member->key), fields, COUNT_OF(fields), on_ledger_read);
}

void sandbox_change_ledger(struct sandbox_job *self, step_fn *apply)
{
    self->apply = apply;
    turn_await(&self->job, slice_of(self->placement.node), read_ledger);
}

static void on_ledger_written(struct job *job, const struct store_reply *reply)
{
    struct sandbox_job *self = sandbox_job(job);

    if (reply->result == STORE_CONFLICT) {
        read_ledger(job);
        return;
    }
    job->member->seen.counters = self->ledger.counters;
    turn_end(job);
    self->written(job);
}

void sandbox_write_ledger(struct sandbox_job *self, step_fn *written)
{
    char space[RUN_FIELD_SIZE];
    struct buffer edits = { 0 };

    self->written = written;
    edit_run(&edits, field_of(self, space), &self->run);
    turn_write(&self->job, buffer_view(&self->counters_text), &self->ledger.counters, &edits,
               on_ledger_written);
}

static void on_cleared(struct job *job, const struct store_reply *reply)
{
    sandbox_read(job);
}

static void clear_placement(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);
    struct store_condition unchanged =
        if_unchanged(self->placement_key, SLICE(""), buffer_view(&self->placement_text));
    struct store_change removal = { STORE_DELETE, self->placement_key };

    if (self->underflowed) {
        metric_add(&underflows_skipped, 0, 1);
        log_warning_rarely("node %s: not subtracting sandbox %.*s (cpus=%" PRIu64
                           " memory_mib=%" PRIu64 "), since a counter would go below zero",
                           self->placement.node, SLICE_ARGS(job->id), self->placement.amount.cpus,
                           self->placement.amount.memory_mib);
    }
    job_write(job, &(struct store_write){ &unchanged, 1, &removal, 1 }, on_cleared);
}

static void refund(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);

    self->underflowed = !ledger_refund(&self->ledger, &job->fleet->options, &self->run,
                                       &self->placement, fleet_now(job->fleet));
    sandbox_write_ledger(self, clear_placement);
}

static void on_ended(struct job *job, const struct store_reply *reply)
{
    struct sandbox_job *self = sandbox_job(job);

    if (reply->result == STORE_CONFLICT) {
        self->finishes_after_refund = false;
        sandbox_read(job);
        return;
    }
    metric_add(&releases, 0, self->finishes_after_refund);
    sandbox_change_ledger(self, refund);
}

/* The record of the end lasts no longer than the ledger remembers the refund, so that the refund
 * is made once. If nobody gets to make it, the node's reports do. */
void sandbox_end_placement(struct sandbox_job *self, const struct store_change *route_change,
                           bool finishes)
{
    bool committed = self->placement.state == PLACEMENT_COMMITTED;

    self->finishes_after_refund = finishes;
    sandbox_write(self, committed ? PLACEMENT_RELEASED : PLACEMENT_CANCELLED,
                  self->job.fleet->options.report_lag_ms, route_change, on_ended);
}
