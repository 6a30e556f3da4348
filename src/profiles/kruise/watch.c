#include "profiles/kruise/watch.h"

#include <stdlib.h>

#include "base/json_text.h"
#include "base/log.h"
#include "base/metric.h"
#include "net/timer.h"
#include "profiles/kruise/backoff.h"

enum {
    /* A page is parsed in one go, while the thread's other work waits. */
    PAGE_SIZE = 250,
    CALL_TIMEOUT_MS = 30 * 1000,
    /* The server ends each watch after this long, so one that stays silent longer is dead. */
    WATCH_SECONDS = 30,
    SILENCE_MS = (WATCH_SECONDS + 5) * 1000,
    /* A watch may be accepted and fail at once. It counts when it has lasted this long. */
    PROBATION_MS = 500,
    FIRST_PAUSE_MS = 100,
    LONGEST_PAUSE_MS = 5000,
    EVENT_MAX = 16 * 1024 * 1024,
    STATUS_GONE = 410,
};

struct watch {
    struct kube_client *client;
    struct mirror *mirror;
    struct http_call *call;
    struct buffer version; /* where to watch from; empty when a list is due */
    struct buffer line;    /* an unfinished event, or the body of a refusal */
    unsigned status;
    struct timer pause, probation, silence, patience;
    uint64_t backoff_ms, stale_after_ms, logged_at;
    _Atomic enum watch_health *health;
};

METRIC(lists, "sandgate_kube_lists_total", METRIC_COUNTER, "Complete lists of Sandbox objects.");
METRIC(current, "sandgate_kube_watch_up", METRIC_GAUGE,
       "1 while the watch of Sandbox objects is current, under the kruise profile.");

static void set_health(struct watch *watch, enum watch_health health)
{
    *watch->health = health;
    metric_set(&current, 0, health == WATCH_CURRENT);
}

static void note_current(struct watch *watch)
{
    if (*watch->health == WATCH_CURRENT)
        return;
    if (watch->logged_at != 0)
        log_info("the Kubernetes API server is followed again");
    watch->logged_at = 0;
    timer_stop(&watch->patience);
    set_health(watch, WATCH_CURRENT);
}

static void on_probation_over(struct timer *timer)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, probation);

    watch->backoff_ms = 0;
    note_current(watch);
}

static void on_patience_over(struct timer *timer)
{
    log_error("the routes are no longer served: the watch has been lost for kube-stale-after");
    set_health(CONTAINER_OF(timer, struct watch, patience), WATCH_STALE);
}

static void end_call(struct watch *watch)
{
    http_call_cancel(watch->call);
    watch->call = NULL;
    buffer_clear(&watch->line);
    timer_stop(&watch->probation);
    timer_stop(&watch->silence);
}

static void try_later(struct watch *watch)
{
    end_call(watch);
    timer_start(&watch->pause, backoff_next(&watch->backoff_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS));
    if (*watch->health != WATCH_CURRENT)
        return;
    timer_start(&watch->patience, watch->stale_after_ms);
    set_health(watch, WATCH_LOST);
}

static void fail(struct watch *watch, struct slice why)
{
    if (log_is_due(&watch->logged_at))
        log_warning("cannot %s sandboxes at the Kubernetes API server: %.*s",
                    buffer_size(&watch->version) == 0 ? "list" : "watch", SLICE_ARGS(why));
    try_later(watch);
}

static void fail_and_relist(struct watch *watch, struct slice why)
{
    fail(watch, why);
    buffer_clear(&watch->version);
}

/* A server that is behind our version says 504, and may have been restored from a backup. */
static void refused(struct watch *watch, unsigned status, const json_t *refusal)
{
    struct error error;

    error_set(&error, "status %u: %.*s", status, SLICE_ARGS(json_text_at(refusal, "message")));
    if (status == STATUS_GONE)
        try_later(watch);
    else
        fail(watch, slice_of(error.text));
    if (status == STATUS_GONE || status == 504)
        buffer_clear(&watch->version);
}

static void advance(struct watch *watch, struct slice version)
{
    if (resource_version_compare(version, buffer_view(&watch->version)) <= 0)
        return;
    buffer_clear(&watch->version);
    buffer_append(&watch->version, version);
}

static void take_event(struct watch *watch, const json_t *event)
{
    struct slice type = json_text_at(event, "type");
    const json_t *object = json_object_get(event, "object");
    enum news news = slice_equals(type, SLICE("DELETED")) ? NEWS_DELETED : NEWS_CHANGED;

    if (type.size == 0 || !json_is_object(object)) {
        fail_and_relist(watch, SLICE("an event is not valid"));
    } else if (slice_equals(type, SLICE("ERROR"))) {
        double code = json_number_value(json_object_get(object, "code"));

        refused(watch, code > 0 && code < 1000 ? (unsigned)code : 0, object);
    } else if (slice_equals(type, SLICE("BOOKMARK")) || mirror_learn(watch->mirror, news, object)) {
        advance(watch, resource_version(object));
    } else {
        fail_and_relist(watch, SLICE("out of memory"));
    }
}

static void on_watch_head(void *owner, const struct head *head)
{
    struct watch *watch = owner;

    watch->status = head->status;
    timer_start(&watch->silence, SILENCE_MS);
    if (head->status == 200)
        timer_start(&watch->probation, PROBATION_MS);
}

/* Each event is one line. */
static void on_watch_data(void *owner, struct slice bytes)
{
    struct watch *watch = owner;

    timer_start(&watch->silence, SILENCE_MS);
    while (watch->call != NULL && bytes.size > 0) {
        size_t size = bytes.size;
        struct slice piece = slice_split(&bytes, '\n');

        buffer_append(&watch->line, piece);
        if (watch->line.failed || buffer_size(&watch->line) > EVENT_MAX) {
            fail_and_relist(watch, SLICE("an event is too large"));
        } else if (piece.size < size && watch->status == 200 && buffer_size(&watch->line) > 0) {
            json_t *event = kube_parse(buffer_view(&watch->line));

            buffer_clear(&watch->line);
            take_event(watch, event);
            json_decref(event);
        }
    }
}

static void on_watch_end(void *owner, const struct http_reply *reply)
{
    struct watch *watch = owner;

    watch->call = NULL;
    if (reply->head == NULL) {
        fail(watch, slice_of(reply->failure));
    } else if (watch->status != 200) {
        json_t *refusal = kube_parse(buffer_view(&watch->line));

        refused(watch, watch->status, refusal);
        json_decref(refusal);
    } else if (timer_is_running(&watch->probation)) {
        fail(watch, SLICE("the watch ended as soon as it began"));
    } else {
        end_call(watch);
        timer_start(&watch->pause, 0);
    }
}

static void on_silence(struct timer *timer)
{
    fail(CONTAINER_OF(timer, struct watch, silence), SLICE("the watch has gone silent"));
}

static void ask_for_changes(struct watch *watch)
{
    static const struct http_reader reader = { on_watch_head, on_watch_data, on_watch_end };
    struct buffer target = { 0 };
    struct error error;

    buffer_printf(&target,
                  SANDBOXES_PATH
                  "?watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%.*s",
                  WATCH_SECONDS, SLICE_ARGS(buffer_view(&watch->version)));
    watch->call = kube_stream(watch->client, &target, &reader, watch, &error);
    if (watch->call == NULL)
        fail(watch, slice_of(error.text));
}

static void on_page(void *owner, const struct http_reply *reply);

static void ask_for_page(struct watch *watch, struct slice after)
{
    struct buffer target = { 0 };
    struct error error;

    buffer_printf(&target, SANDBOXES_PATH "?limit=%d%s", PAGE_SIZE,
                  after.size > 0 ? "&continue=" : "");
    url_append_escaped(&target, after);
    watch->call = kube_get(watch->client, &target, on_page, watch, &error);
    if (watch->call == NULL)
        fail(watch, slice_of(error.text));
}

static bool take_page(struct watch *watch, const json_t *page, struct error *error)
{
    const json_t *items = json_object_get(page, "items");
    struct slice version = resource_version(page);
    struct slice more = json_text_at(json_object_get(page, "metadata"), "continue");

    if (!json_is_array(items) || version.size == 0)
        return error_set(error, "the reply is not a list");
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (!mirror_learn(watch->mirror, NEWS_LISTED, json_array_get(items, i)))
            return error_set(error, "out of memory");
    }
    if (more.size > 0) {
        ask_for_page(watch, more);
        return true;
    }
    if (!mirror_end_list(watch->mirror, version))
        return error_set(error, "out of memory");
    metric_add(&lists, 0, 1);
    advance(watch, version);
    note_current(watch);
    timer_start(&watch->pause, 0);
    return true;
}

static void on_page(void *owner, const struct http_reply *reply)
{
    struct watch *watch = owner;
    struct error error;
    json_t *page = kube_reply_object(reply, &error);

    watch->call = NULL;
    if (page == NULL || !take_page(watch, page, &error))
        fail(watch, slice_of(error.text));
    json_decref(page);
}

static void on_pause_over(struct timer *timer)
{
    struct watch *watch = CONTAINER_OF(timer, struct watch, pause);

    if (buffer_size(&watch->version) > 0) {
        ask_for_changes(watch);
    } else {
        mirror_begin_list(watch->mirror);
        ask_for_page(watch, SLICE(""));
    }
}

struct watch *watch_start(const struct kube_options *options, struct mirror *mirror,
                          _Atomic enum watch_health *health, uint64_t stale_after_ms)
{
    struct watch *watch = malloc(sizeof *watch);

    if (watch == NULL)
        return NULL;
    *watch = (struct watch){ .client = kube_client_new(options, 1, CALL_TIMEOUT_MS),
                             .mirror = mirror,
                             .pause.fire = on_pause_over,
                             .probation.fire = on_probation_over,
                             .silence.fire = on_silence,
                             .patience.fire = on_patience_over,
                             .stale_after_ms = stale_after_ms,
                             .health = health };
    if (watch->client == NULL) {
        free(watch);
        return NULL;
    }
    timer_start(&watch->pause, 0);
    return watch;
}

void watch_stop(struct watch *watch)
{
    if (watch == NULL)
        return;
    end_call(watch);
    timer_stop(&watch->pause);
    timer_stop(&watch->patience);
    kube_client_free(watch->client);
    buffer_clear(&watch->version);
    free(watch);
}
