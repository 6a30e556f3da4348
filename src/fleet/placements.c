/* Reading and listing placements. */
#include "fleet/sandbox_job.h"

static void show(struct job *job)
{
    struct sandbox_job *self = sandbox_job(job);

    if (!self->has_placement || !placement_is_in_force(&self->placement, fleet_now(job->fleet)))
        job_fail(job, FLEET_NOT_FOUND, "sandbox %.*s has no placement", SLICE_ARGS(job->id));
    else
        sandbox_finish_with_placement(self);
}

void fleet_get_placement(struct fleet *fleet, const struct run_request *request,
                         fleet_done_fn *done, void *owner)
{
    struct sandbox_job *self = sandbox_job_new(fleet, sizeof *self, request, show, done, owner);

    if (self != NULL)
        sandbox_read(&self->job);
}

struct list_job {
    struct job job;
    const struct list_request *request;
    struct buffer page; /* the IDs, each followed by a space, and then the cursor */
    struct slice unread, current;
};

static struct list_job *list_job(struct job *job)
{
    return CONTAINER_OF(job, struct list_job, job);
}

static void clean_up(struct job *job)
{
    buffer_clear(&list_job(job)->page);
}

static void read_next(struct job *job);

static void on_read(struct job *job, const struct store_reply *reply)
{
    struct list_job *self = list_job(job);
    struct placement placement;

    if (placement_parse(reply->value.string, &placement) &&
        placement_is_in_force(&placement, fleet_now(job->fleet)))
        self->request->each(job->owner, &(struct fleet_result){ FLEET_OK, .id = self->current,
                                                                .placement = &placement });
    read_next(job);
}

static void read_next(struct job *job)
{
    struct list_job *self = list_job(job);
    char space[PLACEMENT_KEY_SIZE];

    if (!slice_contains(self->unread, ' ')) {
        job_finish(job, (struct fleet_result){ FLEET_OK, .cursor = self->unread });
        return;
    }
    self->current = slice_split(&self->unread, ' ');
    job_get(job, placement_key(space, self->current), on_read);
}

static void on_scanned(void *owner, const struct store_reply *reply)
{
    struct list_job *self = owner;

    if (reply->result == STORE_BAD_VALUE) {
        job_fail(&self->job, FLEET_NOT_FOUND, "%s", reply->detail);
        return;
    }
    if (reply->result != STORE_OK) {
        job_fail_store(&self->job, reply);
        return;
    }
    for (size_t i = 0; i < reply->key_count; i++) {
        struct slice rest = slice_skip(reply->keys[i], SLICE(PLACEMENT_KEY_PREFIX).size);
        struct slice id = slice_split(&rest, '}');

        if (is_word(id))
            buffer_printf(&self->page, "%.*s ", SLICE_ARGS(id));
    }
    buffer_append(&self->page, reply->cursor);
    self->unread = buffer_view(&self->page);
    if (self->page.failed)
        job_fail_memory(&self->job);
    else
        read_next(&self->job);
}

void fleet_list_placements(struct fleet *fleet, const struct list_request *request,
                           fleet_done_fn *done, void *owner)
{
    struct list_job *self = job_new(fleet, sizeof *self, SLICE(""), done, owner);

    if (self == NULL)
        return;
    self->request = request;
    self->job.clean_up = clean_up;
    if (!store_scan(fleet->store, SLICE(PLACEMENT_KEY_PREFIX), request->cursor, request->limit,
                    on_scanned, self))
        job_fail_memory(&self->job);
}
