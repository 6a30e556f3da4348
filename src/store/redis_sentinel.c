/* Every listed Sentinel is asked, again and again, who the primary is. Among the recent answers
 * the one with the highest configuration epoch counts, so a Sentinel that lags or is cut off
 * cannot lead us back to an old primary while another answers. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/redis.h"

enum {
    POLL_MS = 200,
    DOUBTING_POLL_MS = 25,
    MEMBERS_POLL_MS = 5000,
    /* How long a confirmation waits for the other Sentinels, if one has given it. */
    STRAGGLER_MS = 100,
    ANSWER_LIFE_MS = STORE_HEARTBEAT_MS + STORE_HEARTBEAT_LATE_MS,
};

struct answer {
    uint64_t asked_us; /* 0 when there is no answer */
    uint64_t epoch;
    struct redis_endpoint primary;
    bool is_down; /* by the vote of a quorum */
};

struct sentinel {
    struct redis *redis;
    struct redis_link link;
    struct redis_request request, members;
    uint64_t asked_us, members_due_at;
    struct answer answer;
};

struct sentinels {
    struct redis *redis;
    struct timer poll;
    uint64_t polled_at;
    size_t count;
    struct sentinel each[];
};

static struct slice property(const redisReply *pairs, struct slice name)
{
    for (size_t i = 0; reply_element(pairs, i) != NULL; i += 2) {
        if (slice_equals(reply_text(pairs->element[i]), name))
            return reply_text(reply_element(pairs, i + 1));
    }
    return (struct slice){ 0 };
}

static bool parse_answer(const redisReply *state, const redisReply *address, struct answer *answer)
{
    struct slice host = reply_text(reply_element(address, 0));
    struct slice digits = reply_text(reply_element(address, 1));
    uint16_t port;

    /* While a failover runs, the address is the new primary's and the state still the old one's. */
    answer->is_down = words_include(property(state, SLICE("flags")), SLICE("o_down")) &&
                      slice_equals(property(state, SLICE("ip")), host) &&
                      slice_equals(property(state, SLICE("port")), digits);
    return port_parse(digits, &port) && redis_endpoint_set(&answer->primary, host, port) &&
           slice_to_number(property(state, SLICE("config-epoch")), UINT64_MAX, &answer->epoch);
}

static void on_down(struct redis_link *link, const char *why)
{
    struct redis *redis = CONTAINER_OF(link, struct sentinel, link)->redis;

    if (!redis->store.status.reachable)
        redis_note_trouble(redis, link->endpoint, why);
}

static void on_answer(struct redis_request *request, redisReply **replies)
{
    struct sentinel *sentinel = CONTAINER_OF(request, struct sentinel, request);
    struct answer answer = { .asked_us = sentinel->asked_us };
    struct error why;

    if (replies == NULL)
        return;
    if (!parse_answer(replies[0], replies[1], &answer)) {
        redis_link_drop(&sentinel->link, reply_explain(replies[0], &why));
        return;
    }
    bool is_news = answer.epoch != sentinel->answer.epoch ||
                   answer.is_down != sentinel->answer.is_down ||
                   !redis_endpoint_equals(&answer.primary, &sentinel->answer.primary);

    sentinel->answer = answer;
    if (is_news || !sentinel->redis->store.status.reachable ||
        !list_is_empty(&sentinel->redis->waiting))
        redis_review_soon(sentinel->redis);
}

/* No route may lead to a replica or a Sentinel either. A command that we are denied lists none. */
static void on_members(struct redis_request *request, redisReply **replies)
{
    for (size_t list = 0; replies != NULL && list < request->command_count; list++) {
        const redisReply *member;

        for (size_t i = 0; (member = reply_element(replies[list], i)) != NULL; i++) {
            struct redis_endpoint endpoint;
            uint16_t port;

            if (port_parse(property(member, SLICE("port")), &port) &&
                redis_endpoint_set(&endpoint, property(member, SLICE("ip")), port))
                redis_endpoint_protect(&endpoint);
        }
    }
}

static void ask(struct redis_link *link)
{
    struct sentinel *sentinel = CONTAINER_OF(link, struct sentinel, link);
    struct slice name = slice_of(link->options->redis->primary_name);

    if (!link->ready || redis_request_is_open(&sentinel->request))
        return;
    if (clock_now() >= sentinel->members_due_at) {
        sentinel->members_due_at = clock_now() + MEMBERS_POLL_MS;
        REDIS_SEND(link, &sentinel->members, SLICE("SENTINEL"), SLICE("REPLICAS"), name);
        REDIS_SEND(link, &sentinel->members, SLICE("SENTINEL"), SLICE("SENTINELS"), name);
    }
    sentinel->asked_us = clock_precise_us();
    REDIS_SEND(link, &sentinel->request, SLICE("SENTINEL"), SLICE("MASTER"), name);
    REDIS_SEND(link, &sentinel->request, SLICE("SENTINEL"), SLICE("GET-MASTER-ADDR-BY-NAME"), name);
}

static bool is_recent(const struct answer *answer)
{
    return answer->asked_us != 0 && clock_now() <= answer->asked_us / 1000 + ANSWER_LIFE_MS;
}

/* The Sentinel that leads a failover knows the new primary before the others, so all are heard. */
static bool is_confirmed_since(const struct redis *redis, uint64_t since_us)
{
    bool some = false, all = true;

    for (size_t i = 0; i < redis->sentinels->count; i++) {
        const struct sentinel *sentinel = &redis->sentinels->each[i];

        if (sentinel->answer.asked_us > since_us)
            some = true;
        else if (sentinel->link.ready && is_recent(&sentinel->answer))
            all = false;
    }
    return some && (all || clock_now() >= since_us / 1000 + STRAGGLER_MS);
}

/* NULL when no Sentinel has answered lately. */
static const struct answer *best_answer(const struct sentinels *sentinels)
{
    const struct answer *best = NULL;

    for (size_t i = 0; i < sentinels->count; i++) {
        const struct answer *answer = &sentinels->each[i].answer;

        if (!is_recent(answer))
            continue;
        if (best == NULL || answer->epoch > best->epoch ||
            (answer->epoch == best->epoch && answer->asked_us > best->asked_us))
            best = answer;
    }
    return best;
}

static void on_poll(struct timer *timer)
{
    struct sentinels *sentinels = CONTAINER_OF(timer, struct sentinels, poll);

    for (size_t i = 0; i < sentinels->count; i++)
        ask(&sentinels->each[i].link);
    if (best_answer(sentinels) == NULL)
        redis_review_soon(sentinels->redis);
    sentinels->polled_at = clock_now();
    timer_start(timer, POLL_MS);
}

static void doubt(struct redis *redis)
{
    struct sentinels *sentinels = redis->sentinels;

    timer_hasten(&sentinels->poll, sentinels->polled_at + DOUBTING_POLL_MS);
    if (best_answer(sentinels) != NULL)
        return;
    for (size_t i = 0; i < sentinels->count; i++)
        redis_link_hurry(&sentinels->each[i].link);
}

static bool review(struct redis *redis)
{
    const struct answer *answer = best_answer(redis->sentinels);
    struct redis_server *server = redis_only_server(redis, 0);
    char text[REDIS_ENDPOINT_TEXT_SIZE];

    if (answer != NULL &&
        (server == NULL || !redis_endpoint_equals(&server->endpoint, &answer->primary))) {
        if (server != NULL)
            redis_retire(server);
        if (redis->store.watcher.prefix != NULL)
            log_info("Sentinel names %s as the primary",
                     redis_endpoint_format(&answer->primary, text));
        server = redis_server_open(redis, &answer->primary);
    }
    if (server == NULL)
        return false;
    bool vouched = answer != NULL && !answer->is_down;

    if (server->confirmed && !vouched) {
        redis->store.status.reachable = false;
        redis_note_trouble(redis, &server->endpoint, "no Sentinel confirms it as the primary");
    }
    server->confirmed = vouched && (server->confirmed || answer->asked_us > server->connected_us);
    return true;
}

static bool open_sentinels(struct redis *redis)
{
    static const struct redis_link_events events = { ask, on_down };
    const struct redis_url *url = redis->store.options.redis;
    struct sentinels *sentinels =
        calloc(1, sizeof *sentinels + url->endpoint_count * sizeof(struct sentinel));

    if (sentinels == NULL)
        return false;
    *sentinels = (struct sentinels){ redis, .poll.fire = on_poll, .count = url->endpoint_count };
    for (size_t i = 0; i < sentinels->count; i++) {
        struct sentinel *sentinel = &sentinels->each[i];

        sentinel->redis = redis;
        sentinel->request.on_replies = on_answer;
        sentinel->members.on_replies = on_members;
        redis_prepare_link(redis, &sentinel->link, &events, &url->endpoints[i]);
        sentinel->link.login = &url->sentinel_login;
        redis_link_start(&sentinel->link);
    }
    timer_start(&sentinels->poll, POLL_MS);
    redis->sentinels = sentinels;
    return true;
}

static void close_sentinels(struct redis *redis)
{
    struct sentinels *sentinels = redis->sentinels;

    if (sentinels == NULL)
        return;
    for (size_t i = 0; i < sentinels->count; i++)
        redis_link_stop(&sentinels->each[i].link);
    timer_stop(&sentinels->poll);
    free(sentinels);
}

const struct redis_finder sentinel_finder = { open_sentinels, close_sentinels, redis_only_server,
                                              doubt,          review,          is_confirmed_since };
