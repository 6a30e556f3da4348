#include "store/redis.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    REDIRECTS_MAX = 32,
    TRY_AGAIN_MS = 10
};

static struct redis_server *server_at(struct link *link)
{
    return link == NULL ? NULL : CONTAINER_OF(link, struct redis_server, sibling);
}

static struct redis_call *call_at(struct link *link)
{
    return CONTAINER_OF(link, struct redis_call, call.link);
}

void redis_review_soon(struct redis *redis)
{
    task_schedule(&redis->review);
}

void redis_note_trouble(struct redis *redis, const struct redis_endpoint *endpoint, const char *why)
{
    char text[REDIS_ENDPOINT_TEXT_SIZE];

    error_set(&redis->store.trouble, "Redis at %s: %s", redis_endpoint_format(endpoint, text), why);
    /* One line for the process is enough, and only one handle watches. */
    if (redis->store.watcher.prefix != NULL && log_is_due(&redis->trouble_logged_at)) {
        log_warning("%s", redis->store.trouble.text);
        redis->outage_was_logged |= !redis->store.status.reachable;
    }
    redis_review_soon(redis);
}

void redis_note_data_loss(struct redis *redis)
{
    redis->store.status.generation++;
    redis->store.status.epoch++;
    redis_review_soon(redis);
}

void redis_doubt(struct redis *redis)
{
    if (redis->finder->doubt != NULL)
        redis->finder->doubt(redis);
}

struct redis_server *redis_only_server(struct redis *redis, uint16_t slot)
{
    return server_at(list_first(&redis->servers));
}

void redis_prepare_link(struct redis *redis, struct redis_link *link,
                        const struct redis_link_events *events,
                        const struct redis_endpoint *endpoint)
{
    *link = (struct redis_link){ .events = events,
                                 .options = &redis->store.options,
                                 .endpoint = endpoint,
                                 .login = &redis->store.options.redis->login,
                                 .patience_ms = STORE_HEARTBEAT_LATE_MS };
}

static void end(struct redis_call *call, const struct store_reply *reply)
{
    timer_stop(&call->deadline);
    store_call_end(&call->call, reply);
}

static void fail(struct redis_call *call, const char *detail)
{
    end(call, &(struct store_reply){ STORE_UNAVAILABLE, detail });
}

static void on_deadline(struct timer *timer)
{
    struct redis_call *call = CONTAINER_OF(timer, struct redis_call, deadline);
    struct store *store = &call->redis->store;
    struct store_reply late = { STORE_UNAVAILABLE, "Redis did not answer in time" };

    if (!store->status.reachable && store->trouble.text[0] != '\0')
        late.detail = store->trouble.text;
    /* A call that was sent keeps its place in the pipeline. */
    if (redis_request_is_open(&call->request))
        store_call_answer(&call->call, &late);
    else
        store_call_end(&call->call, &late);
}

static struct redis_server *server_for(const struct redis_call *call)
{
    return call->asking ? call->server : call->redis->finder->route(call->redis, call->slot);
}

/* Never calls back. */
static void dispatch(struct redis_call *call)
{
    struct redis_server *server = server_for(call);

    call->missed_us = 0;
    if (server != NULL && redis_server_is_usable(server)) {
        call->server = server;
        if (call->call.kind != CALL_WRITE)
            redis_server_before_read(server);
        redis_command_send(call);
        return;
    }
    list_append(&call->redis->waiting, &call->call.link);
    if (server != NULL)
        redis_link_hurry(&server->link);
    redis_doubt(call->redis);
}

static void on_lost(struct redis_call *call)
{
    /* Whether a write happened is not known, so it is not sent again. */
    if (call->call.kind == CALL_WRITE || call->losses++ > 0 || call->redis->store.closing) {
        fail(call, "the connection to Redis was lost");
        return;
    }
    call->asking = false;
    list_append(&call->redis->waiting, &call->call.link);
    redis_review_soon(call->redis);
}

/* True when the call has been sent again, or waits for that. Each of these errors says that the
 * command did not run. */
static bool recover(struct redis_call *call, const redisReply *error)
{
    struct redis *redis = call->redis;
    bool ask = reply_is_error(error, "ASK ");

    if (call->redirects++ == REDIRECTS_MAX)
        return false;
    if (reply_is_error(error, "NOSCRIPT") && !call->with_script) {
        call->with_script = true;
    } else if (reply_is_error(error, "TRYAGAIN")) {
        /* Paced by the timer, so the deadline is limit enough. */
        call->redirects = 0;
        call->asking = false;
        list_append(&redis->waiting, &call->call.link);
        if (!timer_is_running(&redis->review_later))
            timer_start(&redis->review_later, TRY_AGAIN_MS);
        return true;
    } else if (redis->cluster != NULL && (ask || reply_is_error(error, "MOVED "))) {
        call->server = cluster_follow(call->server, error);
        call->asking = ask;
        if (call->server == NULL)
            return false;
    } else {
        return false;
    }
    dispatch(call);
    return true;
}

static void on_error(struct redis_call *call, const redisReply *error)
{
    struct redis_server *server = call->server;
    struct error why;

    if (recover(call, error))
        return;
    if (reply_is_error(error, "WRONGTYPE")) {
        end(call, &store_wrong_type);
        return;
    }
    redis_note_trouble(call->redis, &server->endpoint, reply_explain(error, &why));
    if (reply_is_error(error, "READONLY") || reply_is_error(error, "CLUSTERDOWN"))
        redis_server_check_soon(server);
    fail(call, why.text);
}

/* For the handle that looks up routes, "absent" declares a sandbox dead. So it waits to hear that
 * the server was still the primary: the key may have been written to its successor. */
static void settle_miss(struct redis_call *call)
{
    struct redis *redis = call->redis;

    if (redis->finder->is_confirmed_since == NULL || redis->store.watcher.prefix == NULL ||
        redis->finder->is_confirmed_since(redis, call->missed_us)) {
        end(call, &(struct store_reply){ STORE_ABSENT, .value.lineage = call->server->lineage });
        return;
    }
    list_append(&redis->waiting, &call->call.link);
    redis_doubt(redis);
}

static void on_replies(struct redis_request *request, redisReply **replies)
{
    struct redis_call *call = CONTAINER_OF(request, struct redis_call, request);

    if (call->call.done == NULL) {
        fail(call, NULL);
        return;
    }
    /* The word of a server that has just been found out is worth nothing. */
    if (replies == NULL ||
        (call->call.kind != CALL_WRITE && !redis_server_is_usable(call->server))) {
        on_lost(call);
        return;
    }
    for (size_t i = 0; i < request->command_count; i++) {
        if (reply_is_error(replies[i], "")) {
            on_error(call, replies[i]);
            return;
        }
    }
    if (redis_command_missed(call, replies)) {
        call->missed_us = clock_precise_us();
        settle_miss(call);
        return;
    }
    timer_stop(&call->deadline);
    redis_command_finish(call, replies);
}

static void on_bad_cursor(struct timer *timer)
{
    store_call_end(&CONTAINER_OF(timer, struct redis_call, deadline)->call, &store_bad_cursor);
}

static void submit(struct store *store, struct store_call *submitted)
{
    struct redis_call *call = CONTAINER_OF(submitted, struct redis_call, call);

    call->redis = CONTAINER_OF(store, struct redis, store);
    call->request.on_replies = on_replies;
    if (redis_command_locate(call)) {
        call->deadline.fire = on_deadline;
        timer_start(&call->deadline, store->options.timeout_ms);
        dispatch(call);
    } else {
        call->deadline.fire = on_bad_cursor;
        timer_start(&call->deadline, 0);
        list_append(&call->redis->refused, &call->call.link);
    }
}

void redis_retire(struct redis_server *server)
{
    struct redis *redis = server->redis;

    LIST_EACH (link, &redis->waiting) {
        if (call_at(link)->server == server)
            call_at(link)->asking = false;
    }
    redis_server_close(server);
    redis->store.status.epoch++;
}

static void review_calls(struct redis *redis)
{
    struct link calls = { 0 };

    list_append_all(&calls, &redis->waiting);
    for (struct link *link; (link = list_pop(&calls)) != NULL;) {
        struct redis_call *call = call_at(link);
        struct redis_server *server = server_for(call);

        /* A server that this review has opened is not usable yet, so it inherits no miss. */
        if (server != NULL && server->failed && !server->healthy)
            fail(call, redis->store.trouble.text);
        else if (server != NULL && redis_server_is_usable(server) && call->missed_us != 0)
            settle_miss(call);
        else
            dispatch(call);
    }
}

static void review_status(struct redis *redis, bool is_covered)
{
    struct store_status *status = &redis->store.status;
    uint64_t checked_at = UINT64_MAX;
    bool unwatched = false, refused = false;

    status->reachable = is_covered;
    LIST_EACH (link, &redis->servers) {
        struct redis_server *server = server_at(link);

        server->failed = false;
        unwatched |= server->notices.mode == NOTICES_OFF;
        refused |= server->notices.mode == NOTICES_REFUSED;
        if (!redis_server_is_usable(server)) {
            unwatched = true;
            status->reachable &= server->first_slot == SLOT_COUNT;
            continue;
        }
        checked_at = size_min(checked_at, server->checked_at);
        if (server->notices.mode == NOTICES_ON)
            checked_at = size_min(checked_at, server->notices.checked_at);
    }
    status->notices = unwatched || !is_covered ? NOTICES_OFF
                      : refused                ? NOTICES_REFUSED
                                               : NOTICES_ON;
    if (checked_at != UINT64_MAX)
        status->checked_at = checked_at;
    if (status->reachable && redis->outage_was_logged) {
        log_info("Redis answers again");
        redis->outage_was_logged = false;
    }
}

static void on_review(struct task *task)
{
    struct redis *redis = CONTAINER_OF(task, struct redis, review);
    bool is_covered = redis->finder->review == NULL || redis->finder->review(redis);

    review_calls(redis);
    review_status(redis, is_covered);
    store_publish_status(&redis->store);
}

static void on_review_later(struct timer *timer)
{
    redis_review_soon(CONTAINER_OF(timer, struct redis, review_later));
}

static void check_soon(struct store *store)
{
    struct redis *redis = CONTAINER_OF(store, struct redis, store);

    LIST_EACH (link, &redis->servers)
        redis_server_check_soon(server_at(link));
}

static void close_store(struct store *store)
{
    struct redis *redis = CONTAINER_OF(store, struct redis, store);

    LIST_EACH (link, &redis->servers)
        redis_link_stop(&server_at(link)->link);
    list_append_all(&redis->waiting, &redis->refused);
    for (struct link *link; (link = list_pop(&redis->waiting)) != NULL;)
        fail(call_at(link), "the store is closing");
    for (struct link *link; (link = list_pop(&redis->servers)) != NULL;)
        redis_server_close(server_at(link));
    if (redis->finder->close != NULL)
        redis->finder->close(redis);
    task_cancel(&redis->review);
    timer_stop(&redis->review_later);
}

static bool open_single(struct redis *redis)
{
    return redis_server_open(redis, &redis->store.options.redis->endpoints[0]) != NULL;
}

struct store *redis_store_open(const struct store *common)
{
    static const struct store_backend backend = { sizeof(struct redis_call), submit, check_soon,
                                                  close_store };
    static const struct redis_finder single_finder = { open_single, .route = redis_only_server };
    static const struct redis_finder *const finders[] = { [REDIS_SINGLE] = &single_finder,
                                                          [REDIS_SENTINEL] = &sentinel_finder,
                                                          [REDIS_CLUSTER] = &cluster_finder };
    const struct redis_url *url = common->options.redis;
    struct redis *redis = malloc(sizeof *redis);

    if (redis == NULL)
        return NULL;
    *redis = (struct redis){ .store = *common,
                             .finder = finders[url->topology],
                             .review.run = on_review,
                             .review_later.fire = on_review_later };
    redis->store.backend = &backend;
    for (size_t i = 0; i < url->endpoint_count; i++)
        redis_endpoint_protect(&url->endpoints[i]);
    if (!redis->finder->open(redis)) {
        store_close(&redis->store);
        return NULL;
    }
    return &redis->store;
}
