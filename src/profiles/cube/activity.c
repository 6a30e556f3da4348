#include "profiles/cube/activity.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "proxy/usage.h"

enum {
    ROUND_MS = 5000,
    /* A manager that restarts asks for everything again. */
    KEEP_MS = 24 * 60 * 60 * 1000,
    STAMPS_MAX = 1000 * 1000,
    /* The manager reads 1 MiB of a reply. This leaves room for one more entry and the rest. */
    ENTRIES_SIZE_MAX = 1023 * 1024,
};

struct stamp {
    struct table_entry entry;
    struct link link;
    uint64_t unix_ms;
    bool is_reported;
    bool is_deletion; /* kept until the workers' activity from before it has been collected */
    uint8_t id_size;
    char id[];
};

static struct slice id_of(const struct table_entry *entry)
{
    const struct stamp *stamp = CONTAINER_OF(entry, struct stamp, entry);

    return (struct slice){ stamp->id, stamp->id_size };
}

static struct stamp *find(const struct cube_activity *activity, struct slice id)
{
    struct table_entry *entry = table_find(&activity->stamps, id);

    return entry == NULL ? NULL : CONTAINER_OF(entry, struct stamp, entry);
}

static struct stamp *add(struct cube_activity *activity, struct slice id)
{
    struct stamp *stamp =
        activity->stamps.count < STAMPS_MAX ? calloc(1, sizeof *stamp + id.size) : NULL;

    if (stamp == NULL)
        return NULL;
    stamp->id_size = (uint8_t)id.size;
    slice_copy(stamp->id, id);
    if (!table_add(&activity->stamps, &stamp->entry)) {
        free(stamp);
        return NULL;
    }
    list_append(&activity->queue, &stamp->link);
    return stamp;
}

static void drop(struct cube_activity *activity, struct stamp *stamp)
{
    table_remove(&activity->stamps, &stamp->entry);
    link_remove(&stamp->link);
    free(stamp);
}

static void take(void *owner, const struct activity *news)
{
    struct cube_activity *activity = owner;
    struct stamp *stamp = find(activity, news->id);
    bool is_now = news->streams > 0 || news->last_data_unix_ms == 0;

    if (stamp != NULL && stamp->is_deletion && news->last_data_unix_ms <= stamp->unix_ms)
        return;
    if (stamp == NULL && (stamp = add(activity, news->id)) == NULL) {
        log_warning_rarely("a sandbox's activity is dropped: too many are tracked");
        return;
    }
    /* The manager never asks again for the time up to its last poll. */
    stamp->unix_ms = size_max(is_now ? clock_unix_ms() : news->last_data_unix_ms,
                              size_max(stamp->unix_ms, activity->polled_at + 1));
    stamp->is_reported = stamp->is_deletion = false;
}

static void on_round(struct timer *timer)
{
    struct cube_activity *activity = CONTAINER_OF(timer, struct cube_activity, round);
    uint64_t too_old = clock_unix_ms() - KEEP_MS;

    usage_collect(take, activity);
    LIST_EACH (link, &activity->queue) {
        struct stamp *stamp = CONTAINER_OF(link, struct stamp, link);

        if (stamp->is_deletion || stamp->unix_ms < too_old)
            drop(activity, stamp);
    }
    timer_start(timer, ROUND_MS);
}

void cube_activity_start(struct cube_activity *activity)
{
    *activity = (struct cube_activity){ .stamps.key_of = id_of, .round.fire = on_round };
    usage_record_activity(true);
    timer_start(&activity->round, ROUND_MS);
}

void cube_activity_stop(struct cube_activity *activity)
{
    usage_record_activity(false);
    timer_stop(&activity->round);
    LIST_EACH (link, &activity->queue)
        drop(activity, CONTAINER_OF(link, struct stamp, link));
    table_clear(&activity->stamps);
}

void cube_activity_forget(struct cube_activity *activity, struct slice id)
{
    struct stamp *stamp = find(activity, id);

    if (stamp == NULL && (stamp = add(activity, id)) == NULL)
        return;
    stamp->is_deletion = true;
    stamp->unix_ms = clock_unix_ms() + 1; /* the workers' times may have been rounded up */
}

/* What does not fit comes first in the next reply: `now`, which is the next poll's `since`, is held
 * back for it. IDs have nothing that JSON would escape. */
void cube_activity_report(struct cube_activity *activity, uint64_t since, struct buffer *reply)
{
    struct link reported = { 0 };

    usage_collect(take, activity);
    uint64_t now = activity->polled_at = clock_unix_ms();

    buffer_append(reply, SLICE("{\"entries\":{"));
    LIST_EACH (link, &activity->queue) {
        struct stamp *stamp = CONTAINER_OF(link, struct stamp, link);

        if (stamp->is_deletion) {
            drop(activity, stamp);
        } else if (stamp->unix_ms <= since) {
            continue;
        } else if (buffer_size(reply) < ENTRIES_SIZE_MAX) {
            buffer_printf(reply, "%s\"%.*s\":%" PRIu64, list_is_empty(&reported) ? "" : ",",
                          SLICE_ARGS(id_of(&stamp->entry)), stamp->unix_ms);
            stamp->is_reported = true;
            link_remove(link);
            list_append(&reported, link);
        } else if (!stamp->is_reported) {
            now = size_min(now, stamp->unix_ms - 1);
        }
    }
    list_append_all(&activity->queue, &reported);
    buffer_printf(reply, "},\"now\":%" PRIu64 ",\"since\":%" PRIu64 ",\"count\":%zu}", now, since,
                  activity->stamps.count);
}
