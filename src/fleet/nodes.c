/* Reports of nodes, and reading, listing and removing them. */
#include "base/metric.h"
#include "fleet/roster.h"

METRIC(reports, "sandgate_fleet_reports_total", METRIC_COUNTER,
       "Reports of nodes that were applied.");
METRIC(reports_ignored, "sandgate_fleet_reports_ignored_total", METRIC_COUNTER,
       "Reports of nodes that were repeated or overtaken.");

static const struct slice summary_fields[] = { SLICE_INIT("node"), SLICE_INIT("counters") };

struct node_job {
    struct job job;
    struct ledger ledger;
    const struct node_report *report;
    struct member *member; /* of a job that only reads */

    const struct list_request *listing;
    struct roster *roster;
    size_t next, end;
};

static struct node_job *node_job(struct job *job)
{
    return CONTAINER_OF(job, struct node_job, job);
}

static void clean_up(struct job *job)
{
    member_release(node_job(job)->member);
    roster_release(node_job(job)->roster);
}

static struct node_job *start(struct fleet *fleet, struct slice id, fleet_done_fn *done,
                              void *owner)
{
    struct node_job *self = job_new(fleet, sizeof *self, id, done, owner);

    if (self != NULL)
        self->job.clean_up = clean_up;
    return self;
}

static struct node_view view_of(struct fleet *fleet, const struct ledger *ledger)
{
    return (struct node_view){ &ledger->node, ledger_allocated(ledger), ledger_held(ledger),
                               ledger_ceiling(ledger, &fleet->options),
                               fleet_finds_silent(fleet, ledger) };
}

static void finish_with_node(struct job *job, bool ignored)
{
    const struct ledger *ledger = &node_job(job)->ledger;

    if (!ledger->has_node) {
        job_fail(job, FLEET_NOT_FOUND, "there is no node %.*s", SLICE_ARGS(job->id));
        return;
    }
    struct node_view view = view_of(job->fleet, ledger);

    job_finish(job, (struct fleet_result){ FLEET_OK, .node = &view, .ignored = ignored });
}

static void read_summary(struct job *job, const struct member *member, reply_fn *next)
{
    job_get_fields(job, slice_of(member->key), summary_fields, 2, next);
}

/* False once it has ended the job. */
static bool load(struct job *job, struct member *member, const struct store_reply *reply)
{
    if (!member_see(member, &reply->value)) {
        job_fail(job, FLEET_UNREADABLE, "%s is not in a format that this version knows",
                 member->key);
        return false;
    }
    node_job(job)->ledger = member->seen;
    return true;
}

/* A report: first the ledger, then the roster. If only the first is written, the node's next report
 * makes up for it. */

static void read_for_report(struct job *job);

static void on_enrolled(struct job *job, const struct store_reply *reply)
{
    if (!node_job(job)->member->enrolled)
        job->fleet->roster_fresh_until = 0;
    finish_with_node(job, node_job(job)->report == NULL);
}

static void enrol(struct job *job)
{
    struct node_job *self = node_job(job);
    char space[DECIMAL_SIZE];
    struct store_change entry = { STORE_SET_FIELD, ROSTER_KEY, job->id,
                                  slice_from_number(space, self->ledger.node.reported_at) };

    self->member = job->member;
    self->member->references++;
    self->member->seen = self->ledger;
    turn_end(job);
    job_write(job, &(struct store_write){ .changes = &entry, 1 }, on_enrolled);
}

static void on_report_written(struct job *job, const struct store_reply *reply)
{
    if (reply->result == STORE_CONFLICT) {
        read_for_report(job);
        return;
    }
    metric_add(&reports, 0, 1);
    enrol(job);
}

static void apply_report(struct job *job, const struct store_reply *reply)
{
    struct node_job *self = node_job(job);
    uint64_t now = fleet_now(job->fleet);
    struct buffer edits = { 0 };

    if (!load(job, job->member, reply))
        return;
    if (self->ledger.has_node && ledger_is_past(&self->ledger, &reply->value, self->report, now)) {
        metric_add(&reports_ignored, 0, 1);
        self->report = NULL;
        enrol(job); /* This may be the retry of a report that got no further than the ledger. */
        return;
    }
    ledger_report(&self->ledger, &job->fleet->options, &reply->value, self->report, now, &edits);
    turn_write(job, hash_field(&reply->value, FIELD_COUNTERS), &self->ledger.counters, &edits,
               on_report_written);
}

static void read_for_report(struct job *job)
{
    job_get_fields(job, slice_of(job->member->key), NULL, 0, apply_report);
}

void fleet_report(struct fleet *fleet, struct slice node, const struct node_report *report,
                  fleet_done_fn *done, void *owner)
{
    struct node_job *self = start(fleet, node, done, owner);

    if (self == NULL)
        return;
    self->report = report;
    turn_await(&self->job, node, read_for_report);
}

static void on_node_read(struct job *job, const struct store_reply *reply)
{
    if (load(job, node_job(job)->member, reply))
        finish_with_node(job, false);
}

void fleet_get_node(struct fleet *fleet, struct slice node, fleet_done_fn *done, void *owner)
{
    struct node_job *self = start(fleet, node, done, owner);

    if (self == NULL)
        return;
    self->member = member_get(fleet, node);
    if (self->member == NULL)
        job_fail_memory(&self->job);
    else
        read_summary(&self->job, self->member, on_node_read);
}

/* A removal takes only the description out of the ledger, and then the node out of the roster. */

static void read_for_removal(struct job *job);

static void on_struck_off(struct job *job, const struct store_reply *reply)
{
    job->fleet->roster_fresh_until = 0;
    job_finish(job, (struct fleet_result){ FLEET_OK });
}

static void on_description_removed(struct job *job, const struct store_reply *reply)
{
    struct store_change removal = { STORE_DELETE_FIELD, ROSTER_KEY, job->id };

    if (reply->result == STORE_CONFLICT)
        read_for_removal(job);
    else
        job_write(job, &(struct store_write){ .changes = &removal, 1 }, on_struck_off);
}

static void remove_description(struct job *job, const struct store_reply *reply)
{
    struct ledger *ledger = &node_job(job)->ledger;
    struct buffer edits = { 0 };

    if (!load(job, job->member, reply))
        return;
    if (!ledger->has_node) {
        on_description_removed(job, reply);
        return;
    }
    edit_delete(&edits, FIELD_NODE);
    turn_write(job, hash_field(&reply->value, FIELD_COUNTERS), &ledger->counters, &edits,
               on_description_removed);
}

static void read_for_removal(struct job *job)
{
    read_summary(job, job->member, remove_description);
}

void fleet_remove_node(struct fleet *fleet, struct slice node, fleet_done_fn *done, void *owner)
{
    struct node_job *self = start(fleet, node, done, owner);

    if (self != NULL)
        turn_await(&self->job, node, read_for_removal);
}

/* A listing follows the roster, and its cursor is the last ID that it passed. */

static void list_next_node(struct job *job);

static void on_listed_node_read(struct job *job, const struct store_reply *reply)
{
    struct node_job *self = node_job(job);
    struct member *member = self->roster->members[self->next++];

    if (member_see(member, &reply->value) && member->seen.has_node) {
        struct node_view view = view_of(job->fleet, &member->seen);

        self->listing->each(job->owner, &(struct fleet_result){
                                            FLEET_OK, .id = slice_of(member->id), .node = &view });
    }
    list_next_node(job);
}

static void list_next_node(struct job *job)
{
    struct node_job *self = node_job(job);
    struct fleet_result page = { FLEET_OK };

    if (self->next < self->end) {
        read_summary(job, self->roster->members[self->next], on_listed_node_read);
        return;
    }
    if (self->end < self->roster->count)
        page.cursor = slice_of(self->roster->members[self->end - 1]->id);
    job_finish(job, page);
}

static bool comes_after(const char *id, struct slice cursor)
{
    int order = cursor.size == 0 ? 0 : strncmp(id, cursor.data, cursor.size);

    return order > 0 || (order == 0 && strlen(id) > cursor.size);
}

static void find_page(struct job *job)
{
    struct node_job *self = node_job(job);
    const struct roster *roster = self->roster = roster_retain(job->fleet->roster);

    while (self->next < roster->count &&
           !comes_after(roster->members[self->next]->id, self->listing->cursor))
        self->next++;
    self->end = size_min(roster->count, self->next + size_max(self->listing->limit, 1));
    list_next_node(job);
}

void fleet_list_nodes(struct fleet *fleet, const struct list_request *request, fleet_done_fn *done,
                      void *owner)
{
    struct node_job *self = start(fleet, SLICE(""), done, owner);

    if (self == NULL)
        return;
    self->listing = request;
    roster_await(&self->job, true, find_page);
}
