/* The connection has its tracking redirected to itself, so that tracker and subscriber can only
 * die together: in RESP2, neither would hear of the other's death. */
#include "base/clock.h"
#include "base/invariant.h"
#include "base/log.h"
#include "store/redis.h"

enum {
    ASK_AGAIN_MS = 30000,
    KEYS_AT_ONCE = 256
};

static struct redis_server *server_of(struct redis_request *request)
{
    return CONTAINER_OF(request, struct redis_server, notices.request);
}

/* Do we go on? If not, the reply has been dealt with. */
static bool is_granted(struct redis_server *server, redisReply **replies, int type)
{
    struct redis_notices *notices = &server->notices;
    char text[REDIS_ENDPOINT_TEXT_SIZE];
    struct error why;

    if (replies == NULL || replies[0]->type == type)
        return replies != NULL;
    reply_explain(replies[0], &why);
    if (reply_is_error(replies[0], "NOAUTH") || reply_is_error(replies[0], "LOADING") ||
        reply_is_error(replies[0], "BUSY") || reply_is_error(replies[0], "DENIED") ||
        reply_is_error(replies[0], "ERR max number of clients")) {
        redis_link_drop(&notices->link, why.text);
        return false;
    }
    if (notices->mode != NOTICES_REFUSED)
        log_warning("Redis at %s refuses change notices, so routes are read more often: %s",
                    redis_endpoint_format(&server->endpoint, text), why.text);
    notices->mode = NOTICES_REFUSED;
    redis_review_soon(server->redis);
    return false;
}

static void on_pong(struct redis_request *request, redisReply **replies)
{
    struct redis_server *server = server_of(request);

    /* Any reply will do: the notices that were due have come before it. */
    if (replies == NULL)
        return;
    server->notices.checked_at = server->notices.asked_at;
    redis_review_soon(server->redis);
}

static void on_subscribed(struct redis_request *request, redisReply **replies)
{
    struct redis_server *server = server_of(request);

    if (!is_granted(server, replies, REDIS_REPLY_ARRAY))
        return;
    server->notices.mode = NOTICES_ON;
    /* What changed until now went unreported. */
    server->redis->store.status.epoch++;
    redis_link_hurry(&server->link);
    on_pong(request, replies);
}

static void on_tracking(struct redis_request *request, redisReply **replies)
{
    struct redis_server *server = server_of(request);

    if (!is_granted(server, replies, REDIS_REPLY_STATUS))
        return;
    request->on_replies = on_subscribed;
    REDIS_SEND(&server->notices.link, request, SLICE("SUBSCRIBE"), SLICE("__redis__:invalidate"));
}

static void ask_for_tracking(struct redis_server *server, struct slice client_id)
{
    const struct slice words[] = { SLICE("CLIENT"),   SLICE("TRACKING"), SLICE("on"),
                                   SLICE("REDIRECT"), client_id,         SLICE("BCAST") };
    const struct store *store = &server->redis->store;
    struct redis_link *link = &server->notices.link;
    size_t prefixes = 0;

    while (store_watched_prefix(store, prefixes) != NULL)
        prefixes++;
    redis_link_command(link, &server->notices.request, COUNT_OF(words) + 2 * prefixes);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        redis_link_word(link, words[i]);
    for (size_t i = 0; i < prefixes; i++) {
        redis_link_word(link, SLICE("PREFIX"));
        redis_link_word(link, slice_of(store_watched_prefix(store, i)));
    }
}

static void on_client_id(struct redis_request *request, redisReply **replies)
{
    struct redis_server *server = server_of(request);
    char space[DECIMAL_SIZE];

    if (!is_granted(server, replies, REDIS_REPLY_INTEGER))
        return;
    request->on_replies = on_tracking;
    ask_for_tracking(server, slice_from_number(space, (uint64_t)replies[0]->integer));
}

static void on_ready(struct redis_link *link)
{
    struct redis_notices *notices = CONTAINER_OF(link, struct redis_notices, link);

    notices->asked_at = clock_now();
    notices->request.on_replies = on_client_id;
    REDIS_SEND(link, &notices->request, SLICE("CLIENT"), SLICE("ID"));
}

bool redis_notices_beat(struct redis_server *server)
{
    struct redis_notices *notices = &server->notices;

    if (redis_request_is_open(&notices->request))
        return false;
    if (notices->mode == NOTICES_ON) {
        notices->asked_at = clock_now();
        notices->request.on_replies = on_pong;
        REDIS_SEND(&notices->link, &notices->request, SLICE("PING"));
    } else if (notices->link.ready && clock_now() - notices->asked_at >= ASK_AGAIN_MS) {
        redis_link_drop(&notices->link, "asking again");
    }
    return true;
}

static void on_down(struct redis_link *link, const char *why)
{
    struct redis_server *server = CONTAINER_OF(link, struct redis_server, notices.link);
    char text[REDIS_ENDPOINT_TEXT_SIZE];

    if (server->notices.mode != NOTICES_ON)
        return;
    log_warning_rarely("Redis at %s: change notices are interrupted: %s",
                       redis_endpoint_format(&server->endpoint, text), why);
    server->notices.mode = NOTICES_OFF;
    redis_review_soon(server->redis);
}

static void on_message(struct redis_link *link, const redisReply *payload)
{
    struct redis_server *server = CONTAINER_OF(link, struct redis_server, notices.link);
    const struct store_watcher *watcher = &server->redis->store.watcher;
    struct slice keys[KEYS_AT_ONCE];

    if (payload->type == REDIS_REPLY_NIL) {
        redis_note_data_loss(server->redis);
        redis_server_check_soon(server);
    }
    /* Anyone may publish a string to the channel. Only Redis itself sends an array. */
    for (size_t done = 0, count; reply_element(payload, done) != NULL; done += count) {
        count = size_min(payload->elements - done, KEYS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            keys[i] = reply_text(payload->element[done + i]);
        watcher->on_changed(watcher->owner, keys, count);
    }
}

void redis_notices_start(struct redis_server *server)
{
    static const struct redis_link_events events = { on_ready, on_down, on_message };

    redis_prepare_link(server->redis, &server->notices.link, &events, &server->endpoint);
    redis_link_start(&server->notices.link);
}
