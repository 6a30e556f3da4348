/* The slot map comes from one node, the guide, and is corrected by redirections in between. A guide
 * that fails, or that says the cluster is down, gives way to the next node that we know of. */
#include <stdlib.h>

#include "base/clock.h"
#include "store/redis.h"

enum {
    POLL_MS = 5000,
    DOUBTING_POLL_MS = 100,
    /* How long a server without slots is kept after a redirection to it. */
    IMPORT_MS = 10000,
    GUIDES_MAX = 64,
};

struct cluster {
    struct redis *redis;
    struct redis_link link;
    struct redis_request request;
    struct redis_endpoint guide;
    /* The seeds, and then nodes from the last map, replicas too. */
    struct redis_endpoint guides[GUIDES_MAX];
    size_t guide_count, guide_index;
    struct timer poll;
    uint64_t polled_at;
    bool map_changed, is_covered;
    struct redis_server *owners[SLOT_COUNT];
};

static struct redis_server *server_at(struct link *link)
{
    return CONTAINER_OF(link, struct redis_server, sibling);
}

/* NULL when memory has run out. */
static struct redis_server *find_or_open(struct redis *redis, const struct redis_endpoint *endpoint)
{
    LIST_EACH (link, &redis->servers) {
        if (redis_endpoint_equals(&server_at(link)->endpoint, endpoint))
            return server_at(link);
    }
    struct redis_server *server = redis_server_open(redis, endpoint);

    if (server != NULL)
        server->first_slot = SLOT_COUNT;
    return server;
}

/* A node that does not know its own address gives none, and means the one we reached it by. */
static bool locate(struct redis_endpoint *endpoint, struct slice host, uint16_t port,
                   const struct redis_endpoint *teller)
{
    return redis_endpoint_set(endpoint, host.size > 0 ? host : slice_of(teller->host), port);
}

static void set_owner(struct cluster *cluster, size_t slot, struct redis_server *server)
{
    cluster->map_changed |= cluster->owners[slot] != server;
    cluster->owners[slot] = server;
}

static void doubt(struct redis *redis)
{
    struct cluster *cluster = redis->cluster;

    timer_hasten(&cluster->poll, cluster->polled_at + DOUBTING_POLL_MS);
    redis_link_hurry(&cluster->link);
}

struct redis_server *cluster_follow(struct redis_server *from, const redisReply *error)
{
    struct redis *redis = from->redis;
    struct slice text = reply_text(error), code = slice_split(&text, ' ');
    struct redis_endpoint endpoint;
    uint64_t slot;
    uint16_t port;

    if (!slice_to_number(slice_split(&text, ' '), SLOT_COUNT - 1, &slot) ||
        !slice_contains(text, ':'))
        return NULL;
    /* An IPv6 address comes without brackets. */
    size_t host_size = (size_t)((const char *)memrchr(text.data, ':', text.size) - text.data);

    if (!port_parse(slice_skip(text, host_size + 1), &port) ||
        !locate(&endpoint, slice_first(text, host_size), port, &from->endpoint))
        return NULL;
    struct redis_server *server = find_or_open(redis, &endpoint);

    if (server == NULL)
        return NULL;
    server->redirected_at = clock_now();
    if (slice_equals(code, SLICE("MOVED"))) {
        set_owner(redis->cluster, slot, server);
        redis_review_soon(redis);
        doubt(redis);
    }
    return server;
}

static bool parse_number(const redisReply *reply, long long most, size_t *number)
{
    if (reply == NULL || reply->type != REDIS_REPLY_INTEGER || reply->integer < 0 ||
        reply->integer > most)
        return false;
    *number = (size_t)reply->integer;
    return true;
}

static bool parse_node(const struct cluster *cluster, const redisReply *node,
                       struct redis_endpoint *endpoint)
{
    size_t port;

    return parse_number(reply_element(node, 1), UINT16_MAX, &port) && port != 0 &&
           locate(endpoint, reply_text(reply_element(node, 0)), (uint16_t)port, &cluster->guide);
}

static void add_guide(struct cluster *cluster, const struct redis_endpoint *endpoint)
{
    for (size_t i = 0; i < cluster->guide_count; i++) {
        if (redis_endpoint_equals(&cluster->guides[i], endpoint))
            return;
    }
    redis_endpoint_protect(endpoint);
    if (cluster->guide_count < GUIDES_MAX)
        cluster->guides[cluster->guide_count++] = *endpoint;
}

/* A range is: first slot, last slot, the primary, and its replicas. */
static void take_range(struct cluster *cluster, const redisReply *range)
{
    struct redis_endpoint endpoint;
    size_t first, last;

    if (!parse_number(reply_element(range, 0), SLOT_COUNT - 1, &first) ||
        !parse_number(reply_element(range, 1), SLOT_COUNT - 1, &last) ||
        !parse_node(cluster, reply_element(range, 2), &endpoint))
        return;
    struct redis_server *server = find_or_open(cluster->redis, &endpoint);

    for (size_t slot = first; slot <= last; slot++)
        set_owner(cluster, slot, server);
    for (size_t i = 2; parse_node(cluster, reply_element(range, i), &endpoint); i++)
        add_guide(cluster, &endpoint);
}

static void on_map(struct redis_request *request, redisReply **replies)
{
    struct cluster *cluster = CONTAINER_OF(request, struct cluster, request);
    struct error why;

    if (replies == NULL)
        return;
    if (slice_equals(reply_info(replies[0], "cluster_state"), SLICE("fail"))) {
        redis_link_drop(&cluster->link, "the cluster is down");
        return;
    }
    if (replies[1]->type != REDIS_REPLY_ARRAY) {
        redis_link_drop(&cluster->link, reply_explain(replies[1], &why));
        return;
    }
    cluster->guide_count = cluster->link.options->redis->endpoint_count;
    for (size_t i = 0; i < replies[1]->elements; i++)
        take_range(cluster, replies[1]->element[i]);
    redis_review_soon(cluster->redis);
}

static void ask(struct redis_link *link)
{
    struct cluster *cluster = CONTAINER_OF(link, struct cluster, link);

    if (!link->ready || redis_request_is_open(&cluster->request))
        return;
    REDIS_SEND(link, &cluster->request, SLICE("CLUSTER"), SLICE("INFO"));
    REDIS_SEND(link, &cluster->request, SLICE("CLUSTER"), SLICE("SLOTS"));
}

static void on_poll(struct timer *timer)
{
    struct cluster *cluster = CONTAINER_OF(timer, struct cluster, poll);

    ask(&cluster->link);
    cluster->polled_at = clock_now();
    timer_start(timer, cluster->redis->store.status.reachable ? POLL_MS : 2 * DOUBTING_POLL_MS);
}

static void on_down(struct redis_link *link, const char *why)
{
    struct cluster *cluster = CONTAINER_OF(link, struct cluster, link);

    if (!cluster->redis->store.status.reachable)
        redis_note_trouble(cluster->redis, &cluster->guide, why);
    cluster->guide_index = (cluster->guide_index + 1) % cluster->guide_count;
    cluster->guide = cluster->guides[cluster->guide_index];
    /* Back off only once all have been tried. */
    if (cluster->guide_index != 0)
        redis_link_hurry(link);
}

static struct redis_server *route(struct redis *redis, uint16_t slot)
{
    return redis->cluster->owners[slot];
}

static void count_slots(struct cluster *cluster)
{
    LIST_EACH (link, &cluster->redis->servers)
        server_at(link)->first_slot = SLOT_COUNT;
    cluster->is_covered = true;
    for (uint16_t slot = SLOT_COUNT; slot-- > 0;) {
        if (cluster->owners[slot] == NULL)
            cluster->is_covered = false;
        else
            cluster->owners[slot]->first_slot = slot;
    }
    cluster->map_changed = false;
}

/* A slot that moves needs no new epoch: both its servers are watched, and each reports the move
 * of each key as a change. Servers that come and go do bring one. */
static bool review(struct redis *redis)
{
    if (redis->cluster->map_changed)
        count_slots(redis->cluster);
    LIST_EACH (link, &redis->servers) {
        struct redis_server *server = server_at(link);
        bool imports = server->redirected_at != 0 && !server->failed &&
                       clock_now() - server->redirected_at < IMPORT_MS;

        if (server->first_slot == SLOT_COUNT && !imports)
            redis_retire(server);
    }
    return redis->cluster->is_covered;
}

static bool open_cluster(struct redis *redis)
{
    static const struct redis_link_events events = { ask, on_down };
    const struct redis_url *url = redis->store.options.redis;
    struct cluster *cluster = redis->cluster = calloc(1, sizeof *cluster);

    if (cluster == NULL)
        return false;
    cluster->redis = redis;
    cluster->request.on_replies = on_map;
    cluster->poll.fire = on_poll;
    cluster->guide = url->endpoints[0];
    cluster->guide_count = url->endpoint_count;
    memcpy(cluster->guides, url->endpoints, sizeof url->endpoints);
    redis_prepare_link(redis, &cluster->link, &events, &cluster->guide);
    redis_link_start(&cluster->link);
    timer_start(&cluster->poll, POLL_MS);
    return true;
}

static void close_cluster(struct redis *redis)
{
    if (redis->cluster == NULL)
        return;
    redis_link_stop(&redis->cluster->link);
    timer_stop(&redis->cluster->poll);
    free(redis->cluster);
}

const struct redis_finder cluster_finder = { open_cluster, close_cluster, route, doubt, review };
