#include "app/cli/tunnel.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/json_text.h"
#include "http/channel.h"
#include "net/timer.h"

enum {
    REFUSAL_MAX = 64 * 1024
};

struct side {
    struct tunnel *tunnel;
    struct side *other;
    const char *name;
    struct stream *stream;
    struct conn *conn; /* the stream's */
    bool has_ended;    /* nothing more comes from it */
};

struct tunnel {
    struct link link;
    const struct tunnel_options *options;
    struct side local, remote;
    struct dial *dial;
    struct timer deadline;
    bool is_open;
    unsigned refusal_status; /* 0 unless the gateway has refused */
    struct buffer refusal;
    tunnel_done_fn *done;
    void *owner;
};

static _Thread_local struct link tunnels;

/* Neither channel can be used again, so each goes with its stream. */
static void tunnel_free(struct tunnel *tunnel)
{
    if (tunnel->local.stream != NULL)
        stream_close(tunnel->local.stream);
    if (tunnel->remote.stream != NULL)
        stream_close(tunnel->remote.stream);
    dial_cancel(tunnel->dial);
    timer_stop(&tunnel->deadline);
    buffer_clear(&tunnel->refusal);
    link_remove(&tunnel->link);
    free(tunnel);
}

static void finish(struct tunnel *tunnel, const char *failure)
{
    tunnel->done(tunnel->owner, failure);
    tunnel_free(tunnel);
}

static void report_refusal(struct tunnel *tunnel)
{
    struct slice text = buffer_view(&tunnel->refusal);
    json_t *body = json_loadb(text.data, text.size, 0, NULL);
    const char *message, *reason;
    struct error error;

    if (json_unpack(body, "{s:s,s:s}", "message", &message, "reason", &reason) == 0)
        error_set(&error, "%s (%u %s)", message, tunnel->refusal_status, reason);
    else
        error_set(&error,
                  "CONNECT was answered with %u; is there an HTTP proxy before the gateway?",
                  tunnel->refusal_status);
    json_t *printable = printable_json(slice_of(error.text));

    finish(tunnel, printable == NULL ? "out of memory" : json_string_value(printable));
    json_decref(printable);
    json_decref(body);
}

static void on_head(void *owner, const struct head *head, bool end)
{
    struct tunnel *tunnel = ((struct side *)owner)->tunnel;

    if (head->status == 101) {
        tunnel->is_open = true;
        timer_stop(&tunnel->deadline);
        stream_resume(tunnel->local.stream);
    } else if (head->status >= 200) {
        tunnel->refusal_status = head->status;
        if (end)
            report_refusal(tunnel);
    }
}

static void on_data(void *owner, struct piece piece, bool end)
{
    struct side *side = owner;
    struct tunnel *tunnel = side->tunnel;

    if (tunnel->is_open) {
        side->has_ended = end;
        stream_send_data(side->other->stream, piece, end);
        return;
    }
    buffer_append(&tunnel->refusal, piece.bytes);
    if (end || buffer_size(&tunnel->refusal) > REFUSAL_MAX)
        report_refusal(tunnel);
}

static void on_trailers(void *owner, const struct head *trailers)
{
    on_data(owner, (struct piece){ 0 }, true);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    struct side *side = owner;
    struct error error;

    if (side->tunnel->refusal_status != 0) {
        report_refusal(side->tunnel);
        return;
    }
    error_set(&error, "the tunnel was cut at %s: %s", side->name, why);
    finish(side->tunnel, error.text);
}

static bool is_finished(const struct side *side)
{
    return side->has_ended && conn_unsent(side->conn) == 0;
}

/* This also follows each end that is passed on. */
static void on_writable(void *owner)
{
    struct side *side = owner;

    if (!is_finished(side) || !is_finished(side->other))
        stream_resume(side->other->stream);
    else if (conn_peer_left(side->conn, false))
        on_cut(side, CUT_BROKEN, "the last bytes were not taken");
    else
        finish(side->tunnel, NULL);
}

/* The local side waits until the gateway has agreed. */
static size_t room(void *owner)
{
    const struct side *side = owner;

    if (side->tunnel->is_open)
        return stream_room(side->other->stream);
    return side == &side->tunnel->remote ? REFUSAL_MAX : 0;
}

static void on_channel_change(void *owner)
{
}

static void on_channel_closed(void *owner, enum cut cut, const char *why)
{
}

static const struct channel_events channel_events = { on_channel_change, on_channel_closed };

static bool attach(struct side *side, struct conn *conn, struct channel *channel)
{
    static const struct stream_events events = { on_head, on_data,     on_trailers,
                                                 on_cut,  on_writable, room };

    if (channel == NULL)
        return false;
    side->conn = conn;
    side->stream = channel_open_stream(channel);
    if (side->stream == NULL) {
        channel_close(channel);
        return false;
    }
    stream_attach(side->stream, &events, side);
    return true;
}

static void send_connect(struct tunnel *tunnel)
{
    struct head head = HEAD_EMPTY;

    head.method = SLICE("CONNECT");
    head.authority = slice_of(tunnel->options->authority);
    if (tunnel->options->token != NULL)
        head_add_known(&head, FIELD_TRAFFIC_TOKEN, slice_of(tunnel->options->token));
    stream_send_head(tunnel->remote.stream, &head, false);
    head_release(&head);
}

static void on_dialled(void *owner, const struct dial_result *result)
{
    struct tunnel *tunnel = owner;
    const struct dial_target *gateway = &tunnel->options->gateway;
    struct error error;

    tunnel->dial = NULL;
    if (result->conn == NULL) {
        error_set(&error, "cannot reach the gateway at %s, port %u: %s", gateway->host,
                  gateway->port, result->detail);
        finish(tunnel, error.text);
    } else if (attach(&tunnel->remote, result->conn,
                      h1_channel_open(result->conn, &channel_events, NULL))) {
        send_connect(tunnel);
    } else {
        finish(tunnel, "out of memory");
    }
}

static void on_deadline(struct timer *timer)
{
    finish(CONTAINER_OF(timer, struct tunnel, deadline), "the gateway did not answer in time");
}

bool tunnel_open(const struct tunnel_options *options, struct conn *local, tunnel_done_fn *done,
                 void *owner)
{
    struct tunnel *tunnel = malloc(sizeof *tunnel);

    if (tunnel == NULL) {
        conn_close(local, CONN_RESET);
        return false;
    }
    *tunnel = (struct tunnel){ .options = options,
                               .local = { tunnel, &tunnel->remote, "this end" },
                               .remote = { tunnel, &tunnel->local, "the gateway" },
                               .deadline.fire = on_deadline,
                               .done = done,
                               .owner = owner };
    list_append(&tunnels, &tunnel->link);
    timer_start(&tunnel->deadline, options->timeout_ms);
    if (attach(&tunnel->local, local, tcp_channel_open(local, &channel_events, NULL)))
        tunnel->dial = dial_start(&options->gateway, on_dialled, tunnel);
    if (tunnel->dial != NULL)
        return true;
    tunnel_free(tunnel);
    return false;
}

void tunnel_cut_all(void)
{
    LIST_EACH (link, &tunnels)
        tunnel_free(CONTAINER_OF(link, struct tunnel, link));
}
