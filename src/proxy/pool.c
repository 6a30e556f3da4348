#include "proxy/pool.h"

#include "base/block.h"
#include "base/metric.h"
#include "http/channel.h"
#include "net/timer.h"
#include "proxy/origin.h"

/* One connection, from its dial to its end. */
struct upstream {
    struct origin *origin;
    union {
        struct dial *dial; /* while is_dialling */
        struct channel *channel;
    };
    struct tenant *tenant; /* the one that an unshared HTTP/2 connection carries */
    struct link pool_link;
    struct link idle_link;
    struct link open_link; /* in a list of HTTP/2 connections that can take more */
    struct link waiters;   /* until it is ready */
    struct timer timer;    /* until it is ready, and while it is idle */
    uint32_t waiter_count;
    bool http2 : 1, shared : 1, ready : 1;
    bool is_dialling : 1;
    bool is_plain_tcp : 1;
    bool is_trial : 1; /* dialled for no request */
};

static const char *const protocols[] = { "http1", "http2" };

METRIC(connections, "sandgate_upstream_connections", METRIC_GAUGE,
       "Connections to sandboxes and nodes: busy, idle or being dialled.",
       METRIC_LABEL("protocol", protocols));
METRIC(dials, "sandgate_upstream_dials_total", METRIC_COUNTER, "Dials to sandboxes and nodes.",
       METRIC_LABEL("protocol", protocols));

static bool await_connection(struct origin *origin, struct tenant *tenant, bool http2,
                             struct pool_waiter *waiter);

void tenant_release(struct tenant *tenant)
{
    if (--tenant->uses == 0)
        tenant->on_unused(tenant);
}

static void set_tenant(struct upstream *upstream, struct tenant *tenant)
{
    struct tenant *before = upstream->tenant;

    link_remove(&upstream->open_link);
    upstream->tenant = tenant;
    if (tenant != NULL)
        tenant_hold(tenant);
    if (before != NULL)
        tenant_release(before);
}

static size_t vacancies(const struct upstream *upstream)
{
    if (upstream->ready)
        return channel_vacancies(upstream->channel);
    return size_minus(upstream->origin->streams_per_connection, upstream->waiter_count);
}

static void list_if_open(struct upstream *upstream)
{
    if (!upstream->http2 || vacancies(upstream) == 0)
        link_remove(&upstream->open_link);
    else if (!link_is_listed(&upstream->open_link))
        list_append(upstream->shared ? &upstream->origin->shared : &upstream->tenant->multiplexed,
                    &upstream->open_link);
}

static void end_trial(struct upstream *upstream)
{
    if (upstream->is_trial)
        upstream->origin->is_trying_http2 = false;
    upstream->is_trial = false;
}

static struct pool_waiter *pop_waiter(struct link *waiters)
{
    struct link *link = list_pop(waiters);

    return link == NULL ? NULL : CONTAINER_OF(link, struct pool_waiter, link);
}

/* Frees the connection, and then fails those who waited for it. */
static void discard(struct upstream *upstream, enum dial_failure failure, const char *detail)
{
    struct link waiters = { 0 };

    list_append_all(&waiters, &upstream->waiters);
    end_trial(upstream);
    if (upstream->is_dialling)
        dial_cancel(upstream->dial);
    else if (upstream->channel != NULL)
        channel_close(upstream->channel);
    timer_stop(&upstream->timer);
    link_remove(&upstream->pool_link);
    metric_add(&connections, upstream->http2, -1);
    link_remove(&upstream->idle_link);
    set_tenant(upstream, NULL);
    origin_release(upstream->origin);
    block_free(upstream);
    for (struct pool_waiter *waiter; (waiter = pop_waiter(&waiters)) != NULL;) {
        waiter->upstream = NULL;
        waiter->done(waiter, NULL, failure, detail);
    }
}

static void close_unused(struct upstream *upstream)
{
    discard(upstream, DIAL_UNREACHABLE, NULL);
}

static struct stream *open_stream(struct upstream *upstream)
{
    struct stream *stream = channel_open_stream(upstream->channel);

    if (stream != NULL)
        link_remove(&upstream->idle_link);
    list_if_open(upstream);
    return stream;
}

static uint64_t idle_time(const struct upstream *upstream)
{
    uint64_t ours = upstream->origin->pool->idle_timeout_ms;
    uint64_t theirs = upstream->channel->idle_seconds * UINT64_C(1000);
    /* Leaving first spares a request from meeting the server's close. */
    uint64_t before_theirs = theirs - size_min(theirs / 2, 1000);

    return theirs > 0 && before_theirs < ours ? before_theirs : ours;
}

static void shelve(struct upstream *upstream)
{
    struct origin *origin = upstream->origin;

    list_if_open(upstream);
    if (!channel_is_idle(upstream->channel))
        return;
    if (vacancies(upstream) == 0 || (origin->owner != NULL && origin->owner->retired)) {
        close_unused(upstream);
    } else if (!link_is_listed(&upstream->idle_link)) {
        list_append(upstream->http2 ? &origin->idle_http2 : &origin->idle_http1,
                    &upstream->idle_link);
        timer_start(&upstream->timer, idle_time(upstream));
    }
}

static void serve_waiters(struct upstream *upstream)
{
    struct origin *origin = upstream->origin;

    upstream->ready = true;
    end_trial(upstream);
    if (vacancies(upstream) == 0) {
        discard(upstream, DIAL_UNREACHABLE, "the server takes no requests");
        return;
    }
    if (upstream->http2) {
        origin->http2 = HTTP2_SPOKEN;
        origin->streams_per_connection = vacancies(upstream);
    }
    for (struct pool_waiter *waiter; (waiter = pop_waiter(&upstream->waiters)) != NULL;) {
        struct stream *stream = NULL;

        waiter->upstream = NULL;
        if (vacancies(upstream) > 0)
            stream = open_stream(upstream);
        else if (await_connection(origin, upstream->tenant, upstream->http2, waiter))
            continue;
        waiter->done(waiter, stream, DIAL_EXHAUSTED, "out of connections or memory");
    }
    shelve(upstream);
}

static void on_channel_change(void *owner)
{
    struct upstream *upstream = owner;

    if (upstream->ready)
        shelve(upstream);
    else if (upstream->channel->ready)
        serve_waiters(upstream);
}

static void give_up_on_http2(struct upstream *upstream)
{
    upstream->origin->http2 = HTTP2_NOT_SPOKEN;
    discard(upstream, DIAL_WRONG_PROTOCOL, "it does not speak HTTP/2");
}

static void on_channel_closed(void *owner, enum cut cut, const char *why)
{
    struct upstream *upstream = owner;

    upstream->channel = NULL;
    if (upstream->ready)
        close_unused(upstream);
    else if (cut == CUT_EXHAUSTED)
        discard(upstream, DIAL_EXHAUSTED, why);
    else
        give_up_on_http2(upstream);
}

static void on_timer(struct timer *timer)
{
    struct upstream *upstream = CONTAINER_OF(timer, struct upstream, timer);

    if (!upstream->ready)
        give_up_on_http2(upstream);
    else if (channel_is_idle(upstream->channel))
        close_unused(upstream);
}

static void on_dialled(void *owner, const struct dial_result *result)
{
    static const struct channel_events events = { on_channel_change, on_channel_closed };
    struct upstream *upstream = owner;

    upstream->is_dialling = false;
    upstream->channel = NULL;
    if (result->conn == NULL) {
        if (upstream->is_trial && result->failure == DIAL_TLS)
            upstream->origin->http2 = HTTP2_NOT_SPOKEN;
        discard(upstream, result->failure, result->detail);
        return;
    }
    if (upstream->http2)
        upstream->channel = h2_channel_open(result->conn, result->early, &events, upstream);
    else if (upstream->is_plain_tcp)
        upstream->channel = tcp_channel_open(result->conn, &events, upstream);
    else
        upstream->channel = h1_channel_open(result->conn, &events, upstream);
    if (upstream->channel == NULL) {
        discard(upstream, DIAL_EXHAUSTED, "out of connections or memory");
    } else if (upstream->channel->ready) {
        serve_waiters(upstream);
    } else {
        timer_start(&upstream->timer, upstream->origin->dial.timeout_ms);
    }
}

/* An HTTP/2 connection with no tenant is shared. */
static struct upstream *start_dial(struct origin *origin, struct tenant *tenant, bool http2)
{
    struct upstream *upstream = conn_make_room(false) ? block_zeroed(sizeof *upstream) : NULL;
    struct dial_target target = origin->dial;

    if (upstream == NULL)
        return NULL;
    target.tls.protocol = http2 ? ALPN_HTTP2 : ALPN_HTTP1;
    upstream->dial = dial_start(&target, on_dialled, upstream);
    if (upstream->dial == NULL) {
        block_free(upstream);
        return NULL;
    }
    upstream->is_dialling = true;
    upstream->origin = origin;
    origin->uses++;
    upstream->http2 = http2;
    upstream->shared = http2 && tenant == NULL;
    upstream->timer.fire = on_timer;
    set_tenant(upstream, http2 ? tenant : NULL);
    list_append(&origin->pool->upstreams, &upstream->pool_link);
    metric_add(&connections, http2, 1);
    metric_add(&dials, http2, 1);
    return upstream;
}

static struct upstream *find_open(struct origin *origin, struct tenant *tenant, bool ready)
{
    LIST_EACH (link, tenant == NULL ? &origin->shared : &tenant->multiplexed) {
        struct upstream *upstream = CONTAINER_OF(link, struct upstream, open_link);

        if (upstream->origin == origin && upstream->ready == ready && vacancies(upstream) > 0)
            return upstream;
    }
    return NULL;
}

static struct upstream *find_idle(struct link *idle)
{
    struct link *link = list_last(idle);

    return link == NULL ? NULL : CONTAINER_OF(link, struct upstream, idle_link);
}

static struct upstream *find_http2(struct origin *origin, struct tenant *tenant)
{
    struct upstream *upstream = find_open(origin, tenant, true);

    if (upstream != NULL)
        return upstream;
    upstream = find_idle(&origin->idle_http2);
    if (upstream == NULL || vacancies(upstream) == 0)
        return NULL;
    upstream->shared = tenant == NULL;
    set_tenant(upstream, tenant);
    return upstream;
}

static bool await_connection(struct origin *origin, struct tenant *tenant, bool http2,
                             struct pool_waiter *waiter)
{
    struct upstream *upstream = http2 ? find_open(origin, tenant, false) : NULL;

    if (upstream == NULL && (upstream = start_dial(origin, tenant, http2)) == NULL)
        return false;
    waiter->upstream = upstream;
    list_append(&upstream->waiters, &waiter->link);
    upstream->waiter_count++;
    list_if_open(upstream);
    return true;
}

static void try_http2(struct origin *origin, struct tenant *tenant)
{
    if (origin->is_trying_http2 || origin->http2 == HTTP2_NOT_SPOKEN)
        return;
    struct upstream *trial = start_dial(origin, tenant, true);

    if (trial != NULL)
        origin->is_trying_http2 = trial->is_trial = true;
}

bool pool_open(struct pool *pool, const struct destination *to, struct pool_waiter *waiter,
               struct stream **stream)
{
    struct origin *origin = origin_get(pool, to);
    struct tenant *tenant = to->carrier == CARRY_HTTP2_SHARED ? NULL : to->tenant;
    bool needs_http2 = to->carrier == CARRY_HTTP2 || to->carrier == CARRY_HTTP2_SHARED;
    struct upstream *upstream = NULL;

    *stream = NULL;
    if (origin == NULL)
        return false;
    if (!to->wants_new_connection && to->carrier != CARRY_TCP) {
        if (to->carrier != CARRY_HTTP1)
            upstream = find_http2(origin, tenant);
        if (upstream == NULL && to->carrier == CARRY_HTTP2_IF_READY)
            try_http2(origin, tenant);
        if (upstream == NULL && !needs_http2)
            upstream = find_idle(&origin->idle_http1);
    }
    bool ok = upstream != NULL ? (*stream = open_stream(upstream)) != NULL
                               : await_connection(origin, tenant, needs_http2, waiter);

    if (ok && to->carrier == CARRY_TCP)
        waiter->upstream->is_plain_tcp = true;
    origin_release(origin);
    return ok;
}

void pool_cancel(struct pool_waiter *waiter)
{
    struct upstream *upstream = waiter->upstream;

    if (!link_is_listed(&waiter->link))
        return;
    link_remove(&waiter->link);
    waiter->upstream = NULL;
    if (--upstream->waiter_count == 0 && !upstream->ready)
        close_unused(upstream);
}

static void close_all_idle(struct link *idle)
{
    LIST_EACH (link, idle)
        close_unused(CONTAINER_OF(link, struct upstream, idle_link));
}

void tenant_retire(struct tenant *tenant)
{
    tenant_hold(tenant);
    tenant->retired = true;
    LIST_EACH (link, &tenant->origins) {
        struct origin *origin = CONTAINER_OF(link, struct origin, owner_link);

        origin->uses++;
        close_all_idle(&origin->idle_http1);
        close_all_idle(&origin->idle_http2);
        origin_release(origin);
    }
    tenant_release(tenant);
}

void pool_close(struct pool *pool)
{
    LIST_EACH (link, &pool->upstreams)
        close_unused(CONTAINER_OF(link, struct upstream, pool_link));
    table_clear(&pool->origins);
}
