/* The client's role on an HTTP/1 connection: one request out, its reply in, and then perhaps
 * another, if the last one left no doubt about where the next reply begins. */
#include "base/block.h"
#include "base/list.h"
#include "http/channel.h"
#include "http/h1.h"

struct h1_client {
    struct h1 h1;
    struct channel channel;
};

static struct h1_client *client_of(struct h1 *h1)
{
    return CONTAINER_OF(h1, struct h1_client, h1);
}

static void end_connection(struct h1_client *self, enum conn_ending ending, const char *why)
{
    self->channel.events->on_closed(self->channel.owner, CUT_BROKEN, why);
    h1_close(&self->h1, ending);
}

static void on_broken(struct h1 *h1, enum cut cut, const char *why)
{
    struct h1_client *self = client_of(h1);

    if (h1->stream.events == NULL) {
        end_connection(self, CONN_DROP, why);
        return;
    }
    if (cut == CUT_BROKEN && h1->reused && !h1->heard)
        cut = conn_has_sent_since_asked(h1->conn) ? CUT_STALE : CUT_UNPROCESSED;
    h1_cut(h1, cut, why);
}

static void on_partial_head(struct h1 *h1)
{
    h1->heard = true;
}

static void on_invalid_head(struct h1 *h1, struct h1_message *message)
{
    h1_cut(h1, message->head.failed ? CUT_EXHAUSTED : CUT_MALFORMED, message->why);
}

static bool declares_body(const struct head *head)
{
    return head_has(head, FIELD_CONTENT_LENGTH) &&
           !slice_equals(head_value(head, FIELD_CONTENT_LENGTH), SLICE("0"));
}

static void on_head(struct h1 *h1, struct h1_message *message)
{
    struct h1_client *self = client_of(h1);
    unsigned status = message->head.status;

    h1->heard = true;
    if (status == 101 && (!h1->asked_for_tunnel || h1->asked_to_connect)) {
        h1_cut(h1, CUT_MALFORMED, "the reply switches protocols unasked");
        return;
    }
    if (status == 101 || (h1->asked_to_connect && status / 100 == 2)) {
        message->head.status = 101;
        message->head.content_length = LENGTH_UNKNOWN;
        h1_start_tunnel(h1);
    } else if (status >= 200) {
        if (h1->asked_for_head || status_forbids_body(status))
            h1->input = INPUT_COMPLETE;
        else
            h1_expect_body(h1, message, INPUT_UNTIL_END);
        h1->keep_alive = message->keep_alive && h1->input != INPUT_UNTIL_END;
        /* A server that declines an upgrade, or declares a body where none can be, may not agree
         * with us on what comes next. */
        if (h1->asked_for_tunnel ||
            (status == 204 && (message->chunked || declares_body(&message->head))))
            h1->keep_alive = false;
        self->channel.idle_seconds = message->keep_alive_seconds;
    }
    h1->stream.events->on_head(h1->stream.owner, &message->head, h1->input == INPUT_COMPLETE);
}

static bool usually_has_body(struct slice method)
{
    return slice_equals(method, SLICE("POST")) || slice_equals(method, SLICE("PUT")) ||
           slice_equals(method, SLICE("PATCH"));
}

static void send_head(struct stream *stream, const struct head *head, bool end)
{
    struct h1 *h1 = CONTAINER_OF(stream, struct h1, stream);

    h1->asked_for_head = slice_equals(head->method, SLICE("HEAD"));
    h1->asked_to_connect = head_is_connect(head);
    h1->asked_for_tunnel = head_asks_for_tunnel(head);
    end |= h1->asked_for_tunnel;

    struct h1_framing framing = h1_choose_framing(head, end, true);

    /* HTTP/2 says "no body" with a flag; many HTTP/1 servers insist on a length. */
    if (end && head->version == HTTP_2 && usually_has_body(head->method))
        framing.content_length = 0;
    h1_write_head(conn_output(h1->conn), head, &framing);
    h1_begin_body(h1, &framing);
    if (end)
        h1->output = OUTPUT_COMPLETE;
}

static void close_stream(struct stream *stream)
{
    struct h1 *h1 = CONTAINER_OF(stream, struct h1, stream);
    struct h1_client *self = client_of(h1);
    bool complete =
        h1->output == OUTPUT_COMPLETE && (h1->input == INPUT_COMPLETE || h1->input == INPUT_ENDED);
    bool delivered = conn_unsent(h1->conn) == 0;

    stream->events = NULL;
    stream->gives_pipes = false;
    self->channel.stream_count = 0;
    if (h1->was_cut) {
        /* The owner may have been told that the request never left, and may send it elsewhere. */
        end_connection(self, CONN_ABORT, "its reply was cut");
    } else if (complete && delivered && h1->keep_alive && !h1->surplus) {
        h1->reused = true;
        conn_set_idle(h1->conn, true);
        h1_resume(stream);
        self->channel.events->on_change(self->channel.owner);
    } else if (complete) {
        end_connection(self, delivered ? CONN_DROP : CONN_FINISH, "it cannot be used again");
    } else {
        /* Unlike a FIN, a reset does not wait behind bytes that the server is not reading. */
        end_connection(self, CONN_RESET, "its request was cancelled");
    }
}

static size_t vacancies(const struct channel *channel)
{
    return channel_is_idle(channel);
}

static struct stream *open_stream(struct channel *channel)
{
    struct h1_client *self = CONTAINER_OF(channel, struct h1_client, channel);

    channel->stream_count = 1;
    self->h1.heard = false;
    self->h1.input = INPUT_HEAD;
    self->h1.output = OUTPUT_HEAD;
    self->h1.keep_alive = false;
    conn_set_idle(self->h1.conn, false);
    conn_has_sent_since_asked(self->h1.conn);
    if (self->h1.is_plain_tcp)
        h1_start_tunnel(&self->h1);
    return &self->h1.stream;
}

static void close_channel(struct channel *channel)
{
    h1_close(&CONTAINER_OF(channel, struct h1_client, channel)->h1, CONN_DROP);
}

static void free_client(struct h1 *h1)
{
    block_free(client_of(h1));
}

struct channel *h1_channel_open(struct conn *conn, const struct channel_events *events, void *owner)
{
    static const struct h1_role role = { { send_head, h1_send_data, h1_send_trailers, h1_room,
                                           h1_resume, close_stream },
                                         H1_REPLY,
                                         on_head,
                                         on_partial_head,
                                         on_invalid_head,
                                         on_broken,
                                         free_client };
    static const struct channel_ops channel_ops = { vacancies, open_stream, close_channel };
    struct h1_client *self = block_zeroed(sizeof *self);

    if (self == NULL) {
        conn_close(conn, CONN_DROP);
        return NULL;
    }
    h1_init(&self->h1, &role, conn);
    self->h1.input = INPUT_COMPLETE;
    self->channel = (struct channel){ &channel_ops, events, owner, .ready = true };
    return &self->channel;
}

struct channel *tcp_channel_open(struct conn *conn, const struct channel_events *events,
                                 void *owner)
{
    struct channel *channel = h1_channel_open(conn, events, owner);

    if (channel != NULL)
        CONTAINER_OF(channel, struct h1_client, channel)->h1.is_plain_tcp = true;
    return channel;
}
