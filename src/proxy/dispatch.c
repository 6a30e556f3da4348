/* Takes a request to an upstream stream: target, access, route, connection. Every new attempt
 * starts again from the route as it then is. */
#include "base/block.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/metric.h"
#include "proxy/access.h"
#include "proxy/exchange.h"
#include "proxy/failure_page.h"
#include "proxy/pass.h"
#include "proxy/plan.h"
#include "proxy/remote.h"
#include "proxy/request_kind.h"

enum {
    /* A body that an HTTP/2 connection can take whole, without waiting for its reader. */
    SMALL_BODY_MAX = 16 * 1024,
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 100,
    MOVES_MAX = 3,
};

METRIC(retries, "sandgate_retries_total", METRIC_COUNTER, "Requests that were sent a second time.");

static void find_route(struct exchange *exchange);
static void look_again_after(struct exchange *exchange, uint64_t pause_ms);

static void forget_route(struct exchange *exchange)
{
    struct dispatch *dispatch = exchange->dispatch;

    if (dispatch->is_small)
        exchange->sandbox->awaiting_count--;
    dispatch->is_small = false;
    route_release(dispatch->route);
    dispatch->route = NULL;
}

static void connect_to(struct exchange *exchange, struct destination *destination,
                       const struct route *route)
{
    struct dispatch *dispatch = exchange->dispatch;
    struct stream *stream;

    destination->wants_new_connection = dispatch->is_retry;
    if (!pool_open(&exchange->proxy->pool, destination, &dispatch->connection, &stream))
        exchange_fail(exchange, FAILURE_OVERLOADED, "out of connections or memory");
    else if (stream != NULL)
        relay_begin(exchange, stream, route);
    else if (route != NULL && dispatch->route == NULL)
        dispatch->route = route_retain(route);
}

static void connect_to_remote(struct exchange *exchange)
{
    struct dispatch *dispatch = exchange->dispatch;
    char host[REMOTE_HOST_SIZE];
    struct destination destination = {
        remote_plan(exchange->proxy->options, &dispatch->target, host),
        .carrier = request_is_grpc(dispatch->request) ? CARRY_HTTP2_SHARED : CARRY_HTTP1,
    };

    dispatch->to_node = false;
    dispatch->to_remote = true;
    connect_to(exchange, &destination, NULL);
}

static void connect_to_api(struct exchange *exchange)
{
    struct destination destination = { .carrier = CARRY_HTTP1 };
    enum failure failure = plan_api(exchange->proxy->options, &destination.dial);

    if (failure != FAILURE_NONE)
        exchange_fail(exchange, failure, NULL);
    else if (remote_is_set(exchange->proxy->options))
        connect_to_remote(exchange);
    else
        connect_to(exchange, &destination, NULL);
}

static uint64_t hash_address(const struct route *route, uint16_t port)
{
    return hash_bytes(slice_of(route_address(route))) + route_dial_port(route, port);
}

/* A failed dial stands unless the route has moved since. */
static bool dial_failure_stands(const struct dispatch *dispatch, const struct route *route)
{
    return dispatch->dial_failure != FAILURE_NONE &&
           (dispatch->moves > MOVES_MAX ||
            dispatch->failed_address == hash_address(route, dispatch->target.port));
}

static enum failure admit(struct exchange *exchange, const struct route *route,
                          struct route_entry *entry, const char **detail)
{
    uint64_t cap = route_max_requests(route) != 0 ? route_max_requests(route)
                                                  : exchange->proxy->options->max_requests;
    uint32_t in_flight = 0;

    exchange->sandbox = sandbox_enter(entry, target_id(&exchange->dispatch->target),
                                      &exchange->sandbox_link, &in_flight);
    if (exchange->sandbox == NULL)
        *detail = "out of memory";
    else if (in_flight > cap)
        return FAILURE_TOO_MANY_REQUESTS;
    else if (sandbox_has_had_its_share(exchange->sandbox))
        *detail = "this sandbox has too many requests in flight for what is left";
    else
        return FAILURE_NONE;
    return FAILURE_OVERLOADED;
}

static void hold_until_awake(struct exchange *exchange, const struct route *route)
{
    struct dispatch *dispatch = exchange->dispatch;
    const char *detail = NULL;
    uint64_t pause_ms = 0;
    const struct routed_request routed = { dispatch->request, &dispatch->target, route,
                                           exchange->proxy->options };
    enum failure failure = wake_wait(&dispatch->wake, &routed, &pause_ms, &detail);

    if (failure == FAILURE_NONE && clock_now() >= dispatch->started_us / 1000 + BLANK_WAIT_MS &&
        failure_page_beats_waiting(dispatch->request))
        failure = FAILURE_WAKING;
    if (failure == FAILURE_NONE)
        look_again_after(exchange, pause_ms);
    else
        exchange_fail(exchange, failure, detail);
}

static void connect_to_sandbox(struct exchange *exchange, const struct route *route,
                               struct route_entry *entry, const struct dial_target *dial)
{
    struct dispatch *dispatch = exchange->dispatch;
    const char *detail = NULL;
    enum failure failure = admit(exchange, route, entry, &detail);

    wake_stop_waiting(&dispatch->wake, true);
    if (failure != FAILURE_NONE) {
        exchange_fail(exchange, failure, detail);
        return;
    }
    dispatch->to_node = route_node_port(route) != 0;
    dispatch->to_remote = false;
    dispatch->is_small = exchange->request_ended && buffer_size(&dispatch->body) <= SMALL_BODY_MAX;
    exchange->sandbox->awaiting_count += dispatch->is_small;

    struct destination destination = { *dial, &exchange->sandbox->tenant, !dispatch->to_node,
                                       carrier_choose(exchange, route) };

    connect_to(exchange, &destination, route);
}

/* entry is NULL for a route that is not from the table. */
static void follow_route(struct exchange *exchange, const struct route *route,
                         struct route_entry *entry)
{
    const struct proxy_options *options = exchange->proxy->options;
    struct dispatch *dispatch = exchange->dispatch;
    uint64_t link_seconds =
        access_link_to_trade(dispatch->request, options, &dispatch->target, route);
    struct dial_target dial;
    const char *detail = NULL;

    if (link_seconds > 0) {
        dispatch->route = route_retain(route);
        pass_send_trade(exchange->client, dispatch->request, link_seconds);
        exchange_settle(exchange, 303, NULL);
        exchange_finish(exchange, ENDED_WHOLE, NULL);
        return;
    }
    enum failure failure =
        plan_route(dispatch->request, options, &dispatch->target, route, &dial, &detail);

    /* For the journal, where no pin will say which route it was. */
    if (failure != FAILURE_NONE || dispatch->dial_failure != FAILURE_NONE || entry == NULL)
        dispatch->route = route_retain(route);
    if (failure == FAILURE_PAUSED)
        hold_until_awake(exchange, route);
    else if (failure != FAILURE_NONE)
        exchange_fail(exchange, failure, detail);
    else if (dial_failure_stands(dispatch, route))
        exchange_fail(exchange, dispatch->dial_failure, dispatch->dial_detail);
    else
        connect_to_sandbox(exchange, route, entry, &dial);
}

void miss_answer(struct miss *miss, enum failure failure, const char *detail,
                 const struct route *fallback)
{
    struct exchange *exchange = CONTAINER_OF(miss, struct dispatch, miss)->exchange;

    link_remove(&miss->link);
    timer_stop(&exchange->timer);
    if (failure != FAILURE_NONE) {
        exchange_fail(exchange, failure, detail);
        return;
    }
    miss->fallback = fallback == NULL ? NULL : route_retain(fallback);
    find_route(exchange);
}

static void on_blank_wait_over(struct timer *timer)
{
    exchange_fail(CONTAINER_OF(timer, struct exchange, timer), FAILURE_WAKING, NULL);
}

static void handle_miss(struct exchange *exchange)
{
    const struct proxy_options *options = exchange->proxy->options;
    struct dispatch *dispatch = exchange->dispatch;
    struct miss *miss = &dispatch->miss;

    if (remote_is_set(options)) {
        connect_to_remote(exchange);
    } else if (miss->fallback != NULL) {
        follow_route(exchange, miss->fallback, NULL);
    } else if (miss->was_asked || options->dialect->on_miss == NULL) {
        exchange_fail(exchange, FAILURE_NOT_FOUND, NULL);
    } else {
        miss->was_asked = true;
        if (options->dialect->miss_wakes && failure_page_beats_waiting(dispatch->request)) {
            exchange->timer.fire = on_blank_wait_over;
            timer_start(&exchange->timer, BLANK_WAIT_MS);
        }
        options->dialect->on_miss(miss, dispatch->request, &dispatch->target, options);
    }
}

static void on_lookup(struct route_waiter *waiter, enum lookup result, struct route_entry *entry)
{
    struct exchange *exchange = CONTAINER_OF(waiter, struct dispatch, lookup)->exchange;

    switch (result) {
    case LOOKUP_FOUND:
        follow_route(exchange, route_entry_route(entry), entry);
        break;
    case LOOKUP_PENDING:
        break;
    case LOOKUP_NOT_FOUND:
        handle_miss(exchange);
        break;
    case LOOKUP_UNAVAILABLE:
        exchange_fail(exchange, FAILURE_STORE_UNAVAILABLE, NULL);
        break;
    case LOOKUP_UNREADABLE:
        exchange_fail(exchange, FAILURE_RECORD_UNREADABLE, "its record is not valid");
        break;
    case LOOKUP_OVERLOADED:
        exchange_fail(exchange, FAILURE_OVERLOADED, "too many requests wait for their routes");
        break;
    }
}

static void find_route(struct exchange *exchange)
{
    struct dispatch *dispatch = exchange->dispatch;
    struct route_entry *entry = NULL;

    forget_route(exchange);
    if (exchange->sandbox != NULL)
        sandbox_leave(exchange->sandbox, &exchange->sandbox_link);
    exchange->sandbox = NULL;
    if (dispatch->target.source == TARGET_API) {
        connect_to_api(exchange);
        return;
    }
    enum lookup result = route_cache_find(exchange->proxy->routes, target_id(&dispatch->target),
                                          &dispatch->lookup, &entry);

    on_lookup(&dispatch->lookup, result, entry);
}

static void doubt_and_find_route(struct exchange *exchange)
{
    route_cache_doubt(exchange->proxy->routes, target_id(&exchange->dispatch->target));
    find_route(exchange);
}

static void on_pause_over(struct timer *timer)
{
    doubt_and_find_route(CONTAINER_OF(timer, struct exchange, timer));
}

static void look_again_after(struct exchange *exchange, uint64_t pause_ms)
{
    exchange->timer.fire = on_pause_over;
    timer_start(&exchange->timer, pause_ms);
}

/* An app that was started a moment ago may be about to listen, and no client retries by itself. */
static bool wait_for_port(struct exchange *exchange)
{
    struct dispatch *dispatch = exchange->dispatch;
    uint64_t now = clock_now(), patience = exchange->proxy->options->port_wait_ms;

    if (dispatch->first_refused_at == 0)
        dispatch->first_refused_at = now;
    uint64_t waited = now - dispatch->first_refused_at;

    if (waited >= patience)
        return false;
    look_again_after(
        exchange, size_min(size_min(waited + FIRST_PAUSE_MS, LONGEST_PAUSE_MS), patience - waited));
    return true;
}

static void on_dial_failed(struct exchange *exchange, enum failure failure, const char *detail)
{
    struct dispatch *dispatch = exchange->dispatch;
    const struct route *route = dispatch->route;

    if (failure == FAILURE_PORT_NOT_OPEN && wait_for_port(exchange))
        return;
    if (route == NULL || failure == FAILURE_OVERLOADED) {
        exchange_fail(exchange, failure, detail);
        return;
    }
    if (failure != FAILURE_PORT_NOT_OPEN)
        log_warning_rarely("cannot connect to %s for sandbox %.*s: %s", route_address(route),
                           SLICE_ARGS(target_id(&dispatch->target)), detail);
    dispatch->dial_failure = failure;
    dispatch->dial_detail = failure == FAILURE_PORT_NOT_OPEN ? NULL : detail;
    dispatch->failed_address = hash_address(route, dispatch->target.port);
    dispatch->moves++;
    doubt_and_find_route(exchange);
}

static void on_connection(struct pool_waiter *waiter, struct stream *stream,
                          enum dial_failure failure, const char *detail)
{
    struct dispatch *dispatch = CONTAINER_OF(waiter, struct dispatch, connection);

    if (stream != NULL)
        relay_begin(dispatch->exchange, stream, dispatch->route);
    else if (dispatch->to_remote)
        exchange_fail(dispatch->exchange, remote_dial_failure(&dispatch->target, failure, detail),
                      detail);
    else
        on_dial_failed(dispatch->exchange, plan_dial_failure(dispatch->route, failure), detail);
}

/* Between the steps, the turn's other requests take theirs. */
static void approach_route(struct task *task)
{
    struct dispatch *dispatch = CONTAINER_OF(task, struct dispatch, start);

    task->run = approach_route;
    if (route_cache_prefetch(dispatch->exchange->proxy->routes, target_id(&dispatch->target),
                             &dispatch->prefetch))
        task_schedule(task);
    else
        find_route(dispatch->exchange);
}

static void on_start(struct task *task)
{
    struct dispatch *dispatch = CONTAINER_OF(task, struct dispatch, start);
    struct exchange *exchange = dispatch->exchange;
    const char *detail = NULL;
    enum failure failure =
        plan_target(dispatch->request, exchange->proxy->options, &dispatch->target, &detail);

    if (failure == FAILURE_NONE)
        approach_route(task);
    else
        exchange_fail(exchange, failure, detail);
}

/* By the end of the turn we know whether the body came with the head, and a request that was
 * cancelled in the same breath has cost no dial. */
bool dispatch_begin(struct exchange *exchange, const struct head *request,
                    const struct http_peer *peer)
{
    struct head *clone = head_clone(request);
    struct dispatch *dispatch = clone == NULL ? NULL : block_alloc(sizeof *dispatch);

    if (dispatch == NULL) {
        head_free_clone(clone);
        return false;
    }
    *dispatch = (struct dispatch){ .exchange = exchange,
                                   .request = clone,
                                   .peer = peer,
                                   .came_bare = exchange->request_ended,
                                   .started_us = clock_now_us(),
                                   .start.run = on_start,
                                   .lookup.done = on_lookup,
                                   .connection.done = on_connection };
    exchange->dispatch = dispatch;
    task_schedule(&dispatch->start);
    return true;
}

static bool may_send_again(const struct dispatch *dispatch, enum cut cut)
{
    if (dispatch->is_retry || dispatch->body_is_dropped || dispatch->interim_size > 0)
        return false;
    return cut == CUT_UNPROCESSED || (cut == CUT_STALE && request_is_idempotent(dispatch->request));
}

void dispatch_recover(struct exchange *exchange, enum cut cut, const char *why)
{
    struct dispatch *dispatch = exchange->dispatch;

    if (may_send_again(dispatch, cut)) {
        stream_close(exchange->upstream);
        exchange->upstream = NULL;
        timer_stop(&exchange->timer);
        metric_add(&retries, 0, 1);
        dispatch->is_retry = true;
        dispatch->dial_failure = FAILURE_NONE;
        find_route(exchange);
    } else if (dispatch->target.source == TARGET_API) {
        exchange_fail(exchange, FAILURE_API_UNREACHABLE, why);
    } else if (cut == CUT_EXHAUSTED || (cut == CUT_UNPROCESSED && !dispatch->is_retry)) {
        /* Where we could not try again, the client may. */
        exchange_fail(exchange, FAILURE_OVERLOADED, why);
    } else {
        exchange_fail(exchange, cut == CUT_MALFORMED ? FAILURE_BAD_REPLY : FAILURE_UPSTREAM_BROKE,
                      why);
    }
}

void dispatch_note_reply(struct exchange *exchange, const struct head *reply)
{
    struct dispatch *dispatch = exchange->dispatch;

    if (!dispatch->to_node)
        return;
    /* A node says "not found" with a 502. */
    if (reply->status == 502)
        route_cache_doubt(exchange->proxy->routes, target_id(&dispatch->target));
    carrier_note_reply(exchange->sandbox, reply);
}

void dispatch_end(struct exchange *exchange)
{
    struct dispatch *dispatch = exchange->dispatch;

    forget_route(exchange);
    task_cancel(&dispatch->start);
    route_cache_cancel(exchange->proxy->routes, &dispatch->lookup);
    link_remove(&dispatch->miss.link);
    route_release(dispatch->miss.fallback);
    wake_stop_waiting(&dispatch->wake, false);
    pool_cancel(&dispatch->connection);
    buffer_clear(&dispatch->body);
    head_free_clone(dispatch->trailers);
    head_free_clone(dispatch->request);
    block_free(dispatch);
    exchange->dispatch = NULL;
}
