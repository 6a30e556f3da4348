#include "store/redis_link.h"

#include "base/clock.h"
#include "base/hash.h"

enum {
    BACKOFF_MIN_MS = 20,
    BACKOFF_MAX_MS = 2000,
    HURRIED_MS = 50,
    /* A connection that lasted this long was sound, and is replaced at once. */
    SOUND_MS = 1000,
    /* A value that is merely too large is read and refused, which spares the connection. */
    REPLY_SLACK = 16 << 20,
    READ_SIZE = 64 * 1024,
};

struct slice reply_text(const redisReply *reply)
{
    if (reply == NULL || reply->str == NULL)
        return (struct slice){ 0 };
    return (struct slice){ reply->str, reply->len };
}

const redisReply *reply_element(const redisReply *reply, size_t index)
{
    if (reply == NULL || reply->type != REDIS_REPLY_ARRAY || index >= reply->elements)
        return NULL;
    return reply->element[index];
}

bool reply_is_error(const redisReply *reply, const char *code)
{
    return reply != NULL && reply->type == REDIS_REPLY_ERROR &&
           slice_starts_with(reply_text(reply), slice_of(code));
}

const char *reply_explain(const redisReply *reply, struct error *error)
{
    if (!reply_is_error(reply, "")) {
        error_set(error, "the reply makes no sense");
        return error->text;
    }
    error_set(error, "%.*s", SLICE_ARGS(reply_text(reply)));
    char *arguments = strstr(error->text, ", with args");

    if (arguments != NULL)
        *arguments = '\0';
    return error->text;
}

struct slice reply_info(const redisReply *reply, const char *name)
{
    for (struct slice lines = reply_text(reply); lines.size > 0;) {
        struct slice line = slice_split(&lines, '\n');

        if (slice_equals(slice_split(&line, ':'), slice_of(name)))
            return slice_split(&line, '\r');
    }
    return (struct slice){ 0 };
}

void redis_endpoint_protect(const struct redis_endpoint *endpoint)
{
    struct address address;

    if (endpoint->port != 0 && address_parse_ip(slice_of(endpoint->host), &address)) {
        address.port = endpoint->port;
        guard_protect_server(&address);
    }
}

static void write_header(struct redis_link *link, char type, size_t number)
{
    struct buffer *output = conn_output(link->conn);
    char space[DECIMAL_SIZE], *at = buffer_reserve(output, DECIMAL_SIZE + 3);

    if (at == NULL)
        return;
    *at++ = type;
    at = slice_copy(at, slice_from_number(space, number));
    buffer_commit(output, slice_copy(at, SLICE("\r\n")));
}

void redis_link_command(struct redis_link *link, struct redis_request *request, size_t word_count)
{
    if (list_is_empty(&link->requests))
        timer_start(&link->silence, link->patience_ms);
    if (!redis_request_is_open(request)) {
        request->command_count = 0;
        list_append(&link->requests, &request->link);
    }
    request->command_count++;
    INVARIANT(request->command_count <= REQUEST_COMMANDS_MAX);
    write_header(link, '*', word_count);
}

void redis_link_word(struct redis_link *link, struct slice word)
{
    write_header(link, '$', word.size);
    buffer_append(conn_output(link->conn), word);
    buffer_append(conn_output(link->conn), SLICE("\r\n"));
}

void redis_link_send(struct redis_link *link, struct redis_request *request,
                     const struct slice *words, size_t count)
{
    redis_link_command(link, request, count);
    for (size_t i = 0; i < count; i++)
        redis_link_word(link, words[i]);
}

static void disconnect(struct redis_link *link)
{
    dial_cancel(link->dial);
    if (link->conn != NULL)
        conn_close(link->conn, CONN_DROP);
    if (link->reader != NULL)
        redisReaderFree(link->reader);
    while (link->reply_count > 0)
        freeReplyObject(link->replies[--link->reply_count]);
    timer_stop(&link->silence);
    link->dial = NULL;
    link->conn = NULL;
    link->reader = NULL;
    link->ready = false;
    link->reply_size = 0;
}

static void fail_requests(struct redis_link *link)
{
    for (struct link *first; (first = list_pop(&link->requests)) != NULL;) {
        struct redis_request *request = CONTAINER_OF(first, struct redis_request, link);

        request->on_replies(request, NULL);
    }
}

void redis_link_stop(struct redis_link *link)
{
    disconnect(link);
    timer_stop(&link->retry);
    fail_requests(link);
}

void redis_link_drop(struct redis_link *link, const char *why)
{
    uint64_t now = clock_now();
    /* Replicas that lost a server together should not all come back together. */
    uint64_t jitter = hash_bytes((struct slice){ (const char *)&now, sizeof now });

    if (link->ready && now - link->attempted_at >= SOUND_MS)
        link->backoff_ms = 0;
    disconnect(link);
    timer_start(&link->retry, link->backoff_ms - jitter % (link->backoff_ms / 2 + 1));
    link->backoff_ms = size_min(size_max(2 * link->backoff_ms, BACKOFF_MIN_MS), BACKOFF_MAX_MS);
    link->events->on_down(link, why);
    fail_requests(link);
}

void timer_hasten(struct timer *timer, uint64_t due)
{
    if (timer_is_running(timer) && timer->deadline > size_max(due, clock_now()))
        timer_start(timer, size_minus(due, clock_now()));
}

void redis_link_hurry(struct redis_link *link)
{
    timer_hasten(&link->retry, link->attempted_at + HURRIED_MS);
}

/* Takes the reply. */
static void take_reply(struct redis_link *link, redisReply *reply)
{
    if (link->events->on_message != NULL && reply_element(reply, 2) != NULL &&
        slice_equals(reply_text(reply_element(reply, 0)), SLICE("message"))) {
        link->events->on_message(link, reply_element(reply, 2));
        freeReplyObject(reply);
        return;
    }
    link->replies[link->reply_count++] = reply;
    if (list_is_empty(&link->requests)) {
        struct error why;

        redis_link_drop(link, reply_explain(reply, &why));
        return;
    }
    struct redis_request *request =
        CONTAINER_OF(list_first(&link->requests), struct redis_request, link);
    size_t count = link->reply_count;
    redisReply *replies[REQUEST_COMMANDS_MAX];

    if (count < request->command_count)
        return;
    memcpy(replies, link->replies, sizeof replies);
    link->reply_count = 0;
    link_remove(&request->link);
    if (list_is_empty(&link->requests))
        timer_stop(&link->silence);
    else
        timer_start(&link->silence, link->patience_ms);
    request->on_replies(request, replies);
    while (count > 0)
        freeReplyObject(replies[--count]);
}

static void take_bytes(struct redis_link *link, struct slice bytes)
{
    link->reply_size += bytes.size;
    if (link->reply_size > link->options->max_value_size + REPLY_SLACK) {
        redis_link_drop(link, "a reply is too large");
        return;
    }
    if (redisReaderFeed(link->reader, bytes.data, bytes.size) != REDIS_OK) {
        redis_link_drop(link, "out of memory");
        return;
    }
    while (link->reader != NULL) {
        void *reply = NULL;

        if (redisReaderGetReply(link->reader, &reply) != REDIS_OK)
            redis_link_drop(link, link->reader->err == REDIS_ERR_OOM
                                      ? "out of memory"
                                      : "the server does not speak the Redis protocol");
        if (reply == NULL)
            return;
        link->reply_size = 0;
        take_reply(link, reply);
    }
}

static void on_readable(void *owner)
{
    struct redis_link *link = owner;
    struct slice bytes;
    struct error why;

    switch (conn_read(link->conn, READ_SIZE, &bytes)) {
    case READ_DATA:
        take_bytes(link, bytes);
        break;
    case READ_WAIT:
        break;
    case READ_END:
    case READ_TRUNCATED:
        redis_link_drop(link, "the server closed the connection");
        break;
    case READ_ERROR:
        error_set(&why, "%s", conn_error_text(link->conn));
        redis_link_drop(link, why.text);
        break;
    }
}

static void on_silence(struct timer *timer)
{
    redis_link_drop(CONTAINER_OF(timer, struct redis_link, silence), "no reply in time");
}

static void become_ready(struct redis_link *link)
{
    link->ready = true;
    link->events->on_ready(link);
}

static void on_greeted(struct redis_request *request, redisReply **replies)
{
    struct redis_link *link = CONTAINER_OF(request, struct redis_link, greeting);
    struct error why;

    if (replies == NULL)
        return;
    const redisReply *last = replies[request->command_count - 1];
    const char *password = link->login->password;

    if (reply_is_error(replies[0], "WRONGPASS")) {
        redis_link_drop(link, "the user name or password is wrong (WRONGPASS)");
    } else if (reply_is_error(replies[0], "") || reply_is_error(last, "")) {
        reply_explain(reply_is_error(replies[0], "") ? replies[0] : last, &why);
        if (password[0] != '\0' && strstr(why.text, password) != NULL)
            error_set(&why, "the server refused to log us in");
        redis_link_drop(link, why.text);
    } else {
        become_ready(link);
    }
}

static void greet(struct redis_link *link)
{
    struct slice user = slice_of(link->login->user), password = slice_of(link->login->password);
    char space[DECIMAL_SIZE];

    if (user.size > 0)
        REDIS_SEND(link, &link->greeting, SLICE("AUTH"), user, password);
    else if (password.size > 0)
        REDIS_SEND(link, &link->greeting, SLICE("AUTH"), password);
    if (link->database != 0)
        REDIS_SEND(link, &link->greeting, SLICE("SELECT"),
                   slice_from_number(space, link->database));
    if (!redis_request_is_open(&link->greeting))
        become_ready(link);
}

static void on_dialled(void *owner, const struct dial_result *result)
{
    static const struct conn_handler handler = { .on_readable = on_readable };
    struct redis_link *link = owner;
    bool is_protected = result->address.port == 0 || guard_protect_server(&result->address);
    struct error why;

    link->dial = NULL;
    link->conn = result->conn;
    if (link->conn == NULL) {
        error_set(&why, "%s%s", result->failure == DIAL_TLS ? "TLS: " : "", result->detail);
        redis_link_drop(link, why.text);
        return;
    }
    conn_set_handler(link->conn, &handler, link);
    link->reader = redisReaderCreate();
    if (link->reader == NULL || !is_protected)
        redis_link_drop(link, "out of memory");
    else if (result->early.size > 0)
        redis_link_drop(link, "the server refused the connection");
    else
        greet(link);
}

/* A cluster names its nodes by address, while their certificates bear the name of the seed. */
static const char *name_to_verify(const struct redis_link *link)
{
    const struct redis_url *url = link->options->redis;
    struct address address;

    if (link->options->tls_server_name == NULL && url->topology == REDIS_CLUSTER &&
        address_parse_ip(slice_of(link->endpoint->host), &address) &&
        !address_parse_ip(slice_of(url->endpoints[0].host), &address))
        return url->endpoints[0].host;
    return link->options->tls_server_name;
}

static void attempt(struct timer *timer)
{
    struct redis_link *link = CONTAINER_OF(timer, struct redis_link, retry);
    struct dial_target target = { .host = link->endpoint->host,
                                  .port = link->endpoint->port,
                                  .guard = GUARD_NONE,
                                  .timeout_ms = link->patience_ms };

    if (link->options->redis->tls)
        target.tls = (struct tls_peer){ link->options->tls, name_to_verify(link) };
    link->attempted_at = clock_now();
    link->dial = dial_start(&target, on_dialled, link);
    if (link->dial == NULL)
        redis_link_drop(link, "out of memory");
}

void redis_link_start(struct redis_link *link)
{
    INVARIANT(!link->options->redis->tls || link->options->tls != NULL);
    link->greeting.on_replies = on_greeted;
    link->silence.fire = on_silence;
    link->retry.fire = attempt;
    timer_start(&link->retry, 0);
}
