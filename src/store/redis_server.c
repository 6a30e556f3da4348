#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "store/redis.h"

enum {
    CHECK_SOON_MS = 10,
    /* Without notices only a heartbeat reveals a flush, and reads should not lag far behind. */
    UNWATCHED_CHECK_MS = 100,
    UNHEALTHY_CHECK_MS = 100,
};

enum heartbeat_reply {
    PONG,
    REPLICATION,
    COMMAND_STATS,
    CLUSTER_STATE
};

static enum redis_topology topology_of(const struct redis_server *server)
{
    return server->redis->store.options.redis->topology;
}

bool redis_server_is_usable(const struct redis_server *server)
{
    return server->healthy && server->confirmed;
}

/* False if the last one is still out. */
static bool send_heartbeat(struct redis_server *server)
{
    struct redis_link *link = &server->link;
    struct redis_request *request = &server->heartbeat;

    if (!link->ready)
        return true;
    if (redis_request_is_open(request))
        return false;
    server->asked_at = clock_now();
    REDIS_SEND(link, request, SLICE("PING"));
    REDIS_SEND(link, request, SLICE("INFO"), SLICE("replication"));
    REDIS_SEND(link, request, SLICE("INFO"), SLICE("commandstats"));
    if (topology_of(server) == REDIS_CLUSTER)
        REDIS_SEND(link, request, SLICE("CLUSTER"), SLICE("INFO"));
    return true;
}

static void on_pulse(struct timer *timer)
{
    struct redis_server *server = CONTAINER_OF(timer, struct redis_server, pulse);

    /* A server that answers more slowly than we ask is never silent, while its queue grows. */
    if (redis_request_is_open(&server->heartbeat) &&
        clock_now() - server->asked_at > server->link.patience_ms)
        redis_link_drop(&server->link, "no reply in time");
    bool sent = send_heartbeat(server), pinged = redis_notices_beat(server);

    timer_start(timer, sent && pinged ? STORE_HEARTBEAT_MS : UNHEALTHY_CHECK_MS);
}

void redis_server_check_soon(struct redis_server *server)
{
    timer_hasten(&server->pulse, clock_now() + CHECK_SOON_MS);
}

void redis_server_before_read(struct redis_server *server)
{
    if (server->notices.mode == NOTICES_REFUSED &&
        clock_now() - server->asked_at >= UNWATCHED_CHECK_MS)
        send_heartbeat(server);
}

/* The replication ID changes with a restart, a promotion and a full resynchronisation. */
static uint64_t digest_history(redisReply **replies)
{
    static const char *const wipes[] = { "cmdstat_flushall", "cmdstat_flushdb", "cmdstat_swapdb" };
    uint64_t digest = hash_bytes(reply_info(replies[REPLICATION], "master_replid"));

    for (size_t i = 0; i < COUNT_OF(wipes); i++) {
        struct slice stats = reply_info(replies[COMMAND_STATS], wipes[i]);

        digest = digest * 31 + hash_bytes(slice_split(&stats, ','));
    }
    return digest;
}

/* The first 48 bits of the replication ID, which is random. */
static uint64_t read_lineage(const redisReply *replication)
{
    struct slice id = reply_info(replication, "master_replid");
    char digits[13] = "";

    slice_copy(digits, slice_first(id, size_min(id.size, sizeof digits - 1)));
    return strtoull(digits, NULL, 16);
}

/* Why the server must not be asked, or NULL. A command that we are denied tells nothing. */
static const char *diagnose(const struct redis_server *server, redisReply **replies,
                            bool is_replica)
{
    if (is_replica && topology_of(server) != REDIS_SINGLE)
        return "it is no longer a primary";
    if (slice_equals(reply_info(replies[REPLICATION], "master_link_status"), SLICE("down")))
        return "it is a replica that has lost its primary";
    if (topology_of(server) == REDIS_CLUSTER &&
        slice_equals(reply_info(replies[CLUSTER_STATE], "cluster_state"), SLICE("fail")))
        return "the cluster is down";
    return NULL;
}

static void on_heartbeat(struct redis_request *request, redisReply **replies)
{
    struct redis_server *server = CONTAINER_OF(request, struct redis_server, heartbeat);
    struct error why;

    if (replies == NULL)
        return;
    if (replies[PONG]->type != REDIS_REPLY_STATUS && !reply_is_error(replies[PONG], "NOPERM")) {
        redis_link_drop(&server->link, reply_explain(replies[PONG], &why));
        return;
    }
    bool is_replica = slice_equals(reply_info(replies[REPLICATION], "role"), SLICE("slave"));
    bool demoted = server->was_primary && is_replica;
    const char *trouble = diagnose(server, replies, is_replica);
    uint64_t history = digest_history(replies);
    /* Where INFO is denied, any new connection may be to a server that has restarted. */
    bool may_be_new = !server->healthy && reply_is_error(replies[REPLICATION], "");

    if (history != server->history || may_be_new)
        redis_note_data_loss(server->redis);
    server->history = history;
    server->lineage = read_lineage(replies[REPLICATION]);
    server->was_primary = !is_replica;
    if (demoted && topology_of(server) == REDIS_SINGLE) {
        /* Its name may lead to the new primary by now. */
        redis_link_drop(&server->link, "it is no longer a primary");
        if (server->notices.link.ready)
            redis_link_drop(&server->notices.link, "it is no longer a primary");
        return;
    }
    server->healthy = trouble == NULL;
    server->checked_at = server->asked_at;
    if (trouble != NULL) {
        server->failed = true;
        redis_note_trouble(server->redis, &server->endpoint, trouble);
        redis_doubt(server->redis);
        timer_hasten(&server->pulse, clock_now() + UNHEALTHY_CHECK_MS);
    }
    redis_review_soon(server->redis);
}

static void on_ready(struct redis_link *link)
{
    struct redis_server *server = CONTAINER_OF(link, struct redis_server, link);

    server->connected_us = clock_precise_us();
    if (server->notices.mode != NOTICES_ON)
        server->redis->store.status.epoch++;
    send_heartbeat(server);
    redis_link_hurry(&server->notices.link);
    /* A primary that has restarted may not know yet that it was replaced. */
    if (topology_of(server) == REDIS_SENTINEL) {
        server->confirmed = false;
        redis_doubt(server->redis);
    }
}

static void on_down(struct redis_link *link, const char *why)
{
    struct redis_server *server = CONTAINER_OF(link, struct redis_server, link);

    /* Calls wait for one attempt to replace a connection that was good. */
    server->failed = !server->healthy;
    server->healthy = false;
    server->redis->store.status.reachable &= server->first_slot == SLOT_COUNT;
    redis_note_trouble(server->redis, &server->endpoint, why);
    redis_doubt(server->redis);
}

struct redis_server *redis_server_open(struct redis *redis, const struct redis_endpoint *endpoint)
{
    static const struct redis_link_events events = { on_ready, on_down };
    const struct store_options *options = &redis->store.options;
    struct redis_server *server = malloc(sizeof *server);

    if (server == NULL)
        return NULL;
    *server = (struct redis_server){ .redis = redis,
                                     .endpoint = *endpoint,
                                     .confirmed = options->redis->topology != REDIS_SENTINEL,
                                     .pulse.fire = on_pulse,
                                     .heartbeat.on_replies = on_heartbeat };
    redis_endpoint_protect(endpoint);
    redis_prepare_link(redis, &server->link, &events, &server->endpoint);
    server->link.database = options->redis->database;
    server->link.patience_ms = size_max(server->link.patience_ms, options->timeout_ms);
    redis_link_start(&server->link);
    if (redis->store.watcher.prefix != NULL)
        redis_notices_start(server);
    timer_start(&server->pulse, STORE_HEARTBEAT_MS);
    list_append(&redis->servers, &server->sibling);
    redis_review_soon(redis);
    return server;
}

void redis_server_close(struct redis_server *server)
{
    link_remove(&server->sibling);
    server->healthy = false;
    redis_link_stop(&server->link);
    redis_link_stop(&server->notices.link);
    timer_stop(&server->pulse);
    free(server);
}
