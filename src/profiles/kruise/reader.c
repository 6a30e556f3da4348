#include "profiles/kruise/reader.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/metric.h"
#include "base/table.h"
#include "net/timer.h"

enum {
    CONNECTIONS = 8,
    /* Long enough for a healthy watch to bring what a read would have found. */
    QUEUE_MS = 250,
    QUEUE_POLL_MS = 5,
    /* The API server has no index of labels, so a search counts as several reads. */
    SEARCH_COST = 5,
    LABEL_MAX = 63,
    SECOND_US = 1000 * 1000,
};

/* All that is asked about one ID. It is in the queue, or has a call. */
struct subject {
    struct table_entry entry;
    struct reader *reader;
    struct link queue_link;
    uint64_t queued_at;
    struct http_call *call;
    bool is_search;
    struct link asking, waiting; /* questions from before the call, and from after it */
    size_t id_size;
    char id[];
};

struct reader {
    struct kube_client *client;
    struct mirror *mirror;
    const _Atomic enum watch_health *health;
    struct table subjects;
    struct link queue;
    struct timer turn;
    /* Each read books its share of time, and a second's worth may be booked ahead. */
    uint64_t share_us, booked_until_us;
};

enum outcome {
    READ_OK,
    READ_FAILED,
    READ_SKIPPED
};

static const char *const outcomes[] = { "ok", "failed", "skipped" };

METRIC(reads, "sandgate_kube_reads_total", METRIC_COUNTER,
       "Reads of a sandbox that had no route. Those over kube-read-rate are skipped.",
       METRIC_LABEL("result", outcomes));

static struct slice id_of(const struct table_entry *entry)
{
    const struct subject *subject = CONTAINER_OF(entry, const struct subject, entry);

    return (struct slice){ subject->id, subject->id_size };
}

static void answer_all(struct link *questions, enum sandbox_state state, bool is_sure)
{
    for (struct link *link; (link = list_pop(questions)) != NULL;) {
        struct question *question = CONTAINER_OF(link, struct question, link);

        question->done(question, state, is_sure);
    }
}

static void enqueue(struct subject *subject)
{
    subject->queued_at = clock_now();
    list_append(&subject->reader->queue, &subject->queue_link);
    timer_start(&subject->reader->turn, 0);
}

static void settle(struct subject *subject, bool is_sure)
{
    struct reader *reader = subject->reader;
    enum sandbox_state state = mirror_state(reader->mirror, id_of(&subject->entry));

    answer_all(&subject->asking, state, is_sure);
    if (state == SANDBOX_RUNNING || !is_sure)
        answer_all(&subject->waiting, state, is_sure);
    if (!list_is_empty(&subject->waiting)) {
        enqueue(subject);
        return;
    }
    table_remove(&reader->subjects, &subject->entry);
    free(subject);
}

static void fail(struct subject *subject, const struct error *error)
{
    log_warning_rarely("cannot read a sandbox from the Kubernetes API server: %s", error->text);
    metric_add(&reads, READ_FAILED, 1);
    settle(subject, false);
}

static bool take_reply(struct subject *subject, const struct http_reply *reply, struct error *error)
{
    struct mirror *mirror = subject->reader->mirror;

    if (!subject->is_search && reply->head != NULL && reply->head->status == 404)
        return true;
    json_t *json = kube_reply_object(reply, error);
    const json_t *items = json_object_get(json, "items");

    if (json == NULL)
        return false;
    bool learnt = subject->is_search || mirror_learn(mirror, NEWS_READ, json);

    for (size_t i = 0; i < json_array_size(items); i++)
        learnt &= mirror_learn(mirror, NEWS_READ, json_array_get(items, i));
    json_decref(json);
    return learnt || error_set(error, "out of memory");
}

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct subject *subject = owner;
    struct error error;

    subject->call = NULL;
    if (take_reply(subject, reply, &error)) {
        metric_add(&reads, READ_OK, 1);
        settle(subject, true);
    } else {
        fail(subject, &error);
    }
}

/* Names and label values begin and end like this, which also rules out "..". */
static bool could_be_name(struct slice text)
{
    return text.size > 0 && isalnum((unsigned char)text.data[0]) &&
           isalnum((unsigned char)text.data[text.size - 1]);
}

/* Writes nothing for an ID that no object can have. Of a namespace with "--" in it, only the watch
 * tells. */
static void write_target(struct buffer *target, struct subject *subject)
{
    struct slice id = id_of(&subject->entry), name = mirror_key(subject->reader->mirror, id);
    struct slice namespace = slice_split(&name, '/');
    const char *joint = memmem(id.data, id.size, SANDBOX_ID_JOINT, strlen(SANDBOX_ID_JOINT));

    if (name.size == 0 && joint != NULL) {
        namespace = slice_first(id, (size_t)(joint - id.data));
        name = slice_skip(id, namespace.size + strlen(SANDBOX_ID_JOINT));
    }
    subject->is_search = name.size == 0 && joint == NULL;
    if (subject->is_search && id.size <= LABEL_MAX && could_be_name(id)) {
        buffer_append(target, SLICE(SANDBOXES_PATH "?labelSelector="));
        url_append_escaped(target, SLICE(SANDBOX_ID_LABEL "="));
        url_append_escaped(target, id);
    } else if (could_be_name(namespace) && could_be_name(name)) {
        buffer_append(target, SLICE("/apis/" SANDBOX_GROUP_VERSION "/namespaces/"));
        url_append_escaped(target, namespace);
        buffer_append(target, SLICE("/sandboxes/"));
        url_append_escaped(target, name);
    }
}

static void start_read(struct subject *subject)
{
    struct reader *reader = subject->reader;
    struct buffer target = { 0 };
    struct error error;

    write_target(&target, subject);
    if (buffer_size(&target) == 0 && !target.failed) {
        settle(subject, true);
        return;
    }
    reader->booked_until_us += reader->share_us * (subject->is_search ? SEARCH_COST : 1);
    subject->call = kube_get(reader->client, &target, on_reply, subject, &error);
    if (subject->call == NULL)
        fail(subject, &error);
}

static void serve_queue(struct timer *timer)
{
    struct reader *reader = CONTAINER_OF(timer, struct reader, turn);
    uint64_t now_us = clock_now_us();

    if (reader->booked_until_us < now_us)
        reader->booked_until_us = now_us;
    for (struct link *link; (link = list_first(&reader->queue)) != NULL;) {
        struct subject *subject = CONTAINER_OF(link, struct subject, queue_link);
        bool may_read = reader->booked_until_us < now_us + SECOND_US;

        if (!may_read && clock_now() < subject->queued_at + QUEUE_MS) {
            timer_start(timer, QUEUE_POLL_MS);
            return;
        }
        link_remove(link);
        list_append_all(&subject->asking, &subject->waiting);
        if (may_read) {
            start_read(subject);
        } else {
            metric_add(&reads, READ_SKIPPED, 1);
            settle(subject, *reader->health == WATCH_CURRENT);
        }
    }
}

static struct subject *add_subject(struct reader *reader, struct slice id)
{
    struct subject *subject = malloc(sizeof *subject + id.size);

    if (subject == NULL)
        return NULL;
    *subject = (struct subject){ .reader = reader, .id_size = id.size };
    slice_copy(subject->id, id);
    if (!table_add(&reader->subjects, &subject->entry)) {
        free(subject);
        return NULL;
    }
    enqueue(subject);
    return subject;
}

void reader_ask(struct reader *reader, struct question *question)
{
    enum sandbox_state state = mirror_state(reader->mirror, question->id);
    struct table_entry *known = table_find(&reader->subjects, question->id);
    struct subject *subject = NULL;

    if (state != SANDBOX_RUNNING)
        subject = known != NULL ? CONTAINER_OF(known, struct subject, entry)
                                : add_subject(reader, question->id);
    if (subject != NULL)
        list_append(&subject->waiting, &question->link);
    else
        question->done(question, state, false);
}

struct reader *reader_new(const struct kube_options *options, struct mirror *mirror,
                          const _Atomic enum watch_health *health, uint64_t reads_per_second,
                          uint64_t timeout_ms)
{
    struct reader *reader = malloc(sizeof *reader);

    if (reader == NULL)
        return NULL;
    *reader = (struct reader){ kube_client_new(options, CONNECTIONS, timeout_ms),
                               mirror,
                               health,
                               { id_of },
                               .turn.fire = serve_queue,
                               .share_us = SECOND_US / reads_per_second };
    if (reader->client != NULL)
        return reader;
    free(reader);
    return NULL;
}

void reader_free(struct reader *reader)
{
    if (reader == NULL)
        return;
    for (struct table_entry *at = table_next(&reader->subjects, NULL), *next; at != NULL;
         at = next) {
        struct subject *subject = CONTAINER_OF(at, struct subject, entry);

        next = table_next(&reader->subjects, at);
        http_call_cancel(subject->call);
        settle(subject, false);
    }
    table_clear(&reader->subjects);
    timer_stop(&reader->turn);
    kube_client_free(reader->client);
    free(reader);
}
