/* Placing a sandbox: choose a node, claim the sandbox for it, charge it, and confirm. */
#include <inttypes.h>
#include <stdio.h>

#include "base/invariant.h"
#include "base/metric.h"
#include "fleet/choice.h"
#include "fleet/sandbox_job.h"

METRIC(placements, "sandgate_fleet_placements_total", METRIC_COUNTER, "Sandboxes given a node.");

struct place_job {
    struct sandbox_job base;
    const struct place_request *request;
    struct choice choice;
    struct member *promised_by;
    struct amount promise;
};

static struct place_job *place_job(struct job *job)
{
    return CONTAINER_OF(job, struct place_job, base.job);
}

/* From its choice to its charge, a placement weighs on the node's score at this replica. Otherwise
 * a burst would all choose the node that was emptiest when it began. */
static void drop_promise(struct place_job *self)
{
    if (self->promised_by == NULL)
        return;
    INVARIANT(amount_take(&self->promised_by->promised, self->promise));
    member_release(self->promised_by);
    self->promised_by = NULL;
}

static void make_promise(struct place_job *self, struct member *member)
{
    member->references++;
    self->promised_by = member;
    self->promise = self->request->amount;
    member->promised = amount_plus(member->promised, self->promise);
}

static void clean_up(struct job *job)
{
    drop_promise(place_job(job));
    choice_clear(&place_job(job)->choice);
    sandbox_clean_up(job);
}

static void on_confirmed(struct job *job, const struct store_reply *reply)
{
    if (reply->result == STORE_CONFLICT) {
        sandbox_read(job);
        return;
    }
    metric_add(&placements, 0, 1);
    sandbox_finish_with_placement(sandbox_job(job));
}

static void confirm(struct job *job)
{
    struct sandbox_job *base = sandbox_job(job);
    uint64_t now = fleet_now(job->fleet);

    drop_promise(place_job(job));
    if (base->placement.expires_at <= now)
        sandbox_read(job);
    else
        sandbox_write(base, PLACEMENT_PLACED, base->placement.expires_at - now, NULL, on_confirmed);
}

static void charge(struct job *job)
{
    struct sandbox_job *base = sandbox_job(job);

    if (!fleet_finds_silent(job->fleet, &base->ledger) && !base->ledger.node.draining &&
        ledger_charge(&base->ledger, &job->fleet->options, &base->run, &base->placement)) {
        sandbox_write_ledger(base, confirm);
        return;
    }
    /* A rival with the same claim may yet find room here. Cancelling in full shuts it out. */
    drop_promise(place_job(job));
    turn_end(job);
    sandbox_end_placement(base, NULL, false);
}

static void on_claimed(struct job *job, const struct store_reply *reply)
{
    if (reply->result == STORE_CONFLICT)
        sandbox_read(job);
    else
        sandbox_change_ledger(sandbox_job(job), charge);
}

/* False if a paused route has an owner that no valid route could have. */
static bool set_owner(struct place_job *self)
{
    struct slice owner = self->request->owner;

    if (owner.size == 0 && sandbox_is_paused(&self->base))
        owner = sandbox_route_string(&self->base, "owner");
    return text_copy(self->base.placement.owner, OWNER_SIZE, owner);
}

static void claim(struct job *job)
{
    struct place_job *self = place_job(job);
    struct placement *placement = &self->base.placement;
    uint64_t timeout_ms = job->fleet->options.commit_timeout_ms;
    struct slice execution = self->request->run.execution;

    make_promise(self, self->choice.best);
    placement->expires_at = fleet_now(job->fleet) + timeout_ms;
    placement->amount = self->request->amount;
    memcpy(placement->node, self->choice.best->id, WORD_SIZE);
    if (execution.size > 0)
        INVARIANT(text_copy(placement->execution, WORD_SIZE, execution));
    else
        snprintf(placement->execution, WORD_SIZE, "%016" PRIx64, fleet_random());
    if (set_owner(self))
        sandbox_write(&self->base, PLACEMENT_CLAIMED, timeout_ms, NULL, on_claimed);
    else
        job_fail(job, FLEET_UNREADABLE, "the owner in the paused route is too long");
}

/* A sandbox goes back to where its route last led, which is where its snapshot is. */
static struct slice preference(const struct place_job *self)
{
    struct slice last_node = sandbox_route_string(&self->base, "node");

    return self->request->prefer.size == 0 && is_word(last_node) ? last_node
                                                                 : self->request->prefer;
}

static bool asks_for_the_same(const struct place_request *request, const struct placement *existing)
{
    return amount_equals(request->amount, existing->amount) &&
           (request->owner.size == 0 || slice_equals(request->owner, slice_of(existing->owner)));
}

static void decide(struct job *job)
{
    struct place_job *self = place_job(job);
    struct sandbox_job *base = &self->base;
    const struct placement *existing = &base->placement;

    drop_promise(self);
    if (!base->has_placement) {
        choice_make(&self->choice, job, self->request, preference(self), claim);
    } else if (!sandbox_check_execution(base, slice_of(existing->execution))) {
        return;
    } else if (!asks_for_the_same(self->request, existing)) {
        job_fail(job, FLEET_CONFLICT, "sandbox %.*s is placed with other amounts or another owner",
                 SLICE_ARGS(job->id));
    } else if (existing->state == PLACEMENT_CLAIMED) {
        sandbox_change_ledger(base, charge);
    } else {
        sandbox_finish_with_placement(base);
    }
}

void fleet_place(struct fleet *fleet, const struct place_request *request, fleet_done_fn *done,
                 void *owner)
{
    struct place_job *self =
        sandbox_job_new(fleet, sizeof *self, &request->run, decide, done, owner);

    if (self == NULL)
        return;
    self->request = request;
    self->base.job.clean_up = clean_up;
    self->base.takes_id = true;
    sandbox_read(&self->base.job);
}
