/* Each sandbox's record is read, merged, and written on condition that it has not changed.
 *
 * A write that gets no answer may have happened. So bytes are sealed into a numbered batch, whose
 * number goes into the record with them, and a batch is sent again only if it is not found there.
 */
#include "admin/activity_publisher.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "admin/activity_record.h"
#include "base/clock.h"
#include "base/invariant.h"
#include "base/json_text.h"
#include "base/log.h"
#include "base/metric.h"
#include "net/timer.h"
#include "proxy/usage.h"

enum {
    CALLS_MAX = 128,
    SANDBOXES_MAX = 250000,
    /* In one round. Each lost race is another replica's success. */
    ATTEMPTS_MAX = 16,
    /* Open streams count for this many rounds, and a little more for slow writes and clocks. */
    STREAM_ROUNDS = 3,
    STREAM_SLACK_MS = 2000,
};

enum {
    WRITTEN,
    POSTPONED,
    DROPPED
};

static const char *const outcomes[] = { "written", "postponed", "dropped" };

METRIC(updates, "sandgate_activity_updates_total", METRIC_COUNTER,
       "Updates of a sandbox's activity record.", METRIC_LABEL("result", outcomes));

struct activity_publisher {
    struct store *store;
    uint64_t interval_ms, last_batch;
    char replica[sizeof(uint64_t) * 2 + 1];
    struct timer round;
    bool is_finishing;

    struct table news;
    struct link due, postponed; /* news that is in neither has a call in flight */
    size_t calls;
};

/* What one sandbox's record still lacks. */
struct news {
    struct table_entry entry;
    struct link link;
    struct activity_publisher *publisher;

    uint64_t last_data_ms, bytes[2];
    uint32_t streams;
    bool is_newer_than_write;

    uint64_t batch; /* 0 while none is sealed */
    uint64_t sealed_at, sealed_bytes[2];
    uint8_t attempts;

    uint8_t id_size;
    char id[];
};

static struct slice id_of(const struct table_entry *entry)
{
    const struct news *news = CONTAINER_OF(entry, struct news, entry);

    return (struct slice){ news->id, news->id_size };
}

static struct news *news_for(struct activity_publisher *publisher, struct slice id)
{
    struct table_entry *entry = table_find(&publisher->news, id);

    if (entry != NULL)
        return CONTAINER_OF(entry, struct news, entry);
    struct news *news =
        publisher->news.count < SANDBOXES_MAX ? calloc(1, sizeof *news + id.size) : NULL;

    if (news == NULL)
        return NULL;
    news->publisher = publisher;
    news->id_size = (uint8_t)id.size;
    slice_copy(news->id, id);
    if (!table_add(&publisher->news, &news->entry)) {
        free(news);
        return NULL;
    }
    list_append(&publisher->due, &news->link);
    return news;
}

static void forget(struct news *news)
{
    table_remove(&news->publisher->news, &news->entry);
    link_remove(&news->link);
    free(news);
}

static void take_activity(void *owner, const struct activity *activity)
{
    struct news *news = news_for(owner, activity->id);

    if (news == NULL) {
        metric_add(&updates, DROPPED, 1);
        return;
    }
    if (activity->last_data_unix_ms > news->last_data_ms)
        news->last_data_ms = activity->last_data_unix_ms;
    news->bytes[FROM_CLIENT] += activity->bytes[FROM_CLIENT];
    news->bytes[TO_CLIENT] += activity->bytes[TO_CLIENT];
    news->streams = activity->streams;
    news->is_newer_than_write = true;
}

static void postpone(struct news *news, const char *why)
{
    struct activity_publisher *publisher = news->publisher;

    log_warning_rarely("activity cannot be published for now: %s", why);
    metric_add(&updates, POSTPONED, 1);
    news->attempts = 0;
    list_append(&publisher->postponed, &news->link);
    /* An exit does not wait for each of the others to fail too. */
    if (publisher->is_finishing)
        list_append_all(&publisher->postponed, &publisher->due);
}

static store_done_fn on_read;

static void start_calls(struct activity_publisher *publisher)
{
    while (publisher->calls < CALLS_MAX && !list_is_empty(&publisher->due)) {
        struct news *news = CONTAINER_OF(list_pop(&publisher->due), struct news, link);
        char key[ACTIVITY_KEY_SIZE];

        if (store_get(publisher->store, activity_key(key, id_of(&news->entry)), on_read, news))
            publisher->calls++;
        else
            postpone(news, "out of memory, or stopping");
    }
}

static void end_call(struct activity_publisher *publisher)
{
    publisher->calls--;
    start_calls(publisher);
}

static void settle(struct news *news)
{
    metric_add(&updates, WRITTEN, 1);
    news->batch = 0;
    news->attempts = 0;
    if (news->is_newer_than_write)
        list_append(&news->publisher->due, &news->link);
    else
        forget(news);
}

static void on_written(void *owner, const struct store_reply *reply)
{
    struct news *news = owner;
    struct activity_publisher *publisher = news->publisher;

    if (reply->result == STORE_OK)
        settle(news);
    else if (reply->result != STORE_CONFLICT)
        postpone(news, reply->detail);
    else if (++news->attempts == ATTEMPTS_MAX)
        postpone(news, "a record keeps changing");
    else
        list_append(&publisher->due, &news->link);
    end_call(publisher);
}

/* A batch so old that its receipt may have been cleared away is taken to have arrived. */
static bool batch_is_owed(const struct news *news, const json_t *record)
{
    return news->batch != 0 &&
           news->batch != activity_record_batch(record, news->publisher->replica) &&
           clock_now() - news->sealed_at < ACTIVITY_RECEIPT_MS / 2;
}

static void seal_batch(struct news *news)
{
    news->batch = ++news->publisher->last_batch;
    news->sealed_at = clock_now();
    memcpy(news->sealed_bytes, news->bytes, sizeof news->bytes);
    memset(news->bytes, 0, sizeof news->bytes);
    news->is_newer_than_write = false;
}

static bool write_merged(struct news *news, json_t *record, const struct store_reply *read)
{
    const struct activity_publisher *publisher = news->publisher;
    uint64_t now_ms = clock_unix_ms();
    struct activity_update update = {
        .replica = publisher->replica,
        .batch = news->batch,
        .bytes_in = news->sealed_bytes[FROM_CLIENT],
        .bytes_out = news->sealed_bytes[TO_CLIENT],
        .last_data_ms = news->last_data_ms,
        .streams = news->streams,
        .streams_until_ms = now_ms + STREAM_ROUNDS * publisher->interval_ms + STREAM_SLACK_MS,
    };
    char space[ACTIVITY_KEY_SIZE];
    struct slice key = activity_key(space, id_of(&news->entry));
    struct buffer text = { 0 };

    buffer_append_json(&text, activity_record_merge(record, &update, now_ms) ? record : NULL);
    struct store_condition unchanged = { read->result == STORE_OK ? STORE_IF_EQUAL
                                                                  : STORE_IF_ABSENT,
                                         key, .value = read->value.string };
    struct store_change change = { STORE_SET, key, .value = buffer_view(&text),
                                   .ttl_ms = ACTIVITY_TTL_MS };
    bool started = !text.failed &&
                   store_write(publisher->store, &(struct store_write){ &unchanged, 1, &change, 1 },
                               on_written, news);

    buffer_clear(&text);
    return started;
}

/* False when no write follows. */
static bool answer_read(struct news *news, const struct store_reply *reply)
{
    struct error error;

    if (reply->result == STORE_UNAVAILABLE) {
        postpone(news, reply->detail);
        return false;
    }
    json_t *record = activity_record_decode(reply, &error);

    /* It may be a newer version's, which is not ours to replace. */
    if (record == NULL) {
        log_warning_rarely("the activity of sandbox %.*s is dropped: %s",
                           SLICE_ARGS(id_of(&news->entry)), error.text);
        metric_add(&updates, DROPPED, 1);
        forget(news);
        return false;
    }
    if (!batch_is_owed(news, record))
        seal_batch(news);
    bool started = write_merged(news, record, reply);

    json_decref(record);
    if (!started)
        postpone(news, "out of memory, or stopping");
    return started;
}

static void on_read(void *owner, const struct store_reply *reply)
{
    struct activity_publisher *publisher = ((struct news *)owner)->publisher;

    if (!answer_read(owner, reply))
        end_call(publisher);
}

static void begin_round(struct activity_publisher *publisher)
{
    list_append_all(&publisher->due, &publisher->postponed);
    usage_collect(take_activity, publisher);
    if (publisher->news.count >= SANDBOXES_MAX)
        log_warning_rarely("the activity of %d sandboxes waits to be published, and that of "
                           "others is dropped",
                           SANDBOXES_MAX);
    start_calls(publisher);
}

static void on_round(struct timer *timer)
{
    struct activity_publisher *publisher = CONTAINER_OF(timer, struct activity_publisher, round);

    timer_start(timer, publisher->interval_ms);
    begin_round(publisher);
}

struct activity_publisher *activity_publisher_new(struct store *store, uint64_t interval_ms)
{
    struct activity_publisher *publisher = malloc(sizeof *publisher);
    uint64_t name;

    if (publisher == NULL)
        return NULL;
    *publisher = (struct activity_publisher){ store, interval_ms, .round.fire = on_round,
                                              .news.key_of = id_of };
    INVARIANT(getrandom(&name, sizeof name, 0) == sizeof name);
    snprintf(publisher->replica, sizeof publisher->replica, "%016" PRIx64, name);
    usage_record_activity(true);
    /* Replicas that start together should not race for the same records in every round. */
    timer_start(&publisher->round, interval_ms - name % (interval_ms / 2 + 1));
    return publisher;
}

void activity_publisher_free(struct activity_publisher *publisher)
{
    if (publisher == NULL)
        return;
    usage_record_activity(false);
    timer_stop(&publisher->round);
    list_append_all(&publisher->due, &publisher->postponed);
    LIST_EACH (link, &publisher->due)
        forget(CONTAINER_OF(link, struct news, link));
    table_clear(&publisher->news);
    free(publisher);
}

bool activity_publisher_finish(struct activity_publisher *publisher)
{
    if (publisher == NULL)
        return true;
    if (!publisher->is_finishing) {
        publisher->is_finishing = true;
        timer_stop(&publisher->round);
        begin_round(publisher);
    }
    return publisher->calls == 0;
}
