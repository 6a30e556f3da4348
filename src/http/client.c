#include "http/client.h"

#include <stdio.h>
#include <stdlib.h>

#include "http/channel.h"
#include "http/url.h"
#include "net/loop.h"
#include "net/timer.h"

struct http_client {
    struct http_client_options options;
    char host[HOST_NAME_SIZE], server_name[HOST_NAME_SIZE], authority[HTTP_AUTHORITY_SIZE];
    struct link waiting, sent; /* calls, the oldest first */
    struct link lines;
    struct dial *dial; /* one at a time */
    struct task assign;
    bool closing;
};

/* One connection. */
struct line {
    struct link link;
    struct http_client *client;
    struct channel *channel; /* NULL once it has closed */
    bool was_ready;
    bool is_retired; /* it closes once its calls have ended */
};

struct http_call {
    struct link link;
    struct http_client *client;
    struct head *request, *reply;
    struct buffer body; /* the request's until it is sent, and then the reply's */
    struct stream *stream;
    struct timer deadline;
    const struct http_reader *reader; /* NULL when the reply is gathered */
    http_done_fn *done;
    void *owner;
    bool in_callback, cancelled; /* a call that is cancelled in a callback is freed after it */
};

static void call_free(struct http_call *call)
{
    head_free_clone(call->request);
    head_free_clone(call->reply);
    buffer_clear(&call->body);
    free(call);
}

static void detach(struct http_call *call)
{
    link_remove(&call->link);
    timer_stop(&call->deadline);
    if (call->stream != NULL)
        stream_close(call->stream);
    call->stream = NULL;
}

void http_call_cancel(struct http_call *call)
{
    if (call == NULL)
        return;
    detach(call);
    call->cancelled = true;
    if (!call->in_callback)
        call_free(call);
}

static void finish(struct http_call *call, const struct http_reply *reply)
{
    detach(call);
    call->in_callback = true;
    call->done(call->owner, reply);
    call_free(call);
}

static void fail(struct http_call *call, const char *why)
{
    finish(call, &(struct http_reply){ .failure = why });
}

/* Calls that the callbacks add are not among those that fail. */
static void fail_all(struct link *calls, const struct http_reply *reply)
{
    struct link doomed = { 0 };

    list_append_all(&doomed, calls);
    for (struct link *link; (link = list_pop(&doomed)) != NULL;)
        finish(CONTAINER_OF(link, struct http_call, link), reply);
}

static void succeed(struct http_call *call, const struct head *trailers)
{
    finish(call, &(struct http_reply){
                     .head = call->reply, .body = buffer_view(&call->body), .trailers = trailers });
}

/* Passes on a head, or else bytes. False when the owner cancelled the call, which is then gone. */
static bool tell_reader(struct http_call *call, const struct head *head, struct slice bytes)
{
    call->in_callback = true;
    if (head != NULL)
        call->reader->on_head(call->owner, head);
    else
        call->reader->on_data(call->owner, bytes);
    call->in_callback = false;
    if (!call->cancelled)
        return true;
    call_free(call);
    return false;
}

static void on_data(void *owner, struct piece piece, bool end)
{
    struct http_call *call = owner;

    if (call->reader == NULL)
        buffer_append(&call->body, piece.bytes);
    else if (piece.bytes.size > 0 && !tell_reader(call, NULL, piece.bytes))
        return;
    if (call->body.failed)
        fail(call, "out of memory");
    else if (buffer_size(&call->body) > call->client->options.max_reply_size)
        fail(call, "the reply is too large");
    else if (end)
        succeed(call, NULL);
}

static void on_head(void *owner, const struct head *head, bool end)
{
    struct http_call *call = owner;

    if (head->status < 200)
        return;
    call->reply = head_clone(head);
    if (call->reply == NULL) {
        fail(call, "out of memory");
        return;
    }
    if (call->reader != NULL) {
        timer_stop(&call->deadline);
        if (!tell_reader(call, call->reply, SLICE("")))
            return;
    }
    if (end)
        succeed(call, NULL);
}

static void on_trailers(void *owner, const struct head *trailers)
{
    succeed(owner, trailers);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    fail(owner, why);
}

static void on_writable(void *owner)
{
}

static size_t room(void *owner)
{
    return BUFFER_BULK;
}

static void send_call(struct http_call *call, struct channel *channel)
{
    static const struct stream_events events = { on_head, on_data,     on_trailers,
                                                 on_cut,  on_writable, room };
    struct slice body = buffer_view(&call->body);

    call->stream = channel_open_stream(channel);
    if (call->stream == NULL) {
        fail(call, "out of memory");
        return;
    }
    link_remove(&call->link);
    list_append(&call->client->sent, &call->link);
    stream_attach(call->stream, &events, call);
    stream_send_head(call->stream, call->request, body.size == 0);
    if (body.size > 0)
        stream_send_data(call->stream, (struct piece){ body }, true);
    buffer_clear(&call->body);
}

static void on_line_change(void *owner)
{
    struct line *line = owner;

    line->was_ready |= line->channel->ready;
    task_schedule(&line->client->assign);
}

static void on_line_closed(void *owner, enum cut cut, const char *why)
{
    struct line *line = owner;

    line->channel = NULL;
    task_schedule(&line->client->assign);
}

static bool add_line(struct http_client *client, const struct dial_result *result)
{
    static const struct channel_events events = { on_line_change, on_line_closed };
    struct line *line = malloc(sizeof *line);

    if (line == NULL) {
        conn_close(result->conn, CONN_DROP);
        return false;
    }
    *line = (struct line){ .client = client, .was_ready = !client->options.http2 };
    line->channel = client->options.http2
                        ? h2_channel_open(result->conn, result->early, &events, line)
                        : h1_channel_open(result->conn, &events, line);
    if (line->channel == NULL) {
        free(line);
        return false;
    }
    list_append(&client->lines, &line->link);
    return true;
}

static void remove_line(struct line *line)
{
    if (line->channel != NULL)
        channel_close(line->channel);
    link_remove(&line->link);
    free(line);
}

static void on_dialled(void *owner, const struct dial_result *result)
{
    struct http_client *client = owner;

    client->dial = NULL;
    if (result->conn == NULL)
        fail_all(&client->waiting,
                 &(struct http_reply){ .failure = result->detail, .dial = result });
    else if (!add_line(client, result))
        fail_all(&client->waiting, &(struct http_reply){ .failure = "out of memory" });
    else
        task_schedule(&client->assign);
}

/* Gives it what calls it can take. False once it is of no more use. */
static bool load_line(struct line *line)
{
    struct link *waiting = &line->client->waiting;

    while (!line->is_retired && line->channel != NULL && channel_vacancies(line->channel) > 0 &&
           !list_is_empty(waiting))
        send_call(CONTAINER_OF(list_first(waiting), struct http_call, link), line->channel);
    if (line->channel != NULL)
        return !line->is_retired || !channel_is_idle(line->channel);
    if (!line->was_ready)
        fail_all(waiting, &(struct http_reply){ .failure = "the server does not speak HTTP/2" });
    return false;
}

static void assign_calls(struct task *task)
{
    struct http_client *client = CONTAINER_OF(task, struct http_client, assign);
    size_t in_service = 0;
    bool is_greeting = false;

    LIST_EACH (link, &client->lines) {
        struct line *line = CONTAINER_OF(link, struct line, link);

        if (!load_line(line)) {
            remove_line(line);
        } else if (!line->is_retired) {
            in_service++;
            is_greeting |= !line->was_ready;
        }
    }
    if (list_is_empty(&client->waiting) || client->dial != NULL || is_greeting ||
        in_service >= client->options.max_connections)
        return;
    client->dial = dial_start(&client->options.server, on_dialled, client);
    if (client->dial == NULL)
        fail_all(&client->waiting, &(struct http_reply){ .failure = "out of memory" });
}

struct http_client *http_client_new(const struct http_client_options *options)
{
    struct http_client *client = malloc(sizeof *client);

    if (client == NULL)
        return NULL;
    *client = (struct http_client){ .options = *options, .assign.run = assign_calls };
    struct dial_target *server = &client->options.server;

    http_authority_format(server->host, server->port, server->tls.context != NULL,
                          client->authority);
    snprintf(client->host, sizeof client->host, "%s", server->host);
    server->host = client->host;
    if (server->tls.server_name != NULL) {
        snprintf(client->server_name, sizeof client->server_name, "%s", server->tls.server_name);
        server->tls.server_name = client->server_name;
    }
    server->tls.protocol = options->http2 ? ALPN_HTTP2 : ALPN_HTTP1;
    tls_context_hold(server->tls.context);
    return client;
}

void http_client_free(struct http_client *client)
{
    static const struct http_reply cancelled = { .failure = "the call was cancelled" };

    if (client == NULL)
        return;
    client->closing = true;
    fail_all(&client->sent, &cancelled);
    fail_all(&client->waiting, &cancelled);
    LIST_EACH (link, &client->lines)
        remove_line(CONTAINER_OF(link, struct line, link));
    dial_cancel(client->dial);
    task_cancel(&client->assign);
    tls_context_release(client->options.server.tls.context);
    free(client);
}

void http_client_reconnect(struct http_client *client)
{
    LIST_EACH (link, &client->lines)
        CONTAINER_OF(link, struct line, link)->is_retired = true;
    task_schedule(&client->assign);
}

static void on_deadline(struct timer *timer)
{
    struct http_call *call = CONTAINER_OF(timer, struct http_call, deadline);

    /* An HTTP/1 connection ends with the call that is given up, but a shared one would stay. */
    if (call->client->options.http2)
        http_client_reconnect(call->client);
    fail(call, "no answer in time");
}

struct http_call *http_client_call(struct http_client *client, const struct head *head,
                                   struct slice body, http_done_fn *done, void *owner)
{
    struct http_call *call = client->closing ? NULL : malloc(sizeof *call);
    struct head request = *head;

    if (call == NULL)
        return NULL;
    if (request.authority.size == 0)
        request.authority = slice_of(client->authority);
    request.content_length = body.size > 0 ? (int64_t)body.size : LENGTH_UNKNOWN;
    *call = (struct http_call){ .client = client,
                                .request = head_clone(&request),
                                .deadline.fire = on_deadline,
                                .done = done,
                                .owner = owner };
    buffer_append(&call->body, body);
    if (call->request == NULL || call->body.failed) {
        call_free(call);
        return NULL;
    }
    list_append(&client->waiting, &call->link);
    timer_start(&call->deadline, client->options.timeout_ms);
    task_schedule(&client->assign);
    return call;
}

struct http_call *http_client_stream(struct http_client *client, const struct head *head,
                                     struct slice body, const struct http_reader *reader,
                                     void *owner)
{
    struct http_call *call = http_client_call(client, head, body, reader->done, owner);

    if (call != NULL)
        call->reader = reader;
    return call;
}
