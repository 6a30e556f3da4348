#include "proxy/wake.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/block.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metric.h"
#include "http/client.h"
#include "net/timer.h"

enum {
    POLL_MS = 25,
    /* No new call is made for this long after one has failed, */
    AFTER_FAILURE_MS = 1000,
    /* or after the sandbox woke, which another worker's cache may not show yet. */
    AFTER_WAKING_MS = 250,
    /* One sandbox may have this part of all the held requests. */
    SHARES = 4,
    REPLY_MAX = 64 * 1024,
};

/* It outlives the request that began it, and counts as one more waiter. */
struct resume_call {
    struct link link;
    struct wake_waiter waiter;
    struct http_client *client;
    struct timer finish;
    const struct resume_wording *wording; /* NULL for the native one */
    void *dialect_state;
    SSL_CTX *tls;
    char host[HOST_NAME_SIZE];
};

static atomic_size_t all_waiters;
static _Thread_local struct link calls;

static int64_t read_waiters(void)
{
    return (int64_t)all_waiters;
}

static const char *const results[] = { "ok", "failed" };

METRIC(held, "sandgate_wake_waiters", METRIC_GAUGE,
       "Requests held for paused sandboxes, and resume calls under way.", .read = read_waiters);
METRIC(resumes, "sandgate_resume_calls_total", METRIC_COUNTER, "Calls to resume a sandbox.",
       METRIC_LABEL("result", results));

static bool start_waiting(struct wake_waiter *waiter, struct slice id)
{
    waiter->usage = usage_hold(id);
    if (waiter->usage == NULL)
        return false;
    waiter->usage->wake_waiters++;
    all_waiters++;
    return true;
}

enum failure wake_take_place(struct wake_waiter *waiter, const struct target *target,
                             const struct proxy_options *options, const char **detail)
{
    if (all_waiters < options->max_wake_waiters && start_waiting(waiter, target_id(target)) &&
        waiter->usage->wake_waiters <= (options->max_wake_waiters + SHARES - 1) / SHARES)
        return FAILURE_NONE;
    *detail = "too many requests wait for paused sandboxes";
    return FAILURE_OVERLOADED;
}

void wake_count_call(bool succeeded)
{
    metric_add(&resumes, !succeeded, 1);
}

static void shorten_claim(struct usage *usage, uint64_t ms)
{
    uint64_t until = usage->wake_claimed_until, sooner = clock_now() + ms;

    if (until > sooner)
        atomic_compare_exchange_strong(&usage->wake_claimed_until, &until, sooner);
}

void wake_stop_waiting(struct wake_waiter *waiter, bool is_awake)
{
    struct usage *usage = waiter->usage;

    if (usage == NULL)
        return;
    all_waiters--;
    /* With nobody left to see the sandbox wake, the claim could outlast its next pause. */
    if ((--usage->wake_waiters == 0 && usage->wake_failure == FAILURE_NONE) || is_awake)
        shorten_claim(usage, AFTER_WAKING_MS);
    usage_release(usage);
    waiter->usage = NULL;
}

static void finish_call(struct timer *timer)
{
    struct resume_call *call = CONTAINER_OF(timer, struct resume_call, finish);

    http_client_free(call->client);
    timer_stop(timer);
    link_remove(&call->link);
    wake_stop_waiting(&call->waiter, false);
    tls_context_release(call->tls);
    block_free(call);
}

static void note_failure(struct usage *usage, enum failure failure)
{
    wake_count_call(false);
    usage->wake_failure = failure;
    shorten_claim(usage, AFTER_FAILURE_MS);
}

static enum failure failure_of_reply(unsigned status)
{
    if (status == 404 || status == 410)
        return FAILURE_NOT_FOUND;
    if (status == 403 || status == 409)
        return FAILURE_RESUME_REFUSED;
    return status == 429 ? FAILURE_RESUME_LIMITED : FAILURE_RESUME_FAILED;
}

static void on_reply(void *owner, const struct http_reply *reply)
{
    struct resume_call *call = owner;
    struct usage *usage = call->waiter.usage;
    unsigned status = reply->head == NULL ? 0 : reply->head->status;

    /* A failed call stays, or its claim would be forgotten along with the last waiter. */
    timer_start(&call->finish, status / 100 == 2 ? 0 : AFTER_FAILURE_MS);
    if (status / 100 == 2) {
        wake_count_call(true);
        if (call->wording != NULL)
            call->wording->on_resumed(call->dialect_state, usage_id(usage));
        return;
    }
    note_failure(usage, call->wording != NULL ? FAILURE_RESUME_FAILED : failure_of_reply(status));
    if (reply->head == NULL)
        log_warning_rarely("cannot call resume-url: %s", reply->failure);
    else if (usage->wake_failure == FAILURE_RESUME_FAILED)
        log_warning_rarely("resume-url answered %u for sandbox %.*s", status,
                           SLICE_ARGS(usage_id(usage)));
}

static char *native_body(const struct routed_request *routed)
{
    const struct target *target = routed->target;
    const struct route *route = routed->route;
    json_t *json =
        json_pack("{s:s%, s:i, s:s*, s:s*, s:s*}", "sandboxId", target->id, (size_t)target->id_size,
                  "port", (int)target->port, "execution", route_execution(route), "owner",
                  route_owner(route), "node", route_node(route));
    char *body = json_dumps(json, JSON_COMPACT);

    json_decref(json);
    return body;
}

static bool send_request(struct resume_call *call, const struct routed_request *routed)
{
    const struct proxy_options *options = routed->options;
    struct head head = { .method = SLICE("POST") };
    struct buffer target = { 0 }, bearer = { 0 };
    char *body = NULL;

    buffer_append(&target, slice_of(options->resume_path));
    if (call->wording != NULL) {
        buffer_append(&target, strchr(options->resume_path, '?') == NULL ? SLICE("?") : SLICE("&"));
        call->wording->write_query(routed, &target);
    } else {
        head_add_known(&head, FIELD_CONTENT_TYPE, SLICE("application/json"));
        body = native_body(routed);
        head.failed |= body == NULL;
    }
    head.target = buffer_view(&target);
    if (options->resume_token != NULL) {
        buffer_printf(&bearer, "Bearer %s", options->resume_token);
        head_add_known(&head, FIELD_AUTHORIZATION, buffer_view(&bearer));
    }
    bool sent = !target.failed && !bearer.failed && !head.failed &&
                http_client_call(call->client, &head, slice_of(body), on_reply, call);

    buffer_clear(&target);
    buffer_clear(&bearer);
    head_release(&head);
    free(body);
    return sent;
}

static bool start_call(const struct routed_request *routed)
{
    const struct proxy_options *options = routed->options;
    struct resume_call *call = block_zeroed(sizeof *call);

    if (call == NULL)
        return false;
    call->finish.fire = finish_call;
    call->wording = options->dialect->resume;
    call->dialect_state = options->dialect->state;
    call->tls = options->resume.tls ? options->upstream_tls : NULL;
    tls_context_hold(call->tls);
    slice_copy(call->host, slice_first(slice_of(options->resume.host), sizeof call->host - 1));
    list_append(&calls, &call->link);
    call->client = http_client_new(&(struct http_client_options){
        .server = { call->host,
                    options->resume.port,
                    GUARD_NONE,
                    options->connect_timeout_ms,
                    { call->tls } },
        .max_connections = 1,
        .timeout_ms = options->wake_timeout_ms,
        .max_reply_size = REPLY_MAX,
    });
    if (call->client != NULL && start_waiting(&call->waiter, target_id(routed->target)) &&
        send_request(call, routed))
        return true;
    finish_call(&call->finish);
    return false;
}

static void call_unless_claimed(struct usage *usage, const struct routed_request *routed)
{
    uint64_t until = usage->wake_claimed_until, now = clock_now();

    if (until > now)
        return;
    /* Cleared first, so that nobody takes the last call's failure for this one's. */
    usage->wake_failure = FAILURE_NONE;
    if (atomic_compare_exchange_strong(&usage->wake_claimed_until, &until,
                                       now + routed->options->wake_timeout_ms) &&
        !start_call(routed))
        note_failure(usage, FAILURE_OVERLOADED);
}

enum failure wake_wait(struct wake_waiter *waiter, const struct routed_request *routed,
                       uint64_t *pause_ms, const char **detail)
{
    const struct proxy_options *options = routed->options;

    if (route_is_pausing(routed->route)) {
        *detail = "it cannot be resumed until the pause is complete";
        return FAILURE_PAUSED;
    }
    if (options->resume.host == NULL)
        return FAILURE_PAUSED;
    /* The first look may have been at a stale route: read it again before waking anything. */
    if (waiter->usage == NULL) {
        *pause_ms = 0;
        waiter->deadline = clock_now() + options->wake_timeout_ms;
        return wake_take_place(waiter, routed->target, options, detail);
    }
    if (clock_now() >= waiter->deadline) {
        *detail = "it did not wake in time";
        return FAILURE_PAUSED;
    }
    call_unless_claimed(waiter->usage, routed);
    *pause_ms = POLL_MS;
    return waiter->usage->wake_failure;
}

void wake_cancel_calls(void)
{
    LIST_EACH (link, &calls)
        finish_call(&CONTAINER_OF(link, struct resume_call, link)->finish);
}
